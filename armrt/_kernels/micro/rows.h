/* Sums and extremes of one dense row. */
#pragma once
#include "folds.h"

/* The first `count` lanes of x, and `rest` in the others. */
INLINE vf32 f32_first(vf32 x, size_t count, vf32 rest) {
  vi32 lanes;
  EACH(i, LANES) lanes[i] = i;
  return f32_select(lanes < (int32_t)count, x, rest);
}

/* Folds a row of half a vector or more into one vector. Some elements count twice, which suits an extreme. */
INLINE vf32 fold_overlapping(vector_fold fold, const void *row, size_t size) {
  if (size < VECTOR_BYTES) return bytes_load_ends(row, size);
  const char *from = row, *last = from + size - VECTOR_BYTES;
  vf32 a = bytes_load(last), b = a;
  NOT_UNROLLED for (; last - from >= 4 * VECTOR_BYTES; from += 4 * VECTOR_BYTES) {
    a = fold(a, fold(bytes_load(from), bytes_load(from + VECTOR_BYTES)));
    b = fold(b, fold(bytes_load(from + 2 * VECTOR_BYTES), bytes_load(from + 3 * VECTOR_BYTES)));
  }
  NOT_UNROLLED for (; from < last; from += VECTOR_BYTES)
    b = fold(b, bytes_load(from));
  return fold(a, b);
}

INLINE float row_largest(const float *row, size_t length) {
  if (length * sizeof *row < HALF_BYTES)
    return f32_largest(f32_first(f32_load_some(row, length), length, f32_splat(-INFINITY)));
  return f32_largest(fold_overlapping(f32_max, row, length * sizeof *row));
}

/* Where the first element equal to `value` is, in bytes, in a row that has one and fills half a vector or more.
 * The search goes backwards and to the end, because a branch on the data would be mispredicted. */
INLINE size_t find_equal(const void *row, size_t size, vf32 value, bool is_float) {
  typedef uint8_t Bytes __attribute__((vector_size(VECTOR_BYTES)));
#define MATCHES(x) mask_bits(is_float ? (vi32)(x == value) : (vi32)((Bytes)x == (Bytes)value))
  if (size < VECTOR_BYTES) {
    const size_t at = __builtin_ctzll(MATCHES(bytes_load_ends(row, size))) / MASK_BITS;
    return at < HALF_BYTES ? at : at + size - VECTOR_BYTES;
  }
  uint64_t found = 1;
  size_t start = 0;
  NOT_UNROLLED for (size_t at = size; at;) {
    at -= smaller(at, VECTOR_BYTES);
    const uint64_t matches = MATCHES(bytes_load((const char *)row + at));
    const uint64_t keep = -(uint64_t)!matches;
    found = (found & keep) | matches, start = (start & keep) | (at & ~keep);
  }
  return start + __builtin_ctzll(found) / MASK_BITS;
#undef MATCHES
}

/* The sum of `term(x - shift)` over a row. If it `stores`, the terms are also written out.
 * Floats add up only a short stretch, so the error does not grow with the length. */
INLINE double row_sum(vf32 (*term)(vf32), const float *row, size_t length, float shift, float *terms, bool stores) {
  enum { STRETCH = 128 * LANES };
  double total = 0;
  for (size_t at = 0; at < length;) {
    const size_t end = smaller(at + STRETCH, length);
    vf32 a = {0}, b = {0};
    NOT_UNROLLED for (; at + 4 * LANES <= end; at += 4 * LANES) {
      vf32 x[4];
      EACH(v, 4) x[v] = term(f32_load(row + at + v * LANES) - shift);
      if (stores)
        EACH(v, 4) f32_store(terms + at + v * LANES, x[v]);
      a += x[0] + x[1], b += x[2] + x[3];
    }
    NOT_UNROLLED for (; at < end; at += LANES) {
      vf32 x = term(f32_load_up_to(row + at, end - at) - shift);
      if (stores) f32_store_up_to(terms + at, x, end - at);
      a += f32_first(x, end - at, (vf32){0});
    }
    total += f32_sum(a + b);
  }
  return total;
}

INLINE vf32 f32_itself(vf32 x) { return x; }
