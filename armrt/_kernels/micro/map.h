/* The micro-kernels of `Map`: one primitive, or one conversion, over `count` elements. */
#pragma once
#include <stddef.h>

/* With a step of 1 it is `count` elements. With a step of 0 it is one element, repeated. */
typedef struct {
  const char *data;
  size_t step;
} stream;

/* Takes up to three streams. `out` may be one of them, if their elements are the same size. */
typedef void (*map_function)(size_t count, void *out, const stream *in);
