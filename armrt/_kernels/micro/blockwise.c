/* The product and the gather of blockwise.h. */
#include "blockwise_totals.h"
#include "simd/blocks.h"
#include "table.h"

#ifdef HAS_SDOT
#include "blockwise_dot.h"
#endif

/* Biased sums, times their scales. Both forms round once. The second suits a multiply-add that overwrites its addend:
 * `unbias`, which is `scales * -SUM_BIAS`, is loaded afresh, and that takes no vector pipe. */
INLINE vf32 scaled(vi32 sums, vf32 scales, const volatile vf32 *unbias) {
  if (!unbias) return ((vf32)sums - SUM_BIAS) * scales;
  return f32_fma((vf32)sums, scales, *unbias);
}

/* What a tile's loops are compiled for. A plain job has one step in a block, one term, and scales of `format`. */
typedef struct {
  int bits, depth;
  bool is_plain;
  scale_format format;
} variant;

/* Some rows, times one half of a panel or both. The totals of a second half follow those of the first. */
typedef struct {
  int rows, first_half, halves;
} tile;

INLINE void unpack(piece *pieces, const uint8_t *from, variant kind, int half) {
  EACH(p, kind.depth / 4)
    pieces[p] = kind.bits == 8 ? load_piece(from + (2 * p + half) * sizeof(piece))
                               : nibbles_of(load_piece(from + p * sizeof(piece)), half);
}

INLINE void add_products(vf32 *totals, tile shape, const block_job *job, variant kind, const input_block *inputs,
                         size_t panel) {
  const block_matrix *matrix = &job->matrix;
  const scale_format format = kind.is_plain ? kind.format : matrix->format;
  const size_t steps = kind.is_plain ? 1 : matrix->block_size / kind.depth, terms = kind.is_plain ? 1 : job->terms;
  const size_t step_bytes = PANEL * kind.depth * kind.bits / 8;
  const int rows = shape.rows, together = rows < ROWS_AT_ONCE ? 1 : ROWS_AT_ONCE;
  const bool reloads = LANES > 1 && rows > 2;
  const uint8_t *values = matrix->values + panel * matrix->blocks * steps * step_bytes;
  const char *scales = matrix->scales + panel * matrix->blocks * scale_bytes(format);
  NOT_UNROLLED for (size_t blocks = matrix->blocks; blocks; blocks--, scales += scale_bytes(format)) {
    vf32 scale[2];
    volatile vf32 unbias[2];
    EACH(h, shape.halves) {
      scale[h] = load_scales(scales, format, shape.first_half + h);
      if (reloads) unbias[h] = scale[h] * -SUM_BIAS;
    }
    NOT_UNROLLED for (size_t step = 0; step < steps; step++, values += step_bytes, inputs += terms * job->rows) {
      prefetch_stream(values, (int)step_bytes);
      EACH(h, shape.halves) {
        const int half = shape.first_half + h;
        piece pieces[MOST_PIECES];
        unpack(pieces, values, kind, half);
        NOT_UNROLLED for (size_t term = 0; term < terms; term++)
          EACH(group, rows / together) {
            const input_block *own = inputs + term * job->rows + group * together;
            vf32 *total = totals + h * rows + group * together;
            vi32 sums[ROWS_AT_ONCE];
            block_sums(sums, together, pieces, own, kind.bits, kind.depth, half);
            EACH(i, together) {
              const vf32 products = scaled(sums[i], scale[h], reloads ? unbias + h : NULL);
              total[i] = f32_fma(products, f32_splat(own[i].scales[half]), total[i]);
            }
            if (rows > 2)
              EACH(i, together) finish_first(total + i);
          }
      }
    }
  }
}

