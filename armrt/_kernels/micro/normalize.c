/* Softmax and normalization of floats. Each may work in place. */
#include "lines.h"
#include "rows.h"
#include "simd/functions.h"
#include "table.h"

#define LINES void *out, const void *in, size_t count, const line_shape *shape

/* (x - shift) * scale + offset. Kept apart, a large shift cannot swallow a small offset. */
INLINE void rescale_row(float *to, const float *from, size_t length, float shift, float scale, float offset) {
  size_t at = 0;
  NOT_UNROLLED for (; at + 2 * LANES <= length; at += 2 * LANES) {
    vf32 x[2];
    EACH(v, 2) x[v] = f32_load(from + at + v * LANES);
    EACH(v, 2) f32_store(to + at + v * LANES, (x[v] - shift) * scale + offset);
  }
  NOT_UNROLLED for (; at < length; at += LANES)
    f32_store_up_to(to + at, (f32_load_up_to(from + at, length - at) - shift) * scale + offset, length - at);
}

/* Each pass takes a few rows, whose long chains of dependent steps then overlap. */
INLINE void softmax_rows(bool is_log, float *to, const float *from, size_t count, size_t length) {
  enum { MOST_ROWS = 16, CACHED_ELEMENTS = 2048 };
  const size_t batch = smaller(CACHED_ELEMENTS / length + 1, MOST_ROWS);
  for (size_t rows; (rows = smaller(count, batch)); count -= rows, to += rows * length, from += rows * length) {
    float largest[MOST_ROWS], totals[MOST_ROWS];
    for (size_t row = 0; row < rows; row++) largest[row] = row_largest(from + row * length, length);
    for (size_t row = 0; row < rows; row++)
      totals[row] =
          (float)row_sum(f32_exp_finite, from + row * length, length, largest[row], to + row * length, !is_log);
    for (size_t row = 0, at = 0; row < rows; row++, at += length)
      if (is_log) rescale_row(to + at, from + at, length, largest[row], 1, -logf(totals[row]));
      else rescale_row(to + at, to + at, length, 0, 1 / totals[row], -0.f);
  }
}

INLINE void softmax_lanes(bool is_log, float *to, const float *from, size_t lanes, size_t end, size_t step) {
  vf32 largest = f32_splat(-INFINITY), total = {0}, lost = {0};
  for (size_t at = 0; at < end; at += step) largest = f32_max(largest, f32_load_up_to(from + at, lanes));
  for (size_t at = 0; at < end; at += step) {
    vf32 power = f32_exp_finite(f32_load_up_to(from + at, lanes) - largest), term = power + lost, sum = total + term;
    if (!is_log) f32_store_up_to(to + at, power, lanes);
    lost = term - (sum - total), total = sum; /* Kahan's summation */
  }
  const vf32 logarithm = f32_log(total), share = 1 / total;
  for (size_t at = 0; at < end; at += step) {
    vf32 x = f32_load_up_to((is_log ? from : to) + at, lanes);
    if (is_log) f32_store_up_to(to + at, x - largest - logarithm, lanes);
    else f32_store_up_to(to + at, x * share, lanes);
  }
}

INLINE void softmax_columns(bool is_log, float *to, const float *from, size_t count, size_t end, size_t step) {
  for (; count >= LANES; count -= LANES, to += LANES, from += LANES) softmax_lanes(is_log, to, from, LANES, end, step);
  if (count) softmax_lanes(is_log, to, from, count, end, step);
}

#define DEFINE_SOFTMAX(name, is_log)                                                             \
  static void name##_f32_rows(LINES) { softmax_rows(is_log, out, in, count, shape->length); }    \
  static void name##_f32_columns(LINES) {                                                        \
    softmax_columns(is_log, out, in, count, shape->length * shape->step, shape->step);           \
  }
DEFINE_SOFTMAX(softmax, false)
DEFINE_SOFTMAX(log_softmax, true)

INLINE vf32 f32_square(vf32 x) { return x * x; }

/* The parameters are float32: epsilon, and whether to take off the mean. */
static void normalize_f32_rows(LINES) {
  const size_t length = shape->length;
  const float *parameters = shape->parameters, *from = in;
  const double share = 1. / length;
  for (float *to = out; count; count--, to += length, from += length) {
    if (!parameters[1]) { /* given as constants, the zeros cost nothing */
      const float mean_square = (float)(row_sum(f32_square, from, length, 0, NULL, false) * share);
      rescale_row(to, from, length, 0, 1 / sqrtf(mean_square + parameters[0]), -0.f);
      continue;
    }
    /* Summed about the first element, so that a large offset costs no precision. */
    const double mean = *from + row_sum(f32_itself, from, length, *from, NULL, false) * share;
    const float shift = (float)mean;
    const float variance = (float)(row_sum(f32_square, from, length, shift, NULL, false) * share);
    const float scale = 1 / sqrtf(variance + parameters[0]);
    rescale_row(to, from, length, shift, scale, (float)(shift - mean) * scale);
  }
}

#define LIST(name) KERNEL(#name, name, 0, 0, 0)
KERNELS(normalize, LIST(softmax_f32_rows) LIST(softmax_f32_columns) LIST(log_softmax_f32_rows)
                       LIST(log_softmax_f32_columns) LIST(normalize_f32_rows))
