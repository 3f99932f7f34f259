/* Attention for a tile of queries, one in each lane, in either precision. Keys and values are read where they lie.
 *
 * Softmax runs block by block: each query keeps its largest score so far, and rescales its sums when that grows.
 * Only the two products are ever in half precision. Softmax, and the sums over several blocks, are in float32. */
#pragma once
#include "attention.h"

#include <float.h>

#include "rows.h"
#include "simd/floats.h"
#include "simd/functions.h"
#include "simd/squares.h"
#include "table.h"

enum {
  PRODUCT_VECTORS = 2,
  TILE = PRODUCT_VECTORS * FLOAT_LANES,
  VECTORS = TILE / LANES, /* of float32 */
  /* The keys, or the elements of a value, that one pass over a tile's queries takes. */
  STRIP = HAS_LANE_FMA ? 8
  : LANES == 8         ? 6
                       : 4,
  BLOCK = 96,
  /* Weights in half precision are divided by this, so that a block's weighted sum is no larger than its values. */
  HEADROOM = FLOAT_PARTS > 1 ? 128 : 1,
};

typedef struct {
  const element *elements;
  const float *mask;
  element *output;
  size_t first, end; /* of the keys that it sees */
} query;

INLINE size_t within(int64_t x, int64_t most) { return x < 0 ? 0 : (size_t)(x < most ? x : most); }

/* Keys that the mask hides at the end need not be read. The lowest float hides a key as -inf does, unless the query
 * sees nothing better. */
INLINE size_t unmasked_end(const float *mask, size_t first, size_t end) {
  size_t last = end;
  while (last > first && mask[last - 1] <= -1e30f) last--;
  return last > first && mask[last - 1] > -1e20f ? last : end;
}

/* Describes the job's rows, and gives the range of keys that any of them sees. */
static void find_queries(query *queries, const attention_job *job, size_t *first, size_t *end) {
  size_t at = job->first_row / job->heads, head = job->first_row % job->heads;
  *first = SIZE_MAX, *end = 0;
  for (query *q = queries; q < queries + job->rows; q++) {
    q->elements = (const element *)job->queries + at * job->query_stride + head * job->size;
    q->output = (element *)job->output + at * job->output_stride + head * job->value_size;
    q->mask = job->mask ? job->mask + at * job->mask_query_stride + head * job->mask_head_stride : NULL;
    q->first = within(job->first_seen + (int64_t)at, job->key_count);
    q->end = within(job->last_seen + (int64_t)at + 1, job->key_count);
    if (q->mask && job->mask_key_stride) q->end = unmasked_end(q->mask, q->first, q->end);
    *first = smaller(*first, q->first), *end = q->end > *end ? q->end : *end;
    if (++head == job->heads) head = 0, at++;
  }
}

static void cap_scores(float *scores, size_t count, float softcap) {
  NOT_UNROLLED for (size_t at = 0; at < count; at += LANES)
    f32_store(scores + at, f32_tanh(f32_load(scores + at) * (1 / softcap)) * softcap);
}

/* exp(x), for x up to 0. */
INLINE vf32 weight_of(vf32 x) {
  const exp_parts parts = f32_split_exp(f32_at_least(x, f32_splat(-88)));
  return f32_fma(parts.power, parts.fraction, parts.power);
}

/* What turns sums of values into their weighted mean. */
INLINE vf32 shares_of(vf32 totals, bool zero_if_masked) {
  return f32_select(totals == 0, f32_splat(zero_if_masked ? 0 : NAN), 1 / totals);
}

/* sums[row] += factor * tile, where `factor` is an expression of `row`. */
#define ADD_OUTER_PRODUCT(sums, rows, factor, tile)                                                     \
  do {                                                                                                  \
    vfloat held[PRODUCT_VECTORS];                                                                       \
    EACH(v, PRODUCT_VECTORS) held[v] = float_load((tile) + v * FLOAT_LANES);                            \
    EACH(row, rows)                                                                                     \
      EACH(v, PRODUCT_VECTORS) sums[row][v] = float_fma(held[v], float_splat(factor), sums[row][v]);    \
  } while (0)

INLINE vf32 part_of(const vfloat *x, int v) { return float_widened(x[v / FLOAT_PARTS], v % FLOAT_PARTS); }

INLINE void store_for_product(element *to, const vf32 *x) {
  EACH(v, PRODUCT_VECTORS) float_store(to + v * FLOAT_LANES, float_narrowed(x + v * FLOAT_PARTS));
}

