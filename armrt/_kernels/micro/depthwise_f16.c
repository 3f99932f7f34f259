#define HALF
#include "depthwise_real.h"

KERNELS(depthwise_f16, DEPTHWISE_KERNELS)
