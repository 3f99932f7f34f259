/* The int8 matrix product. Its column data and parameters are described in quantized.h.
 *
 * A tap's depth is rounded up to DEPTH, so the input must be readable that far. */
#include "gemm.h"
#include "quantized.h"
#include "table.h"

typedef vi32 tile_sums[TILE_ROWS][VECTORS];

/* The sum of a row's factors, which the weights' zero points multiply. */
static int32_t row_total(const gemm_job *job, const factor *row) {
  vi32 lanes = {0};
  int32_t total = 0;
  NOT_UNROLLED for (size_t tap = 0; tap < job->taps; tap++) {
    const factor *from = (const factor *)((const char *)row + job->tap_offsets[tap]);
    size_t left = job->depth;
    NOT_UNROLLED for (; left >= BLOCK; left -= BLOCK, from += BLOCK) lanes = add_factors(lanes, from);
    if (left & 8) {
      EACH(i, 8) total += *from++;
    }
    NOT_UNROLLED for (left %= 8; left; left--) total += *from++;
  }
  EACH(lane, LANES) total += lanes[lane];
  return total;
}

INLINE void store_codes(const gemm_job *job, const finishing *how, tile_sums sums, int rows, int vectors,
                        const int32_t *data, size_t columns, size_t offset) {
  vi32 multipliers[VECTORS];
  vi8 codes[TILE_ROWS];
  EACH(v, VECTORS) multipliers[v] = i32_load(data + BLOCK + v % vectors * LANES);
  EACH(row, rows) {
    EACH(v, VECTORS) sums[row][v] = sums[row][v % vectors];
    codes[row] = i8_requantize(sums[row], multipliers, (int16_t)how->output_zero);
  }
  if (is_narrower_than_int8(how->bounds)) EACH(row, rows) codes[row] = bounded(codes[row], how->bounds);
  const size_t stride = job->output_stride;
  if (job->residual) {
    const blending *sum = &((const finishing *)job->parameters)->residual;
    const char *other = job->residual + offset;
    EACH(row, rows) codes[row] = blended(codes[row], i8_load_up_to(other + row * stride, columns), sum);
    if (is_narrower_than_int8(sum->bounds)) EACH(row, rows) codes[row] = bounded(codes[row], sum->bounds);
  }
  char *output = job->output + offset;
  EACH(row, rows) i8_store_up_to(output + row * stride, codes[row], columns);
}

/* Where a strip of rows has got to. */
typedef struct {
  const factor *inputs[TILE_ROWS];
  int32_t totals[TILE_ROWS];
  const int8_t *weights;
  const int32_t *data;
  size_t offset;
} cursor;

/* Computes the first `vectors` of one panel, and moves on to the next. */
INLINE void tile(const gemm_job *job, const finishing *how, cursor *at, int rows, int vectors, size_t columns,
                 bool full_range) {
  tile_sums sums = {0};
  EACH(row, rows) start_sums(sums[row], vectors, at->data);
  swizzle_tile(sums, rows, vectors);
  const ptrdiff_t *tap = job->tap_offsets, *last = tap + job->taps;
  NOT_UNROLLED do {
    const factor *inputs[TILE_ROWS];
    EACH(row, rows) inputs[row] = (const factor *)((const char *)at->inputs[row] + *tap);
    ptrdiff_t done = 0, depth = (ptrdiff_t)job->depth;
    NOT_UNROLLED for (; done + LONG_DEPTH <= depth; done += LONG_DEPTH, at->weights += LONG_DEPTH * BLOCK)
      add_tile(sums, rows, vectors, LONG_DEPTH, inputs, done, at->weights, full_range);
    NOT_UNROLLED for (; done < depth; done += DEPTH, at->weights += DEPTH * BLOCK)
      add_tile(sums, rows, vectors, DEPTH, inputs, done, at->weights, full_range);
  } while (++tap < last);
  swizzle_tile(sums, rows, vectors);

  const int32_t *data = at->data;
  at->data += (2 + how->is_real) * BLOCK;
  if (how->has_weight_zeros) {
    EACH(v, vectors) {
      vu32 zeros = (vu32)i32_load(at->data + v * LANES);
      EACH(row, rows) sums[row][v] = (vi32)((vu32)sums[row][v] + zeros * (uint32_t)at->totals[row]);
    }
    at->data += BLOCK;
  }
  if (how->is_real) {
    const finishing *real = (const finishing *)job->parameters;
    EACH(row, rows) store_reals(job->output + at->offset + row * job->output_stride, sums[row], vectors, data, columns, real);
    at->offset += BLOCK * sizeof(float);
  } else {
    store_codes(job, how, sums, rows, vectors, data, columns, at->offset);
    at->offset += BLOCK;
  }
}

/* Every column of `rows` rows. The inputs stay in the first-level cache while the panels stream past. */
INLINE void strip(const gemm_job *job, const finishing *how, int rows, size_t first, bool full_range) {
  cursor at = {.weights = (const int8_t *)job->weights, .data = (const int32_t *)job->column_data};
  at.offset = first * job->output_stride;
  EACH(row, rows) at.inputs[row] = (const factor *)(job->input + job->row_offsets[first + row]);
  if (how->has_weight_zeros) EACH(row, rows) at.totals[row] = row_total(job, at.inputs[row]);
  ptrdiff_t left = (ptrdiff_t)job->columns;
  NOT_UNROLLED for (; left > BLOCK / 2; left -= BLOCK) tile(job, how, &at, rows, VECTORS, (size_t)left, full_range);
  if (left > 0) tile(job, how, &at, rows, VECTORS / 2, (size_t)left, full_range);
}

INLINE void multiply(const gemm_job *job, bool full_range) {
  const finishing how = *(const finishing *)job->parameters;
  size_t row = 0;
  NOT_UNROLLED for (; job->rows - row >= TILE_ROWS; row += TILE_ROWS) strip(job, &how, TILE_ROWS, row, full_range);
  NOT_UNROLLED for (; TILE_ROWS > 1 && row < job->rows; row++) strip(job, &how, 1, row, full_range);
}

static void gemm_i8(const gemm_job *job) { multiply(job, false); }
static void gemm_i8_full_range(const gemm_job *job) { multiply(job, true); }

#ifdef SIMD_AVX2
static void widen_i8(char *target, const char *from, size_t pixels, const char *parameters) {
  const finishing how = *(const finishing *)parameters;
  factor *to = (factor *)target;
  size_t count = pixels * (size_t)how.input_channels, done = 0;
  for (; done + BLOCK <= count; done += BLOCK)
    _mm256_storeu_si256((__m256i *)(to + done), centred(i8_load(from + done), (int8_t)how.input_zero));
  NOT_UNROLLED for (; done < count; done++) to[done] = (factor)((int8_t)from[done] - how.input_zero);
}
#define WIDEN_KERNEL KERNEL("widen_i8", widen_i8, 0, 0, 0)
#else
#define WIDEN_KERNEL
#endif

/* The first is for weights from -127 up. Where it makes no difference, the second is the same function. */
KERNELS(gemm_i8, KERNEL("gemm_i8", gemm_i8, TILE_ROWS, BLOCK, DEPTH)
        KERNEL("gemm_i8_full_range", (PAIRS_PRODUCTS ? gemm_i8_full_range : gemm_i8), TILE_ROWS, BLOCK, DEPTH)
        WIDEN_KERNEL)
