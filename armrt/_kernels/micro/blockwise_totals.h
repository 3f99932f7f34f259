/* What the loops of a block product share: its scales, and how the totals of half a panel start and end. */
#pragma once
#include "blockwise.h"
#include "simd/halves.h"

enum { PANEL = 2 * LANES };

/* Of one block of one panel. */
INLINE size_t scale_bytes(scale_format format) {
  return PANEL * (format == AS_FLOAT32 ? 32 : format == AS_FLOAT12 ? 12 : 16) / 8;
}

/* The integer pipes restore the high bytes, so that on NEON this takes no more of the vector pipes than bfloat16. */
INLINE vf32 load_float12(const char *from, int half) {
  uint64_t lows = 0, word = 0;
  memcpy(&lows, from + half * LANES, LANES), memcpy(&word, from + PANEL, LANES);
  if (half) word = word >> 4 | word << (8 * LANES - 4);
  const uint64_t highs = (word & 0x8787878787878787) | 0x3838383838383838;
#if defined(SIMD_NEON) && defined(__aarch64__)
  const uint8x16_t places = {16, 16, 0, 4, 16, 16, 1, 5, 16, 16, 2, 6, 16, 16, 3, 7}; /* 16 gives a zero */
  return (vf32)vqtbl1q_u8(vcombine_u8(vcreate_u8(lows | highs << 32), vdup_n_u8(0)), places);
#else
  return (vf32)((vu32)i32_load_widening(&lows, 1, false) << 16 | (vu32)i32_load_widening(&highs, 1, false) << 24);
#endif
}

/* A float32 loses its last two bits, so that its product with SUM_BIAS is exact. */
INLINE vf32 load_scales(const char *from, scale_format format, int half) {
  if (format == AS_FLOAT12) return load_float12(from, half);
  from += half * scale_bytes(format) / 2;
  if (format == AS_BFLOAT16) return f32_load_bf16(from);
  return format == AS_FLOAT16 ? f32_load_f16(from) : (vf32)((vi32)f32_load((const float *)from) & ~3);
}

/* Makes the compiler finish with `x` before it begins what follows. It would begin every row at once, and spill. */
INLINE void finish_first(vf32 *x) {
#ifdef SIMD_NEON
  __asm__ volatile("" : "+w"(*x)::"memory");
#else
  (void)x;
#endif
}

/* An offset is the same for a whole block, so it multiplies the sum of the inputs there. */
INLINE void add_offsets(vf32 *totals, int rows, const block_job *job, const input_block *inputs, size_t column) {
  const block_matrix *matrix = &job->matrix;
  const size_t parts = matrix->block_size / input_depth(matrix) * job->terms;
  const int half = column / LANES % 2;
  size_t at = column / PANEL * matrix->blocks * scale_bytes(matrix->format);
  NOT_UNROLLED for (size_t blocks = matrix->blocks; blocks; blocks--, at += scale_bytes(matrix->format)) {
    const vf32 scale = load_scales(matrix->scales + at, matrix->format, half);
    const vf32 offset = load_scales(matrix->offsets + at, matrix->format, half) * scale;
    NOT_UNROLLED for (size_t part = 0; part < parts; part++, inputs += job->rows)
      EACH(row, rows) totals[row] = f32_fma(offset, f32_splat(inputs[row].sum), totals[row]);
  }
}

/* Many rows each load their start, since copying a register takes a vector pipe. */
INLINE void start_totals(vf32 *totals, int rows, const block_job *job, size_t column) {
  const size_t end = job->first_column + job->columns;
  const vf32 bias = job->bias && column < end ? f32_load_up_to(job->bias + column, end - column) : (vf32){0};
  volatile vf32 stored;
  if (rows > 2) stored = bias;
  EACH(row, rows) totals[row] = rows > 2 ? stored : bias;
}

INLINE void store_totals(vf32 *totals, int rows, const block_job *job, size_t first_row, size_t column) {
  const size_t end = job->first_column + job->columns, stride = job->output_stride;
  if (column >= end) return;
  if (job->matrix.offsets) add_offsets(totals, rows, job, job->inputs + first_row, column);
  float *to = job->output + first_row * stride + column;
  KEEP_IN_REGISTER(to);
  if (end - column >= LANES)
    EACH(row, rows) f32_store(to, totals[row]), to += stride;
  else
    EACH(row, rows) f32_store_some(to, totals[row], end - column), to += stride;
}
