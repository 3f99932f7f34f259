/* The vector header. Micro-kernels are written once against it, and compiled for each target.
 *
 * Vectors are the compiler's own, so + - * / & | << >> and comparisons work on them, with a scalar on
 * either side, and v[i] is a lane. A comparison gives a vi32 mask. A cast between vectors keeps the
 * bits. Nothing is contracted: a multiply-add is fused only where f32_fma says so.
 *
 * A target's header defines LANES, REGISTERS and:
 *   f32_fma(a, b, c)             a * b + c
 *   f32_min, f32_max             NaN if either operand is
 *   f32_at_least(x, bound), f32_at_most(x, bound)   the same, but quicker: the bound must be a number
 *   f32_reciprocal(x)            of x from 1 up, to within two units in the last place; exact for a power of two
 *   f32_sqrt, f32_floor, f32_round (ties to even)
 *   f32_sum, f32_largest         across the lanes
 *   f32_load_some(p, n), f32_store_some(p, v, n)   touch only n < LANES elements; the rest load as 0
 *   HAS_LANE_FMA                 whether multiplying by one lane of a vector costs nothing extra */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
/* Put before a loop of a fixed count whose arrays must live in registers. */
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#define NOT_UNROLLED _Pragma("clang loop unroll(disable) vectorize(disable)")
#else
#define UNROLLED _Pragma("GCC unroll 64")
#define NOT_UNROLLED _Pragma("GCC unroll 1")
#endif

#define EACH(index, count) UNROLLED for (int index = 0; index < (count); index++)

/* Hides a pointer's history, so that the compiler steps it rather than keep every multiple of its stride. */
#define KEEP_IN_REGISTER(pointer) __asm__("" : "+r"(pointer))

/* Hides that the next load repeats an earlier one. Load pipes have time to spare, where a copy would take a vector
 * pipe. */
#define LOAD_AFRESH(pointer) __asm__ volatile("" : "+r"(pointer))

#if defined(SIMD_NEON)
#include "neon.h"
#elif defined(SIMD_AVX2)
#include "avx2.h"
#else
#include "scalar.h"
#endif

typedef int32_t vi32 __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu32 __attribute__((vector_size(4 * LANES)));

INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

enum { CACHE_LINE = 64, PREFETCH_DISTANCE = 8 * CACHE_LINE };

/* For a loop that reads `bytes` of weights in each iteration. Small Arm cores are slow to notice a stream. */
INLINE void prefetch_weights(const void *weights, int bytes) {
#ifdef SIMD_NEON
  EACH(line, bytes / CACHE_LINE) __builtin_prefetch((const char *)weights + PREFETCH_DISTANCE + line * CACHE_LINE);
#endif
  (void)weights, (void)bytes;
}

/* The same for weights that come from memory and are unpacked on the way. It helps on every target. */
INLINE void prefetch_stream(const void *weights, int bytes) {
  enum { DISTANCE = 1024 };
  EACH(line, (bytes + CACHE_LINE - 1) / CACHE_LINE)
    __builtin_prefetch((const char *)weights + DISTANCE + line * CACHE_LINE);
}

INLINE vf32 f32_splat(float x) { return x - (vf32){0}; }

INLINE vf32 f32_load(const float *from) {
  vf32 x;
  memcpy(&x, from, sizeof x);
  return x;
}

INLINE void f32_store(float *to, vf32 x) { memcpy(to, &x, sizeof x); }

/* For a tail: `count` may be anything above 0. */
INLINE vf32 f32_load_up_to(const float *from, size_t count) {
  return count >= LANES ? f32_load(from) : f32_load_some(from, count);
}

INLINE void f32_store_up_to(float *to, vf32 x, size_t count) {
  count >= LANES ? f32_store(to, x) : f32_store_some(to, x, count);
}

INLINE vf32 f32_clamp(vf32 x, vf32 low, vf32 high) { return f32_at_most(f32_at_least(x, low), high); }
INLINE vf32 f32_select(vi32 mask, vf32 a, vf32 b) { return (vf32)((mask & (vi32)a) | (~mask & (vi32)b)); }
INLINE vf32 f32_abs(vf32 x) { return (vf32)((vi32)x & INT32_MAX); }
INLINE vf32 f32_with_sign_of(vf32 magnitude, vf32 x) { return (vf32)((vi32)magnitude | ((vi32)x & INT32_MIN)); }
INLINE vf32 f32_from_i32(vi32 x) { return __builtin_convertvector(x, vf32); }
/* Truncates. The value must be in range. */
INLINE vi32 i32_from_f32(vf32 x) { return __builtin_convertvector(x, vi32); }
