/* The int8 matrix product. Its column data and parameters are described in quantized.h.
 *
 * A tap's depth is rounded up to DEPTH, so the input must be readable that far. */
#include "gemm.h"
#include "quantized.h"
#include "table.h"

typedef vi32 tile_sums[TILE_ROWS][VECTORS];

/* The sum of a row's factors, which the weights' zero points multiply. */
static int32_t row_total(const gemm_job *job, const char *row) {
  vi32 lanes = {0};
  int32_t total = 0;
  NOT_UNROLLED for (size_t tap = 0; tap < job->taps; tap++) {
    const factor *from = (const factor *)(row + job->tap_offsets[tap]);
    size_t left = job->depth;
    NOT_UNROLLED for (; left >= BLOCK; left -= BLOCK, from += BLOCK)
      lanes = add_factors(lanes, from);
    if (left & 8)
      EACH(i, 8) total += *from++;
    NOT_UNROLLED for (left %= 8; left; left--)
      total += *from++;
  }
  EACH(lane, LANES) total += lanes[lane];
  return total;
}

/* What is settled when a copy of the loops is compiled. */
typedef struct {
  int rows;
  bool full_range;
  bool is_plain; /* the output is codes, in whole halves of a block, with no shift and no zero points in the weights */
} variant;

/* Where a strip of rows has got to. */
typedef struct {
  const char *inputs[TILE_ROWS];
  int32_t totals[TILE_ROWS];
  const int8_t *weights;
  const int32_t *data;
  size_t offset;
} cursor;

INLINE void add_depth(tile_sums sums, variant kind, int vectors, int depth, const factor **inputs, cursor *at) {
  add_tile(sums, kind.rows, vectors, depth, inputs, at->weights, kind.full_range);
  EACH(row, kind.rows) inputs[row] += depth;
  at->weights += depth * BLOCK;
}

INLINE void add_products(const gemm_job *job, tile_sums sums, variant kind, int vectors, cursor *at) {
  const size_t depth = (job->depth + DEPTH - 1) / DEPTH * DEPTH;
  const ptrdiff_t *tap = job->tap_offsets, *last = tap + job->taps;
  swizzle_tile(sums, kind.rows, vectors);
  NOT_UNROLLED do {
    const factor *inputs[TILE_ROWS];
    EACH(row, kind.rows) inputs[row] = (const factor *)(at->inputs[row] + *tap);
    NOT_UNROLLED for (size_t turns = depth / LONG_DEPTH; turns; turns--)
      add_depth(sums, kind, vectors, LONG_DEPTH, inputs, at);
    if (!(depth % LONG_DEPTH)) continue;
    if (LONG_DEPTH / 2 >= DEPTH && depth & LONG_DEPTH / 2) add_depth(sums, kind, vectors, LONG_DEPTH / 2, inputs, at);
    if (LONG_DEPTH / 4 >= DEPTH && depth & LONG_DEPTH / 4) add_depth(sums, kind, vectors, LONG_DEPTH / 4, inputs, at);
  } while (++tap < last);
  swizzle_tile(sums, kind.rows, vectors);
}

INLINE void store_codes(const gemm_job *job, const finishing *how, tile_sums sums, int rows, int vectors,
                        const int32_t *data, size_t columns, size_t offset) {
  vi32 multipliers[VECTORS];
  vi8 codes[TILE_ROWS];
  EACH(v, VECTORS) multipliers[v] = i32_load(data + BLOCK + v % vectors * LANES);
  EACH(row, rows) {
    EACH(v, VECTORS) sums[row][v] = sums[row][v % vectors];
    codes[row] = i8_requantize(sums[row], multipliers, (int16_t)how->output_zero);
  }
  if (is_narrower_than_int8(how->bounds))
    EACH(row, rows) codes[row] = bounded(codes[row], how->bounds);
  const size_t stride = job->output_stride;
  if (job->residual) {
    const blending *sum = &((const finishing *)job->parameters)->residual;
    const char *other = job->residual + offset;
    EACH(row, rows) codes[row] = blended(codes[row], i8_load_up_to(other + row * stride, columns), sum);
    if (is_narrower_than_int8(sum->bounds))
      EACH(row, rows) codes[row] = bounded(codes[row], sum->bounds);
  }
  EACH(row, rows) i8_store_up_to(job->output + offset + row * stride, codes[row], columns);
}

