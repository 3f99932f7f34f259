/* Linear resampling of floats: along a row, and then between two rows. */
#include "simd/vector.h"
#include "table.h"
#include "window.h"

INLINE vf32 mix(vf32 before, vf32 after, float share) { return f32_fma(after, f32_splat(share), before * (1 - share)); }

static void stretch_f32(void *row, const void *source, const neighbours *pixels, size_t width, size_t channels,
                        const void *parameters) {
  const float *from = source;
  float *to = row;
  (void)parameters;
  if (channels == 1) {
    for (; width; width--, pixels++)
      *to++ = from[pixels->after] * pixels->share + from[pixels->before] * (1 - pixels->share);
    return;
  }
  for (; width; width--, pixels++, to += channels) {
    const float *before = from + pixels->before, *after = from + pixels->after, share = pixels->share;
    if (channels < LANES) { /* the next pixel, or the slack, takes the spare lanes */
      f32_store(to, mix(f32_load_some(before, channels), f32_load_some(after, channels), share));
      continue;
    }
    const size_t last = channels - LANES;
    NOT_UNROLLED for (size_t at = 0; at < last; at += LANES)
      f32_store(to + at, mix(f32_load(before + at), f32_load(after + at), share));
    f32_store(to + last, mix(f32_load(before + last), f32_load(after + last), share));
  }
}

static void blend_f32(void *row, const void *upper, const void *lower, float share, size_t count,
                      const void *parameters) {
  const float *before = upper, *after = lower;
  float *to = row;
  (void)parameters;
  NOT_UNROLLED for (; count >= 4 * LANES;
                    count -= 4 * LANES, to += 4 * LANES, before += 4 * LANES, after += 4 * LANES) {
    vf32 results[4];
    EACH(v, 4) results[v] = mix(f32_load(before + v * LANES), f32_load(after + v * LANES), share);
    EACH(v, 4) f32_store(to + v * LANES, results[v]);
  }
  NOT_UNROLLED for (size_t at = 0; at < count; at += LANES)
    f32_store_up_to(to + at, mix(f32_load(before + at), f32_load(after + at), share), count - at);
}

KERNELS(resize, KERNEL("stretch_f32", stretch_f32, 0, 0, 0) KERNEL("blend_f32", blend_f32, 0, 0, 0))
