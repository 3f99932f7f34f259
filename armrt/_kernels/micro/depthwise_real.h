/* Float depthwise convolution, in either precision. A tile is several pixels of a row, which share the inputs that they load.
 *
 * Weights come in blocks of the kernel's `columns` channels: the bias, then each tap. The last block ends
 * at the last channel, so it may overlap the one before. The parameters are the lowest and highest result,
 * as float32. */
#include "depthwise.h"
#include "simd/real.h"
#include "table.h"

enum { MOST_PIXELS = 8, MOST_WIDTH = 7, VECTORS = REGISTERS / 16, ANY = 0 };

/* What a kernel is compiled for. With a width of ANY it takes every geometry, and shares no loads. */
typedef struct {
  int width, stride, pixels, vectors;
  bool is_narrow; /* there may be fewer channels than a vector holds */
} variant;

typedef struct {
  const real *input;   /* under the first tap that is inside the image vertically, if it is horizontally */
  const real *weights; /* of the first block */
  real *output;
  ptrdiff_t first_tap, rows; /* of the window, that fall inside the image */
  ptrdiff_t x, gap;          /* the first input column, and how far apart the others are */
  ptrdiff_t output_step, pixels;
  uint32_t inside; /* a bit for each input column */
} tile_place;

INLINE int columns_of(variant is) { return is.width == ANY ? is.pixels : (is.pixels - 1) * is.stride + is.width; }

INLINE void tile(variant is, bool at_edge, const depthwise_shape *shape, const tile_place *at, vreal low, vreal high) {
#define EACH_VECTOR UNROLLED for (int v = 0; v < is.vectors; v++)
  const int width = is.width == ANY ? 1 : is.width, stride = is.width == ANY ? 1 : is.stride;
  const ptrdiff_t channels = shape->channels, block = is.vectors * REAL_LANES, count = is.is_narrow ? channels : REAL_LANES;
  const ptrdiff_t window = is.width == ANY ? shape->across.window : is.width, size = shape->across.size;
  const ptrdiff_t step = at->gap * channels, row_step = shape->down.dilation * size * channels;
  const ptrdiff_t last = channels > block ? channels - block : 0, block_weights = (1 + shape->down.window * window) * block;
  const real *bias = at->weights;
  NOT_UNROLLED for (ptrdiff_t next = 0; next < channels; next += block, bias += block_weights) {
    const ptrdiff_t channel = next < last ? next : last;
    vreal sums[MOST_PIXELS][VECTORS];
    UNROLLED for (int pixel = 0; pixel < is.pixels; pixel++) EACH_VECTOR sums[pixel][v] = real_load(bias + v * REAL_LANES);

    const real *weights = bias + (1 + at->first_tap * window) * block, *row = at->input + channel;
    NOT_UNROLLED for (ptrdiff_t rows = at->rows; rows > 0; rows--, row += row_step) {
      NOT_UNROLLED for (ptrdiff_t tap = 0; tap < window; tap += width, weights += width * block) {
        vreal taps[MOST_WIDTH][VECTORS];
        UNROLLED for (int i = 0; i < width; i++) EACH_VECTOR taps[i][v] = real_load(weights + i * block + v * REAL_LANES);
        const ptrdiff_t shift = tap * shape->across.dilation;
        const real *from = row + shift * channels;
        UNROLLED for (int column = 0; column < columns_of(is); column++, from += step) {
          KEEP_IN_REGISTER(from);
          bool is_inside = is.width == ANY ? (size_t)(at->x + shift + column * at->gap) < (size_t)size : at->inside >> column & 1;
          if (at_edge && !is_inside) continue;
          EACH_VECTOR {
            vreal x = real_load_up_to(from + v * REAL_LANES, count);
            UNROLLED for (int i = 0; i < width; i++) {
              int pixel = (column - i) / stride;
              if (column < i || (column - i) % stride || pixel >= is.pixels) continue;
              sums[pixel][v] = real_fma(x, taps[i][v], sums[pixel][v]);
            }
          }
        }
      }
    }

    real *to = at->output + channel;
    UNROLLED for (int pixel = 0; pixel < is.pixels; pixel++, to += at->output_step) {
      KEEP_IN_REGISTER(to);
      if (!at_edge || pixel < at->pixels) EACH_VECTOR real_store_up_to(to + v * REAL_LANES, real_at_most(real_at_least(sums[pixel][v], low), high), count);
    }
  }
}