/* Scores [count][TILE], from queries [size][TILE]. The count is rounded up to STRIP by repeating the last key. */
static void score_tile(float *scores, const element *queries, const element *keys, size_t count, size_t size,
                       size_t stride) {
  NOT_UNROLLED for (size_t first = 0; first < count; first += STRIP) {
    const element *rows[STRIP];
    vfloat sums[STRIP][PRODUCT_VECTORS] = {0};
    EACH(row, STRIP) rows[row] = keys + smaller(first + row, count - 1) * stride;
    size_t at = 0;
    NOT_UNROLLED for (; HAS_LANE_FMA && at + FLOAT_LANES <= size; at += FLOAT_LANES) {
      vfloat elements[STRIP];
      EACH(row, STRIP) elements[row] = float_load(rows[row] + at);
      EACH(lane, FLOAT_LANES) ADD_OUTER_PRODUCT(sums, STRIP, elements[row][lane], queries + (at + lane) * TILE);
    }
    NOT_UNROLLED for (; at < size; at++)
      ADD_OUTER_PRODUCT(sums, STRIP, rows[row][at], queries + at * TILE);
    EACH(row, STRIP)
      EACH(v, VECTORS) f32_store(scores + (first + row) * TILE + v * LANES, part_of(sums[row], v));
  }
}

/* Up to LANES from `at` on, of a row of elements or of float32. */
INLINE vf32 load_floats(const void *row, bool are_elements, size_t at, size_t count) {
  if (!are_elements) return f32_load_up_to((const float *)row + at, count);
  return float_widened(float_load_up_to((const element *)row + at, smaller(count, LANES)), 0);
}

/* Adds a row for each lane, times `factor`, to a tile [count][TILE]. It has room for a count of whole vectors. */
INLINE void add_rows(float *tile, const void *const *rows, bool are_elements, size_t count, float factor) {
  NOT_UNROLLED for (size_t at = 0; at < count; at += LANES)
    EACH(v, VECTORS) {
      vf32 x[LANES];
      if (count - at >= LANES)
        EACH(i, LANES) x[i] = load_floats(rows[v * LANES + i], are_elements, at, LANES);
      else
        EACH(i, LANES) x[i] = load_floats(rows[v * LANES + i], are_elements, at, count - at);
      f32_transpose(x);
      float *to = tile + at * TILE + v * LANES;
      EACH(i, LANES) f32_store(to + i * TILE, f32_fma(x[i], f32_splat(factor), f32_load(to + i * TILE)));
    }
}

/* Adds the mask, and hides the keys outside each query's range. */
static void mask_tile(float *scores, const query *queries, const attention_job *job, size_t first, size_t count) {
  if (job->mask && !job->mask_key_stride)
    for (size_t lane = 0; lane < job->rows; lane++)
      for (size_t key = 0; key < count; key++) scores[key * TILE + lane] += *queries[lane].mask;
  else if (job->mask && !job->mask_head_stride && !job->mask_query_stride)
    for (size_t key = 0; key < count; key++) {
      float *to = scores + key * TILE;
      EACH(v, VECTORS) f32_store(to + v * LANES, f32_load(to + v * LANES) + job->mask[first + key]);
    }
  else if (job->mask) {
    const void *rows[TILE];
    for (size_t lane = 0; lane < TILE; lane++) rows[lane] = queries[smaller(lane, job->rows - 1)].mask + first;
    add_rows(scores, rows, false, count, 1);
  }
  for (size_t lane = 0; lane < job->rows; lane++) {
    const size_t before = within((int64_t)queries[lane].first - (int64_t)first, count);
    const size_t after = within((int64_t)queries[lane].end - (int64_t)first, count);
    NOT_UNROLLED for (size_t key = 0; key < before; key++)
      scores[key * TILE + lane] = -INFINITY;
    NOT_UNROLLED for (size_t key = after; key < count; key++)
      scores[key * TILE + lane] = -INFINITY;
  }
}

