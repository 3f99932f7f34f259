/* The rotary embedding of attention.h. */
#include "attention.h"
#include "simd/vector.h"
#include "table.h"

#define ROTARY float *to, const float *from, const float *cosines, const float *sines, size_t size, size_t columns

static void rotary_halves_f32(ROTARY) {
  const size_t half = size / 2, second = columns - half;
  NOT_UNROLLED for (size_t at = 0; at < half; at += LANES) {
#define LOAD(row, offset) f32_load_up_to(row + offset + at, half - at)
    const vf32 a = LOAD(from, 0), b = LOAD(from, half);
    f32_store_up_to(to + at, a * LOAD(cosines, 0) - b * LOAD(sines, 0), half - at);
    f32_store_up_to(to + half + at, b * LOAD(cosines, second) + a * LOAD(sines, second), half - at);
#undef LOAD
  }
}

/* With a constant `step`, compilers turn this into loads and stores that part and merge neighbours. */
INLINE void rotate_neighbours(float *to, const float *from, const float *cosines, const float *sines, size_t pairs,
                              size_t step) {
  for (size_t i = 0; i < pairs; i++) {
    const float a = from[2 * i], b = from[2 * i + 1];
    const float first = a * cosines[step * i] - b * sines[step * i];
    const float second = b * cosines[step * i + step - 1] + a * sines[step * i + step - 1];
    to[2 * i] = first, to[2 * i + 1] = second;
  }
}

static void rotary_interleaved_f32(ROTARY) {
  if (columns == size) rotate_neighbours(to, from, cosines, sines, size / 2, 2);
  else rotate_neighbours(to, from, cosines, sines, size / 2, 1);
}

#define LIST(name) KERNEL(#name, name, 0, 0, 0)
KERNELS(rotary, LIST(rotary_halves_f32) LIST(rotary_interleaved_f32))
