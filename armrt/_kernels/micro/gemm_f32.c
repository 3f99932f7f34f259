/* The float32 matrix product. Column data is the bias, and the parameters are the lowest and highest result. */
#include <math.h>

#include "gemm.h"
#include "simd/vector.h"
#include "table.h"

/* With a lane FMA each row holds a vector of inputs, and 8 x 2 sums fill both pipes of the widest core. */
enum {
  ROWS = HAS_LANE_FMA ? 8 : LANES == 8 ? 6 : 4,
  VECTORS = 2,
  COLUMNS = VECTORS * LANES,
  STEPS = 4, /* of depth, in each turn of the inner loop */
};

typedef vf32 tile_sums[STEPS][ROWS][VECTORS];

/* A small tile has too few sums to hide the FMA's latency, so it keeps several sets, in turn. */
INLINE int chains_for(int rows, int vectors) { return rows * vectors <= 2 ? 4 : rows * vectors <= 4 ? 2 : 1; }

INLINE void accumulate(tile_sums sums, int rows, int vectors, int steps, const char *const *inputs, ptrdiff_t at,
                       const float *weights) {
  bool by_lane = HAS_LANE_FMA && steps == LANES;
  vf32 held[ROWS];
  UNROLLED for (int row = 0; row < rows; row++) if (by_lane) held[row] = f32_load((const float *)(inputs[row] + at));
  UNROLLED for (int step = 0; step < steps; step++) {
    vf32 panel[VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) panel[v] = f32_load(weights + step * COLUMNS + v * LANES);
    UNROLLED for (int row = 0; row < rows; row++) {
      vf32 x = f32_splat(by_lane ? held[row][step % LANES] : ((const float *)(inputs[row] + at))[step]);
      vf32 *sum = sums[step % chains_for(rows, vectors)][row];
      UNROLLED for (int v = 0; v < vectors; v++) sum[v] = f32_fma(panel[v], x, sum[v]);
    }
  }
}

/* One panel of `rows` rows, at `offset` in the output. Only the last vector may be partial. */
INLINE void tile(const gemm_job *job, int rows, int vectors, size_t columns, const char *const *inputs,
                 const float *weights, const float *bias, size_t offset) {
#define EACH_SUM UNROLLED for (int row = 0; row < rows; row++) UNROLLED for (int v = 0; v < vectors; v++)
  const int chains = chains_for(rows, vectors);
  tile_sums sums;
  UNROLLED for (int chain = 0; chain < chains; chain++) EACH_SUM sums[chain][row][v] = chain ? (vf32){0} : f32_load(bias + v * LANES);

  NOT_UNROLLED for (size_t tap = 0; tap < job->taps; tap++) {
    ptrdiff_t at = job->tap_offsets[tap];
    NOT_UNROLLED for (size_t turns = job->depth / STEPS; turns; turns--) {
      accumulate(sums, rows, vectors, STEPS, inputs, at, weights);
      at += STEPS * sizeof(float), weights += STEPS * COLUMNS;
    }
    NOT_UNROLLED for (size_t turns = job->depth % STEPS; turns; turns--) {
      accumulate(sums, rows, vectors, 1, inputs, at, weights);
      at += sizeof(float), weights += COLUMNS;
    }
  }
  UNROLLED for (int chain = 1; chain < chains; chain++) EACH_SUM sums[0][row][v] += sums[chain][row][v];

  const size_t stride = job->output_stride;
#define AT(base) ((float *)((base) + offset + row * stride) + v * LANES)
#define COUNT (v < vectors - 1 ? LANES : columns - v * LANES)
  const char *residual = job->residual;
  if (residual) EACH_SUM sums[0][row][v] += f32_load_up_to(AT(residual), COUNT);
  const float *bounds = (const float *)job->parameters;
  if (bounds[0] > -INFINITY) EACH_SUM sums[0][row][v] = f32_at_least(sums[0][row][v], f32_splat(bounds[0]));
  if (bounds[1] < INFINITY) EACH_SUM sums[0][row][v] = f32_at_most(sums[0][row][v], f32_splat(bounds[1]));
  char *output = job->output;
  EACH_SUM f32_store_up_to(AT(output), sums[0][row][v], COUNT);
}

/* Every column of `rows` rows. The inputs stay in the first-level cache while the panels stream past. */
INLINE void strip(const gemm_job *job, int rows, size_t first) {
  const char *inputs[ROWS];
  UNROLLED for (int row = 0; row < rows; row++) inputs[row] = job->input + job->row_offsets[first + row];
  const float *weights = (const float *)job->weights, *bias = (const float *)job->column_data;
  size_t columns = job->columns, offset = first * job->output_stride, panel = job->taps * job->depth * COLUMNS;
  NOT_UNROLLED for (; columns >= COLUMNS; columns -= COLUMNS) {
    tile(job, rows, VECTORS, COLUMNS, inputs, weights, bias, offset);
    weights += panel, bias += COLUMNS, offset += COLUMNS * sizeof(float);
  }
  if (columns > LANES) tile(job, rows, VECTORS, columns, inputs, weights, bias, offset);
  else if (columns == LANES) tile(job, rows, 1, LANES, inputs, weights, bias, offset);
  else if (columns) tile(job, rows, 1, columns, inputs, weights, bias, offset);
}

static void gemm_f32(const gemm_job *job) {
  size_t row = 0, rows = job->rows;
  NOT_UNROLLED for (; rows - row >= ROWS; row += ROWS) strip(job, ROWS, row);
  if (ROWS > 4 && rows - row >= 4) strip(job, 4, row), row += 4;
  if (rows - row >= 2) strip(job, 2, row), row += 2;
  if (rows - row) strip(job, 1, row);
}

KERNELS(gemm_f32, KERNEL("gemm_f32", gemm_f32, ROWS, COLUMNS, 1))
