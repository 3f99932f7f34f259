/* The transforms of Winograd's F(size x size, 3 x 3), for one tile of `size` + 2 pixels a side. */
#pragma once
#include <stddef.h>

/* Reads each pixel's `channels`, at least a vector of them, and writes each point `stride` floats on. */
typedef void (*winograd_input_function)(const float *const *pixels, size_t channels, float *points, size_t stride);

typedef struct {
  const float *points; /* `stride` floats apart, and padded to whole vectors, as the bias is */
  size_t stride, channels;
  const float *bias, *bounds;
  const float *residual; /* laid out as the output is; it may be NULL, or the output */
  float *output;
  size_t rows, columns; /* of the tile, that fall inside the image */
  size_t row_stride, column_stride;
} winograd_tile;

typedef void (*winograd_output_function)(const winograd_tile *tile);
