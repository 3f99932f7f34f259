/* Vectors of quantized 8-bit values, and exact sums of their products. Every target gives the same bits.
 *
 * Kernels work on blocks of 16 channels: one vi8, or VECTORS of 32-bit sums. What they multiply is of type
 * `operand`. That is the int8 value itself or, where the target has no exact 8-bit product, the value less
 * its zero point in 16 bits. A target's header defines:
 *
 *   i8_clamp(x, low, high)
 *   i8_requantize(sums, multipliers, zero_point)   sum * multiplier / 2^31, rounded half up, plus the zero point,
 *                                                  saturated. The quotient must be under 2^30
 *   i8_saturate(x)                                 the low 16 bits of each lane of VECTORS, saturated to 8
 *   store_operands(to, x, zero_point)              stores a block as operands
 *   i8_blend(a, a_weight, b, b_weight, offset)     (a * a_weight + b * b_weight + offset) >> BLEND_BITS,
 *                                                  saturated. It must be within 2047 of zero before that
 *   i8_products(sums, a, a_zero, b, b_zero)        sums = (a - a_zero) * (b - b_zero)
 *   add_bytes(sums, x)                             adds each value to its own sum
 *   i8_interleave(to, rows, zero_point)            a block of each of PLANE_ROWS rows, as [16][PLANE_ROWS] operands
 *   add_operands(sums, from)                        adds 16 operands to the lanes of `sums`, in any order
 *   add_taps(sums, taps, inputs, weights)          for each channel, adds the products of up to TAPS_AT_ONCE taps
 *   add_tile(sums, rows, vectors, depth, inputs, weights, full_range)
 *                                                  adds the products of `rows` rows of `depth` operands, which is
 *                                                  a power of two from DEPTH to LONG_DEPTH, with a panel
 *                                                  [depth / DEPTH][16][DEPTH]
 *   swizzle_tile(sums, rows, vectors)              moves sums to the order that add_tile keeps them in, and back
 *
 * Where PAIRS_PRODUCTS is set, two products meet in 16 bits, which (-128)^2 twice would overflow. There
 * no weight may be -128, unless add_tile is told `full_range`. */
#pragma once
#include "vector.h"

enum { BLOCK = 16, VECTORS = BLOCK / LANES, BLEND_BITS = 13 };

typedef int8_t vi8 __attribute__((vector_size(BLOCK)));
typedef uint64_t halves __attribute__((vector_size(BLOCK)));

INLINE vi8 i8_splat(int8_t x) { return x - (vi8){0}; }

INLINE vi8 i8_load(const void *from) {
  vi8 x;
  memcpy(&x, from, sizeof x);
  return x;
}

INLINE vi32 i32_load(const void *from) {
  vi32 x;
  memcpy(&x, from, sizeof x);
  return x;
}

/* For a tail: touches only `count` values, and the rest load as 0. */
INLINE vi8 i8_load_up_to(const void *from, size_t count) {
  if (count >= BLOCK) return i8_load(from);
  uint64_t first = 0, rest = 0;
  UNROLLED for (size_t size = 1; size < 8; size *= 2) {
    if (!(count & size)) continue;
    uint32_t piece = 0;
    memcpy(&piece, (const char *)from + (count & ~(2 * size - 1)), size);
    rest = rest << 8 * size | piece;
  }
  if (count < 8) return (vi8)(halves){rest, 0};
  memcpy(&first, from, 8);
  return (vi8)(halves){first, rest};
}

INLINE void i8_store_up_to(void *target, vi8 x, size_t count) {
  char *to = target;
  if (count >= BLOCK) {
    memcpy(to, &x, BLOCK);
    return;
  }
  if (count >= 8) memcpy(to, &x, 8), to += 8;
  if (count == 8) return;
  uint64_t rest = count > 8 ? ((halves)x)[1] : ((halves)x)[0];
  UNROLLED for (size_t size = 4; size; size /= 2)
    if (count & size) memcpy(to, &rest, size), to += size, rest >>= 8 * size;
}

#if defined(SIMD_NEON)
#include "integers_neon.h"
#elif defined(SIMD_AVX2)
#include "integers_avx2.h"
#else
#include "integers_scalar.h"
#endif

enum { OPERANDS_ARE_CENTRED = sizeof(operand) > 1 };
