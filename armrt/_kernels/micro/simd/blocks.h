/* Exact sums of products of one input block with one half of a panel, which is LANES columns. See ../blockwise.h.
 *
 * `depth` is the 16 or 32 inputs of the block. A piece is a vector with 4 weights for each column, and piece p meets
 * the inputs from 4p on. A target defines:
 *
 *   BLOCK_ROWS                  the rows in a tile
 *   ROWS_AT_ONCE                1, or 2 where neighbouring rows take turns, 8 inputs at a time
 *   NIBBLE_GAIN                 the multiple of a 4-bit weight that a piece of the second half holds
 *   load_piece(from)
 *   nibbles_of(piece, half)
 *   block_sums(sums, rows, pieces, inputs, bits, depth, half)   SUM_BIAS plus the products, for up to ROWS_AT_ONCE rows
 *   store_inputs(to, x, depth)  the low bytes of vectors; gives their sum */
#pragma once
#include "../blockwise.h"
#include "vector.h"

/* A sum that starts from the bits of this float is still a float, larger by that sum. This saves converting it. */
#define SUM_BIAS 0x1.8p23f
enum { SUM_BIAS_BITS = 0x4B400000, MOST_PIECES = 8 };

#if defined(SIMD_NEON)
#include "blocks_neon.h"
#elif defined(SIMD_AVX2)
#include "blocks_avx2.h"
#else

typedef struct {
  int8_t weights[4];
} piece;

enum { BLOCK_ROWS = 2, ROWS_AT_ONCE = 1, NIBBLE_GAIN = 16 };

INLINE piece load_piece(const void *from) {
  piece x;
  memcpy(&x, from, sizeof x);
  return x;
}

INLINE piece nibbles_of(piece x, int half) {
  EACH(i, 4) x.weights[i] &= half ? -16 : 15;
  return x;
}

INLINE void block_sums(vi32 *sums, int rows, const piece *pieces, const input_block *inputs, int bits, int depth,
                       int half) {
  (void)rows;
  int32_t sum = bits == 4 && !half ? inputs->start[0] : SUM_BIAS_BITS;
  for (int i = 0; i < depth; i++) sum += ((const int8_t *)pieces)[i] * inputs->values[i];
  *sums = (vi32){sum};
}

INLINE int32_t store_inputs(int8_t *to, const vi32 *x, int depth) {
  int32_t sum = 0;
  for (int i = 0; i < depth; i++) sum += to[i] = (int8_t)x[i][0];
  return sum;
}

#endif
