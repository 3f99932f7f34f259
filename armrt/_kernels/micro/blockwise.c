/* The micro-kernels of blockwise.h. */
#include "simd/blocks.h"
#include "simd/halves.h"
#include "table.h"

enum { MOST_BLOCKS = 32 };
#define LEAST_MAGNITUDE 0x1p-100f /* that a block is scaled for, so that no scale is denormal */

INLINE size_t scale_bytes(scale_format format) { return LANES * (format == AS_FLOAT32 ? 4 : 2); }

/* A float32 loses its last two bits, so that its product with SUM_BIAS is exact. */
INLINE vf32 load_scales(const char *from, scale_format format) {
  if (format == AS_BFLOAT16) return f32_load_bf16(from);
  return format == AS_FLOAT16 ? f32_load_f16(from) : (vf32)((vi32)f32_load((const float *)from) & ~3);
}

/* Biased sums, times their scales. Both forms round once. The second suits a multiply-add that overwrites its addend:
 * `unbias`, which is `scales * -SUM_BIAS`, is loaded afresh, and that takes no vector pipe. */
INLINE vf32 scaled(vi32 sums, vf32 scales, const volatile vf32 *unbias) {
  if (!unbias) return ((vf32)sums - SUM_BIAS) * scales;
  return f32_fma((vf32)sums, scales, *unbias);
}

INLINE float largest_magnitude(const float *from, int vectors) {
  vf32 x[32 / LANES];
  EACH(v, vectors) x[v] = f32_load(from + v * LANES);
#ifdef SIMD_AVX2 /* as integers, magnitudes keep their order and NaN is the largest */
  __m256i most = (__m256i)f32_abs(x[0]);
  EACH(v, vectors - 1) most = _mm256_max_epi32(most, (__m256i)f32_abs(x[v + 1]));
  most = _mm256_max_epi32(most, _mm256_permute2x128_si256(most, most, 1));
  most = _mm256_max_epi32(most, _mm256_shuffle_epi32(most, _MM_SHUFFLE(1, 0, 3, 2)));
  return ((vf32)_mm256_max_epi32(most, _mm256_shuffle_epi32(most, _MM_SHUFFLE(2, 3, 0, 1))))[0];
#else
  vf32 most[2] = {f32_abs(x[0]), f32_abs(x[1])};
  EACH(v, vectors - 2) most[v % 2] = f32_max(most[v % 2], f32_abs(x[v + 2]));
  return f32_largest(f32_max(most[0], most[1]));
#endif
}

/* The nearest whole numbers to the exact products, added to SUM_BIAS. */
INLINE vf32 biased_steps(vf32 x, float inverse, const volatile vf32 *bias) {
  if (LANES == 1) return f32_splat((float)((double)x[0] * inverse + SUM_BIAS));
  return f32_fma(x, f32_splat(inverse), *bias);
}

/* Rounds `count` blocks into every `stride`th of `to`, and writes what that lost to `left` unless it is NULL.
 * NaN and infinity pass into the scale. Each pass takes all the blocks, whose long chains of steps then overlap. */
INLINE void quantize_blocks(input_block *to, size_t stride, const float *from, float *left, size_t count, int bits,
                            int depth) {
  float scales[MOST_BLOCKS] = {0}, inverses[MOST_BLOCKS];
  const volatile vf32 bias = f32_splat(SUM_BIAS); /* loaded afresh, as in `scaled` */
  NOT_UNROLLED for (size_t block = 0; block < count; block++)
    scales[block] = largest_magnitude(from + block * depth, depth / LANES);
  NOT_UNROLLED for (size_t block = 0; block < count; block += LANES) {
    const vf32 scale = f32_at_least(f32_load(scales + block), f32_splat(LEAST_MAGNITUDE)) * (1.f / 127);
    f32_store(scales + block, scale), f32_store(inverses + block, 1 / scale);
  }
  NOT_UNROLLED for (size_t block = 0; block < count; block++, to += stride) {
    const float scale = scales[block];
    vi32 rounded[32 / LANES];
    EACH(v, depth / LANES) {
      const size_t at = block * depth + v * LANES;
      const vf32 x = f32_load(from + at), biased = biased_steps(x, inverses[block], &bias);
      rounded[v] = (vi32)biased;
      if (left) f32_store(left + at, f32_fma(biased - SUM_BIAS, f32_splat(-scale), x));
    }
    const int32_t sum = store_inputs(to->values, rounded, bits, depth);
    to->scale = bits == 4 ? scale / NIBBLE_GAIN : scale;
    to->sum = (float)sum * scale, to->start = SUM_BIAS_BITS - 8 * sum;
  }
}

