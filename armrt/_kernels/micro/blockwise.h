/* Products with weights that are quantized block by block, against inputs that are quantized likewise. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* A float12 is a bfloat16 from 2^-15 up to 2, which has the same four bits at the top of its exponent. A block of a
 * panel has the low byte of each, and then a word for the rest of their high bytes. Those of the first half lie in the
 * bits 0x87 of the word's bytes, and so do those of the second once the word is rotated right by four bits. */
typedef enum { AS_FLOAT32, AS_FLOAT16, AS_BFLOAT16, AS_FLOAT12 } scale_format;

/* Weights in panels of the kernel's `columns`. A weight is (value + offset) * scale.
 *
 * With 8 bits, `values` is [panels][words][columns][4] signed bytes. With 4 bits the two halves of a panel share their
 * bytes: a value of the first is in the low nibble, larger by 8, and one of the second is in the high nibble, signed.
 * `scales` and `offsets` are [panels][blocks][columns], and `offsets` may be NULL. */
typedef struct {
  const uint8_t *values;
  const char *scales, *offsets;
  scale_format format;
  size_t bits, block_size, blocks;
  size_t length; /* of a row of inputs, which may end inside the last block */
} block_matrix;

/* 32 neighbouring inputs as int8, or 16 if the block size is no multiple of 32. */
typedef struct {
  int8_t values[32];
  int32_t start[4]; /* of a sum of products with 4-bit values that are larger by 8, as a NEON vector */
  float scales[2];  /* of their products with each half of a panel, as the target unpacks it */
  float sum;        /* of the inputs that these stand for */
  int32_t unused;
} input_block;

static inline size_t input_depth(const block_matrix *matrix) { return matrix->block_size % 32 ? 16 : 32; }

/* Quantizes a tile of up to the kernel's `rows`, to [steps along a row][terms][rows].
 *
 * Each term holds what rounding left over from the one before. So two are more precise than float16, and three are
 * within float32's rounding of the largest input in their block. */
typedef void (*quantize_function)(input_block *to, const float *from, size_t rows, size_t terms,
                                  const block_matrix *matrix);

/* One tile of quantized rows, times `columns` of the weights from `first_column`, which starts a panel. */
typedef struct {
  block_matrix matrix;
  const input_block *inputs;
  size_t rows, terms, first_column, columns;
  const float *bias;    /* for all columns, or NULL */
  float *output;        /* the tile's first row, at column 0 */
  size_t output_stride; /* in elements */
} block_job;

typedef void (*block_product_function)(const block_job *job);

/* The weights of one column, as `length` floats. */
typedef void (*block_column_function)(float *to, const block_matrix *matrix, size_t column);
