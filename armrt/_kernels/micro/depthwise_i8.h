/* Integer depthwise convolution, a row of output at a time.
 *
 * Input rows are first interleaved into planes, [pixels][channels][rows of a plane], so that one dot
 * product covers a column of the window. A tap is then a pixel of a plane. */
#pragma once
#include <stddef.h>

typedef struct {
  const char *const *taps; /* where each is for the first pixel; readable to the end of a block of channels */
  size_t tap_count, pixels, channels;
  size_t pixel_stride; /* in bytes, within a plane */
  const char *weights; /* [blocks of channels][taps][channels of a block][rows of a plane] */
  const char *channel_data, *parameters;
  char *output;
} depthwise_i8_job;

typedef void (*depthwise_i8_function)(const depthwise_i8_job *job);

/* Makes `count` elements of a plane from as many of each row. */
typedef void (*interleave_function)(char *plane, const char *const *rows, size_t count, const char *parameters);
