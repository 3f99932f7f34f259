/* Bilinear sampling of 8-bit pixels, and their conversion to a tensor's channels. See frame.h. */
#include "frame.h"

#include "simd/pixels.h"
#include "table.h"

typedef uint16_t vu16 __attribute__((vector_size(4 * LANES)));
typedef uint8_t low_bytes __attribute__((vector_size(LANES)));

/* A pixel a lane, with 16 bits for each channel: 0 and 2 in `even`, 1 and 3 in `odd`. */
typedef struct {
  vu32 even, odd;
} wide_pixels;

INLINE wide_pixels blend_rows(vu32 upper, vu32 lower, uint16_t lower_share) {
  const uint16_t upper_share = WHOLE_SHARE - lower_share;
  vu16 a = (vu16)upper, b = (vu16)lower;
  return (wide_pixels){(vu32)((a & 255) * upper_share + (b & 255) * lower_share),
                       (vu32)((a >> 8) * upper_share + (b >> 8) * lower_share)};
}

INLINE vf32 channel_of(wide_pixels pixels, int channel) {
  vu32 pair = channel & 1 ? pixels.odd : pixels.even;
  return f32_from_i32((vi32)(channel & 2 ? pair >> 16 : pair & 0xffff));
}

INLINE void load_neighbours(const uint8_t *row, const int32_t *offsets, int pixel_bytes, vu32 *left, vu32 *right) {
  load_pairs(row, offsets, left, right);
  if (pixel_bytes < 4) *right = *left >> 8 * pixel_bytes | *right << (32 - 8 * pixel_bytes);
}

INLINE void sample(float *lines, size_t line_step, const uint8_t *upper, const uint8_t *lower, int lower_share,
                   column_table columns, int channels) {
  NOT_UNROLLED for (size_t at = 0; at < columns.count; at += LANES) {
    vu32 upper_left, upper_right, lower_left, lower_right;
    load_neighbours(upper, columns.offsets + at, columns.pixel_bytes, &upper_left, &upper_right);
    load_neighbours(lower, columns.offsets + at, columns.pixel_bytes, &lower_left, &lower_right);
    wide_pixels left = blend_rows(upper_left, lower_left, lower_share);
    wide_pixels right = blend_rows(upper_right, lower_right, lower_share);
    vf32 share = f32_load(columns.shares + at);
    UNROLLED for (int channel = 0; channel < channels; channel++) {
      vf32 start = channel_of(left, channel);
      f32_store(lines + channel * line_step + at, f32_fma(channel_of(right, channel) - start, share, start));
    }
  }
}

#define SAMPLER(channels)                                                                                   \
  static void sample_##channels(float *lines, size_t line_step, const uint8_t *upper, const uint8_t *lower, \
                                int lower_share, const column_table *columns) {                             \
    sample(lines, line_step, upper, lower, lower_share, *columns, channels);                                \
  }
SAMPLER(1)
SAMPLER(2)
SAMPLER(3)

INLINE vf32 mix(const float *lines, size_t line_step, const channel_mix *how) {
  vf32 sum = f32_splat(how->bias);
  UNROLLED for (int line = 0; line < 3; line++)
    sum = f32_fma(f32_load(lines + line * line_step), f32_splat(how->weights[line]), sum);
  return f32_clamp(sum, f32_splat(how->low), f32_splat(how->high));
}

/* Next to 1.5 * 2^23 floats are whole numbers, so the sum's low byte is the rounded code, signed or not. */
INLINE vu32 code_of(vf32 x) { return (vu32)(x + 0x1.8p23f) & 255; }

INLINE void emit_vector(void *to, const float *lines, size_t line_step, const channel_mix *mixes, int channels,
                        int itemsize) {
  vf32 x[3] = {0};
  UNROLLED for (int channel = 0; channel < channels; channel++) x[channel] = mix(lines, line_step, mixes + channel);
  if (itemsize == sizeof(float)) {
    channels == 1 ? f32_store(to, x[0]) : f32_store_triples(to, x[0], x[1], x[2]);
  } else if (channels == 1) {
    low_bytes codes = __builtin_convertvector(code_of(x[0]), low_bytes);
    memcpy(to, &codes, sizeof codes);
  } else {
    bytes_store_triples(to, code_of(x[0]) | code_of(x[1]) << 8 | code_of(x[2]) << 16);
  }
}

INLINE void emit(char *to, const float *lines, size_t line_step, size_t count, const channel_mix *mixes, int channels,
                 int itemsize) {
  channel_mix held[3]; /* a copy that no store can alias */
  memcpy(held, mixes, channels * sizeof *mixes);
  NOT_UNROLLED for (; count >= LANES; count -= LANES, lines += LANES, to += LANES * channels * itemsize)
    emit_vector(to, lines, line_step, held, channels, itemsize);
  if (!count) return;
  float tail[3 * LANES];
  emit_vector(tail, lines, line_step, held, channels, itemsize);
  memcpy(to, tail, count * channels * itemsize);
}

#define EMITTER(name, channels, itemsize)                                                                  \
  static void name(void *to, const float *lines, size_t line_step, size_t count, const channel_mix *mixes) { \
    emit(to, lines, line_step, count, mixes, channels, itemsize);                                          \
  }
EMITTER(emit_1_f32, 1, 4)
EMITTER(emit_3_f32, 3, 4)
EMITTER(emit_1_codes, 1, 1)
EMITTER(emit_3_codes, 3, 1)

#define LIST(name) KERNEL("frame_" #name, name, 0, 0, 0)
KERNELS(frame, LIST(sample_1) LIST(sample_2) LIST(sample_3) LIST(emit_1_f32) LIST(emit_3_f32) LIST(emit_1_codes)
                   LIST(emit_3_codes))