/* A dilated row is `dilation` interleaved rows that are not. That needs a stride of 1, or a width of ANY. */
INLINE void whole_row(variant is, const depthwise_shape *given, const real *image, const real *weights,
                      const float *bounds, ptrdiff_t y, real *row) {
  const depthwise_shape shape = *given; /* a copy that no store can alias */
  const depthwise_axis down = shape.down, across = shape.across;
  const vreal low = real_splat(bounds[0]), high = real_splat(bounds[1]);
  const ptrdiff_t phases = is.width == ANY ? 1 : across.dilation, reach = (across.window - 1) * across.dilation;
  tile_place at = {.weights = weights, .gap = is.width == ANY ? across.stride : phases, .output_step = phases * shape.channels};
  ptrdiff_t top = y * down.stride - down.before;
  for (; top < 0 && at.first_tap < down.window; top += down.dilation) at.first_tap++;
  while (at.first_tap + at.rows < down.window && top + at.rows * down.dilation < down.size) at.rows++;

  for (ptrdiff_t phase = 0; phase < phases; phase++) {
    ptrdiff_t left = (across.positions - phase + phases - 1) / phases;
    for (ptrdiff_t x = phase; left > 0; x += is.pixels * phases, left -= is.pixels) {
      at.x = x * across.stride - across.before;
      at.input = image + (top * across.size + at.x) * shape.channels;
      at.output = row + x * shape.channels;
      at.pixels = left;
      if (left >= is.pixels && at.x >= 0 && at.x + (is.pixels - 1) * phases * across.stride + reach < across.size) {
        tile(is, false, &shape, &at, low, high);
        continue;
      }
      at.inside = 0;
      UNROLLED for (int i = 0; i < columns_of(is); i++) at.inside |= (uint32_t)((size_t)(at.x + i * at.gap) < (size_t)across.size) << i;
      tile(is, true, &shape, &at, low, high);
    }
  }
}

#define WIDTHS(X, name, width, stride) X(name, width, stride, 8, VECTORS) X(name, width, stride, 7, VECTORS) X(name, width, stride, 4, VECTORS)
#define GENERAL(X) X(any, ANY, ANY, 8, VECTORS) X(any, ANY, ANY, 1, VECTORS) X(narrow, ANY, ANY, 4, 1)
#if REAL_LANES == 1
#define VARIANTS GENERAL
#else
#define VARIANTS(X) GENERAL(X) WIDTHS(X, 3s1, 3, 1) WIDTHS(X, 3s2, 3, 2) WIDTHS(X, 5s1, 5, 1) WIDTHS(X, 5s2, 5, 2) WIDTHS(X, 7s1, 7, 1)
#endif

#define DEFINE(name, width, stride, pixels, vectors)                                                              \
  static void depthwise_##name##_##pixels(const depthwise_shape *shape, const char *image, const char *weights,   \
                                          const char *bounds, ptrdiff_t y, char *row) {                           \
    whole_row((variant){width, stride, pixels, vectors, !strcmp(#name, "narrow")}, shape, (const real *)image,   \
              (const real *)weights, (const float *)bounds, y, (real *)row);                                    \
  }
VARIANTS(DEFINE)

#define LIST(name, width, stride, pixels, vectors) \
  KERNEL(REAL_NAME("depthwise", "_" #name "_" #pixels), depthwise_##name##_##pixels, pixels, vectors * REAL_LANES, 0)
#define DEPTHWISE_KERNELS VARIANTS(LIST)