INLINE void pair_rows(input_block *pair) {
  int8_t mixed[4][2][8];
  EACH(i, 4)
    EACH(row, 2) memcpy(mixed[i][row], pair[row].values + 8 * i, 8);
  EACH(row, 2) memcpy(pair[row].values, mixed + 2 * row, sizeof pair->values);
}

INLINE void quantize_tile(input_block *to, const float *from, size_t rows, size_t terms, const block_matrix *matrix,
                          int bits, int depth) {
  const size_t length = matrix->length, steps = matrix->blocks * matrix->block_size / depth;
  float held[MOST_BLOCKS * 32];
  for (size_t row = 0; row < rows; row++, from += length)
    for (size_t step = 0; step < steps; step += MOST_BLOCKS) {
      const size_t count = smaller(steps - step, MOST_BLOCKS), at = step * depth;
      const float *source = at + count * depth <= length ? from + at : held;
      if (source == held)
        for (size_t i = 0; i < count * depth; i++) held[i] = at + i < length ? from[at + i] : 0;
      for (size_t term = 0; term < terms; term++, source = held) {
        input_block *first = to + (step * terms + term) * rows + row;
        quantize_blocks(first, terms * rows, source, terms > 1 ? held : NULL, count, bits, depth);
      }
    }
  if (ROWS_AT_ONCE == 2)
    for (size_t part = 0; part < steps * terms; part++)
      for (size_t row = 0; row + 1 < rows; row += 2) pair_rows(to + part * rows + row);
}

static void block_quantize(input_block *to, const float *from, size_t rows, size_t terms, const block_matrix *matrix) {
  const int bits = (int)matrix->bits;
  if (input_depth(matrix) == 16) quantize_tile(to, from, rows, terms, matrix, bits, 16);
  else if (bits == 4 && terms == 1) quantize_tile(to, from, rows, 1, matrix, 4, 32);
  else quantize_tile(to, from, rows, terms, matrix, bits, 32);
}

/* What a tile's loops are compiled for. A plain job has one step in a block, one term, and scales of `format`. */
typedef struct {
  int bits, depth;
  bool is_plain;
  scale_format format;
} variant;

/* Makes the compiler finish a row before it begins the next. It would begin them all, and spill. */
INLINE void finish_row(vf32 *total) {
#ifdef SIMD_NEON
  __asm__ volatile("" : "+w"(*total)::"memory");
#else
  (void)total;
#endif
}

INLINE void add_products(vf32 *totals, int rows, const block_job *job, variant kind, const input_block *inputs,
                         size_t panel) {
  const block_matrix *matrix = &job->matrix;
  const scale_format format = kind.is_plain ? kind.format : matrix->format;
  const size_t steps = kind.is_plain ? 1 : matrix->block_size / kind.depth, terms = kind.is_plain ? 1 : job->terms;
  const size_t step_bytes = LANES * kind.depth * kind.bits / 8, tile_rows = job->rows;
  const int together = rows < ROWS_AT_ONCE ? 1 : ROWS_AT_ONCE;
  const bool reloads = LANES > 1 && rows > 2;
  const uint8_t *values = matrix->values + panel * matrix->blocks * steps * step_bytes;
  const char *scales = matrix->scales + panel * matrix->blocks * scale_bytes(format);
  NOT_UNROLLED for (size_t blocks = matrix->blocks; blocks; blocks--, scales += scale_bytes(format)) {
    const vf32 scale = load_scales(scales, format);
    volatile vf32 unbias;
    if (reloads) unbias = scale * -SUM_BIAS;
    NOT_UNROLLED for (size_t step = 0; step < steps; step++, values += step_bytes) {
      piece pieces[MOST_PIECES];
      prefetch_stream(values, (int)step_bytes);
      unpack_pieces(pieces, values, kind.bits, kind.depth);
      NOT_UNROLLED for (size_t term = 0; term < terms; term++, inputs += tile_rows)
        EACH(group, rows / together) {
          vi32 sums[ROWS_AT_ONCE];
          block_sums(sums, together, pieces, inputs + group * together, kind.bits, kind.depth);
          EACH(i, together) {
            const int row = group * together + i;
            totals[row] =
                f32_fma(scaled(sums[i], scale, reloads ? &unbias : NULL), f32_splat(inputs[row].scale), totals[row]);
          }
          if (rows > 2)
            EACH(i, together) finish_row(totals + group * together + i);
        }
    }
  }
}

