/* The attention of attention.h in float32. A few queries, as in decoding, have their elements in the lanes. */
#include "attention_tile.h"

enum { DOTS = 8 }; /* the keys that a lone query meets at once */

/* The scores of one query. The count is rounded up to DOTS by repeating the last key. */
static void score_row(float *scores, const float *elements, const float *keys, size_t count, const attention_job *job) {
  const size_t size = job->size, stride = job->key_stride;
  const float scale = job->scale;
  NOT_UNROLLED for (size_t first = 0; first < count; first += DOTS) {
    const float *rows[DOTS];
    vf32 sums[DOTS] = {0};
    EACH(row, DOTS) rows[row] = keys + smaller(first + row, count - 1) * stride;
    size_t at = 0;
    NOT_UNROLLED for (; at + LANES <= size; at += LANES)
      EACH(row, DOTS) sums[row] = f32_fma(f32_load(rows[row] + at), f32_load(elements + at), sums[row]);
    if (at < size)
      EACH(row, DOTS)
        sums[row] =
            f32_fma(f32_load_some(rows[row] + at, size - at), f32_load_some(elements + at, size - at), sums[row]);
    EACH(v, DOTS / LANES) f32_store(scores + first + v * LANES, f32_sums(sums + v * LANES) * scale);
  }
}

/* Shrinks `vectors` of a result, of `lanes` elements each, and adds the weighted values. */
INLINE void mix_row(float *result, int vectors, size_t lanes, float shrink, const float *weights, const float *values,
                    size_t count, size_t stride) {
  vf32 sums[8];
  EACH(v, vectors) sums[v] = f32_load_up_to(result + v * LANES, lanes) * shrink;
  NOT_UNROLLED for (size_t key = 0; key < count; key++, values += stride)
    EACH(v, vectors) sums[v] = f32_fma(f32_load_up_to(values + v * LANES, lanes), f32_splat(weights[key]), sums[v]);
  EACH(v, vectors) f32_store_up_to(result + v * LANES, sums[v], lanes);
}

/* Takes one query through one block of the keys that it sees. Its output holds the sums so far. */
static void attend_block(const attention_job *job, const query *q, size_t first, size_t count, float *largest,
                         float *total) {
  float *scores = job->scratch;
  score_row(scores, q->elements, (const float *)job->keys + first * job->key_stride, count, job);
  if (job->softcap > 0) cap_scores(scores, count, job->softcap);
  if (q->mask)
    for (size_t key = 0; key < count; key++) scores[key] += q->mask[(first + key) * job->mask_key_stride];
  const float found = row_largest(scores, count), most = found > *largest ? found : *largest;
  const float shrink = weight_of(f32_splat(*largest - most))[0];
  *largest = most, *total = *total * shrink + (float)row_sum(weight_of, scores, count, most, scores, true);

  const size_t size = job->value_size, stride = job->value_stride;
  const float *values = (const float *)job->values + first * stride;
  size_t at = 0;
  EACH(halvings, 4) {
    const int vectors = 8 >> halvings;
    NOT_UNROLLED for (; at + vectors * LANES <= size; at += vectors * LANES)
      mix_row(q->output + at, vectors, LANES, shrink, scores, values + at, count, stride);
  }
  if (at < size) mix_row(q->output + at, 1, size - at, shrink, scores, values + at, count, stride);
}

/* The queries take each block in turn, so that heads which share keys read them from memory once. */
static void attend_rows(const attention_job *job, const query *queries, size_t first, size_t end) {
  float largest[TILE], totals[TILE];
  for (size_t row = 0; row < job->rows; row++) {
    largest[row] = -FLT_MAX, totals[row] = 0;
    memset(queries[row].output, 0, job->value_size * sizeof(float));
  }
  for (; first < end; first += BLOCK)
    for (size_t row = 0; row < job->rows; row++) {
      const query *q = queries + row;
      const size_t from = q->first > first ? q->first : first, to = smaller(q->end, first + BLOCK);
      if (from < to) attend_block(job, q, from, to - from, largest + row, totals + row);
    }
  for (size_t row = 0; row < job->rows; row++) {
    const float share = shares_of(f32_splat(totals[row]), job->zero_if_masked)[0];
    for (size_t at = 0; at < job->value_size; at++) queries[row].output[at] *= share;
  }
}

static void attention_f32(const attention_job *job) {
  query queries[TILE];
  size_t first, end;
  find_queries(queries, job, &first, &end);
  (job->rows > TILE / 2 ? attend_tile : attend_rows)(job, queries, first, end);
}

KERNELS(attention, KERNEL("attention_f32", attention_f32, TILE, BLOCK, 0))
