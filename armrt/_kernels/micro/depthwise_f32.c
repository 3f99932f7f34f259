#include "depthwise_real.h"

KERNELS(depthwise_f32, DEPTHWISE_KERNELS)
