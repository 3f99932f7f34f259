/* AVX2, whose 8-bit product takes one unsigned operand and adds pairs in 16 bits. See blocks.h. */
#pragma once

typedef __m256i piece;

enum { BLOCK_ROWS = 8, ROWS_AT_ONCE = 1, NIBBLE_GAIN = 1 };

INLINE piece load_piece(const void *from) { return _mm256_loadu_si256(from); }

/* The second half becomes larger by 8 too. */
INLINE piece nibbles_of(piece x, int half) {
  return (half ? _mm256_srli_epi16(x ^ _mm256_set1_epi8((char)0x80), 4) : x) & _mm256_set1_epi8(15);
}

INLINE void block_sums(vi32 *sums, int rows, const piece *pieces, const input_block *inputs, int bits, int depth,
                       int half) {
  (void)rows, (void)half;
  const __m256i ones = _mm256_set1_epi16(1);
  __m256i sum = _mm256_set1_epi32(bits == 4 ? inputs->start[0] : SUM_BIAS_BITS), narrow = {0};
  EACH(p, depth / 4) {
    int32_t word;
    memcpy(&word, inputs->values + 4 * p, sizeof word);
    const __m256i x = _mm256_set1_epi32(word), w = pieces[p];
    /* 16 products of 15 and 127 fit in 16 bits, and so do 2 of 128 and 127. */
    if (bits == 4) narrow = _mm256_add_epi16(narrow, _mm256_maddubs_epi16(w, x));
    else {
      const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8(x, w));
      sum = _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, ones));
    }
    /* Stops the compiler from making all the products first, which takes more registers than there are. */
    if (bits == 4) __asm__("" : "+x"(narrow));
  }
  *sums = (vi32)(bits == 4 ? _mm256_add_epi32(sum, _mm256_madd_epi16(narrow, ones)) : sum);
}

INLINE int32_t store_inputs(int8_t *to, const vi32 *x, int depth) {
  __m256i whole[4] = {0};
  EACH(v, depth / LANES) whole[v] = (__m256i)(x[v] - SUM_BIAS_BITS);
  __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(whole[0], whole[1]), _mm256_packs_epi32(whole[2], whole[3]));
  bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  _mm256_storeu_si256((__m256i *)to, bytes);
  const __m256i sums = _mm256_sad_epu8(bytes ^ _mm256_set1_epi8((char)0x80), _mm256_setzero_si256());
  const __m128i halves = _mm256_castsi256_si128(sums) + _mm256_extracti128_si256(sums, 1);
  return (int32_t)(halves[0] + halves[1]) - 32 * 128;
}
