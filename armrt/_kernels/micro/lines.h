/* The micro-kernels of lines.pyx. Each works along one axis of a tensor, on `count` lines at once.
 *
 * A kernel named "rows" takes dense lines, one after another. One named "columns" takes lines that start at
 * adjacent elements, and run `step` elements apart. */
#pragma once
#include <stddef.h>

typedef struct {
  ptrdiff_t length, step;
  const void *parameters; /* a constant that the lowering makes for the kernel */
  void *scratch;
} line_shape;

typedef void (*line_function)(void *to, const void *from, size_t count, const line_shape *shape);
