/* AVX2. Its only 8-bit product saturates, so inputs are widened once, ahead of vpmaddwd. See integers.h.
 *
 * It cannot saturate on unsigned weights of at most 128. With SEVEN_BIT_WEIGHTS, add_tile takes those, and bytes. */
#pragma once

#ifndef SEVEN_BIT_WEIGHTS
typedef int16_t operand;
enum { DEPTH = 2, LONG_DEPTH = 8 };
#else
typedef int8_t operand;
enum { DEPTH = 4, LONG_DEPTH = 16 };
#endif

typedef struct {
  __m256i pairs[VECTORS];
} tap_weights;

enum { TILE_ROWS = 4, PLANE_ROWS = 2, TAPS_AT_ONCE = 1, PAIRS_PRODUCTS = 0 };

INLINE __m256i widened(vi8 x) { return _mm256_cvtepi8_epi16((__m128i)x); }
INLINE __m256i centred(vi8 x, int8_t zero_point) { return _mm256_sub_epi16(widened(x), _mm256_set1_epi16(zero_point)); }

/* Packs the result of packing two vectors of sums, which left their quarters out of order. */
INLINE vi8 narrowed(__m256i x) {
  __m128i values = _mm_packs_epi16(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
  return (vi8)_mm_shuffle_epi32(values, _MM_SHUFFLE(3, 1, 2, 0));
}

INLINE vi8 i8_clamp(vi8 x, int8_t low, int8_t high) {
  return (vi8)_mm_min_epi8(_mm_max_epi8((__m128i)x, _mm_set1_epi8(low)), _mm_set1_epi8(high));
}

/* sum * multiplier / 2^30, rounded down: the quotient with one bit of its fraction. */
INLINE __m256i doubled_quotient(__m256i sums, __m256i multipliers) {
  __m256i even = _mm256_mul_epi32(sums, multipliers);
  __m256i odd = _mm256_mul_epi32(_mm256_srli_epi64(sums, 32), _mm256_srli_epi64(multipliers, 32));
  return _mm256_blend_epi32(_mm256_srli_epi64(even, 30), _mm256_slli_epi64(odd, 2), 0xAA);
}

INLINE vi8 i8_requantize(const vi32 *sums, const vi32 *multipliers, int16_t zero_point) {
  __m256i doubled = _mm256_packs_epi32(doubled_quotient((__m256i)sums[0], (__m256i)multipliers[0]),
                                       doubled_quotient((__m256i)sums[1], (__m256i)multipliers[1]));
  return narrowed(_mm256_srai_epi16(_mm256_adds_epi16(doubled, _mm256_set1_epi16(2 * zero_point + 1)), 1));
}

INLINE vi8 i8_saturate(const vi32 *x) {
  return narrowed(_mm256_packus_epi32((__m256i)(x[0] & 0xffff), (__m256i)(x[1] & 0xffff)));
}

INLINE void store_operands(operand *to, vi8 x, int8_t zero_point) {
  _mm256_storeu_si256((__m256i *)to, centred(x, zero_point));
}

INLINE vi8 zip_low(vi8 a, vi8 b) { return (vi8)_mm_unpacklo_epi8((__m128i)a, (__m128i)b); }
INLINE vi8 zip_high(vi8 a, vi8 b) { return (vi8)_mm_unpackhi_epi8((__m128i)a, (__m128i)b); }

INLINE vi8 i8_blend(vi8 a, int16_t a_weight, vi8 b, int16_t b_weight, int32_t offset) {
  __m256i weights = _mm256_unpacklo_epi16(_mm256_set1_epi16(a_weight), _mm256_set1_epi16(b_weight));
  vi32 low = (vi32)_mm256_madd_epi16(widened(zip_low(a, b)), weights) + offset;
  vi32 high = (vi32)_mm256_madd_epi16(widened(zip_high(a, b)), weights) + offset;
  return narrowed(_mm256_packs_epi32((__m256i)(low >> BLEND_BITS), (__m256i)(high >> BLEND_BITS)));
}

INLINE void i8_products(vi32 *sums, vi8 a, int8_t a_zero, vi8 b, int8_t b_zero) {
  __m256i x = centred(a, a_zero), y = centred(b, b_zero);
  __m256i bottoms = _mm256_mullo_epi16(x, y), tops = _mm256_mulhi_epi16(x, y);
  __m256i low = _mm256_unpacklo_epi16(bottoms, tops), high = _mm256_unpackhi_epi16(bottoms, tops);
  sums[0] = (vi32)_mm256_permute2x128_si256(low, high, 0x20);
  sums[1] = (vi32)_mm256_permute2x128_si256(low, high, 0x31);
}

INLINE void add_bytes(vi32 *sums, vi8 x) {
  sums[0] += (vi32)_mm256_cvtepi8_epi32((__m128i)x);
  sums[1] += (vi32)_mm256_cvtepi8_epi32(_mm_unpackhi_epi64((__m128i)x, (__m128i)x));
}

INLINE void i8_interleave(operand *to, const vi8 *rows, int8_t zero_point) {
  store_operands(to, zip_low(rows[0], rows[1]), zero_point);
  store_operands(to + BLOCK, zip_high(rows[0], rows[1]), zero_point);
}

/* The empty statement stops compilers from adding up products first, which takes more registers than there are. */
INLINE vi32 add_pairs(vi32 sums, __m256i x, __m256i weights) {
  __m256i result = _mm256_add_epi32((__m256i)sums, _mm256_madd_epi16(x, weights));
  __asm__("" : "+x"(result));
  return (vi32)result;
}

INLINE void add_taps(vi32 *sums, int taps, const operand *const *inputs, const tap_weights *weights) {
  (void)taps;
  EACH(v, VECTORS) sums[v] = add_pairs(sums[v], (__m256i)i32_load(inputs[0] + v * BLOCK), weights->pairs[v]);
}

INLINE void swizzle_tile(vi32 sums[][VECTORS], int rows, int vectors) { (void)sums, (void)rows, (void)vectors; }

#ifndef SEVEN_BIT_WEIGHTS

INLINE vi32 add_operands(vi32 sums, const operand *from) {
  return add_pairs(sums, (__m256i)i32_load(from), _mm256_set1_epi16(1));
}

INLINE void add_tile(vi32 sums[][VECTORS], int rows, int vectors, int depth, const operand *const *inputs,
                     const int8_t *weights, bool full_range) {
  (void)full_range;
  EACH(step, depth / DEPTH) {
    __m256i panel[VECTORS];
    EACH(v, vectors) panel[v] = widened(i8_load(weights + (step * VECTORS + v) * BLOCK));
    EACH(row, rows) {
      int32_t pair;
      memcpy(&pair, inputs[row] + step * DEPTH, sizeof pair);
      EACH(v, vectors) sums[row][v] = add_pairs(sums[row][v], _mm256_set1_epi32(pair), panel[v]);
    }
  }
}

#else

INLINE vi32 add_operands(vi32 sums, const operand *from) {
  return add_pairs(sums, widened(i8_load(from)), _mm256_set1_epi16(1));
}

INLINE void add_tile(vi32 sums[][VECTORS], int rows, int vectors, int depth, const operand *const *inputs,
                     const int8_t *weights, bool full_range) {
  (void)full_range;
  EACH(step, depth / DEPTH) {
    __m256i panel[VECTORS];
    EACH(v, vectors) panel[v] = (__m256i)i32_load(weights + (step * VECTORS + v) * sizeof *panel);
    EACH(row, rows) {
      int32_t four;
      memcpy(&four, inputs[row] + step * DEPTH, sizeof four);
      EACH(v, vectors) {
        const __m256i pairs = _mm256_maddubs_epi16(panel[v], _mm256_set1_epi32(four));
        sums[row][v] = add_pairs(sums[row][v], pairs, _mm256_set1_epi16(1));
      }
    }
  }
}

#endif
