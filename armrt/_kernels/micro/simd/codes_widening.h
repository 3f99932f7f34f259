/* Sums of products for NEON without sdot: two 8-bit products meet in 16 bits, and then join a sum. See codes.h. */
#pragma once

typedef int8x16_t tap_weights;

enum { TILE_ROWS = REGISTERS / 8, DEPTH = 2, LONG_DEPTH = 8, PLANE_ROWS = 1, TAPS_AT_ONCE = 2 };
enum { PAIRS_PRODUCTS = 1 };

INLINE int8x8_t half_of(int8x16_t x, int half) { return half ? vget_high_s8(x) : vget_low_s8(x); }

INLINE void i8_interleave(factor *to, const vi8 *rows, int8_t zero_point) {
  (void)zero_point;
  memcpy(to, rows, BLOCK);
}

INLINE vi32 add_factors(vi32 sums, const factor *from) {
  return (vi32)vpadalq_s16((int32x4_t)sums, vpaddlq_s8(vld1q_s8(from)));
}

INLINE void add_taps(vi32 *sums, int taps, const factor *const *inputs, const tap_weights *weights) {
  EACH(half, 2) {
    int16x8_t products = vmull_s8(half_of(vld1q_s8(inputs[0]), half), half_of(weights[0], half));
    if (taps > 1) products = vmlal_s8(products, half_of(vld1q_s8(inputs[1]), half), half_of(weights[1], half));
    sums[2 * half] = (vi32)vaddw_s16((int32x4_t)sums[2 * half], vget_low_s16(products));
    sums[2 * half + 1] = (vi32)vaddw_s16((int32x4_t)sums[2 * half + 1], vget_high_s16(products));
  }
}

INLINE void swizzle_tile(vi32 sums[][VECTORS], int rows, int vectors) { (void)sums, (void)rows, (void)vectors; }

INLINE void add_tile(vi32 sums[][VECTORS], int rows, int vectors, int depth, const factor *const *inputs, ptrdiff_t at,
                     const int8_t *weights, bool full_range) {
  int16x4_t held[TILE_ROWS];
  EACH(row, rows) {
    int16_t pair;
    memcpy(&pair, inputs[row] + at, sizeof pair);
    held[row] = depth == DEPTH ? vdup_n_s16(pair) : vreinterpret_s16_s8(vld1_s8(inputs[row] + at));
  }
  EACH(step, (depth + DEPTH) / (2 * DEPTH)) EACH(row, rows) {
    int8x16_t first = vreinterpretq_s8_s16(step ? vdupq_lane_s16(held[row], 2) : vdupq_lane_s16(held[row], 0));
    int8x16_t second = vreinterpretq_s8_s16(step ? vdupq_lane_s16(held[row], 3) : vdupq_lane_s16(held[row], 1));
    EACH(v, vectors) {
      const int8_t *panel = weights + (step * VECTORS + v / 2) * BLOCK;
      int16x8_t products = vmull_s8(half_of(first, v % 2), half_of(vld1q_s8(panel), v % 2));
      if (depth > DEPTH) {
        int8x8_t x = half_of(second, v % 2), w = half_of(vld1q_s8(panel + DEPTH * BLOCK), v % 2);
        if (full_range) sums[row][v] = (vi32)vpadalq_s16((int32x4_t)sums[row][v], products);
        products = full_range ? vmull_s8(x, w) : vmlal_s8(products, x, w);
      }
      sums[row][v] = (vi32)vpadalq_s16((int32x4_t)sums[row][v], products);
    }
  }
}
