/* The float matrix product, in either precision. Column data is the bias, and the parameters are the
 * lowest and highest result, as float32. */
#include <math.h>

#include "gemm.h"
#include "simd/floats.h"

/* With a lane FMA each row holds a vector of inputs, and 8 x 2 sums fill both pipes of the widest core. */
enum {
  ROWS = HAS_LANE_FMA ? 8
  : FLOAT_LANES == 8  ? 6
                      : 4,
  MOST_ROWS = ROWS + HAS_LANE_FMA,
  VECTORS = 2,
  COLUMNS = VECTORS * FLOAT_LANES,
  MOST_CHAINS = 4,
};

#ifdef NARROW_WEIGHTS
typedef uint16_t weight;
#else
typedef element weight;
#define load_weights float_load
#endif

/* Holds back the work on a vector until the stores before it have been written. */
#ifdef SIMD_NEON
#define IN_TURN(vector) __asm__ volatile("" : "+w"(vector) : : "memory")
#else
#define IN_TURN(vector) (void)(vector)
#endif

typedef vfloat tile_sums[MOST_CHAINS][MOST_ROWS][VECTORS];

/* A hand-scheduled stand-in for one or more iterations of a whole tile's inner loop. */
typedef void (*scheduled_loop)(vfloat sums[ROWS][VECTORS], const char *const *inputs, ptrdiff_t at,
                               const weight *weights, size_t iterations);

/* A small tile has too few sums to hide the FMA's latency, so it keeps several sets and alternates. */
INLINE int chains_for(int rows, int vectors) { return rows * vectors <= 2 ? MOST_CHAINS : rows * vectors <= 6 ? 2 : 1; }

INLINE void accumulate(tile_sums sums, int rows, int vectors, int steps, const char *const *inputs, ptrdiff_t at,
                       const weight *weights) {
  bool by_lane = HAS_LANE_FMA && steps == FLOAT_LANES;
  vfloat held[MOST_ROWS];
  EACH(row, rows)
    if (by_lane) held[row] = float_load((const element *)(inputs[row] + at));
  EACH(step, steps) {
    vfloat panel[VECTORS];
    EACH(v, vectors) panel[v] = load_weights(weights + step * COLUMNS + v * FLOAT_LANES);
    EACH(row, rows) {
      vfloat x = float_splat(by_lane ? held[row][step % FLOAT_LANES] : ((const element *)(inputs[row] + at))[step]);
      vfloat *sum = sums[step % chains_for(rows, vectors)][row];
      EACH(v, vectors) sum[v] = float_fma(panel[v], x, sum[v]);
    }
  }
}

/* What the tiles of a job share. It is a copy, which no store can alias. */
typedef struct {
  gemm_job job;
  ptrdiff_t first_tap;
  int clamps; /* how many of the bounds to apply */
} product;

INLINE product product_of(const gemm_job *job) {
  const float *bounds = (const float *)job->parameters;
  const int clamps = bounds[1] < INFINITY ? 2 : bounds[0] > -INFINITY;
  return (product){*job, job->tap_offsets[0], clamps};
}

/* Row by row, so that stores overlap the clamps. Only the last vector may be partial. */
INLINE void store_rows(const product *p, vfloat sums[][VECTORS], int rows, int vectors, size_t last, char *to,
                       int clamps) {
  const float *bounds = (const float *)p->job.parameters;
  const vfloat low = float_splat(bounds[0]), high = float_splat(bounds[1]);
  UNROLLED for (int row = 0; row < rows; row++, to += p->job.output_stride) {
    KEEP_IN_REGISTER(to);
    EACH(v, vectors) IN_TURN(sums[row][v]);
    EACH(v, vectors) {
      vfloat x = sums[row][v];
      if (clamps > 0) x = float_at_least(x, low);
      if (clamps > 1) x = float_at_most(x, high);
      float_store_up_to((element *)to + v * FLOAT_LANES, x, v < vectors - 1 ? FLOAT_LANES : last);
    }
  }
}

/* Adds the residual, clamps and stores. */
INLINE void finish(const product *p, vfloat sums[][VECTORS], int rows, int vectors, size_t columns, size_t offset) {
  const size_t last = columns - (vectors - 1) * FLOAT_LANES;
  if (p->job.residual) {
    const char *from = p->job.residual + offset;
    UNROLLED for (int row = 0; row < rows; row++, from += p->job.output_stride) {
      KEEP_IN_REGISTER(from);
      EACH(v, vectors)
        sums[row][v] += float_load_up_to((const element *)from + v * FLOAT_LANES, v < vectors - 1 ? FLOAT_LANES : last);
    }
  }
  char *to = p->job.output + offset;
  const bool is_whole = rows >= ROWS && columns == COLUMNS;
  if (is_whole && p->clamps == 0) store_rows(p, sums, rows, vectors, last, to, 0);
  else if (is_whole && p->clamps == 1) store_rows(p, sums, rows, vectors, last, to, 1);
  else store_rows(p, sums, rows, vectors, last, to, 2);
}

