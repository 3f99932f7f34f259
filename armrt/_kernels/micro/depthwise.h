/* Depthwise convolution of one image, a row of output at a time. */
#pragma once
#include <stddef.h>

typedef struct {
  ptrdiff_t size;      /* of the input */
  ptrdiff_t positions; /* of the output */
  ptrdiff_t window, stride, dilation;
  ptrdiff_t before; /* padding */
} depthwise_axis;

typedef struct {
  depthwise_axis down, across;
  ptrdiff_t channels;
} depthwise_shape;

typedef void (*depthwise_function)(const depthwise_shape *shape, const char *image, const char *weights,
                                   const char *parameters, ptrdiff_t y, char *row);