/* An offset is the same for a whole block, so it multiplies the sum of the inputs there. */
INLINE void add_offsets(vf32 *totals, int rows, const block_job *job, const input_block *inputs, size_t panel) {
  const block_matrix *matrix = &job->matrix;
  const size_t each = scale_bytes(matrix->format), parts = matrix->block_size / input_depth(matrix) * job->terms;
  NOT_UNROLLED for (size_t block = 0, at = panel * matrix->blocks * each; block < matrix->blocks; block++, at += each) {
    const vf32 scale = load_scales(matrix->scales + at, matrix->format);
    const vf32 offset = load_scales(matrix->offsets + at, matrix->format) * scale;
    NOT_UNROLLED for (size_t part = 0; part < parts; part++, inputs += job->rows)
      EACH(row, rows) totals[row] = f32_fma(offset, f32_splat(inputs[row].sum), totals[row]);
  }
}

/* Every column of `rows` rows. Their inputs stay in the first-level cache, and each weight is read once. */
INLINE void strip(const block_job *job, variant kind, int rows, size_t first_row) {
  const size_t end = job->first_column + job->columns, stride = job->output_stride;
  NOT_UNROLLED for (size_t column = job->first_column; column < end; column += LANES) {
    vf32 totals[BLOCK_ROWS];
    EACH(row, rows) totals[row] = (vf32){0};
    add_products(totals, rows, job, kind, job->inputs + first_row, column / LANES);
    if (job->matrix.offsets) add_offsets(totals, rows, job, job->inputs + first_row, column / LANES);
    if (job->bias)
      EACH(row, rows) totals[row] += f32_load_up_to(job->bias + column, end - column);
    float *to = job->output + first_row * stride + column;
    KEEP_IN_REGISTER(to);
    if (end - column >= LANES)
      EACH(row, rows) f32_store(to, totals[row]), to += stride;
    else
      EACH(row, rows) f32_store_some(to, totals[row], end - column), to += stride;
  }
}

INLINE void product(const block_job *job, variant kind) {
  size_t row = 0;
  EACH(halvings, 5) {
    const int rows = BLOCK_ROWS >> halvings;
    if (rows && job->rows & rows) strip(job, kind, rows, row), row += rows;
  }
}

#define DEFINE_PRODUCT(name, ...) \
  static __attribute__((noinline)) void name(const block_job *job) { product(job, (variant){__VA_ARGS__}); }
DEFINE_PRODUCT(plain_f32, 4, 32, true, AS_FLOAT32)
DEFINE_PRODUCT(plain_f16, 4, 32, true, AS_FLOAT16)
DEFINE_PRODUCT(plain_bf16, 4, 32, true, AS_BFLOAT16)
DEFINE_PRODUCT(nibbles, 4, 32, .is_plain = false)
DEFINE_PRODUCT(short_nibbles, 4, 16, .is_plain = false)
DEFINE_PRODUCT(bytes, 8, 32, .is_plain = false)
DEFINE_PRODUCT(short_bytes, 8, 16, .is_plain = false)

static void block_matmul(const block_job *job) {
  static const block_product_function plain[] = {plain_f32, plain_f16, plain_bf16};
  const bool is_short = input_depth(&job->matrix) == 16;
  if (job->matrix.bits == 8) (is_short ? short_bytes : bytes)(job);
  else if (job->matrix.block_size == 32 && job->terms == 1) plain[job->matrix.format](job);
  else (is_short ? short_nibbles : nibbles)(job);
}

static float scale_at(const char *panel, scale_format format, size_t lane) {
  return format == AS_FLOAT32 ? ((const float *)panel)[lane] : load_scales(panel, format)[lane];
}

static void block_column(float *to, const block_matrix *matrix, size_t column) {
  const size_t panel = column / LANES, lane = column % LANES, bits = matrix->bits;
  const uint8_t *word = matrix->values + panel * matrix->blocks * matrix->block_size * bits / 8 * LANES + 4 * lane;
  for (size_t block = 0, at = 0; block < matrix->blocks; block++) {
    const size_t place = (panel * matrix->blocks + block) * scale_bytes(matrix->format);
    const float scale = scale_at(matrix->scales + place, matrix->format, lane);
    const float offset = matrix->offsets ? scale_at(matrix->offsets + place, matrix->format, lane) : 0;
    for (const size_t end = smaller(at + matrix->block_size, matrix->length); at < end; word += 4 * LANES) {
      uint32_t values;
      memcpy(&values, word, sizeof values);
      for (size_t left = 32; left && at < end; left -= bits, values >>= bits)
        to[at++] = ((float)((int32_t)(values << (32 - bits)) >> (32 - bits)) + offset) * scale;
    }
  }
}

KERNELS(blockwise, KERNEL("block_quantize", block_quantize, BLOCK_ROWS, 0, 0)
                       KERNEL("block_matmul", block_matmul, BLOCK_ROWS, LANES, 4)
                           KERNEL("block_column", block_column, 0, LANES, 4))
