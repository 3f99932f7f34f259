/* Vectors of one pixel a lane, and their way to and from memory, where channels are interleaved.
 *
 *   load_pairs(row, offsets, first, second)   for each lane, the two words at its offset in bytes
 *   i16_scale(x, share)                       x * share / 2^15, rounded half up, in lanes of 16 bits
 *   f32_store_triples(to, a, b, c)            a[0], b[0], c[0], a[1] and so on
 *   bytes_store_triples(to, words)            the low three bytes of each lane */
#pragma once
#include "vector.h"

typedef int16_t vi16 __attribute__((vector_size(4 * LANES)));
typedef uint16_t vu16 __attribute__((vector_size(4 * LANES)));

#if defined(SIMD_NEON)

INLINE uint32x4_t two_pairs(const uint8_t *row, const int32_t *offsets) {
  return (uint32x4_t)vcombine_u8(vld1_u8(row + offsets[0]), vld1_u8(row + offsets[1]));
}

INLINE void load_pairs(const uint8_t *row, const int32_t *offsets, vu32 *first, vu32 *second) {
  uint32x4x2_t words = vuzpq_u32(two_pairs(row, offsets), two_pairs(row, offsets + 2));
  *first = (vu32)words.val[0], *second = (vu32)words.val[1];
}

INLINE vi16 i16_scale(vi16 x, vi16 share) { return (vi16)vqrdmulhq_s16((int16x8_t)x, (int16x8_t)share); }
INLINE void f32_store_triples(float *to, vf32 a, vf32 b, vf32 c) { vst3q_f32(to, ((float32x4x3_t){{a, b, c}})); }

INLINE void bytes_store_triples(uint8_t *to, vu32 words) {
  uint8x8x2_t bytes = {{vget_low_u8((uint8x16_t)words), vget_high_u8((uint8x16_t)words)}};
  vst1_u8(to, vtbl2_u8(bytes, (uint8x8_t){0, 1, 2, 4, 5, 6, 8, 9}));
  vst1_u8(to + 4, vtbl2_u8(bytes, (uint8x8_t){5, 6, 8, 9, 10, 12, 13, 14}));
}

#elif defined(SIMD_AVX2)

/* The pairs of lanes 0, 1, 4 and 5. Broadcasts and blends leave the shuffle unit free. */
INLINE __m256 four_pairs(const uint8_t *row, const int32_t *offsets) {
  __m256i pairs[4];
  EACH(at, 4) {
    int64_t pair;
    memcpy(&pair, row + offsets[at + (at & 2)], sizeof pair);
    pairs[at] = _mm256_set1_epi64x(pair);
  }
  __m256i low = _mm256_blend_epi32(pairs[0], pairs[1], 0x0c), high = _mm256_blend_epi32(pairs[2], pairs[3], 0xc0);
  return (__m256)_mm256_blend_epi32(low, high, 0xf0);
}

INLINE void load_pairs(const uint8_t *row, const int32_t *offsets, vu32 *first, vu32 *second) {
  __m256 a = four_pairs(row, offsets), b = four_pairs(row, offsets + 2);
  *first = (vu32)_mm256_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0));
  *second = (vu32)_mm256_shuffle_ps(a, b, _MM_SHUFFLE(3, 1, 3, 1));
}

INLINE vi16 i16_scale(vi16 x, vi16 share) { return (vi16)_mm256_mulhrs_epi16((__m256i)x, (__m256i)share); }

/* Each lane first moves to the place that it has in whichever of the three vectors it ends in. */
INLINE void f32_store_triples(float *to, vf32 a, vf32 b, vf32 c) {
  a = _mm256_permutevar8x32_ps(a, _mm256_setr_epi32(0, 3, 6, 1, 4, 7, 2, 5));
  b = _mm256_permutevar8x32_ps(b, _mm256_setr_epi32(5, 0, 3, 6, 1, 4, 7, 2));
  c = _mm256_permutevar8x32_ps(c, _mm256_setr_epi32(2, 5, 0, 3, 6, 1, 4, 7));
  f32_store(to, _mm256_blend_ps(_mm256_blend_ps(a, b, 0x92), c, 0x24));
  f32_store(to + 8, _mm256_blend_ps(_mm256_blend_ps(c, a, 0x92), b, 0x24));
  f32_store(to + 16, _mm256_blend_ps(_mm256_blend_ps(b, c, 0x92), a, 0x24));
}

INLINE void bytes_store_triples(uint8_t *to, vu32 words) {
  __m256i kept = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0));
  __m256i halves = _mm256_shuffle_epi8((__m256i)words, kept);
  __m256i bytes = _mm256_permutevar8x32_epi32(halves, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 0, 0));
  _mm_storeu_si128((void *)to, _mm256_castsi256_si128(bytes));
  _mm_storel_epi64((void *)(to + 16), _mm256_extracti128_si256(bytes, 1));
}

#else

INLINE void load_pairs(const uint8_t *row, const int32_t *offsets, vu32 *first, vu32 *second) {
  memcpy(first, row + *offsets, sizeof *first);
  memcpy(second, row + *offsets + sizeof *first, sizeof *second);
}

INLINE vi16 i16_scale(vi16 x, vi16 share) {
  return (vi16){(x[0] * share[0] + (1 << 14)) >> 15, (x[1] * share[1] + (1 << 14)) >> 15};
}

INLINE void f32_store_triples(float *to, vf32 a, vf32 b, vf32 c) { to[0] = a[0], to[1] = b[0], to[2] = c[0]; }
INLINE void bytes_store_triples(uint8_t *to, vu32 words) { memcpy(to, &words, 3); }

#endif
