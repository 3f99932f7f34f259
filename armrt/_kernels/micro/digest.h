/* The two NH sums, as in UMAC, of each block of a model or of a cache's entry. Every target gives the same bits. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { DIGEST_BLOCK = 4096 };

/* `key` has a block for each of the two sums. Neither it nor `data` need be aligned. */
typedef void (*sum_function)(uint64_t *sums, const void *data, size_t blocks, const void *key);
