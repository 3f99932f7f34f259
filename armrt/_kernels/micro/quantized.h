/* How integer kernels finish their sums. armrt/cpu/operators/requantization.py fills in these structs. */
#pragma once
#include "simd/integers.h"

/* The packed data of a block of output channels starts with one of these two, by the type of the output. */
typedef struct {
  int32_t starts[BLOCK];      /* of the sums */
  int32_t multipliers[BLOCK]; /* requantization scales, as fractions of 2^31 */
} requantizing_block;

typedef struct {
  int32_t starts[BLOCK];
  float scales[BLOCK], biases[BLOCK];
} dequantizing_block;

/* Where the parts of one block are. Those after the head exist only in the products that need them. */
typedef struct {
  union {
    const int32_t *starts;
    const requantizing_block *requantizing;
    const dequantizing_block *dequantizing;
  };
  const float *addends;        /* for requantized_in_floats, or zeros */
  const int32_t *weight_zeros; /* the weights' zero points, negated */
  const int32_t *weight_sums;  /* negated, for an input that is quantized at run time and is not centred */
  const void *next;
  bool is_in_floats;
} channel_block;

INLINE channel_block channel_block_at(const void *data, bool is_float, bool has_addends, bool has_weight_zeros,
                                      bool has_weight_sums) {
  channel_block block = {.starts = data};
  block.addends = is_float ? (const void *)(block.dequantizing + 1) : (const void *)(block.requantizing + 1);
  block.weight_zeros = (const int32_t *)block.addends + has_addends * BLOCK;
  block.is_in_floats = has_addends && ((const int32_t *)block.addends)[0];
  block.weight_sums = block.weight_zeros + has_weight_zeros * BLOCK;
  block.next = block.weight_sums + has_weight_sums * BLOCK;
  return block;
}

/* The lowest and highest quantized value. */
typedef struct {
  int32_t low, high;
} i8_bounds;

/* A sum or difference of two tensors: see i8_blend. */
typedef struct {
  int32_t a_weight, b_weight, offset;
  i8_bounds bounds;
} blending;

typedef struct {
  int32_t input_zero, input_channels;
  int32_t has_row_quantization; /* each row of the input is followed by its own */
  int32_t shared_weight_zero;   /* the zero point of all the weights, if they have the same */
  int32_t has_weight_zeros;     /* they differ, so each channel block lists them */
  int32_t is_float, output_zero;
  int32_t shift; /* sums move left by this, where multipliers would otherwise be above 1 */
  int32_t has_addends;
  i8_bounds bounds;
  blending residual;
  float float_low, float_high;
} finishing;

typedef struct {
  float scale;
  int32_t zero_point;
} row_quantization;

/* A staged row is padded so that it fills whole blocks of bytes, together with the quantization that ends it. */
INLINE row_quantization *quantization_after(const char *row, size_t depth) {
  const size_t blocks = (depth * sizeof(operand) + sizeof(row_quantization) + BLOCK - 1) / BLOCK;
  return (row_quantization *)(row + blocks * BLOCK) - 1;
}

INLINE bool is_narrower_than_int8(i8_bounds bounds) { return bounds.high - bounds.low < 255; }
INLINE vi8 bounded(vi8 x, i8_bounds bounds) { return i8_clamp(x, (int8_t)bounds.low, (int8_t)bounds.high); }

INLINE vi8 blended(vi8 a, vi8 b, const blending *how) {
  return i8_blend(a, (int16_t)how->a_weight, b, (int16_t)how->b_weight, how->offset);
}

INLINE void start_sums(vi32 *sums, int vectors, channel_block *block) {
  LOAD_AFRESH(block->starts);
  EACH(v, vectors) sums[v] = i32_load(block->starts + v * LANES);
}

INLINE void shift_sums(vi32 *sums, int vectors, const finishing *how) {
  if (how->shift)
    EACH(v, vectors) sums[v] = (vi32)((vu32)sums[v] << how->shift);
}

/* The same result as shift_sums and i8_requantize, for a block whose starts and multipliers are the bits of floats.
 * armrt/_kernels/requantizing.pyx explains it. */
INLINE vi8 requantized_in_floats(const vi32 *sums, int vectors, const vi32 *multipliers, channel_block *block) {
  vi32 rounded[VECTORS];
  LOAD_AFRESH(block->addends);
  EACH(v, vectors)
    rounded[v] = (vi32)f32_fma((vf32)sums[v], (vf32)multipliers[v], f32_load(block->addends + v * LANES));
  EACH(v, VECTORS) rounded[v] = rounded[v % vectors];
  return i8_saturate(rounded);
}

/* What the rows of a float output have in common, loaded once. */
typedef struct {
  vf32 scales[VECTORS], biases[VECTORS], low, high;
} float_columns;

INLINE float_columns float_columns_of(const dequantizing_block *block, int vectors, const finishing *how) {
  float_columns common = {.low = f32_splat(how->float_low), .high = f32_splat(how->float_high)};
  EACH(v, vectors) {
    common.scales[v] = f32_load(block->scales + v * LANES);
    common.biases[v] = f32_load(block->biases + v * LANES);
  }
  return common;
}

/* Multiplies and adds apart, so that targets with no fused multiply-add round alike. */
INLINE void store_floats(char *to, const vi32 *sums, int vectors, const float_columns *common, float input_scale,
                         size_t count, bool clamps) {
  EACH(v, vectors) {
    size_t at = v * LANES;
    if (at >= count) break;
    vf32 x = f32_from_i32(sums[v]) * (common->scales[v] * input_scale) + common->biases[v];
    f32_store_up_to((float *)to + at, clamps ? f32_clamp(x, common->low, common->high) : x, count - at);
  }
}
