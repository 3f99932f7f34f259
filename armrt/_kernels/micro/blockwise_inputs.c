/* Quantizes the inputs of a product with block-quantized weights. See blockwise.h. */
#include "simd/blocks.h"
#include "table.h"

enum { MOST_BLOCKS = 32 };
#define LEAST_MAGNITUDE 0x1p-100f /* that a block is scaled for, so that no scale is denormal */

INLINE float largest_magnitude(const float *from, int vectors) {
  vf32 x[32 / LANES];
  EACH(v, vectors) x[v] = f32_load(from + v * LANES);
#ifdef SIMD_AVX2 /* as integers, magnitudes keep their order and NaN is the largest */
  __m256i most = (__m256i)f32_abs(x[0]);
  EACH(v, vectors - 1) most = _mm256_max_epi32(most, (__m256i)f32_abs(x[v + 1]));
  most = _mm256_max_epi32(most, _mm256_permute2x128_si256(most, most, 1));
  most = _mm256_max_epi32(most, _mm256_shuffle_epi32(most, _MM_SHUFFLE(1, 0, 3, 2)));
  return ((vf32)_mm256_max_epi32(most, _mm256_shuffle_epi32(most, _MM_SHUFFLE(2, 3, 0, 1))))[0];
#else
  vf32 most[2] = {f32_abs(x[0]), f32_abs(x[1])};
  EACH(v, vectors - 2) most[v % 2] = f32_max(most[v % 2], f32_abs(x[v + 2]));
  return f32_largest(f32_max(most[0], most[1]));
#endif
}

/* The nearest whole numbers to the exact products, added to SUM_BIAS. */
INLINE vf32 biased_steps(vf32 x, float inverse, const volatile vf32 *bias) {
  if (LANES == 1) return f32_splat((float)((double)x[0] * inverse + SUM_BIAS));
  return f32_fma(x, f32_splat(inverse), *bias);
}

/* Rounds `count` blocks into every `stride`th of `to`, and writes what that lost to `left` unless it is NULL.
 * NaN and infinity pass into the scale. Each pass takes all the blocks, whose long chains of steps then overlap. */
INLINE void quantize_blocks(input_block *to, size_t stride, const float *from, float *left, size_t count, int bits,
                            int depth) {
  float scales[MOST_BLOCKS] = {0}, inverses[MOST_BLOCKS];
  const volatile vf32 bias = f32_splat(SUM_BIAS); /* loaded afresh, which takes no vector pipe */
  NOT_UNROLLED for (size_t block = 0; block < count; block++)
    scales[block] = largest_magnitude(from + block * depth, depth / LANES);
  NOT_UNROLLED for (size_t block = 0; block < count; block += LANES) {
    const vf32 scale = f32_at_least(f32_load(scales + block), f32_splat(LEAST_MAGNITUDE)) * (1.f / 127);
    f32_store(scales + block, scale), f32_store(inverses + block, 1 / scale);
  }
  NOT_UNROLLED for (size_t block = 0; block < count; block++, to += stride) {
    const float scale = scales[block];
    vi32 rounded[32 / LANES];
    EACH(v, depth / LANES) {
      const size_t at = block * depth + v * LANES;
      const vf32 x = f32_load(from + at), biased = biased_steps(x, inverses[block], &bias);
      rounded[v] = (vi32)biased;
      if (left) f32_store(left + at, f32_fma(biased - SUM_BIAS, f32_splat(-scale), x));
    }
    const int32_t sum = store_inputs(to->values, rounded, depth);
    EACH(i, 4) to->start[i] = SUM_BIAS_BITS - 8 * sum;
    to->scales[0] = scale, to->scales[1] = bits == 4 ? scale / NIBBLE_GAIN : scale;
    to->sum = (float)sum * scale;
  }
}

INLINE void pair_rows(input_block *pair) {
  int8_t mixed[4][2][8];
  EACH(i, 4)
    EACH(row, 2) memcpy(mixed[i][row], pair[row].values + 8 * i, 8);
  EACH(row, 2) memcpy(pair[row].values, mixed + 2 * row, sizeof pair->values);
}

INLINE void quantize_tile(input_block *to, const float *from, size_t rows, size_t terms, const block_matrix *matrix,
                          int bits, int depth) {
  const size_t length = matrix->length, steps = matrix->blocks * matrix->block_size / depth;
  float held[MOST_BLOCKS * 32];
  for (size_t row = 0; row < rows; row++, from += length)
    for (size_t step = 0; step < steps; step += MOST_BLOCKS) {
      const size_t count = smaller(steps - step, MOST_BLOCKS), at = step * depth;
      const float *source = at + count * depth <= length ? from + at : held;
      if (source == held)
        for (size_t i = 0; i < count * depth; i++) held[i] = at + i < length ? from[at + i] : 0;
      for (size_t term = 0; term < terms; term++, source = held) {
        input_block *first = to + (step * terms + term) * rows + row;
        quantize_blocks(first, terms * rows, source, terms > 1 ? held : NULL, count, bits, depth);
      }
    }
  if (ROWS_AT_ONCE == 2)
    for (size_t part = 0; part < steps * terms; part++)
      for (size_t row = 0; row + 1 < rows; row += 2) pair_rows(to + part * rows + row);
}

static void block_quantize(input_block *to, const float *from, size_t rows, size_t terms, const block_matrix *matrix) {
  const int bits = (int)matrix->bits;
  if (input_depth(matrix) == 16) quantize_tile(to, from, rows, terms, matrix, bits, 16);
  else if (bits == 4 && terms == 1) quantize_tile(to, from, rows, 1, matrix, 4, 32);
  else quantize_tile(to, from, rows, terms, matrix, bits, 32);
}

KERNELS(blockwise_inputs, KERNEL("block_quantize", block_quantize, BLOCK_ROWS, 0, 0))
