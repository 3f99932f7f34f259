"""Products and gathers on block-quantized weights."""

import numpy as np
import pytest

import armrt
from armrt import layers
from support.engines import CPU_ENGINES, Tensor, graph_of
from support.models import normal

pytestmark = pytest.mark.parametrize("cpu", CPU_ENGINES, ids=str)


def parts(columns, length, bits=4, block_size=32, scales="float32", zero_points=None, is_constant=True):
    """The operands of a matrix, and a function that joins their values."""
    blocks, rng = -(-length // block_size), np.random.default_rng(length)
    steps = normal(columns, blocks) / 2**bits
    steps[0, 0], steps[-1, -1] = 0, 1e-6  # which is subnormal as float16
    if scales == "float12":
        steps = np.copysign(np.exp2(rng.uniform(-15, 1, steps.shape)), steps).astype(np.float32)
    is_cut = scales in ("bfloat16", "float12")
    steps = (steps.view(np.uint32) & 0xFFFF0000).view(np.float32) if is_cut else steps.astype(scales)
    arrays = [rng.integers(0, 256, (columns, blocks * block_size * bits // 8), np.uint8), steps]
    if zero_points:
        arrays.append((rng.random((columns, blocks)) * 2**bits).astype(zero_points))

    def joined(values, scales, zero_points=None):
        return layers.BlockWeights(values, scales, zero_points, bits, block_size, length)

    return [Tensor(x, is_constant=is_constant) for x in arrays], joined


def check_product(cpu, x, columns, input_type="int8", tolerance=2e-5, **matrix):
    operands, joined = parts(columns, x.shape[-1], **matrix)

    def build(x, bias, *matrix):
        return layers.block_matmul(x, joined(*matrix), bias, input_type=input_type)

    return cpu.check(build, x, Tensor(normal(columns), is_constant=True), *operands, tolerance=tolerance)[0]


@pytest.mark.parametrize("rows", [1, 2, 3, 16, 31, 37])
@pytest.mark.parametrize("scales", ["float32", "float16", "bfloat16", "float12"])
def test_rows(cpu, rows, scales):
    check_product(cpu, normal(rows, 96), 21, scales=scales)


@pytest.mark.parametrize("columns", [1, 4, 5, 8, 9, 16, 17])
@pytest.mark.parametrize("rows", [1, 16])
def test_one_block_and_part_of_a_panel(cpu, rows, columns):
    check_product(cpu, normal(rows, 32), columns, zero_points="uint8")


def test_a_row_gives_the_same_bits_alone_and_in_a_tile(cpu):
    operands, joined = parts(24, 160, scales="float12")
    x = normal(31, 160)

    def product(x):
        return cpu.run(lambda x, *matrix: layers.block_matmul(x, joined(*matrix), input_type="int8"), x, *operands)[0]

    np.testing.assert_array_equal(product(x), np.concatenate([product(row[None]) for row in x]))


@pytest.mark.parametrize("scale", [2.0**-15, -(2.0**-15), 255 / 128, 255 / 128 * 2.0**-16, -2.0, 0.0, 1 + 2.0**-8])
def test_scales_at_the_limits_of_float12_are_exact(cpu, scale):
    operands, joined = parts(17, 64, scales="float12")
    operands[1].array[:, 1] = scale
    ids = np.arange(17)
    cpu.check(lambda ids, *matrix: layers.block_gather(joined(*matrix), ids), ids, *operands, tolerance=0)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(("length", "block_size"), [(5, 16), (100, 48), (70, 32), (130, 128)])
@pytest.mark.parametrize(("input_type", "tolerance"), [("int8", 2e-5), ("float16", 1e-4), ("float32", 2e-6)])
def test_blocks(cpu, bits, length, block_size, input_type, tolerance):
    matrix = {"bits": bits, "block_size": block_size, "zero_points": "uint8"}
    check_product(cpu, normal(7, length), 9, input_type, tolerance, **matrix)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("byte", [0, 255])
@pytest.mark.parametrize("rows", [1, 3, 16])
def test_the_largest_sums(cpu, bits, byte, rows):
    operands, joined = parts(16, 32, bits)
    operands[0].array[...] = byte
    x = np.resize(np.float32([[1] * 32, [-1] * 32, [0] * 32]), (rows, 32))
    cpu.check(lambda x, *matrix: layers.block_matmul(x, joined(*matrix), input_type="int8"), x, *operands)


def test_infinity_and_nan_spoil_only_their_rows(cpu):
    x = normal(4, 64)
    x[0, 3], x[2, 40] = np.nan, np.inf
    operands, joined = parts(8, 64)
    (y,) = cpu.run(lambda x, *matrix: layers.block_matmul(x, joined(*matrix), input_type="int8"), x, *operands)
    assert np.isfinite(y).sum(1).tolist() == [0, 8, 0, 8]


def test_enough_columns_for_threads(cpu):
    check_product(cpu, normal(2, 1, 256), 1003, scales="float16")


@pytest.mark.parametrize(("scales", "size"), [("float32", 4), ("float16", 2), ("bfloat16", 2), ("float12", 1.5)])
def test_a_table_that_is_also_a_product_is_held_once(cpu, scales, size):
    operands, joined = parts(64, 256, scales=scales)

    def build(ids, *matrix):
        return layers.block_matmul(layers.block_gather(joined(*matrix), ids), joined(*matrix))

    ids = np.int64([0, 63, 5])
    cpu.check(build, ids, *operands)
    held = cpu.compile(graph_of(build, ids, *operands)[0]).memory.weight_bytes
    assert 0 <= held - 64 * (128 + 8 * size) <= 256


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("zero_points", [None, "uint8", "float32"])
def test_gather(cpu, bits, zero_points):
    operands, joined = parts(11, 45, bits, 16, "float16", zero_points)
    ids = np.int32([[10, 0, -11], [-1, 4, 4]])
    cpu.check(lambda ids, *matrix: layers.block_gather(joined(*matrix), ids), ids, *operands, tolerance=1e-6)


@pytest.mark.parametrize("index", [11, -12, 1 << 32])
def test_an_index_out_of_range(cpu, index):
    operands, joined = parts(11, 32)
    with pytest.raises(armrt.InputError, match="out of range for a table of 11 rows"):
        cpu.run(lambda ids, *matrix: layers.block_gather(joined(*matrix), ids), np.int64([index]), *operands)


def test_weights_that_arrive_as_inputs(cpu):
    check_product(cpu, normal(2, 40), 5, "float32", zero_points="uint8", is_constant=False)
