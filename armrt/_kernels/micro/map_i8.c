/* Whole maps between quantized 8-bit tensors. The third stream holds each one's parameters. */
#include "map.h"
#include "quantized.h"
#include "table.h"

typedef struct {
  int32_t a_zero, b_zero, multiplier, output_zero;
  i8_bounds bounds;
} multiplying;

/* A repeated element is read from a block of copies, so that one loop serves every kind of stream. */
INLINE void apply(vi8 (*function)(vi8, vi8, const void *), const void *how, size_t count, char *out, const stream *in) {
  vi8 copies[2];
  const char *from[2];
  size_t steps[2];
  EACH(i, 2) {
    copies[i] = i8_splat((int8_t)*in[i].data);
    from[i] = in[i].step ? in[i].data : (const char *)&copies[i];
    steps[i] = in[i].step * BLOCK;
  }
  NOT_UNROLLED for (; count >= BLOCK; count -= BLOCK, out += BLOCK, from[0] += steps[0], from[1] += steps[1])
    i8_store_up_to(out, function(i8_load(from[0]), i8_load(from[1]), how), BLOCK);
  if (count) i8_store_up_to(out, function(i8_load_up_to(from[0], count), i8_load_up_to(from[1], count), how), count);
}

INLINE vi8 blend_of(vi8 a, vi8 b, const void *parameters) {
  const blending *how = parameters;
  return bounded(blended(a, b, how), how->bounds);
}

INLINE vi8 multiply_of(vi8 a, vi8 b, const void *parameters) {
  const multiplying *how = parameters;
  vi32 products[VECTORS], multipliers[VECTORS];
  EACH(v, VECTORS) multipliers[v] = (vi32){0} + how->multiplier;
  i8_products(products, a, (int8_t)how->a_zero, b, (int8_t)how->b_zero);
  return bounded(i8_requantize(products, multipliers, (int16_t)how->output_zero), how->bounds);
}

INLINE vi8 xor_of(vi8 a, vi8 b, const void *mask) {
  (void)b;
  return a ^ *(const int8_t *)mask;
}

#define DEFINE(name, Parameters)                                     \
  static void name##_i8(size_t count, void *out, const stream *in) { \
    const Parameters how = *(const Parameters *)in[2].data;          \
    apply(name##_of, &how, count, out, in);                          \
  }
DEFINE(blend, blending)
DEFINE(multiply, multiplying)
DEFINE(xor, int8_t)

#if defined(SIMD_NEON) && defined(__aarch64__)

/* An instruction looks in 64 entries, and gives 0 for an index past them. The form that merges is slower. */
INLINE vi8 look_up_of(vi8 a, vi8 b, const void *parameters) {
  const uint8x16x4_t *quarters = parameters;
  uint8x16_t x = vqtbl4q_u8(quarters[0], (uint8x16_t)a);
  EACH(i, 3) x |= vqtbl4q_u8(quarters[i + 1], (uint8x16_t)a ^ (uint8_t)(64 * (i + 1)));
  (void)b;
  return (vi8)x;
}

static void look_up_i8(size_t count, void *out, const stream *in) {
  uint8x16x4_t quarters[4];
  EACH(i, 4) quarters[i] = vld1q_u8_x4((const uint8_t *)in[2].data + 64 * i);
  apply(look_up_of, quarters, count, out, in);
}

#else

static void look_up_i8(size_t count, void *out, const stream *in) {
  const uint8_t *from = (const uint8_t *)in[0].data, *entries = (const uint8_t *)in[2].data;
  const size_t step = in[0].step;
  _Pragma("GCC unroll 4") for (size_t i = 0; i < count; i++)((uint8_t *)out)[i] = entries[from[i * step]];
}

#endif

#define LIST(name) KERNEL(#name, name, 0, 0, 0)
KERNELS(map_i8, LIST(blend_i8) LIST(multiply_i8) LIST(xor_i8) LIST(look_up_i8))
