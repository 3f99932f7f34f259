/* The plain definition of what integers.h describes. */
#pragma once

typedef int8_t operand;
typedef int8_t tap_weights __attribute__((vector_size(BLOCK)));

enum { TILE_ROWS = 1, DEPTH = 1, LONG_DEPTH = 1, PLANE_ROWS = 1, TAPS_AT_ONCE = 1, PAIRS_PRODUCTS = 0 };

#define EACH_BYTE NOT_UNROLLED for (int i = 0; i < BLOCK; i++)

INLINE int8_t limited(int64_t x, int low, int high) { return (int8_t)(x < low ? low : x > high ? high : x); }

INLINE vi8 i8_clamp(vi8 x, int8_t low, int8_t high) {
  EACH_BYTE x[i] = limited(x[i], low, high);
  return x;
}

INLINE vi8 i8_requantize(const vi32 *sums, const vi32 *multipliers, int16_t zero_point) {
  vi8 x = {0};
  EACH_BYTE x[i] = limited((((int64_t)sums[i][0] * multipliers[i][0] + (1 << 30)) >> 31) + zero_point, -128, 127);
  return x;
}

INLINE vi8 i8_saturate(const vi32 *x) {
  vi8 result = {0};
  EACH_BYTE result[i] = limited((int16_t)x[i][0], -128, 127);
  return result;
}

INLINE void store_operands(operand *to, vi8 x, int8_t zero_point) {
  (void)zero_point;
  memcpy(to, &x, BLOCK);
}

INLINE vi8 i8_blend(vi8 a, int16_t a_weight, vi8 b, int16_t b_weight, int32_t offset) {
  EACH_BYTE a[i] = limited((a[i] * a_weight + b[i] * b_weight + offset) >> BLEND_BITS, -128, 127);
  return a;
}

INLINE void i8_products(vi32 *sums, vi8 a, int8_t a_zero, vi8 b, int8_t b_zero) {
  EACH_BYTE sums[i][0] = (a[i] - a_zero) * (b[i] - b_zero);
}

INLINE void add_bytes(vi32 *sums, vi8 x) { EACH_BYTE sums[i] += x[i]; }

INLINE void i8_interleave(operand *to, const vi8 *rows, int8_t zero_point) {
  (void)zero_point;
  memcpy(to, rows, BLOCK);
}

INLINE vi32 add_operands(vi32 sums, const operand *from) {
  EACH_BYTE sums += from[i];
  return sums;
}

/* A sum may pass through values that do not fit, so it wraps. */
INLINE vi32 add_wrapping(vi32 sum, int product) { return (vi32)((vu32)sum + (uint32_t)product); }

INLINE void add_taps(vi32 *sums, int taps, const operand *const *inputs, const tap_weights *weights) {
  (void)taps;
  EACH(i, BLOCK) sums[i] = add_wrapping(sums[i], inputs[0][i] * weights[0][i]);
}

INLINE void swizzle_tile(vi32 sums[][VECTORS], int rows, int vectors) { (void)sums, (void)rows, (void)vectors; }

INLINE void add_tile(vi32 sums[][VECTORS], int rows, int vectors, int depth, const operand *const *inputs,
                     const int8_t *weights, bool full_range) {
  (void)rows, (void)depth, (void)full_range;
  EACH(v, vectors) sums[0][v] = add_wrapping(sums[0][v], inputs[0][0] * weights[v]);
}
