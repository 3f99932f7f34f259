"""What kernels need to know of a device. They are chosen by these, and never by its name."""

from __future__ import annotations

from dataclasses import dataclass

from armrt.gpu.code import LARGEST_TEAM_GROUP, Team

USUAL_GROUP = 64  # a multiple of every Mali's warp, and within every Mali's limit for any kernel

KHRONOS_DOT_PRODUCT = "cl_khr_integer_dot_product"
# Each extension's DOT(a, b, sum), which adds to an int the products of the signed bytes in two uints. The best
# is first.
DOT_PRODUCTS = {
    "cl_arm_integer_dot_product_accumulate_int8": (
        "#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable\n"
        "#define DOT(a, b, sum) arm_dot_acc(as_char4(a), as_char4(b), sum)"
    ),
    "cl_arm_integer_dot_product_int8": (
        "#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable\n"
        "#define DOT(a, b, sum) (arm_dot(as_char4(a), as_char4(b)) + (sum))"
    ),
    KHRONOS_DOT_PRODUCT: "#define DOT(a, b, sum) (dot_4x8packed_ss_int(a, b) + (sum))",
}

# NVIDIA's driver has the type, but does not list the extension and lacks its built-in functions.
HALF_ARITHMETIC = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#ifdef cl_khr_fp16
#define AS_HALF8(bits) as_half8(bits)
#else
#define AS_HALF8(bits) __builtin_astype(bits, half8)
#endif"""
HALF_PROBE = f"""{HALF_ARITHMETIC}
kernel void probe(global int *answer) {{
    half8 x = AS_HALF8((uint4)(*answer + 0x42004200));
    half4 sum = (half4)((half)0.5f);
    sum += x.s7 * x.lo;
    *answer = (float)sum.s3 == 9.5f;
}}"""


def dot_probe(extension: str) -> str:
    return f"""{DOT_PRODUCTS[extension]}
kernel void probe(global int *answer) {{
    uint x = *answer + 0x80808080u, w = *answer + 0x7F03FE01u;
    *answer = DOT(x, w, 5) == 5 - 128 * (1 - 2 + 3 + 127);
}}"""


@dataclass(frozen=True)
class Traits:
    largest_group: int
    largest_extents: tuple[int, ...]
    """The most threads of a work group along each of its axes."""
    largest_buffer: int
    busy_threads: int
    """About how many threads it takes to occupy the device."""
    lanes: int
    """The floats in a vector: 4, or 8 where the device asks for more."""
    shares_memory: bool
    has_long: bool
    dot_product: str | None = None
    half_arithmetic: bool = False
    keeps_denormals: bool = False
    largest_image: int = 0
    """The most texels along a side of an image of weights. With 0, all weights are in buffers."""

    def team(self, sums: int, terms: int, most: int, is_needed: bool = False) -> Team:
        """Shares out `sums` of `terms` each, if that `is_needed` or they are too few to occupy the device."""
        group = min(LARGEST_TEAM_GROUP, self.largest_group, *self.largest_extents[:2])
        size = 1
        while (is_needed or sums * size < self.busy_threads) and 2 * size <= min(most, group, terms // 2):
            size *= 2
        return Team(size, min(group // size, sums))
