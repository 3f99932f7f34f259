/* Tile copies. "copy_cells" takes any tile; each of the others is faster for the kind that it names. */
#include "copy.h"

#include "simd/vector.h"
#include "table.h"

#define TILE char *restrict to, const char *restrict from, size_t rows, size_t columns, const tile_steps *steps

/* Cells, unlike elements, may lie at any address. */
typedef uint8_t cell1;
typedef uint16_t cell2 __attribute__((aligned(1), may_alias));
typedef uint32_t cell4 __attribute__((aligned(1), may_alias));
typedef uint8_t bytes16 __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t words2 __attribute__((vector_size(16)));

INLINE void copy_cells_of(size_t run, TILE) {
  const tile_steps step = *steps;
  for (; rows; rows--, to += step.to_row, from += step.from_row) {
    char *target = to;
    const char *source = from;
    NOT_UNROLLED for (size_t left = columns; left; left--, target += step.to_column, source += step.from_column)
      copy_run(target, source, run);
  }
}

static void copy_cells(TILE) {
  const size_t run = steps->run;
  /* Knowing the range of `run`, the compiler takes the branches of copy_run out of each loop. */
#define RUNS(least, most)                               \
  if (run >= least && run <= most) {                    \
    copy_cells_of(run, to, from, rows, columns, steps); \
    return;                                             \
  }
  RUNS(1, 1)
  RUNS(2, 3)
  RUNS(4, 4)
  RUNS(5, 7)
  RUNS(8, 8)
  RUNS(9, 15)
  RUNS(16, 16)
  RUNS(17, 32)
  RUNS(33, 64)
  copy_cells_of(run, to, from, rows, columns, steps);
}

/* The columns are adjacent bytes on both sides. */
static void copy_rows(TILE) {
  for (; rows; rows--, to += steps->to_row, from += steps->from_row) memcpy(to, from, columns);
}

/* Each row of the target is dense, and repeats one cell of 1, 2, 4 or 8 bytes. */
static void fill_rows(TILE) {
  const tile_steps step = *steps;
  const size_t size = columns * step.run;
  for (; rows; rows--, to += step.to_row, from += step.from_row) {
    uint64_t word;
    if (step.run == 1) word = *(const cell1 *)from * 0x0101010101010101u;
    else if (step.run == 2) word = *(const cell2 *)from * 0x0001000100010001u;
    else if (step.run == 4) word = *(const cell4 *)from * 0x0000000100000001u;
    else memcpy(&word, from, 8);
    const bytes16 pattern = (bytes16)(words2){word, word};
    if (size < 16) {
      copy_run(to, (const char *)&pattern, size);
      continue;
    }
    for (size_t done = 0; done < size - 16; done += 16) *(bytes16 *)(to + done) = pattern;
    *(bytes16 *)(to + size - 16) = pattern;
  }
}

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (bytes16){__VA_ARGS__})
#endif
/* Alternates the cells of a and b, from byte `start` of each. */
#define ZIP_BYTE(i, run, start) (start + (i) / (2 * run) * run + (i) % run + (i) / run % 2 * 16)
#define ZIP_FOUR(i, ...) \
  ZIP_BYTE(i, __VA_ARGS__), ZIP_BYTE(i + 1, __VA_ARGS__), ZIP_BYTE(i + 2, __VA_ARGS__), ZIP_BYTE(i + 3, __VA_ARGS__)
#define ZIP(a, b, ...) \
  SHUFFLE(a, b, ZIP_FOUR(0, __VA_ARGS__), ZIP_FOUR(4, __VA_ARGS__), ZIP_FOUR(8, __VA_ARGS__), ZIP_FOUR(12, __VA_ARGS__))

/* The target's rows are dense, and so are the source's columns. Zipping the first half of some vectors with
 * the second, log2(side) times over, transposes a square. The last square overlaps the one before it. */