/* Every column of `rows` rows. Their inputs stay in the first-level cache, and each weight leaves memory once. */
INLINE void strip(const block_job *given, variant kind, int rows, size_t first_row) {
  const block_job own = *given, *job = &own; /* which no store to the output can change */
#ifdef HAS_SDOT
  if (kind.is_plain && rows == 1) return single_row(job, kind.format, first_row);
  if (kind.is_plain && rows == STAGED_ROWS) return staged_rows(job, kind.format);
#endif
  const int halves = rows < BLOCK_ROWS ? 2 : 1;
  NOT_UNROLLED for (size_t column = job->first_column; column < job->first_column + job->columns; column += PANEL)
    EACH(pass, 2 / halves) {
      vf32 totals[BLOCK_ROWS];
      EACH(h, halves) start_totals(totals + h * rows, rows, job, column + (pass + h) * LANES);
      add_products(totals, (tile){rows, pass, halves}, job, kind, job->inputs + first_row, column / PANEL);
      EACH(h, halves) store_totals(totals + h * rows, rows, job, first_row, column + (pass + h) * LANES);
    }
}

INLINE void next_strip(const block_job *job, variant kind, int rows, size_t *row) {
  if (rows && job->rows & rows) strip(job, kind, rows, *row), *row += rows;
}

/* A strip for each bit of the count of rows. In a loop, gcc 11 would unroll a strip before it knew its height. */
INLINE void product(const block_job *job, variant kind) {
  size_t row = 0;
  next_strip(job, kind, BLOCK_ROWS, &row);
  next_strip(job, kind, BLOCK_ROWS / 2, &row);
  next_strip(job, kind, BLOCK_ROWS / 4, &row);
  next_strip(job, kind, BLOCK_ROWS / 8, &row);
  next_strip(job, kind, BLOCK_ROWS / 16, &row);
}

#define DEFINE_PRODUCT(name, ...) \
  static __attribute__((noinline)) void name(const block_job *job) { product(job, (variant){__VA_ARGS__}); }
DEFINE_PRODUCT(plain_f32, 4, 32, true, AS_FLOAT32)
DEFINE_PRODUCT(plain_f16, 4, 32, true, AS_FLOAT16)
DEFINE_PRODUCT(plain_bf16, 4, 32, true, AS_BFLOAT16)
DEFINE_PRODUCT(plain_f12, 4, 32, true, AS_FLOAT12)
DEFINE_PRODUCT(nibbles, 4, 32, .is_plain = false)
DEFINE_PRODUCT(short_nibbles, 4, 16, .is_plain = false)
DEFINE_PRODUCT(bytes, 8, 32, .is_plain = false)
DEFINE_PRODUCT(short_bytes, 8, 16, .is_plain = false)

static void block_matmul(const block_job *job) {
  static const block_product_function plain[] = {plain_f32, plain_f16, plain_bf16, plain_f12};
  const bool is_short = input_depth(&job->matrix) == 16;
  if (job->matrix.bits == 8) (is_short ? short_bytes : bytes)(job);
  else if (job->matrix.block_size == 32 && job->terms == 1) plain[job->matrix.format](job);
  else (is_short ? short_nibbles : nibbles)(job);
}

static float scale_at(const char *panel, scale_format format, size_t lane) {
  return format == AS_FLOAT32 ? ((const float *)panel)[lane] : load_scales(panel, format, lane / LANES)[lane % LANES];
}

static void block_column(float *to, const block_matrix *matrix, size_t column) {
  const size_t lane = column % PANEL, word_columns = PANEL * matrix->bits / 8;
  const int8_t *word = (const int8_t *)matrix->values + 4 * (column % word_columns) +
                       column / PANEL * matrix->blocks * matrix->block_size * word_columns;
  size_t place = column / PANEL * matrix->blocks * scale_bytes(matrix->format);
  for (size_t at = 0; at < matrix->length; place += scale_bytes(matrix->format)) {
    const float scale = scale_at(matrix->scales + place, matrix->format, lane);
    const float offset = matrix->offsets ? scale_at(matrix->offsets + place, matrix->format, lane) : 0;
    for (const size_t end = smaller(at + matrix->block_size, matrix->length); at < end; at++) {
      const int byte = word[at / 4 * 4 * word_columns + at % 4];
      to[at] = ((float)(matrix->bits == 8 ? byte : lane < LANES ? (byte & 15) - 8 : byte >> 4) + offset) * scale;
    }
  }
}

KERNELS(blockwise,
        KERNEL("block_matmul", block_matmul, BLOCK_ROWS, PANEL, 4) KERNEL("block_column", block_column, 0, PANEL, 4))
