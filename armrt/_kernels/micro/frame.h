/* A camera frame becomes a tensor one row at a time. `sample` resizes a plane of the frame into lines of
 * floats, one for each channel, and `emit` mixes three such lines into the tensor. Lines and tables of
 * columns are padded to a multiple of LINE_MULTIPLE. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum {
  LINE_MULTIPLE = 8,
  WHOLE_SHARE = 256, /* the two rows' weights add up to this, and so lines hold levels times this */
  PAIR_BYTES = 8     /* `sample` reads this much at each offset, however small the pixels are */
};

/* For each column of the tensor: where the pixel to its left starts, and the share of the one after that. */
typedef struct {
  int32_t *offsets;
  float *shares;
  size_t count;
  int pixel_bytes;
} column_table;

/* A channel of the tensor is clamp(weights . lines + bias, low, high). */
typedef struct {
  float weights[3], bias, low, high;
} channel_mix;

typedef void (*sample_function)(float *lines, size_t line_step, const uint8_t *upper, const uint8_t *lower,
                                int lower_share, const column_table *columns);
typedef void (*emit_function)(void *to, const float *lines, size_t line_step, size_t count, const channel_mix *mixes);
