/* Loads and stores of tensors that are not float32, as float32. The second and third streams are the scale and
 * the zero point of a quantized one, and are single elements. */
#include "map.h"
#include "simd/functions.h"
#include "simd/widths.h"
#include "table.h"

enum { STRIDE = 4 * LANES };

typedef struct {
  size_t from_size, to_size;
  bool is_signed; /* of what is read */
} widths;

typedef struct {
  float scale, zero_point, reciprocal;
  float low, high; /* the type's */
} quantization;

/* Gets elements widened to 32 bits, and gives results in the low bits of each lane. */
typedef vi32 (*conversion)(vi32 x, const quantization *how);

INLINE void convert_some(conversion function, widths are, const quantization *how, char *to, const char *from,
                         size_t count) {
  char elements[sizeof(vi32)] = {0}, results[sizeof(vi32)];
  vi32 x;
  memcpy(elements, from, count * are.from_size);
  if (are.from_size == 4) memcpy(&x, elements, sizeof x);
  else x = i32_load_widening(elements, are.from_size, are.is_signed);
  i32_store_narrowing(results, function(x, how), are.to_size);
  memcpy(to, results, count * are.to_size);
}

INLINE void convert(conversion function, widths are, const quantization *how, size_t count, char *to, stream in) {
  const char *from = in.data;
  char copies[STRIDE * sizeof(float)]; /* of a repeated element, so that it too goes by vectors */
  if (!in.step && count > 1) {
    for (int i = 0; i < STRIDE; i++) memcpy(copies + i * are.from_size, from, are.from_size);
    from = copies;
  }
  const size_t step = in.step * are.from_size;
  NOT_UNROLLED for (; count >= STRIDE; count -= STRIDE, to += STRIDE * are.to_size, from += STRIDE * step) {
    vi32 x[4];
    i32_load_four(x, from, are.from_size, are.is_signed);
    EACH(v, 4) x[v] = function(x[v], how);
    i32_store_four(to, x, are.to_size);
  }
  NOT_UNROLLED for (; count >= LANES; count -= LANES, to += LANES * are.to_size, from += LANES * step)
    convert_some(function, are, how, to, from, LANES);
  NOT_UNROLLED for (; count; count--, to += are.to_size, from += step)
    convert_some(function, are, how, to, from, 1);
}

INLINE quantization quantization_in(const stream *in, float low, float high) {
  const float scale = *(const float *)in[1].data;
  return (quantization){scale, *(const float *)in[2].data, 1 / scale, low, high};
}

INLINE vi32 dequantized(vi32 x, const quantization *how) {
  return (vi32)((f32_from_i32(x) - how->zero_point) * how->scale);
}

/* NaN gives the lower bound. */
INLINE vf32 bounded(vf32 x, float low, float high) {
#if defined(SIMD_NEON) && defined(__aarch64__)
  return vmaxnmq_f32(vminq_f32(x, f32_splat(high)), f32_splat(low));
#else
  return f32_select(x > low, f32_at_most(x, f32_splat(high)), f32_splat(low));
#endif
}

/* A true division, so that ties fall where the definition puts them. */
INLINE vi32 quantized(vi32 x, const quantization *how) {
  return i32_from_f32(bounded(f32_round((vf32)x / how->scale) + how->zero_point, how->low, how->high));
}

/* The same for 16 bits or fewer, without the division, which takes up to 34 cycles on Arm. A fused multiply-add gives
 * the exact remainder of an estimated quotient, and correcting by that gives the rounded one. */
INLINE vi32 quantized_by_reciprocal(vi32 bits, const quantization *how) {
  const float rounder = 0x1.8p23f; /* adding it leaves the nearest integer in the low bits */
  const vf32 x =
      bounded((vf32)bits, (how->low - how->zero_point) * how->scale, (how->high - how->zero_point) * how->scale);
  const vf32 estimate = x * how->reciprocal, remainder = f32_fma(estimate, f32_splat(-how->scale), x);
  return (vi32)(f32_fma(remainder, f32_splat(how->reciprocal), estimate) + rounder) + (int32_t)how->zero_point;
}

/* The scalar target has no fused multiply-add. */
INLINE bool suits_reciprocal(const quantization *how) {
  return LANES > 1 && how->scale > 0x1p-60f && how->scale < 0x1p60f && fabsf(how->zero_point) < 0x1p18f;
}

/* The low 32 bits of the whole part. NaN and the infinities give 0. */
INLINE vi32 truncated(vf32 x) {
  const vf32 rest = x - f32_round(x * 0x1p-32f) * 0x1p32f;
  return i32_from_f32(f32_select(rest < 0x1p31f, rest, f32_select(rest == rest, f32_splat(-0x1p31f), (vf32){0})));
}

/* Its low 8 bits, which from 2^31 up are zeros. */
INLINE vi32 truncated_to_byte(vf32 x) { return i32_from_f32((vf32)((vi32)x & (f32_abs(x) < 0x1p31f))); }