/* One panel of `rows` rows, at `offset` in the output. */
INLINE void tile(const product *p, scheduled_loop scheduled, int rows, int vectors, size_t columns,
                 const char *const *inputs, const weight *weights, const element *bias, size_t offset) {
  /* Without a lane FMA, more steps of depth in an iteration gain nothing, and gcc spills as it interleaves them. */
  const int chains = chains_for(rows, vectors), steps = HAS_LANE_FMA ? FLOAT_LANES : chains;
  const gemm_job *job = &p->job;
  tile_sums sums;
  EACH(chain, chains)
    EACH(row, rows) {
      LOAD_AFRESH(bias);
      EACH(v, vectors) sums[chain][row][v] = chain ? (vfloat){0} : float_load(bias + v * FLOAT_LANES);
    }

  const ptrdiff_t *tap = job->tap_offsets, *end = tap + job->taps;
  for (ptrdiff_t at = p->first_tap;; at = *tap) {
    size_t iterations = job->depth / steps;
    if (scheduled && iterations) {
      scheduled(sums[0], inputs, at, weights, iterations);
      at += iterations * steps * sizeof(element), weights += iterations * steps * COLUMNS, iterations = 0;
    }
    NOT_UNROLLED for (; iterations; iterations--) {
      if (rows >= ROWS) prefetch_weights(weights, steps * COLUMNS * sizeof(weight));
      else if (sizeof(weight) < sizeof(element)) prefetch_stream(weights, steps * COLUMNS * sizeof(weight));
      accumulate(sums, rows, vectors, steps, inputs, at, weights);
      at += steps * sizeof(element), weights += steps * COLUMNS;
    }
    NOT_UNROLLED for (iterations = job->depth % steps; iterations; iterations--) {
      accumulate(sums, rows, vectors, 1, inputs, at, weights);
      at += sizeof(element), weights += COLUMNS;
    }
    if (++tap == end) break;
  }
  UNROLLED for (int chain = 1; chain < chains; chain++)
    EACH(row, rows)
      EACH(v, vectors) sums[0][row][v] += sums[chain][row][v];

  finish(p, sums[0], rows, vectors, columns, offset);
}

/* Every column of `rows` rows. The inputs stay in the first-level cache while the panels stream past. */
INLINE void strip(const product *p, scheduled_loop scheduled, int rows, size_t first) {
  const gemm_job *job = &p->job;
  const char *inputs[MOST_ROWS];
  EACH(row, rows) inputs[row] = job->input + job->row_offsets[first + row];
  const weight *weights = (const weight *)job->weights;
  const element *bias = (const element *)job->column_data;
  size_t columns = job->columns, offset = first * job->output_stride, panel = job->taps * job->depth * COLUMNS;
  NOT_UNROLLED for (; columns >= COLUMNS; columns -= COLUMNS) {
    tile(p, scheduled, rows, VECTORS, COLUMNS, inputs, weights, bias, offset);
    weights += panel, bias += COLUMNS, offset += COLUMNS * sizeof(element);
  }
  if (columns > FLOAT_LANES) tile(p, NULL, rows, VECTORS, columns, inputs, weights, bias, offset);
  else if (columns == FLOAT_LANES) tile(p, NULL, rows, 1, FLOAT_LANES, inputs, weights, bias, offset);
  else if (columns) tile(p, NULL, rows, 1, columns, inputs, weights, bias, offset);
}

static __attribute__((noinline)) void last_rows(const gemm_job *job, size_t row) {
  const product p = product_of(job);
  const size_t rows = job->rows;
  if (ROWS > 4 && rows - row >= 4) strip(&p, NULL, 4, row), row += 4;
  if (rows - row >= 2) strip(&p, NULL, 2, row), row += 2;
  if (rows - row) strip(&p, NULL, 1, row);
}

/* A row by itself waits on its loads. So the one that is left over from a 7 x 7 image joins the strip before it. */
static __attribute__((noinline)) void tall_strip(const gemm_job *job, size_t row) {
  const product p = product_of(job);
  strip(&p, NULL, MOST_ROWS, row);
}

INLINE void gemm(const gemm_job *job, scheduled_loop scheduled) {
  const bool ends_tall = MOST_ROWS > ROWS && !scheduled && job->rows > ROWS && job->rows % ROWS == 1;
  const size_t rows = job->rows - ends_tall * MOST_ROWS;
  const product p = product_of(job);
  size_t row = 0;
  NOT_UNROLLED for (; rows - row >= ROWS; row += ROWS)
    strip(&p, scheduled, ROWS, row);
  if (ends_tall) tall_strip(job, row);
  else if (row < rows) last_rows(job, row);
}
