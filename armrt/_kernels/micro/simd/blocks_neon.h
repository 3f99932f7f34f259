/* NEON: with smmla, with sdot, or with widening products. See blocks.h. */
#pragma once

typedef int8x16_t piece;

#if defined(__ARM_FEATURE_MATMUL_INT8)
enum { BLOCK_ROWS = 8, ROWS_AT_ONCE = 2, NIBBLE_GAIN = 16 };
#elif defined(__ARM_FEATURE_DOTPROD)
enum { BLOCK_ROWS = 16, ROWS_AT_ONCE = 1, NIBBLE_GAIN = 16 };
#else
enum { BLOCK_ROWS = REGISTERS / 4, ROWS_AT_ONCE = 1, NIBBLE_GAIN = 1 };
#endif

INLINE piece load_piece(const void *from) { return vld1q_s8(from); }

INLINE piece nibbles_of(piece x, int half) { return !half ? x & 15 : NIBBLE_GAIN == 16 ? x & -16 : x >> 4; }

/* Loaded afresh for each sum: the load pipes have time to spare, and copying a register takes a vector pipe. */
INLINE int32x4_t start_of(const input_block *inputs, int bits, int half) {
  static const volatile int32x4_t bias = {SUM_BIAS_BITS, SUM_BIAS_BITS, SUM_BIAS_BITS, SUM_BIAS_BITS};
  return bits == 4 && !half ? *(const volatile int32x4_t *)inputs->start : bias;
}

#ifdef __ARM_FEATURE_DOTPROD
#define HAS_SDOT

INLINE int32x4_t add_four_pieces(int32x4_t sum, const piece *pieces, int8x16_t inputs) {
  sum = vdotq_laneq_s32(sum, pieces[0], inputs, 0);
  sum = vdotq_laneq_s32(sum, pieces[1], inputs, 1);
  sum = vdotq_laneq_s32(sum, pieces[2], inputs, 2);
  return vdotq_laneq_s32(sum, pieces[3], inputs, 3);
}

INLINE int32x4_t row_sums(int32x4_t sum, const piece *pieces, const int8_t *inputs, int bits, int depth) {
  (void)bits;
  EACH(v, depth / 16) sum = add_four_pieces(sum, pieces + 4 * v, vld1q_s8(inputs + 16 * v));
  return sum;
}

#else

INLINE int16x8_t add_neighbours(int16x8_t a, int16x8_t b) {
#ifdef __aarch64__
  return vpaddq_s16(a, b);
#else
  return vcombine_s16(vpadd_s16(vget_low_s16(a), vget_high_s16(a)), vpadd_s16(vget_low_s16(b), vget_high_s16(b)));
#endif
}

/* 16 bits hold all of a block's products with 4-bit weights, but only two with 8-bit ones. */
INLINE int32x4_t row_sums(int32x4_t sum, const piece *pieces, const int8_t *inputs, int bits, int depth) {
  const int together = bits == 4 ? depth / 4 : 2;
  EACH(group, depth / 4 / together) {
    int16x8_t low, high;
    EACH(i, together) {
      const int p = group * together + i;
      const int32x4_t words = (int32x4_t)vld1q_s8(inputs + p / 4 * 16);
      const int8x16_t x = (int8x16_t)vdupq_n_s32(words[p % 4]), w = pieces[p];
      low = i ? vmlal_s8(low, vget_low_s8(w), vget_low_s8(x)) : vmull_s8(vget_low_s8(w), vget_low_s8(x));
      high = i ? vmlal_s8(high, vget_high_s8(w), vget_high_s8(x)) : vmull_s8(vget_high_s8(w), vget_high_s8(x));
    }
    if (bits == 4) sum = vpadalq_s16(sum, add_neighbours(low, high));
    else {
      const int16x8x2_t parted = vuzpq_s16(low, high);
      sum = vpadalq_s16(vpadalq_s16(sum, parted.val[0]), parted.val[1]);
    }
  }
  return sum;
}

#endif

INLINE void block_sums(vi32 *sums, int rows, const piece *pieces, const input_block *inputs, int bits, int depth,
                       int half) {
#ifdef __ARM_FEATURE_MATMUL_INT8
  /* smmla takes 8 weights for each of two columns. Every pair of rows makes the same zips, so they are done once. */
  if (rows == 2) {
    const int32x4_t first = start_of(inputs, bits, half), second = start_of(inputs + 1, bits, half);
    int32x4_t left = bits == 4 && !half ? vcombine_s32(vget_low_s32(first), vget_low_s32(second)) : first;
    int32x4_t right = bits == 4 && !half ? left : second;
    EACH(i, depth / 8) {
      const int8x16_t x = vld1q_s8(inputs[i / 2].values + i % 2 * 16);
      const int32x4_t a = (int32x4_t)pieces[2 * i], b = (int32x4_t)pieces[2 * i + 1];
      left = vmmlaq_s32(left, x, (int8x16_t)vzip1q_s32(a, b));
      right = vmmlaq_s32(right, x, (int8x16_t)vzip2q_s32(a, b));
    }
    sums[0] = (vi32)vzip1q_s64((int64x2_t)left, (int64x2_t)right);
    sums[1] = (vi32)vzip2q_s64((int64x2_t)left, (int64x2_t)right);
    return;
  }
#endif
  (void)rows;
  *sums = (vi32)row_sums(start_of(inputs, bits, half), pieces, inputs->values, bits, depth);
}

INLINE int32_t store_inputs(int8_t *to, const vi32 *x, int depth) {
  int8x16x2_t bytes = {0};
  EACH(v, depth / 16) {
    const int16x8_t low = vuzpq_s16((int16x8_t)x[4 * v], (int16x8_t)x[4 * v + 1]).val[0];
    const int16x8_t high = vuzpq_s16((int16x8_t)x[4 * v + 2], (int16x8_t)x[4 * v + 3]).val[0];
    bytes.val[v] = vuzpq_s8((int8x16_t)low, (int8x16_t)high).val[0];
  }
  const int16x8_t sums = vpadalq_s8(vpaddlq_s8(bytes.val[0]), bytes.val[1]);
  vst1q_s8(to, bytes.val[0]);
  vst1q_s8(to + 16, bytes.val[1]);
#ifdef __aarch64__
  return vaddvq_s16(sums);
#else
  const int64x2_t halves = vpaddlq_s32(vpaddlq_s16(sums));
  return (int32_t)(halves[0] + halves[1]);
#endif
}
