/* The micro-kernels of sliding.pyx. `parameters` is a constant that the lowering makes for the kernel. */
#pragma once
#include <stddef.h>

/* A run of output pixels whose windows keep the same rows and columns of taps. Either may be 0. Steps are in
 * bytes, and `channels` counts elements. */
typedef struct {
  ptrdiff_t pixels, to_step, from_step;
  ptrdiff_t rows, row_step, columns, column_step;
  ptrdiff_t channels, divisor;
  const void *parameters;
} pool_run;

typedef void (*pool_function)(char *to, const char *from, const pool_run *run);

/* The two inputs that an output lies between, and the latter's share. Pixels are offsets in elements. */
typedef struct {
  int before, after;
  float share;
} neighbours;

/* Resamples one row into `to`, which has a vector of slack. */
typedef void (*stretch_function)(void *to, const void *from, const neighbours *pixels, size_t width, size_t channels,
                                 const void *parameters);
/* Makes a row of the output from two that were stretched. */
typedef void (*blend_function)(void *to, const void *before, const void *after, float share, size_t count,
                               const void *parameters);
