/* Attention that holds only one block of scores at a time, and the rotary embedding. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Up to the kernel's `rows` queries of one sequence, against the keys and values of one group of heads.
 *
 * Row r is head `r % heads` of the group, for query `r / heads`. Pointers are to the group's first head, and strides
 * are in elements. The scratch holds `rows * (size + value_size + 2 * columns)` floats, by the kernel's geometry. */
typedef struct {
  const void *queries, *keys, *values; /* in the kernel's precision, as the output is */
  const float *mask;                   /* to add to the scores, or NULL */
  void *output;
  float *scratch;
  size_t first_row, rows, heads, size, value_size;
  size_t query_stride, key_stride, value_stride, output_stride;
  size_t mask_head_stride, mask_query_stride, mask_key_stride;
  int64_t key_count;
  int64_t first_seen, last_seen; /* the keys that query 0 may see; each later query's are one further on */
  float scale, softcap;
  bool zero_if_masked;
} attention_job;

typedef void (*attention_function)(const attention_job *job);

/* Rotates the pairs among the first `size` elements of a row, by one row of each table. It may work in place.
 * The tables have `columns` entries: one for each pair, or one for each element. */
typedef void (*rotary_function)(float *to, const float *from, const float *cosines, const float *sines, size_t size,
                                size_t columns);