/* Computes the first `vectors` of one panel, and moves on to the next. */
INLINE void tile(const gemm_job *job, const finishing *how, cursor *at, variant kind, int vectors, size_t columns) {
  const bool is_real = !kind.is_plain && how->is_real;
  const int32_t *data = at->data;
  tile_sums sums = {0};
  EACH(row, kind.rows) start_sums(sums[row], vectors, &data);
  add_products(job, sums, kind, vectors, at);

  at->data = data + (2 + is_real) * BLOCK;
  if (!kind.is_plain && how->has_weight_zeros) {
    EACH(v, vectors) {
      vu32 zeros = (vu32)i32_load(at->data + v * LANES);
      EACH(row, kind.rows) sums[row][v] = (vi32)((vu32)sums[row][v] + zeros * (uint32_t)at->totals[row]);
    }
    at->data += BLOCK;
  }
  if (is_real) {
    const finishing *real = (const finishing *)job->parameters;
    const float gain = job->input_scale ? *(const float *)job->input_scale : 1;
    if (job->input_zero) {
      EACH(v, vectors) {
        vu32 excess = (vu32)i32_load(at->data + v * LANES) * (uint32_t)*(const int8_t *)job->input_zero;
        EACH(row, kind.rows) sums[row][v] = (vi32)((vu32)sums[row][v] + excess);
      }
      at->data += BLOCK;
    }
    char *output = job->output + at->offset;
    EACH(row, kind.rows) store_reals(output + row * job->output_stride, sums[row], vectors, data, gain, columns, real);
  } else {
    if (!kind.is_plain)
      EACH(row, kind.rows) shift_sums(sums[row], vectors, how);
    if (kind.is_plain) columns = (size_t)vectors * LANES;
    store_codes(job, how, sums, kind.rows, vectors, data, columns, at->offset);
  }
  at->offset += BLOCK * (is_real ? sizeof(float) : 1);
}

/* Whole strips of rows from `first` on; returns where they end. A strip stays in the first-level cache
 * while the panels stream past. */
INLINE size_t strips(const gemm_job *shared, variant kind, size_t first) {
  const gemm_job job = *shared; /* copies, which no store can alias */
  const finishing how = *(const finishing *)job.parameters;
  NOT_UNROLLED for (; job.rows - first >= (size_t)kind.rows; first += kind.rows) {
    cursor at = {.weights = (const int8_t *)job.weights, .data = (const int32_t *)job.column_data};
    at.offset = first * job.output_stride;
    EACH(row, kind.rows) at.inputs[row] = job.input + job.row_offsets[first + row];
    if (!kind.is_plain && how.has_weight_zeros)
      EACH(row, kind.rows) at.totals[row] = row_total(shared, at.inputs[row]);
    ptrdiff_t left = (ptrdiff_t)job.columns;
    NOT_UNROLLED for (; left > BLOCK / 2; left -= BLOCK)
      tile(&job, &how, &at, kind, VECTORS, (size_t)left);
    if (left > 0) tile(&job, &how, &at, kind, VECTORS / 2, (size_t)left);
  }
  return first;
}

INLINE void multiply(const gemm_job *job, bool full_range) {
  const finishing *how = (const finishing *)job->parameters;
  const bool is_plain = !(full_range || how->is_real || how->has_weight_zeros || how->shift || job->columns % 8);
  size_t done = 0;
  if (TILE_ROWS > 1 && job->rows >= TILE_ROWS) {
    if (is_plain) done = strips(job, (variant){TILE_ROWS, full_range, true}, 0);
    else done = strips(job, (variant){TILE_ROWS, full_range, false}, 0);
  }
  if (done < job->rows) strips(job, (variant){1, full_range, false}, done);
}

static void gemm_i8(const gemm_job *job) { multiply(job, false); }
static void gemm_i8_full_range(const gemm_job *job) { multiply(job, true); }

#ifdef SIMD_AVX2
static void widen_i8(char *target, const char *from, size_t pixels, const char *parameters) {
  const finishing how = *(const finishing *)parameters;
  factor *to = (factor *)target;
  size_t count = pixels * (size_t)how.input_channels, done = 0;
  for (; done + BLOCK <= count; done += BLOCK)
    _mm256_storeu_si256((__m256i *)(to + done), centred(i8_load(from + done), (int8_t)how.input_zero));
  NOT_UNROLLED for (; done < count; done++)
    to[done] = (factor)((int8_t)from[done] - how.input_zero);
}
#define WIDEN_KERNEL KERNEL("widen_i8", widen_i8, 0, 0, 0)
#else
#define WIDEN_KERNEL
#endif

/* The first is for weights from -127 up. Where it makes no difference, the second is the same function. */
KERNELS(gemm_i8, KERNEL("gemm_i8", gemm_i8, TILE_ROWS, BLOCK, DEPTH)
                     KERNEL("gemm_i8_full_range", (PAIRS_PRODUCTS ? gemm_i8_full_range : gemm_i8), TILE_ROWS, BLOCK,
                            DEPTH) WIDEN_KERNEL)
