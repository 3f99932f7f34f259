/* The spectrum of a real signal, from a complex transform of half its length.
 *
 * That transform is Pease's: every pass pairs the two halves and interleaves the results, so all passes are
 * the same dense loop, which compilers vectorize. It leaves the bins in bit-reversed order. */
#include "lines.h"
#include "simd/vector.h"
#include "table.h"

/* Each array has the real parts of its `half` or 2 * `half` numbers, and then the imaginary parts. */
static void pass(float *restrict to, const float *restrict from, const float *restrict twiddles, size_t half) {
  for (size_t i = 0; i < half; i++) {
    const float a_real = from[i], b_real = from[half + i], a_imag = from[2 * half + i], b_imag = from[3 * half + i];
    const float real = a_real - b_real, imag = a_imag - b_imag, cosine = twiddles[i], sine = twiddles[half + i];
    to[2 * i] = a_real + b_real, to[2 * i + 1] = real * cosine - imag * sine;
    to[2 * (half + i)] = a_imag + b_imag, to[2 * (half + i) + 1] = real * sine + imag * cosine;
  }
}

/* What untangles the even samples from the odd ones, at a bin and at its mirror: their bit-reversed places. */
typedef struct {
  int32_t place, mirror;
  float cosine, sine; /* halved */
} bin_source;

/* The parameters are the sources of the lower half of the bins, then the twiddle factors of each pass.
 * Scratch holds two signals. */
static void fft_f32_rows(void *out, const void *in, size_t count, const line_shape *shape) {
  const size_t size = shape->length / 2;
  const bin_source *bins = shape->parameters;
  const float *signal = in;
  for (float *to = out; count; count--, signal += 2 * size) {
    float *now = shape->scratch, *next = now + 2 * size;
    const float *twiddles = (const float *)(bins + size / 2 + 1);
    for (size_t i = 0; i < size; i++) now[i] = signal[2 * i], now[size + i] = signal[2 * i + 1];
    for (size_t done = 1; done < size; done *= 2, twiddles += size) {
      float *spare = now;
      pass(next, now, twiddles, size / 2);
      now = next, next = spare;
    }
    NOT_UNROLLED for (size_t bin = 0; 2 * bin <= size; bin++) {
      const bin_source source = bins[bin];
      const float *z = now + source.place, *mirror = now + source.mirror;
      const float even_real = (*z + *mirror) / 2, even_imag = (z[size] - mirror[size]) / 2;
      const float odd_real = z[size] + mirror[size], odd_imag = *mirror - *z;
      const float real = odd_real * source.cosine - odd_imag * source.sine;
      const float imag = odd_real * source.sine + odd_imag * source.cosine;
      to[2 * (size - bin)] = even_real - real, to[2 * (size - bin) + 1] = imag - even_imag;
      to[2 * bin] = even_real + real, to[2 * bin + 1] = imag + even_imag;
    }
    to += 2 * (size + 1);
  }
}

KERNELS(fourier, KERNEL("fft_f32_rows", fft_f32_rows, 0, 0, 0))
