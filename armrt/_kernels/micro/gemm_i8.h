/* The int8 matrix product. Its column data and parameters are described in quantized.h.
 *
 * A tap's depth is rounded up to DEPTH, so the input must be readable that far. */
#pragma once
#include <math.h>

#include "gemm.h"
#include "quantized.h"

typedef vi32 tile_sums[TILE_ROWS][VECTORS];

/* A hand-scheduled stand-in for `iterations` of LONG_DEPTH over a whole tile. There is at least one. */
typedef void (*scheduled_loop)(tile_sums sums, const operand *const *inputs, const int8_t *weights, size_t iterations);

typedef enum {
  PLAIN_INT8, /* in whole half blocks, with no shift and no zero points in the weights */
  ANY_INT8,
  FLOATS,
} output_kind;

/* What is fixed when a copy of the loops is compiled. */
typedef struct {
  int rows;
  output_kind output;
  bool full_range;
  scheduled_loop scheduled;
} variant;

/* Where a strip of rows has got to. */
typedef struct {
  const char *inputs[TILE_ROWS];
  int32_t totals[TILE_ROWS];
  row_quantization quantizations[TILE_ROWS];
  const int8_t *weights;
  const void *column_data;
  size_t offset;
  bool clamps; /* a float result */
} cursor;

/* The sums of the rows' operands, which the weights' zero points multiply. */
INLINE void find_totals(const gemm_job *job, int rows, cursor *at) {
  vi32 lanes[TILE_ROWS] = {0};
  EACH(row, rows) at->totals[row] = 0;
  NOT_UNROLLED for (size_t tap = 0; tap < job->taps; tap++) {
    const operand *from[TILE_ROWS];
    EACH(row, rows) from[row] = (const operand *)(at->inputs[row] + job->tap_offsets[tap]);
    size_t done = 0;
    NOT_UNROLLED for (; done + BLOCK <= job->depth; done += BLOCK)
      EACH(row, rows) lanes[row] = add_operands(lanes[row], from[row] + done);
    if (job->depth & 8) {
      EACH(row, rows)
        EACH(i, 8) at->totals[row] += from[row][done + i];
      done += 8;
    }
    NOT_UNROLLED for (; done < job->depth; done++)
      EACH(row, rows) at->totals[row] += from[row][done];
  }
  EACH(row, rows)
    EACH(lane, LANES) at->totals[row] += lanes[row][lane];
}

INLINE row_quantization quantization_of(const gemm_job *job, const finishing *how, const char *row) {
  if (how->has_row_quantization) return *quantization_after(row, job->depth);
  if (job->input_scale) return (row_quantization){*job->input_scale, *job->input_zero};
  return (row_quantization){1, 0};
}

INLINE void add_depth(tile_sums sums, variant kind, int vectors, int depth, const operand **inputs, cursor *at) {
  add_tile(sums, kind.rows, vectors, depth, inputs, at->weights, kind.full_range);
  EACH(row, kind.rows) inputs[row] += depth;
  at->weights += depth * BLOCK;
}

INLINE void add_products(const gemm_job *job, tile_sums sums, variant kind, int vectors, cursor *at) {
  const size_t depth = (job->depth + DEPTH - 1) / DEPTH * DEPTH;
  const ptrdiff_t *tap = job->tap_offsets, *last = tap + job->taps;
  swizzle_tile(sums, kind.rows, vectors);
  NOT_UNROLLED do {
    const operand *inputs[TILE_ROWS];
    EACH(row, kind.rows) inputs[row] = (const operand *)(at->inputs[row] + *tap);
    size_t iterations = depth / LONG_DEPTH;
    if (kind.scheduled && vectors == VECTORS && iterations) {
      kind.scheduled(sums, inputs, at->weights, iterations);
      EACH(row, kind.rows) inputs[row] += iterations * LONG_DEPTH;
      at->weights += iterations * LONG_DEPTH * BLOCK, iterations = 0;
    }
    NOT_UNROLLED for (; iterations; iterations--) {
      prefetch_weights(at->weights, LONG_DEPTH * BLOCK);
      add_depth(sums, kind, vectors, LONG_DEPTH, inputs, at);
    }
    if (!(depth % LONG_DEPTH)) continue;
    if (LONG_DEPTH / 2 >= DEPTH && depth & LONG_DEPTH / 2) add_depth(sums, kind, vectors, LONG_DEPTH / 2, inputs, at);
    if (LONG_DEPTH / 4 >= DEPTH && depth & LONG_DEPTH / 4) add_depth(sums, kind, vectors, LONG_DEPTH / 4, inputs, at);
  } while (++tap < last);
  swizzle_tile(sums, kind.rows, vectors);
}

