/* Vectors seen as bytes. A vf32 carries them, so that one loop serves floats and 8-bit codes. */
#pragma once
#include "vector.h"

enum { VECTOR_BYTES = sizeof(vf32) };

#if defined(SIMD_NEON)
#define BYTEWISE(kind, Element, op, neon, avx2) \
  INLINE vf32 kind##_##op(vf32 a, vf32 b) { return (vf32)v##op##q_##neon((Element##x16_t)a, (Element##x16_t)b); }
#elif defined(SIMD_AVX2)
#define BYTEWISE(kind, Element, op, neon, avx2) \
  INLINE vf32 kind##_##op(vf32 a, vf32 b) { return (vf32)_mm256_##op##_##avx2((__m256i)a, (__m256i)b); }
#else
#define BEATS_min <
#define BEATS_max >
#define BYTEWISE(kind, Element, op, neon, avx2)                           \
  INLINE vf32 kind##_##op(vf32 a, vf32 b) {                               \
    typedef Element##_t Vector __attribute__((vector_size(sizeof(vf32)))); \
    return f32_select((vi32)((Vector)a BEATS_##op (Vector)b), a, b);      \
  }
#endif
BYTEWISE(i8, int8, min, s8, epi8)
BYTEWISE(i8, int8, max, s8, epi8)
BYTEWISE(u8, uint8, min, u8, epu8)
BYTEWISE(u8, uint8, max, u8, epu8)

INLINE vf32 bytes_splat(uint8_t byte) { return (vf32)((vu32){0} + byte * 0x01010101u); }

INLINE vf32 bytes_load(const void *from) {
  vf32 x;
  memcpy(&x, from, sizeof x);
  return x;
}

INLINE void bytes_store(void *to, vf32 x) { memcpy(to, &x, sizeof x); }
