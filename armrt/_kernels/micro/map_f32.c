/* The primitives of float expressions, and the few combinations that are worth a pass of their own. */
#include "map_float.h"
#include "simd/functions.h"

INLINE vf32 truth(vi32 mask) { return (vf32)(mask & (vi32)f32_splat(1)); }

/* multiply_add rounds twice, as the model does: fused, 10 * 0.1f - 1 would not be 0. */
#define PRIMITIVES(X)                                                                        \
  X(add, 2, a + b)                                                                           \
  X(sub, 2, a - b)                                                                           \
  X(mul, 2, a * b)                                                                           \
  X(div, 2, a / b)                                                                           \
  X(min, 2, f32_min(a, b))                                                                   \
  X(max, 2, f32_max(a, b))                                                                   \
  X(equal, 2, truth(a == b))                                                                 \
  X(less, 2, truth(a < b))                                                                   \
  X(less_equal, 2, truth(a <= b))                                                            \
  X(select, 3, f32_select(a == 0, c, b))                                                     \
  X(abs, 1, f32_abs(a))                                                                      \
  X(neg, 1, -a)                                                                              \
  X(floor, 1, f32_floor(a))                                                                  \
  X(ceil, 1, -f32_floor(-a))                                                                 \
  X(round, 1, f32_round(a))                                                                  \
  X(sqrt, 1, f32_sqrt(a))                                                                    \
  X(exp, 1, f32_exp(a))                                                                      \
  X(log, 1, f32_log(a))                                                                      \
  X(sigmoid, 1, f32_sigmoid(a))                                                              \
  X(tanh, 1, f32_tanh(a))                                                                    \
  X(erf, 1, f32_erf(a))                                                                      \
  X(copy, 1, a)                                                                              \
  X(multiply_add, 3, a * b + c)                                                       \
  X(clamp, 3, f32_clamp(a, b, c))                                                            \
  X(silu, 1, a * f32_sigmoid(a))                                                             \
  X(gated_silu, 2, a * f32_sigmoid(a) * b)                                                  \
  X(gelu, 1, f32_gelu(a))                                                                    \
  X(hard_swish, 1, a * f32_clamp(f32_fma(a, f32_splat(1.f / 6), f32_splat(.5f)), f32_splat(0), f32_splat(1)))

PRIMITIVES(DEFINE)

KERNELS(map_f32, PRIMITIVES(LIST))
