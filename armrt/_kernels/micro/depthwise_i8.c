/* The micro-kernels of depthwise_i8.h. Channel data and parameters are described in quantized.h. */
#include "depthwise_i8.h"

#include "quantized.h"
#include "table.h"

enum {
  USUAL_TAPS = 3 * ((3 + PLANE_ROWS - 1) / PLANE_ROWS), /* of a 3 x 3 window */
  MOST_PIXELS = REGISTERS / VECTORS >= 8 ? 3 : 1,
  BLOCK_BYTES = BLOCK * PLANE_ROWS * sizeof(operand),
};

INLINE void interleave_block(operand *to, const char *const *rows, size_t at, size_t count, int8_t zero_point) {
  vi8 values[PLANE_ROWS];
  EACH(row, PLANE_ROWS) values[row] = i8_load_up_to(rows[row] + at, count);
  i8_interleave(to, values, zero_point);
}

static void interleave_i8(char *plane, const char *const *sources, size_t count, const char *parameters) {
  const int8_t zero_point = (int8_t)((const finishing *)parameters)->input_zero;
  const char *rows[PLANE_ROWS];
  EACH(row, PLANE_ROWS) rows[row] = sources[row];
  operand *to = (operand *)plane;
  if (count < BLOCK) {
    operand block[BLOCK * PLANE_ROWS];
    interleave_block(block, rows, 0, count, zero_point);
    memcpy(to, block, count * PLANE_ROWS * sizeof *to);
    return;
  }
  size_t last = count - BLOCK; /* it may overlap the block before */
  NOT_UNROLLED for (size_t at = 0; at < last; at += BLOCK)
    interleave_block(to + at * PLANE_ROWS, rows, at, BLOCK, zero_point);
  interleave_block(to + last * PLANE_ROWS, rows, last, BLOCK, zero_point);
}

INLINE void add_next_taps(vi32 *sums, int count, const char *const *taps, size_t at, const tap_weights *weights) {
  const operand *inputs[TAPS_AT_ONCE];
  EACH(tap, count) inputs[tap] = (const operand *)(taps[tap] + at);
  add_taps(sums, count, inputs, weights);
}

/* Where the first part of a tap's weights is, among taps that hold weights in `parts`. The second is 3 later. */
INLINE int first_part(int tap, int parts) { return tap / 3 * 3 * parts + tap % 3; }

/* Few of the weights in a layer need their second part, so most blocks can leave it out. */
INLINE bool needs_second_parts(const tap_weights *weights) {
  vi8 any = {0};
  EACH(tap, USUAL_TAPS)
    EACH(v, (int)sizeof *weights / BLOCK) any |= i8_load((const char *)&weights[first_part(tap, 2) + 3] + v * BLOCK);
  return ((halves)any)[0] | ((halves)any)[1];
}

INLINE vi8 finished(vi32 *sums, const vi32 *multipliers, channel_block *block, const finishing *how) {
  if (block->is_in_floats) return bounded(requantized_in_floats(sums, VECTORS, multipliers, block), how->bounds);
  shift_sums(sums, VECTORS, how);
  return bounded(i8_requantize(sums, multipliers, (int16_t)how->output_zero), how->bounds);
}

/* A whole block of channels under the usual window. The first parts of its weights stay in registers if there
 * are enough. A plain block is requantized in floats, and needs no bounds. */
INLINE void usual_block(const depthwise_i8_job *job, const finishing *how, size_t at, const tap_weights *weights,
                        channel_block block, char *output, int parts, bool adds_second, bool is_plain) {
  const char *taps[USUAL_TAPS];
  tap_weights firsts[USUAL_TAPS];
  vi32 multipliers[VECTORS], sums[VECTORS];
  EACH(tap, USUAL_TAPS) taps[tap] = job->taps[first_part(tap, parts)], firsts[tap] = weights[first_part(tap, parts)];
  EACH(v, VECTORS) multipliers[v] = i32_load(block.requantizing->multipliers + v * LANES);
  const size_t stride = job->pixel_stride, channels = job->channels;
  NOT_UNROLLED for (size_t left = job->pixels; left; left--, at += stride, output += channels) {
    KEEP_IN_REGISTER(at); /* or each tap gets a pointer of its own to step */
    start_sums(sums, VECTORS, &block);
    UNROLLED for (int tap = 0; tap < USUAL_TAPS; tap += TAPS_AT_ONCE) {
      const int count = USUAL_TAPS - tap < TAPS_AT_ONCE ? 1 : TAPS_AT_ONCE;
      add_next_taps(sums, count, taps + tap, at, firsts + tap);
      if (!adds_second) continue;
      tap_weights seconds[TAPS_AT_ONCE];
      EACH(i, count) seconds[i] = weights[first_part(tap + i, 2) + 3];
      add_next_taps(sums, count, taps + tap, at, seconds);
    }
    const vi8 values =
        is_plain ? requantized_in_floats(sums, VECTORS, multipliers, &block) : finished(sums, multipliers, &block, how);
    i8_store_up_to(output, values, BLOCK);
  }
}

