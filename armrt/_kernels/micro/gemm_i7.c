/* The int8 product for weights that are stored as unsigned bytes from 0 to 128. */
#define SEVEN_BIT_WEIGHTS
#include "gemm_i8.h"
#include "table.h"

DEFINE_GEMM(gemm_i7, true, NULL)

KERNELS(gemm_i7, KERNEL("gemm_i7", gemm_i7, TILE_ROWS, BLOCK, DEPTH))
