/* Non-maximum suppression for one class of one image. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* The boxes form `groups` of `group_size`. Those and `room`, for the picks, are multiples of any LANES. */
typedef struct {
  ptrdiff_t boxes, capacity, groups, group_size, room;
  float iou_threshold, score_threshold, decay; /* a pick multiplies scores by exp(decay * overlap²) */
} suppression;

/* Returns the count of picks. Scratch holds 5 * room + groups * (group_size + 1) floats. */
typedef int32_t (*suppress_function)(int32_t *indices, float *picked, const float *boxes, const float *scores,
                                     const suppression *plan, float *scratch);