/* Several pixels share each load of the weights, since these are too many to stay in registers. */
INLINE void any_pixels(const depthwise_i8_job *job, const finishing *how, int pixels, size_t at,
                       const tap_weights *weights, channel_block block, char *output, size_t count) {
  vi32 sums[MOST_PIXELS][VECTORS], multipliers[VECTORS];
  const char *const *taps = job->taps;
  const size_t stride = job->pixel_stride, tap_count = job->tap_count, channels = job->channels;
  EACH(pixel, pixels) start_sums(sums[pixel], VECTORS, &block);
  size_t tap = 0;
  NOT_UNROLLED for (; tap + TAPS_AT_ONCE <= tap_count; tap += TAPS_AT_ONCE)
    EACH(pixel, pixels) add_next_taps(sums[pixel], TAPS_AT_ONCE, taps + tap, at + pixel * stride, weights + tap);
  if (tap < tap_count)
    EACH(pixel, pixels) add_next_taps(sums[pixel], 1, taps + tap, at + pixel * stride, weights + tap);
  if (how->is_float) {
    const float_columns common = float_columns_of(block.dequantizing, VECTORS, how);
    EACH(pixel, pixels)
      store_floats(output + pixel * channels * sizeof(float), sums[pixel], VECTORS, &common, 1, count, true);
    return;
  }
  EACH(v, VECTORS) multipliers[v] = i32_load(block.requantizing->multipliers + v * LANES);
  EACH(pixel, pixels) i8_store_up_to(output + pixel * channels, finished(sums[pixel], multipliers, &block, how), count);
}

INLINE void any_block(const depthwise_i8_job *job, const finishing *how, size_t at, const tap_weights *weights,
                      channel_block block, char *output, size_t count) {
  const size_t stride = job->pixel_stride, output_stride = job->channels * (how->is_float ? sizeof(float) : 1);
  const size_t pixels = job->pixels;
  size_t x = 0;
  if (MOST_PIXELS > 1 && count >= BLOCK) NOT_UNROLLED
    for (; x + MOST_PIXELS <= pixels; x += MOST_PIXELS)
      any_pixels(job, how, MOST_PIXELS, at + x * stride, weights, block, output + x * output_stride, BLOCK);
  NOT_UNROLLED for (; x < pixels; x++)
    any_pixels(job, how, 1, at + x * stride, weights, block, output + x * output_stride, count);
}

/* Whether the taps are those of the usual window twice over, as they are for weights in two parts. */
INLINE bool has_two_parts(const depthwise_i8_job *job) {
  if (job->tap_count != 2 * USUAL_TAPS) return false;
  bool repeats = true;
  EACH(tap, USUAL_TAPS) repeats &= job->taps[first_part(tap, 2)] == job->taps[first_part(tap, 2) + 3];
  return repeats;
}

static void depthwise_i8(const depthwise_i8_job *job) {
  const finishing how = *(const finishing *)job->parameters;
  const tap_weights *weights = (const tap_weights *)job->weights;
  const void *data = job->channel_data;
  const int parts = !OPERANDS_ARE_CENTRED && has_two_parts(job) ? 2 : 1;
  const bool is_usual = LANES > 1 && job->tap_count == (size_t)parts * USUAL_TAPS && !how.is_float;
  char *output = job->output;
  size_t at = 0;
  NOT_UNROLLED for (ptrdiff_t left = (ptrdiff_t)job->channels; left > 0; left -= BLOCK, at += BLOCK_BYTES) {
    const channel_block block = channel_block_at(data, how.is_float, how.has_addends, false, false);
    const bool is_plain = block.is_in_floats && !is_narrower_than_int8(how.bounds);
    if (!is_usual || left < BLOCK) any_block(job, &how, at, weights, block, output, (size_t)left);
    else if (parts == 2 && needs_second_parts(weights))
      usual_block(job, &how, at, weights, block, output, 2, true, false);
    else if (is_plain) usual_block(job, &how, at, weights, block, output, parts, false, true);
    else usual_block(job, &how, at, weights, block, output, parts, false, false);
    weights += job->tap_count, data = block.next, output += BLOCK * (how.is_float ? sizeof(float) : 1);
  }
}

KERNELS(depthwise_i8, KERNEL("depthwise_i8", depthwise_i8, PLANE_ROWS, BLOCK, sizeof(operand))
                          KERNEL("interleave_i8", interleave_i8, PLANE_ROWS, 0, 0))
