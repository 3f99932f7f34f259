/* Sorting every box would be wasted on the few that are picked. Each group of scores instead knows its best, so
 * the next candidate costs two short searches, and only candidates are compared with the picks. */
#include "suppress.h"

#include "rows.h"
#include "table.h"

enum { TOP, LEFT, BOTTOM, RIGHT, AREA, FIELDS };

typedef struct {
  vf32 at[FIELDS];
} box_lanes;

INLINE box_lanes box_splat(const float *corners) {
  const vf32 y0 = f32_splat(corners[0]), x0 = f32_splat(corners[1]), y1 = f32_splat(corners[2]),
             x1 = f32_splat(corners[3]);
  return (box_lanes){
      {f32_min(y0, y1), f32_min(x0, x1), f32_max(y0, y1), f32_max(x0, x1), f32_abs((y1 - y0) * (x1 - x0))}};
}

INLINE vf32 shared_length(const box_lanes *a, const box_lanes *b, int low, int high) {
  return f32_max(f32_min(a->at[high], b->at[high]) - f32_max(a->at[low], b->at[low]), f32_splat(0));
}

INLINE vf32 overlap(const box_lanes *a, const box_lanes *b) {
  const vf32 shared = shared_length(a, b, TOP, BOTTOM) * shared_length(a, b, LEFT, RIGHT);
  return f32_select((a->at[AREA] > 0) & (b->at[AREA] > 0), shared / (a->at[AREA] + b->at[AREA] - shared), f32_splat(0));
}

/* The picks are stored field by field, and their spare lanes have no area. */
INLINE bool is_covered(const box_lanes *box, const float *picks, size_t count, const suppression *plan) {
  for (size_t first = 0; first < count; first += LANES) {
    box_lanes earlier;
    EACH(i, FIELDS) earlier.at[i] = f32_load(picks + i * plan->room + first);
    if (mask_bits(overlap(box, &earlier) > plan->iou_threshold)) return true;
  }
  return false;
}

/* Copies the scores that pass the threshold, makes the others -infinity, and finds the best of each group. */
static void rank_groups(float *alive, float *bests, const float *scores, const suppression *plan) {
  const vf32 dead = f32_splat(-INFINITY), threshold = f32_splat(plan->score_threshold);
  for (ptrdiff_t group = 0, at = 0, count = plan->boxes; group < plan->groups; group++) {
    vf32 best = dead;
    for (const ptrdiff_t end = at + plan->group_size; at < end; at += LANES) {
      vf32 score = dead;
      if (at + LANES <= count) score = f32_load(scores + at);
      else if (at < count) score = f32_first(f32_load_some(scores + at, count - at), count - at, dead);
      score = f32_select(score > threshold, score, dead);
      f32_store(alive + at, score);
      best = f32_max(best, score);
    }
    bests[group] = f32_largest(best);
  }
}

static void decay_scores(float *alive, const float *boxes, const box_lanes *pick, const suppression *plan) {
  for (ptrdiff_t index = 0; index < plan->boxes; index++) {
    if (alive[index] == -INFINITY) continue;
    const box_lanes box = box_splat(boxes + 4 * index);
    const float part = overlap(&box, pick)[0];
    if (part != 0) alive[index] *= expf(plan->decay * part * part);
  }
}

INLINE size_t place_of(float value, const float *row, size_t length) {
  return find_equal(row, length * sizeof value, f32_splat(value), true) / sizeof value;
}

static int32_t suppress(int32_t *indices, float *picked, const float *boxes, const float *scores,
                        const suppression *plan, float *scratch) {
  float *picks = scratch, *alive = picks + FIELDS * plan->room, *bests = alive + plan->groups * plan->group_size;
  int32_t count = 0;
  memset(picks, 0, FIELDS * plan->room * sizeof *picks);
  rank_groups(alive, bests, scores, plan);
  for (float best; count < plan->capacity && (best = row_largest(bests, plan->groups)) > -INFINITY;) {
    const size_t group = place_of(best, bests, plan->groups), first = group * plan->group_size;
    const size_t index = first + place_of(best, alive + first, plan->group_size);
    alive[index] = -INFINITY;
    bests[group] = row_largest(alive + first, plan->group_size);
    const box_lanes box = box_splat(boxes + 4 * index);
    if (is_covered(&box, picks, count, plan)) continue;
    EACH(i, FIELDS) picks[i * plan->room + count] = box.at[i][0];
    indices[count] = (int32_t)index, picked[count++] = best;
    if (plan->decay) {
      decay_scores(alive, boxes, &box, plan);
      rank_groups(alive, bests, alive, plan);
    }
  }
  return count;
}

KERNELS(suppress, KERNEL("suppress", suppress, 0, 0, 0))
