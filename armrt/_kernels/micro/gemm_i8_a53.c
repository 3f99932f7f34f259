/* The int8 product's inner loop, scheduled by hand for the in-order Cortex-A53.
 *
 * It issues one 128-bit operation a cycle, and a 128-bit load stops that for two. Eight steps of depth have 96
 * multiplies and adds, 16 broadcasts, 4 loads of 64 bits and 8 of 128, and so take 132 cycles as a compiler writes
 * them. Here inputs come through integer loads, which pair with a multiply. Weights are loaded 64 bits at a time,
 * and half of the broadcasts pair with those loads, as inserts do. By the dual-issue rules that takes 120 cycles.
 *
 * An iteration is two halves of DEPTH, for one row after another. All 32 registers are in use. */
#include "gemm_i8.h"
#include "in_order.h"
#include "table.h"

/* The pointers are not in here, because clang would pair them up in vector registers. */
typedef struct {
  int8x8_t weights[2][VECTORS];
  int8x8_t rows[2][2]; /* for even and odd rows, the pair of inputs of each half, repeated */
} pipeline;

#define LOAD_PAIR(word, pointer) __asm__ volatile("ldrh %w0, [%1], 2" : "=r"(word), "+r"(pointer))
#define BROADCAST(vector, word) __asm__ volatile("dup %0.4h, %w1" : "=w"(vector) : "r"(word))

/* Loads one half's weights, and beside them readies the first or the second row of the next iteration. */
INLINE void load_half(pipeline *p, int half, const int8_t **panel, const uint32_t *pairs) {
  EACH(v, VECTORS) {
    LOAD_LOW(p->weights[half][v], *panel);
    if (v < 2) BROADCAST(p->rows[half][v], pairs[v]);
  }
}

INLINE void iterate(pipeline *p, tile_sums sums, const operand **inputs, const int8_t **panel, bool looks_ahead) {
  uint32_t pairs[2][2];
  EACH(row, TILE_ROWS) {
    const bool loads_weights = looks_ahead && row == TILE_ROWS - 1;
    int8x8_t *x = p->rows[row % 2];
    int16x8_t products[VECTORS];
    EACH(v, VECTORS) {
      __asm__ volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(products[v]) : "w"(x[0]), "w"(p->weights[0][v]));
      if (v < 2 && (row < 2 || looks_ahead)) LOAD_PAIR(pairs[row % 2][v], inputs[(row + 2) % TILE_ROWS]);
      if (v == 2 && row == 0) PREFETCH_LINE(*panel, 0);
    }
    if (loads_weights) load_half(p, 0, panel, pairs[0]);
    EACH(v, VECTORS)
      __asm__ volatile("smlal %0.8h, %1.8b, %2.8b" : "+w"(products[v]) : "w"(x[1]), "w"(p->weights[1][v]));
    if (loads_weights) load_half(p, 1, panel, pairs[1]);
    if (row < 2)
      EACH(half, 2) BROADCAST(x[half], pairs[row][half]);
    EACH(v, VECTORS) __asm__ volatile("sadalp %0.4s, %1.8h" : "+w"(sums[row][v]) : "w"(products[v]));
  }
}

/* The last iteration does not look ahead, since nothing may be read past a row's end. */
INLINE void loop_a53(tile_sums sums, const operand *const *starts, const int8_t *panel, size_t iterations) {
  pipeline p;
  const operand *inputs[TILE_ROWS];
  EACH(row, TILE_ROWS) inputs[row] = starts[row];
  EACH(half, 2) {
    uint32_t pairs[2];
    EACH(i, 2) LOAD_PAIR(pairs[i], inputs[half]);
    load_half(&p, half, &panel, pairs);
  }
  iterations *= LONG_DEPTH / (2 * DEPTH);
  NOT_UNROLLED while (--iterations)
    iterate(&p, sums, inputs, &panel, true);
  iterate(&p, sums, inputs, &panel, false);
}

DEFINE_GEMM(gemm_i8_a53, false, loop_a53)

KERNELS(gemm_i8_a53, KERNEL("gemm_i8_a53", gemm_i8_a53, TILE_ROWS, BLOCK, DEPTH))
