#include "digest.h"

#include "simd/vector.h"
#include "table.h"

enum { HALF = DIGEST_BLOCK / 2 };

#if defined(SIMD_NEON)
typedef uint64x2_t vu64;

INLINE vu64 add_products(vu64 sums, vu32 a, vu32 b) {
  return vmlal_u32(vmlal_u32(sums, vget_low_u32(a), vget_low_u32(b)), vget_high_u32(a), vget_high_u32(b));
}
#elif defined(SIMD_AVX2)
typedef uint64_t vu64 __attribute__((vector_size(4 * LANES)));

INLINE vu64 add_products(vu64 sums, vu32 a, vu32 b) {
  const __m256i odd = _mm256_mul_epu32((__m256i)((vu64)a >> 32), (__m256i)((vu64)b >> 32));
  return sums + (vu64)_mm256_mul_epu32((__m256i)a, (__m256i)b) + (vu64)odd;
}
#else
typedef uint64_t vu64 __attribute__((vector_size(8)));

INLINE vu64 add_products(vu64 sums, vu32 a, vu32 b) {
  EACH(lane, LANES) sums[0] += (uint64_t)a[lane] * b[lane];
  return sums;
}
#endif

INLINE vu32 u32_load(const char *from) {
  vu32 x;
  memcpy(&x, from, sizeof x);
  return x;
}

/* A word of the first half of a block is paired with its like in the second. */
static void sum_blocks(uint64_t *sums, const void *data, size_t blocks, const void *key) {
  for (const char *block = data; blocks; blocks--, block += DIGEST_BLOCK, sums += 2) {
    vu64 totals[2][2] = {0}; /* two for each sum, so that a product need not wait for the last */
    NOT_UNROLLED for (size_t start = 0; start < HALF; start += CACHE_LINE) {
      /* The next block, since a core's own prefetcher stops at the end of a page. */
      EACH(line, 2) __builtin_prefetch(block + DIGEST_BLOCK + 2 * start + line * CACHE_LINE);
      EACH(v, CACHE_LINE / (4 * LANES)) {
        const size_t at = start + v * sizeof(vu32);
        const vu32 a = u32_load(block + at), b = u32_load(block + HALF + at);
        EACH(sum, 2) {
          const char *own = (const char *)key + sum * DIGEST_BLOCK + at;
          totals[sum][v % 2] = add_products(totals[sum][v % 2], a + u32_load(own), b + u32_load(own + HALF));
        }
      }
    }
    EACH(sum, 2) {
      const vu64 total = totals[sum][0] + totals[sum][1];
      sums[sum] = 0;
      EACH(lane, (int)(sizeof total / sizeof total[0])) sums[sum] += total[lane];
    }
  }
}

KERNELS(digest, KERNEL("sum_blocks", sum_blocks, 0, 0, 0))