/* Turns scores into weights, which are elements, in place, and gives the factors by which earlier sums shrink. */
INLINE void weigh_tile(float *scores, size_t count, vf32 *largest, vf32 *totals, vf32 *shrink) {
  vf32 most[VECTORS], added[VECTORS] = {0};
  EACH(v, VECTORS) most[v] = largest[v];
  NOT_UNROLLED for (size_t key = 0; key < count; key++)
    EACH(v, VECTORS) most[v] = f32_at_least(f32_load(scores + key * TILE + v * LANES), most[v]);
  NOT_UNROLLED for (size_t at = 0; at < count * TILE; at += TILE) {
    vf32 weights[VECTORS];
    EACH(v, VECTORS) weights[v] = weight_of(f32_load(scores + at + v * LANES) - most[v]) / HEADROOM;
    EACH(v, VECTORS) added[v] += weights[v];
    store_for_product((element *)scores + at, weights);
  }
  EACH(v, VECTORS) {
    shrink[v] = weight_of(largest[v] - most[v]);
    largest[v] = most[v], totals[v] = f32_fma(totals[v], shrink[v], added[v]);
  }
}

/* Shrinks `rows` elements of the results [value size][TILE], and adds the weighted values. */
INLINE void mix_strip(float *results, int rows, const vf32 *shrink, const element *weights, const element *values,
                      size_t count, size_t stride) {
  vfloat sums[STRIP][PRODUCT_VECTORS] = {0};
  NOT_UNROLLED for (; count; count--, weights += TILE, values += stride) {
    const bool by_lane = HAS_LANE_FMA && rows >= FLOAT_LANES;
    ADD_OUTER_PRODUCT(sums, rows,
                      by_lane ? float_load(values + row / FLOAT_LANES * FLOAT_LANES)[row % FLOAT_LANES] : values[row],
                      weights);
  }
  EACH(row, rows)
    EACH(v, VECTORS) {
      float *to = results + row * TILE + v * LANES;
      f32_store(to, f32_fma(f32_load(to), shrink[v], part_of(sums[row], v)));
    }
}

static void write_results(const attention_job *job, const query *queries, const float *results, const vf32 *totals) {
  const size_t size = job->value_size;
  for (size_t first = 0; first < job->rows; first += LANES) {
    const vf32 shares = shares_of(totals[first / LANES], job->zero_if_masked);
    const size_t rows = job->rows - first;
    NOT_UNROLLED for (size_t at = 0; at < size; at += LANES) {
      vf32 x[LANES];
      EACH(i, LANES) x[i] = f32_load(results + (at + i) * TILE + first) * shares;
      f32_transpose(x);
      EACH(i, LANES)
        if ((size_t)i < rows)
          float_store_up_to(queries[first + i].output + at, float_narrowed((vf32[]){x[i], x[i]}),
                            smaller(size - at, LANES));
    }
  }
}

static void attend_tile(const attention_job *job, const query *queries, size_t first, size_t end) {
  const size_t size = job->size, value_size = job->value_size, stride = job->value_stride;
  float *scores = job->scratch, *transposed = scores + BLOCK * TILE, *results = transposed + (size + LANES) * TILE;
  const void *rows[TILE];
  for (size_t lane = 0; lane < TILE; lane++) rows[lane] = queries[smaller(lane, job->rows - 1)].elements;
  memset(transposed, 0, (size + value_size + 2 * LANES) * TILE * sizeof *transposed);
  add_rows(transposed, rows, true, size, job->scale);
  if (FLOAT_PARTS > 1)
    for (size_t at = 0; at < size * TILE; at += TILE) {
      vf32 x[VECTORS];
      EACH(v, VECTORS) x[v] = f32_load(transposed + at + v * LANES);
      store_for_product((element *)transposed + at, x);
    }

  vf32 largest[VECTORS], totals[VECTORS] = {0}, shrink[VECTORS];
  EACH(v, VECTORS) largest[v] = f32_splat(-FLT_MAX);
  for (; first < end; first += BLOCK) {
    const size_t count = smaller(end - first, BLOCK);
    const element *keys = (const element *)job->keys + first * job->key_stride;
    score_tile(scores, (const element *)transposed, keys, count, size, job->key_stride);
    if (job->softcap > 0) cap_scores(scores, count * TILE, job->softcap);
    mask_tile(scores, queries, job, first, count);
    weigh_tile(scores, count, largest, totals, shrink);
    const element *values = (const element *)job->values + first * stride, *weights = (const element *)scores;
    size_t at = 0;
    NOT_UNROLLED for (; at + STRIP <= value_size; at += STRIP)
      mix_strip(results + at * TILE, STRIP, shrink, weights, values + at, count, stride);
    EACH(halvings, 3) {
      const int rest = 4 >> halvings;
      if (at + rest > value_size) continue;
      mix_strip(results + at * TILE, rest, shrink, weights, values + at, count, stride);
      at += rest;
    }
  }

  write_results(job, queries, results, totals);
}