INLINE vu32 round_away_bits(vu32 bits, int count) {
  return (bits + ((1u << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

#if defined(SIMD_NEON) && defined(__aarch64__)

INLINE vf32 from_half(vi32 bits) { return vcvt_f32_f16((float16x4_t)vmovn_s32(bits)); }
INLINE vu32 to_half(vf32 x) { return vmovl_u16((uint16x4_t)vcvt_f16_f32(x)); }

#elif defined(SIMD_AVX2)

INLINE vf32 from_half(vi32 bits) {
  __m128i halves;
  i32_store_narrowing(&halves, bits, 2);
  return _mm256_cvtph_ps(halves);
}
INLINE vu32 to_half(vf32 x) { return (vu32)_mm256_cvtepu16_epi32(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }

#else

INLINE vf32 from_half(vi32 bits) {
  vi32 magnitude = bits & 0x7fff;
  vf32 normal = (vf32)((magnitude << 13) + ((127 - 15) << 23)), tiny = f32_from_i32(magnitude) * 0x1p-24f;
  vf32 result = f32_select(magnitude >= 0x7c00, (vf32)((vi32)normal | 0x7f800000), normal);
  return f32_with_sign_of(f32_select(magnitude < 0x400, tiny, result), (vf32)((vu32)bits << 16));
}

INLINE vu32 to_half(vf32 x) {
  vf32 magnitude = f32_clamp(f32_abs(x), f32_splat(0), f32_splat(65536));
  vu32 normal = round_away_bits((vu32)magnitude, 13) - ((127 - 15) << 10);
  vu32 tiny = (vu32)(magnitude + .5f) - (vu32)f32_splat(.5f); /* next to 0.5, floats are 2^-24 apart */
  vf32 finite = f32_select(magnitude < 0x1p-14f, (vf32)tiny, (vf32)normal);
  return (vu32)f32_select(x == x, finite, (vf32)((vu32){0} + 0x7e00)) | (((vu32)x >> 16) & 0x8000);
}

#endif

INLINE vu32 to_bfloat(vf32 x) { return round_away_bits((vu32)f32_select(x == x, x, f32_splat(NAN)), 16); }

/* X(name, the type that is read, the type that is written, formula of x) */
#define CONVERSIONS(X)                                          \
  X(load_int8, int8_t, float, dequantized(x, how))              \
  X(load_uint8, uint8_t, float, dequantized(x, how))            \
  X(load_int16, int16_t, float, dequantized(x, how))            \
  X(load_uint16, uint16_t, float, dequantized(x, how))          \
  X(load_int32, int32_t, float, dequantized(x, how))            \
  X(load_bool, uint8_t, float, (x != 0) & (vi32)f32_splat(1))   \
  X(load_float16, uint16_t, float, from_half(x))                \
  X(load_bfloat16, uint16_t, float, (vu32)x << 16)              \
  X(store_bool, float, uint8_t, -((vf32)x != 0))                \
  X(store_float16, float, uint16_t, to_half((vf32)x))           \
  X(store_bfloat16, float, uint16_t, to_bfloat((vf32)x))        \
  X(truncate_8, float, uint8_t, truncated_to_byte((vf32)x))     \
  X(truncate_16, float, uint16_t, truncated((vf32)x))           \
  X(truncate_32, float, uint32_t, truncated((vf32)x))

#define DEFINE_CONVERSION(name, From, To, formula)                                          \
  INLINE vi32 name##_of(vi32 x, const quantization *how) {                                  \
    (void)how;                                                                              \
    return (vi32)(formula);                                                                 \
  }                                                                                         \
  static void name(size_t count, void *out, const stream *in) {                             \
    const quantization how = quantization_in(in, 0, 0);                                     \
    convert(name##_of, (widths){sizeof(From), sizeof(To), (From)-1 < 1}, &how, count, out, *in); \
  }
CONVERSIONS(DEFINE_CONVERSION)

/* X(name, the type that is written, its bounds as floats) */
#define QUANTIZERS(X)                           \
  X(store_int8, int8_t, INT8_MIN, INT8_MAX)     \
  X(store_uint8, uint8_t, 0, UINT8_MAX)         \
  X(store_int16, int16_t, INT16_MIN, INT16_MAX) \
  X(store_uint16, uint16_t, 0, UINT16_MAX)      \
  X(store_int32, int32_t, -0x1p31f, 0x1.fffffep30f)

#define DEFINE_QUANTIZER(name, To, low, high)                                                            \
  static void name(size_t count, void *out, const stream *in) {                                          \
    const quantization how = quantization_in(in, low, high);                                             \
    const widths are = {sizeof(float), sizeof(To), true};                                                \
    if (sizeof(To) < 4 && suits_reciprocal(&how)) convert(quantized_by_reciprocal, are, &how, count, out, *in); \
    else convert(quantized, are, &how, count, out, *in);                                                 \
  }
QUANTIZERS(DEFINE_QUANTIZER)

#define LIST(name, ...) KERNEL(#name "_f32", name, 0, 0, 0)
KERNELS(map_convert, CONVERSIONS(LIST) QUANTIZERS(LIST))
