/* Transcendental functions on vectors, each good to a few units in the last place.
 *
 * The polynomials are minimax fits over the ranges that their comments give. NaN passes through. */
#pragma once
#include <float.h>
#include <math.h>

#include "vector.h"

/* Horner's rule, with the highest coefficient first. */
INLINE vf32 f32_polynomial(vf32 x, const float *coefficients, int count) {
  vf32 sum = f32_splat(coefficients[0]);
  UNROLLED for (int i = 1; i < count; i++)
    sum = f32_fma(sum, x, f32_splat(coefficients[i]));
  return sum;
}
#define POLYNOMIAL(x, ...) \
  f32_polynomial(x, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

/* exp(x) = power * (1 + fraction), for x from -88 to 88.3. Below -87.7 the power is 0. */
typedef struct {
  vf32 power, fraction;
} exp_parts;

INLINE exp_parts f32_split_exp(vf32 x) {
  /* Adding this leaves the nearest whole n in the low bits, already biased as an exponent. */
  const vf32 rounder = f32_splat(0x1.8p23f + 127);
  vf32 biased = f32_fma(x, f32_splat(1.44269504f), rounder), n = biased - rounder;
  vf32 r = f32_fma(n, f32_splat(-0x1.62e4p-1f), x); /* ln 2 in two parts, the first product exact */
  r = f32_fma(n, f32_splat(-1.42860682e-6f), r);
  vf32 tail = POLYNOMIAL(r, 0.00831253867f, 0.0418901815f, 0.166671146f, 0.499992313f); /* |r| <= ln 2 / 2 */
  return (exp_parts){(vf32)((vu32)biased << 23), f32_fma(tail * r, r, r)};
}

/* Saturates at about 2e38 in place of overflowing, which suits sigmoid and softmax. */
INLINE vf32 f32_exp_finite(vf32 x) {
  exp_parts parts = f32_split_exp(f32_clamp(x, f32_splat(-88), f32_splat(88.3f)));
  return f32_fma(parts.power, parts.fraction, parts.power);
}

INLINE vf32 f32_exp(vf32 x) {
  vi32 is_large = x > 88;
  vf32 result = f32_exp_finite(f32_select(is_large, x - 1, x));
  return f32_select(is_large, result * 2.71828183f, result);
}

/* exp(x) - 1 without cancellation near 0, for x up to 0. */
INLINE vf32 f32_expm1_negative(vf32 x) {
  exp_parts parts = f32_split_exp(f32_clamp(x, f32_splat(-30), f32_splat(0)));
  return f32_fma(parts.power, parts.fraction, parts.power - 1);
}

/* 2^r for |r| <= 1/2, from pairs of terms, which wait for each other less than in Horner's rule. */
INLINE vf32 f32_exp2_fraction(vf32 r) {
  const vf32 square = r * r, low = POLYNOMIAL(r, 0.693146978f, 1), middle = POLYNOMIAL(r, 0.0555073375f, 0.240222421f);
  return f32_fma(f32_fma(POLYNOMIAL(r, 0.00132647274f, 0.00967151297f), square, middle), square, low);
}

/* Networks apply this to whole feature maps, so it has a shorter exp of its own, in base 2. The error of that grows
 * with -x, to a few parts in a million of the tiniest results. */
INLINE vf32 f32_sigmoid(vf32 x) {
  const vf32 rounder = f32_splat(0x1.8p23f + 127), slope = f32_splat(-1.44269504f);
  x = f32_clamp(x, f32_splat(-88.3f), f32_splat(88));
  const vf32 biased = f32_fma(x, slope, rounder), r = f32_fma(x, slope, rounder - biased);
  return f32_reciprocal(f32_fma((vf32)((vu32)biased << 23), f32_exp2_fraction(r), f32_splat(1)));
}

INLINE vf32 f32_tanh(vf32 x) {
  vf32 t = f32_expm1_negative(f32_abs(x) * -2);
  return f32_with_sign_of(f32_abs(t * f32_reciprocal(t + 2)), x);
}

INLINE vf32 f32_erf(vf32 x) {
  vf32 a = f32_clamp(f32_abs(x), f32_splat(0), f32_splat(4));
  vf32 slope = POLYNOMIAL(a, -4.07036702e-05f, 0.000380968643f, -0.0012516536f, -0.00020584885f, 0.0193218136f,
                          -0.102814446f, -0.636616491f, -1.12837921f); /* log(erfc(a)) / a, up to 4 */
  return f32_with_sign_of(f32_abs(f32_expm1_negative(slope * a)), x);
}

/* x * (1 + erf(x / sqrt(2))) / 2, in two thirds of the steps that f32_erf would take. */
INLINE vf32 f32_gelu(vf32 x) {
  const vf32 rounder = f32_splat(0x1.8p23f + 126), half = f32_splat(.5f), a = f32_at_most(f32_abs(x), f32_splat(5.65f));
  const vf32 slope = POLYNOMIAL(a, -3.67018645e-06f, 4.85801426e-05f, -0.000225719305f, -5.2498633e-05f, 0.00696887117f,
                                -0.052442536f, -0.459221727f, -1.15110414f); /* log2(erfc(a / sqrt(2))) / a */
  const vf32 biased = f32_fma(a, slope, rounder), fraction = f32_exp2_fraction(f32_fma(a, slope, rounder - biased));
  return x * (half + f32_with_sign_of(f32_fma(-(vf32)((vu32)biased << 23), fraction, half), x));
}

INLINE vf32 f32_log(vf32 x) {
  /* x = 2^n * m with m between sqrt(1/2) and sqrt(2), and log(m) = 2 atanh((m - 1) / (m + 1)). */
  const uint32_t root_half = 0x3f3504f3;
  vi32 is_denormal = x < FLT_MIN; /* then its bits, as an integer, are x * 2^149 */
  vu32 shifted = (vu32)f32_select(is_denormal, f32_from_i32((vi32)x), x) - root_half;
  vf32 n = f32_from_i32(((vi32)shifted >> 23) - (is_denormal & 149));
  vf32 m = (vf32)((shifted & 0x7fffff) + root_half);
  vf32 s = (m - 1) / (m + 1);
  vf32 series = POLYNOMIAL(s * s, 2.f / 9, 2.f / 7, 2.f / 5, 2.f / 3, 2.f);
  vf32 special = f32_select(x == 0, f32_splat(-INFINITY), f32_select(x < 0, f32_splat(NAN), x));
  return f32_select((x > 0) & (x < INFINITY), f32_fma(n, f32_splat(0.693147181f), series * s), special);
}
