/* The activations and the arithmetic between layers, in half precision. Each is good to a few units in the last
 * place, or for the tails of the gates, to a part in 2,000 of 1. */
#define HALF
#include "map_float.h"

INLINE vfloat splat(float x) { return float_splat((element)x); }
INLINE vfloat clamped(vfloat x, float low, float high) { return vminq_f16(vmaxq_f16(x, splat(low)), splat(high)); }

/* 1 + 2^x. From 2^15.5 up it is infinite, which is what the gates need: they divide by it. */
INLINE vfloat one_plus_exp2(vfloat x) {
  /* Adding this leaves the nearest whole n in the low bits, already biased as an exponent. */
  const vfloat rounder = splat(1024 + 15);
  x = clamped(x, -15, 16);
  const vfloat biased = x + rounder, r = x - (biased - rounder);
  const vfloat power = (vfloat)vshlq_n_u16((uint16x8_t)biased, 10);
  const vfloat slope = float_fma(float_fma(r, splat(0.0552f), splat(0.2426f)), r, splat(0.6933f)); /* |r| <= 1/2 */
  return float_fma(power, float_fma(slope, r, splat(1)), splat(1));
}

/* x * sigmoid(gate) */
INLINE vfloat sigmoid_gated(vfloat x, vfloat gate) { return x / one_plus_exp2(gate * splat(-1.442695f)); }

/* The normal distribution is the sigmoid of an odd polynomial, to within 2e-4. */
INLINE vfloat gelu(vfloat x) { return x / one_plus_exp2(x * float_fma(x * x, splat(-0.1001f), splat(-2.3087f))); }

#define PRIMITIVES(X)                                                                 \
  X(add, 2, a + b)                                                                    \
  X(sub, 2, a - b)                                                                    \
  X(mul, 2, a * b)                                                                    \
  X(min, 2, vminq_f16(a, b))                                                          \
  X(max, 2, vmaxq_f16(a, b))                                                          \
  X(less, 2, vbslq_f16(vcltq_f16(a, b), splat(1), splat(0)))                          \
  X(select, 3, vbslq_f16(vceqzq_f16(a), c, b))                                        \
  X(neg, 1, -a)                                                                       \
  X(copy, 1, a)                                                                       \
  X(multiply_add, 3, float_fma(a, b, c))                                              \
  X(clamp, 3, vminq_f16(vmaxq_f16(a, b), c))                                          \
  X(sigmoid, 1, sigmoid_gated(splat(1), a))                                           \
  X(silu, 1, sigmoid_gated(a, a))                                                     \
  X(gated_silu, 2, sigmoid_gated(a, a) * b)                                           \
  X(gelu, 1, gelu(a))                                                                 \
  X(hard_swish, 1, a * clamped(float_fma(a, splat(1.f / 6), splat(.5f)), 0, 1))
PRIMITIVES(DEFINE)

KERNELS(map_f16, PRIMITIVES(LIST))