/* A sum may pass through values that do not fit, so it wraps. */
INLINE void add_multiple(vi32 *sum, vi32 x, int32_t times) { *sum = (vi32)((vu32)*sum + (vu32)x * (uint32_t)times); }

INLINE void subtract_zero_points(const finishing *how, const cursor *at, tile_sums sums, variant kind, int vectors,
                                 channel_block block, bool has_weight_sums) {
  if (how->shared_weight_zero)
    EACH(row, kind.rows) {
      const uint32_t excess = (uint32_t)how->shared_weight_zero * (uint32_t)at->totals[row];
      EACH(v, vectors) sums[row][v] = (vi32)((vu32)sums[row][v] - excess);
    }
  if (how->has_weight_zeros)
    EACH(v, vectors)
      EACH(row, kind.rows) add_multiple(&sums[row][v], i32_load(block.weight_zeros + v * LANES), at->totals[row]);
  if (has_weight_sums)
    EACH(v, vectors)
      EACH(row, kind.rows)
        add_multiple(&sums[row][v], i32_load(block.weight_sums + v * LANES), at->quantizations[row].zero_point);
}

INLINE void store_quantized(const gemm_job *job, const finishing *how, tile_sums sums, variant kind, int vectors,
                            channel_block *block, size_t columns, size_t offset) {
  const int rows = kind.rows;
  vi32 multipliers[VECTORS];
  vi8 values[TILE_ROWS];
  EACH(v, VECTORS) multipliers[v] = i32_load(block->requantizing->multipliers + v % vectors * LANES);
  if (block->is_in_floats)
    EACH(row, rows) values[row] = requantized_in_floats(sums[row], vectors, multipliers, block);
  else
    EACH(row, rows) {
      if (kind.output != PLAIN_INT8) shift_sums(sums[row], vectors, how);
      EACH(v, VECTORS) sums[row][v] = sums[row][v % vectors];
      values[row] = i8_requantize(sums[row], multipliers, (int16_t)how->output_zero);
    }
  if (is_narrower_than_int8(how->bounds))
    EACH(row, rows) values[row] = bounded(values[row], how->bounds);
  const size_t stride = job->output_stride;
  if (job->residual) {
    const blending *sum = &((const finishing *)job->parameters)->residual;
    const char *other = job->residual + offset;
    EACH(row, rows) values[row] = blended(values[row], i8_load_up_to(other + row * stride, columns), sum);
    if (is_narrower_than_int8(sum->bounds))
      EACH(row, rows) values[row] = bounded(values[row], sum->bounds);
  }
  EACH(row, rows) i8_store_up_to(job->output + offset + row * stride, values[row], columns);
}

INLINE void store_float_rows(const gemm_job *job, const cursor *at, tile_sums sums, int rows, int vectors,
                             const dequantizing_block *block, size_t columns, bool clamps) {
  const float_columns common = float_columns_of(block, vectors, (const finishing *)job->parameters);
  EACH(row, rows) {
    char *to = job->output + at->offset + row * job->output_stride;
    store_floats(to, sums[row], vectors, &common, at->quantizations[row].scale, columns, clamps);
  }
}

