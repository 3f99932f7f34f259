/* NEON, in 32 or 64 bits: what does not depend on how products are summed. See integers.h. */
#pragma once

typedef int8_t operand;

INLINE int8x8_t low_half(vi8 x) { return vget_low_s8((int8x16_t)x); }
INLINE int8x8_t high_half(vi8 x) { return vget_high_s8((int8x16_t)x); }

INLINE vi8 i8_clamp(vi8 x, int8_t low, int8_t high) {
  return (vi8)vminq_s8(vmaxq_s8((int8x16_t)x, vdupq_n_s8(low)), vdupq_n_s8(high));
}

/* On cores without sdot, an unzip of whole vectors takes longer than two narrowing moves. */
INLINE int16x8_t low_16_bits(int32x4_t a, int32x4_t b) {
#ifdef __ARM_FEATURE_DOTPROD
  return vuzp1q_s16((int16x8_t)a, (int16x8_t)b);
#else
  return vcombine_s16(vmovn_s32(a), vmovn_s32(b));
#endif
}

INLINE vi8 i8_requantize(const vi32 *sums, const vi32 *multipliers, int16_t zero_point) {
  int8x8_t results[2];
  EACH(half, 2) {
    int32x4_t x[2];
    EACH(v, 2) x[v] = vqrdmulhq_s32((int32x4_t)sums[2 * half + v], (int32x4_t)multipliers[2 * half + v]);
    int16x8_t narrow = vcombine_s16(vqmovn_s32(x[0]), vqmovn_s32(x[1]));
    results[half] = vqmovn_s16(vqaddq_s16(narrow, vdupq_n_s16(zero_point)));
  }
  return (vi8)vcombine_s8(results[0], results[1]);
}

INLINE vi8 i8_saturate(const vi32 *x) {
  int8x8_t results[2];
  EACH(half, 2) results[half] = vqmovn_s16(low_16_bits((int32x4_t)x[2 * half], (int32x4_t)x[2 * half + 1]));
  return (vi8)vcombine_s8(results[0], results[1]);
}

INLINE void store_operands(operand *to, vi8 x, int8_t zero_point) {
  (void)zero_point;
  memcpy(to, &x, BLOCK);
}

/* Widening shifts left by 7 for nothing. Then the add drops 16 bits as it narrows, and the last step the rest. */
INLINE int8x8_t blend_half(int8x8_t a, int16_t a_weight, int8x8_t b, int16_t b_weight, int32_t offset) {
  int16x8_t x = vshll_n_s8(a, 7), y = vshll_n_s8(b, 7);
  int32x4_t low = vmlal_n_s16(vmull_n_s16(vget_low_s16(x), a_weight), vget_low_s16(y), b_weight);
  int32x4_t high = vmlal_n_s16(vmull_n_s16(vget_high_s16(x), a_weight), vget_high_s16(y), b_weight);
  __asm__("" : "+w"(low), "+w"(high)); /* or the offset is copied, to start each sum */
  int32x4_t shifted = vshlq_n_s32(vdupq_n_s32(offset), 7);
  return vqshrn_n_s16(vcombine_s16(vaddhn_s32(low, shifted), vaddhn_s32(high, shifted)), BLEND_BITS + 7 - 16);
}

INLINE vi8 i8_blend(vi8 a, int16_t a_weight, vi8 b, int16_t b_weight, int32_t offset) {
  return (vi8)vcombine_s8(blend_half(low_half(a), a_weight, low_half(b), b_weight, offset),
                          blend_half(high_half(a), a_weight, high_half(b), b_weight, offset));
}

INLINE void i8_products(vi32 *sums, vi8 a, int8_t a_zero, vi8 b, int8_t b_zero) {
  EACH(half, 2) {
    int16x8_t x = vsubl_s8(half ? high_half(a) : low_half(a), vdup_n_s8(a_zero));
    int16x8_t y = vsubl_s8(half ? high_half(b) : low_half(b), vdup_n_s8(b_zero));
    sums[2 * half] = (vi32)vmull_s16(vget_low_s16(x), vget_low_s16(y));
    sums[2 * half + 1] = (vi32)vmull_s16(vget_high_s16(x), vget_high_s16(y));
  }
}

INLINE void add_halves(vi32 *sums, int16x8_t x) {
  sums[0] = (vi32)vaddw_s16((int32x4_t)sums[0], vget_low_s16(x));
  sums[1] = (vi32)vaddw_s16((int32x4_t)sums[1], vget_high_s16(x));
}

INLINE void add_bytes(vi32 *sums, vi8 x) {
  add_halves(sums, vmovl_s8(low_half(x)));
  add_halves(sums + 2, vmovl_s8(high_half(x)));
}

/* The first `count` bytes of a vector, with no alignment. The rest may be anything. */
INLINE int8x16_t first_bytes(const operand *from, size_t count) {
  uint32_t word = 0;
  if (count == BLOCK) return vld1q_s8(from);
  if (count < BLOCK / 2) memcpy(&word, from, count);
  uint32x2_t low = count < BLOCK / 2 ? (uint32x2_t){word, 0} : vreinterpret_u32_s8(vld1_s8(from));
#if __has_builtin(__builtin_shufflevector) /* gcc has it from version 12. Lanes left undefined save a move. */
  return (int8x16_t)(count < BLOCK / 2 ? __builtin_shufflevector(low, low, 0, -1, -1, -1)
                                       : __builtin_shufflevector(low, low, 0, 1, -1, -1));
#else
  return (int8x16_t)vcombine_u32(low, vdup_n_u32(0));
#endif
}

#ifdef __ARM_FEATURE_DOTPROD
#include "integers_dot.h"
#else
#include "integers_widening.h"
#endif
