/* The ways to fold elements into one, which pools and reductions share. */
#pragma once
#include <math.h>

#include "simd/bytes.h"

INLINE vf32 f32_add(vf32 a, vf32 b) { return a + b; }
INLINE vf32 f32_mul(vf32 a, vf32 b) { return a * b; }

typedef vf32 (*vector_fold)(vf32, vf32);

/* X(name, element, function, identity) */
#define VECTOR_EXTREMES(X)                         \
  X(min_f32, float, f32_min, f32_splat(INFINITY))  \
  X(max_f32, float, f32_max, f32_splat(-INFINITY)) \
  X(min_i8, int8_t, i8_min, bytes_splat(0x7f))     \
  X(max_i8, int8_t, i8_max, bytes_splat(0x80))     \
  X(min_u8, uint8_t, u8_min, bytes_splat(0xff))    \
  X(max_u8, uint8_t, u8_max, bytes_splat(0))

/* X(name, formula of a and b, identity). Sums and products wrap. */
#define INT64_FOLDS(X)                        \
  X(sum_i64, (uint64_t)a + (uint64_t)b, 0)     \
  X(product_i64, (uint64_t)a * (uint64_t)b, 1) \
  X(min_i64, a < b ? a : b, INT64_MAX)        \
  X(max_i64, a > b ? a : b, INT64_MIN)
