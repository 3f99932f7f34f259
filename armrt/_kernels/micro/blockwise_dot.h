/* The two loops that a language model spends its time in, for sdot: 4-bit weights in blocks of 32, times one row or
 * times a whole tile. The vector pipes bound both, so each has a way to unpack fewer nibbles there. */
#pragma once
#include "blockwise_totals.h"
#include "simd/blocks.h"

enum { STAGED_ROWS = 16, BLOCK_BYTES = MOST_PIECES * sizeof(piece) };
#define LOW_NIBBLES 0x0F0F0F0F0F0F0F0Full

/* One block of one panel. That of the next panel follows the last. */
typedef struct {
  const uint8_t *values;
  const char *scales;
} block_cursor;

INLINE block_cursor first_block(const block_job *job, scale_format format) {
  const size_t before = job->first_column / PANEL * job->matrix.blocks;
  return (block_cursor){job->matrix.values + before * BLOCK_BYTES, job->matrix.scales + before * scale_bytes(format)};
}

INLINE void advance(block_cursor *at, scale_format format) {
  prefetch_stream(at->values, BLOCK_BYTES);
  at->values += BLOCK_BYTES, at->scales += scale_bytes(format);
}

/* A whole byte is 16 times its high nibble plus its low one. So the second half's sums are those of the bytes as they
 * lie, less the first half's, and the subtraction takes the bias off too. */
INLINE void add_whole_bytes(vf32 *totals, block_cursor at, scale_format format, const input_block *inputs) {
  piece bytes[MOST_PIECES], low[MOST_PIECES];
  EACH(p, MOST_PIECES) bytes[p] = load_piece(at.values + p * sizeof(piece)), low[p] = nibbles_of(bytes[p], 0);
  const vf32 whole = (vf32)row_sums(start_of(inputs, 4, 0), bytes, inputs->values, 4, 32);
  const vf32 first = (vf32)row_sums(start_of(inputs, 4, 0), low, inputs->values, 4, 32);
  const vf32 sums[2] = {first - SUM_BIAS, whole - first};
  EACH(half, 2)
    totals[half] =
        f32_fma(sums[half] * load_scales(at.scales, format, half), f32_splat(inputs->scales[half]), totals[half]);
}

INLINE void single_row(const block_job *job, scale_format format, size_t row) {
  block_cursor at = first_block(job, format);
  NOT_UNROLLED for (size_t column = job->first_column; column < job->first_column + job->columns; column += PANEL) {
    const input_block *inputs = job->inputs + row;
    vf32 totals[2];
    EACH(half, 2) start_totals(totals + half, 1, job, column + half * LANES);
    NOT_UNROLLED for (size_t left = job->matrix.blocks; left; left--, advance(&at, format), inputs += job->rows)
      add_whole_bytes(totals, at, format, inputs);
    EACH(half, 2) store_totals(totals + half, 1, job, row, column + half * LANES);
  }
}

/* Unpacks piece `p` of a block into memory in the integer pipes, which would be idle. */
INLINE void stage_piece(piece *staged, int p, const uint8_t *values, uint64_t mask) {
  uint64_t words[2];
  memcpy(words, values + p * sizeof words, sizeof words);
  __asm__("" : "+r"(words[0]), "+r"(words[1]));
  EACH(i, 2) words[i] &= mask;
  memcpy(staged + p, words, sizeof words);
}

/* Multiplies by the block that is staged, and meanwhile stages the `next`.
 *
 * A row's inputs load during the row before, and its sums are scaled during the row after. Any closer, and the core's
 * window would fill with instructions that wait. */
INLINE void add_staged_block(vf32 *totals, piece *staged, vf32 scale, const input_block *inputs, int half,
                             const uint8_t *next, uint64_t next_mask) {
  static const volatile float minus_bias = -SUM_BIAS; /* no register is left for it */
  const volatile vf32 unbias = scale * minus_bias;
  piece pieces[MOST_PIECES], x[2];
  vf32 sums[STAGED_ROWS];
  LOAD_AFRESH(staged);
  sums[0] = (vf32)start_of(inputs, 4, half);
  EACH(v, 2) x[v] = load_piece(inputs->values + 16 * v);
  EACH(p, MOST_PIECES) pieces[p] = staged[p];
  EACH(row, STAGED_ROWS + 1) {
    if (row + 1 < STAGED_ROWS) sums[row + 1] = (vf32)start_of(inputs + row + 1, 4, half);
    if (row < STAGED_ROWS)
      EACH(v, 2) {
        sums[row] = (vf32)add_four_pieces((int32x4_t)sums[row], pieces + 4 * v, x[v]);
        finish_first(sums + row);
        if (row + 1 < STAGED_ROWS) x[v] = load_piece(inputs[row + 1].values + 16 * v);
      }
    if (row) {
      const vf32 products = f32_fma(sums[row - 1], scale, unbias);
      totals[row - 1] = f32_fma(products, f32_splat(inputs[row - 1].scales[half]), totals[row - 1]);
      finish_first(totals + row - 1);
    }
    if (row < STAGED_ROWS && row % 2 == 0) stage_piece(staged, row / 2, next, next_mask);
  }
}

/* Each half of a panel takes a pass. Its last block stages the first of the pass that follows. */
INLINE void staged_rows(const block_job *job, scale_format format) {
  const size_t end = job->first_column + job->columns;
  block_cursor at = first_block(job, format);
  piece staged[MOST_PIECES];
  EACH(p, MOST_PIECES) stage_piece(staged, p, at.values, LOW_NIBBLES);
  NOT_UNROLLED for (size_t column = job->first_column; column < end; column += PANEL) {
    const block_cursor panel = at;
    EACH(half, 2) {
      const uint64_t mask = half ? ~LOW_NIBBLES : LOW_NIBBLES;
      const uint8_t *following = panel.values + (half && column + PANEL < end) * job->matrix.blocks * BLOCK_BYTES;
      const input_block *inputs = job->inputs;
      vf32 totals[STAGED_ROWS];
      start_totals(totals, STAGED_ROWS, job, column + half * LANES);
      at = panel;
      NOT_UNROLLED for (size_t left = job->matrix.blocks; left--; inputs += STAGED_ROWS) {
        const vf32 scale = load_scales(at.scales, format, half);
        advance(&at, format);
        add_staged_block(totals, staged, scale, inputs, half, left ? at.values : following, left ? mask : ~mask);
      }
      store_totals(totals, STAGED_ROWS, job, 0, column + half * LANES);
    }
  }
}
