/* The vector header's float functions under neutral names, for kernels that are compiled in both
 * precisions: in half where HALF is defined, and otherwise in single. An `element` is one lane of a `vfloat`. */
#pragma once
#include "vector.h"

#ifndef HALF

#define FLOAT_NAME(prefix, suffix) prefix "_f32" suffix
#define FLOAT_LANES LANES
typedef float element;
typedef vf32 vfloat;
#define float_splat f32_splat
#define float_fma f32_fma
#define float_at_least f32_at_least
#define float_at_most f32_at_most
#define float_load_some f32_load_some
#define float_store_some f32_store_some

INLINE vf32 float_widened(vfloat x, int part) { return (void)part, x; }
INLINE vfloat float_narrowed(const vf32 *parts) { return *parts; }

#else

#define FLOAT_NAME(prefix, suffix) prefix "_f16" suffix
#define FLOAT_LANES 8
typedef float16_t element;
typedef float16x8_t vfloat;
#define float_splat vdupq_n_f16
#define float_fma(a, b, c) vfmaq_f16(c, a, b)
#define float_at_least vmaxq_f16
#define float_at_most vminq_f16

/* To and from the FLOAT_PARTS vectors of float32 that hold the same lanes. */
INLINE vf32 float_widened(vfloat x, int part) { return part ? vcvt_high_f32_f16(x) : vcvt_f32_f16(vget_low_f16(x)); }
INLINE vfloat float_narrowed(const vf32 *parts) { return vcvt_high_f16_f32(vcvt_f16_f32(parts[0]), parts[1]); }

/* Pairs of halves travel as floats, and an odd one by itself. */
INLINE vfloat float_load_some(const element *from, size_t count) {
  uint16x8_t x = (uint16x8_t)f32_load_some((const float *)from, count / 2);
  uint16x8_t is_last = vceqq_u16((uint16x8_t){1, 2, 3, 4, 5, 6, 7, 8}, vdupq_n_u16((uint16_t)count));
  return vbslq_f16(is_last, vld1q_dup_f16(from + count - 1), (vfloat)x);
}

INLINE void float_store_some(element *to, vfloat x, size_t count) {
  if (count & 4) memcpy(to, &x, 4 * sizeof *to), to += 4, x = vextq_f16(x, x, 4);
  if (count & 2) memcpy(to, &x, 2 * sizeof *to), to += 2, x = vextq_f16(x, x, 2);
  if (count & 1) vst1q_lane_f16(to, x, 0);
}

#endif

enum { FLOAT_PARTS = FLOAT_LANES / LANES };

INLINE vfloat float_load(const element *from) {
  vfloat x;
  memcpy(&x, from, sizeof x);
  return x;
}

INLINE void float_store(element *to, vfloat x) { memcpy(to, &x, sizeof x); }

INLINE vfloat float_load_up_to(const element *from, size_t count) {
  return count >= FLOAT_LANES ? float_load(from) : float_load_some(from, count);
}

INLINE void float_store_up_to(element *to, vfloat x, size_t count) {
  if (count >= FLOAT_LANES) float_store(to, x);
  else float_store_some(to, x, count);
}