#define TRANSPOSE(run)                                                                                     \
  static void transpose_##run(TILE) {                                                                      \
    enum { SIDE = 16 / run };                                                                              \
    if (rows < SIDE || columns < SIDE) {                                                                   \
      copy_cells(to, from, rows, columns, steps);                                                          \
      return;                                                                                              \
    }                                                                                                      \
    const ptrdiff_t to_row = steps->to_row, from_column = steps->from_column;                              \
    for (size_t down = 0; down < rows; down += SIDE)                                                       \
      NOT_UNROLLED for (size_t across = 0; across < columns; across += SIDE) {                             \
        ptrdiff_t row = smaller(down, rows - SIDE), column = smaller(across, columns - SIDE);              \
        const char *source = from + row * run + column * from_column;                                      \
        char *target = to + row * to_row + column * run;                                                   \
        bytes16 square[SIDE], zipped[SIDE];                                                                \
        EACH(i, SIDE) square[i] = *(const bytes16 *)(source + i * from_column);  \
        UNROLLED for (int round = 0; round < __builtin_ctz(SIDE); round++) {                               \
          UNROLLED for (int i = 0; i < SIDE / 2; i++) {                                                    \
            zipped[2 * i] = ZIP(square[i], square[i + SIDE / 2], run, 0);                                  \
            zipped[2 * i + 1] = ZIP(square[i], square[i + SIDE / 2], run, 8);                              \
          }                                                                                                \
          EACH(i, SIDE) square[i] = zipped[i];                                   \
        }                                                                                                  \
        EACH(i, SIDE) *(bytes16 *)(target + i * to_row) = square[i];             \
      }                                                                                                    \
  }

/* Transposes between a few planes and dense pixels. Compilers turn these loops into NEON's ld3, st3 and kin. */
#if LANES == 1
#define INDEPENDENT
#elif defined(__clang__)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety) interleave_count(1)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif
#define WEAVES(run, planes)                                                                       \
  static void interleave_##run##x##planes(TILE) {                                                 \
    const ptrdiff_t apart = steps->from_column;                                                   \
    (void)columns;                                                                                \
    INDEPENDENT for (size_t row = 0; row < rows; row++)                                           \
      EACH(i, planes)                                                   \
        ((cell##run *)to)[row * planes + i] = ((const cell##run *)(from + i * apart))[row];       \
  }                                                                                               \
  static void deinterleave_##run##x##planes(TILE) {                                               \
    const ptrdiff_t apart = steps->to_row;                                                        \
    (void)rows;                                                                                   \
    INDEPENDENT for (size_t column = 0; column < columns; column++)                               \
      EACH(i, planes)                                                   \
        ((cell##run *)(to + i * apart))[column] = ((const cell##run *)from)[column * planes + i]; \
  }

/* Each row of the target is dense, and takes every second cell of the source. */
#define EVERY_OTHER(run)                                                              \
  static void every_other_##run(TILE) {                                               \
    const tile_steps step = *steps;                                                   \
    for (; rows; rows--, to += step.to_row, from += step.from_row) {                  \
      INDEPENDENT for (size_t column = 0; column < columns; column++)                 \
        ((cell##run *)to)[column] = ((const cell##run *)from)[2 * column];            \
    }                                                                                 \
  }

#define EACH_TRANSPOSE(X) X(1) X(2) X(4)
#define EACH_WEAVE(X) X(1, 2) X(1, 3) X(1, 4) X(4, 2) X(4, 3) X(4, 4)
EACH_TRANSPOSE(TRANSPOSE)
EACH_WEAVE(WEAVES)
EVERY_OTHER(1)
EVERY_OTHER(4)

#define LIST(name) KERNEL(#name, name, 0, 0, 0)
#define LIST_TRANSPOSE(run) LIST(transpose_##run)
#define LIST_WEAVES(run, planes) LIST(interleave_##run##x##planes) LIST(deinterleave_##run##x##planes)
KERNELS(copy, LIST(copy_cells) LIST(copy_rows) LIST(fill_rows) LIST(every_other_1) LIST(every_other_4)
                  EACH_TRANSPOSE(LIST_TRANSPOSE) EACH_WEAVE(LIST_WEAVES))