/* Computes the first `vectors` of one panel, and moves on to the next. */
INLINE void tile(const gemm_job *job, const finishing *how, cursor *at, variant kind, int vectors, size_t columns) {
  const bool is_plain = kind.output == PLAIN_INT8, is_float = kind.output == FLOATS;
  const bool has_weight_sums = is_float && !OPERANDS_ARE_CENTRED && (how->has_row_quantization || job->input_scale);
  const size_t whole = (size_t)vectors * LANES;
  channel_block block = channel_block_at(at->column_data, is_float, !is_float && how->has_addends,
                                         !is_plain && how->has_weight_zeros, has_weight_sums);
  at->column_data = block.next;
  tile_sums sums = {0};
  EACH(row, kind.rows) start_sums(sums[row], vectors, &block);
  add_products(job, sums, kind, vectors, at);

  if (!is_plain) subtract_zero_points(how, at, sums, kind, vectors, block, has_weight_sums);
  if (is_float) {
    if (columns < whole) store_float_rows(job, at, sums, kind.rows, vectors, block.dequantizing, columns, true);
    else if (at->clamps) store_float_rows(job, at, sums, kind.rows, vectors, block.dequantizing, whole, true);
    else store_float_rows(job, at, sums, kind.rows, vectors, block.dequantizing, whole, false);
  } else {
    store_quantized(job, how, sums, kind, vectors, &block, is_plain ? whole : columns, at->offset);
  }
  at->offset += BLOCK * (is_float ? sizeof(float) : 1);
}

/* Whole strips of rows from `first` on; returns where they end. A strip stays in the first-level cache
 * while the panels stream past. */
INLINE size_t strips(const gemm_job *shared, variant kind, size_t first) {
  const gemm_job job = *shared; /* copies, which no store can alias */
  const finishing how = *(const finishing *)job.parameters;
  NOT_UNROLLED for (; job.rows - first >= (size_t)kind.rows; first += kind.rows) {
    cursor at = {.weights = (const int8_t *)job.weights, .column_data = job.column_data};
    at.clamps = how.float_low > -INFINITY || how.float_high < INFINITY;
    at.offset = first * job.output_stride;
    EACH(row, kind.rows) at.inputs[row] = job.input + job.row_offsets[first + row];
    if (kind.output != PLAIN_INT8 && (how.shared_weight_zero || how.has_weight_zeros))
      find_totals(&job, kind.rows, &at);
    if (kind.output == FLOATS)
      EACH(row, kind.rows) at.quantizations[row] = quantization_of(&job, &how, at.inputs[row]);
    ptrdiff_t left = (ptrdiff_t)job.columns;
    NOT_UNROLLED for (; left > BLOCK / 2; left -= BLOCK)
      tile(&job, &how, &at, kind, VECTORS, (size_t)left);
    if (left > 0) tile(&job, &how, &at, kind, VECTORS / 2, (size_t)left);
  }
  return first;
}

/* Each kind of output gets a function of its own, so that none pays for the registers of another. */
#define DEFINE_STRIPS(name, ...)                                                   \
  static __attribute__((noinline)) size_t name(const gemm_job *job, size_t first) { \
    return strips(job, (variant){__VA_ARGS__}, first);                             \
  }

#define DEFINE_GEMM(name, full_range, scheduled)                                                       \
  DEFINE_STRIPS(name##_plain, TILE_ROWS, PLAIN_INT8, full_range, scheduled)                            \
  DEFINE_STRIPS(name##_int8, TILE_ROWS, ANY_INT8, full_range, scheduled)                               \
  DEFINE_STRIPS(name##_floats, TILE_ROWS, FLOATS, full_range, scheduled)                               \
  DEFINE_STRIPS(name##_int8_row, 1, ANY_INT8, full_range, NULL)                                        \
  DEFINE_STRIPS(name##_float_row, 1, FLOATS, full_range, NULL)                                         \
  static void name(const gemm_job *job) {                                                              \
    const output_kind kind = output_of(job);                                                           \
    size_t done = 0;                                                                                   \
    if (TILE_ROWS > 1 && job->rows >= TILE_ROWS)                                                       \
      done = (kind == FLOATS ? name##_floats : kind == ANY_INT8 || full_range ? name##_int8 : name##_plain)(job, 0); \
    if (done < job->rows) (kind == FLOATS ? name##_float_row : name##_int8_row)(job, done);            \
  }

INLINE output_kind output_of(const gemm_job *job) {
  const finishing *how = (const finishing *)job->parameters;
  if (how->is_float) return FLOATS;
  return how->shared_weight_zero || how->has_weight_zeros || how->shift || job->columns % 8 ? ANY_INT8 : PLAIN_INT8;
}
