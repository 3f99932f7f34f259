#define HALF
#include "attention_tile.h"

static void attention_f16(const attention_job *job) {
  query queries[TILE];
  size_t first, end;
  find_queries(queries, job, &first, &end);
  attend_tile(job, queries, first, end);
}

KERNELS(attention_f16, KERNEL("attention_f16", attention_f16, TILE, BLOCK, 0))
