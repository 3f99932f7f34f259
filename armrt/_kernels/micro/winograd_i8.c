/* Winograd's F(4 x 4, 3 x 3) in integers, for targets where 16-bit products are not far slower than 8-bit ones.
 *
 * It interpolates at 0, 1, -1, 2, -2 and infinity. An input less its zero point grows at most a hundredfold, and so
 * fits 16 bits. The weights' transform is scaled by 24 along each axis to make it whole, so what comes out is 576
 * times the sum, modulo 2^32. That determines the sum exactly if it is under 2^25, which the lowering checks. */
#include "quantized.h"
#include "simd/shorts.h"
#include "table.h"
#include "winograd.h"

enum { SIZE = 4, SIDE = SIZE + 2 };

static const uint32_t INVERSE_OF_9 = 0x38e38e39; /* modulo 2^32 */

INLINE void to_points(const vi16 *d, vi16 *point) {
  const vi16 near_even = d[4] - (d[2] << 2), near_odd = d[3] - (d[1] << 2), far_even = d[4] - d[2],
             far_odd = d[3] - d[1];
  point[0] = far_even + ((d[0] - d[2]) << 2);
  point[1] = near_even + near_odd, point[2] = near_even - near_odd;
  point[3] = far_even + (far_odd << 1), point[4] = far_even - (far_odd << 1);
  point[5] = d[5] - d[3] - (far_odd << 2);
}

/* The last point's weights are halved, or they would not fit 16 bits. */
INLINE void from_points(const vu32 *point, vu32 *y) {
  const vu32 even = point[1] + point[2], odd = point[1] - point[2];
  const vu32 far_even = point[3] + point[4], far_odd = point[3] - point[4];
  y[0] = point[0] + even + far_even, y[1] = odd + (far_odd << 1);
  y[2] = even + (far_even << 2), y[3] = odd + (far_odd << 3) + (point[5] << 1);
}

static bool input_4(const winograd_input *given) {
  const winograd_input tile = *given; /* a copy that no store can alias */
  /* Along each axis only point 1 sees a constant, six times over and negated. */
  const int16_t excess = (int16_t)(36 * ((const finishing *)tile.parameters)->input_zero);
  NOT_UNROLLED for (size_t next = 0; next < tile.channels; next += SHORT_LANES) {
    const size_t channel = smaller(next, tile.channels - SHORT_LANES);
    vi16 line[SIDE], across[SIDE][SIDE], down[SIDE];
    EACH(y, SIDE) {
      EACH(x, SIDE) line[x] = i16_load_bytes(tile.pixels[y * SIDE + x] + channel);
      to_points(line, across[y]);
    }
    char *to = tile.points + channel * sizeof(int16_t);
    EACH(x, SIDE) {
      EACH(y, SIDE) line[y] = across[y][x];
      to_points(line, down);
      if (x == 1) down[1] -= excess;
      UNROLLED for (int y = 0; y < SIDE; y++, to += tile.stride) {
        KEEP_IN_REGISTER(to);
        memcpy(to, &down[y], sizeof *down);
      }
    }
  }
  return true;
}

/* Vector `v` of the sums of each of the tile's pixels. */
INLINE void find_sums(vi32 sums[SIZE][SIZE][VECTORS], int v, const char *from, size_t stride, vi32 starts) {
  vu32 line[SIDE], down[SIDE][SIZE], across[SIZE];
  EACH(x, SIDE) {
    UNROLLED for (int y = 0; y < SIDE; y++, from += stride) {
      KEEP_IN_REGISTER(from);
      line[y] = (vu32)i32_load(from);
    }
    from_points(line, down[x]);
  }
  EACH(y, SIZE) {
    EACH(x, SIDE) line[x] = down[x][y];
    from_points(line, across);
    EACH(x, SIZE) sums[y][x][v] = starts + ((vi32)(across[x] * INVERSE_OF_9) >> 6);
  }
}

static void output_4(const winograd_output *given) {
  const winograd_output tile = *given; /* copies, which no store can alias */
  const finishing how = *(const finishing *)tile.parameters;
  const requantizing_block *block = (const requantizing_block *)tile.column_data;
  NOT_UNROLLED for (size_t channel = 0; channel < tile.channels; channel += BLOCK, block++) {
    vi32 sums[SIZE][SIZE][VECTORS], multipliers[VECTORS];
    NOT_UNROLLED for (int v = 0; v < VECTORS; v++) {
      const char *from = tile.points + (channel + v * LANES) * sizeof(int32_t);
      find_sums(sums, v, from, tile.stride, i32_load(block->starts + v * LANES));
    }
    EACH(v, VECTORS) multipliers[v] = i32_load(block->multipliers + v * LANES);
    const size_t count = tile.channels - channel;
    NOT_UNROLLED for (size_t y = 0; y < tile.rows; y++) NOT_UNROLLED
      for (size_t x = 0; x < tile.columns; x++) {
        const size_t offset = y * tile.row_stride + x * tile.column_stride + channel;
        shift_sums(sums[y][x], VECTORS, &how);
        vi8 values = bounded(i8_requantize(sums[y][x], multipliers, (int16_t)how.output_zero), how.bounds);
        if (tile.residual)
          values = bounded(blended(values, i8_load_up_to(tile.residual + offset, count), &how.residual),
                           how.residual.bounds);
        i8_store_up_to(tile.output + offset, values, count);
      }
  }
}

KERNELS(winograd_i8, KERNEL("winograd_input_i8_4", input_4, SIZE, SHORT_LANES, 0)
                         KERNEL("winograd_output_i8_4", output_4, SIZE, BLOCK, 0))
