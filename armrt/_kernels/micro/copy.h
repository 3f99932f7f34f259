/* Copies of strided tiles, and of the short runs of bytes that they are made of. */
#pragma once
#include <stddef.h>
#include <string.h>

/* Each cell of a tile is `run` bytes. Steps are in bytes, and the source's may be negative or 0. */
typedef struct {
  ptrdiff_t run, to_row, to_column, from_row, from_column;
} tile_steps;

typedef void (*tile_function)(char *to, const char *from, size_t rows, size_t columns, const tile_steps *steps);

/* memcpy, without the call where that would cost more than the copy. Two moves that overlap cover any size. */
static inline __attribute__((always_inline)) void copy_run(char *to, const char *from, size_t size) {
#define BOTH_ENDS(part) memcpy(to, from, part), memcpy(to + size - part, from + size - part, part)
  if (size > 32) {
    if (size > 256) {
      memcpy(to, from, size);
      return;
    }
    for (; size > 64; size -= 32, to += 32, from += 32) {
      memcpy(to, from, 32);
      __asm__("" : "+r"(to)); /* or the compiler turns the loop back into the call */
    }
    BOTH_ENDS(32);
  } else if (size >= 8) {
    size >= 16 ? (BOTH_ENDS(16)) : (BOTH_ENDS(8));
  } else if (size >= 2) {
    size >= 4 ? (BOTH_ENDS(4)) : (BOTH_ENDS(2));
  } else if (size) {
    *to = *from;
  }
#undef BOTH_ENDS
}
