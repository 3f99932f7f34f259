"""Block-quantized weights, against onnxruntime."""

import re

import numpy as np
import onnx
import pytest

import armrt
from support.closeness import assert_close
from support.models import normal
from support.onnx_writer import load, model_for, onnxruntime_outputs, random_integers


def check(model, inputs, tolerance=1e-5):
    (wanted,) = onnxruntime_outputs(model, inputs)
    for backend in ("reference", "cpu"):
        assert_close(load(model, backend).run(inputs)["y"], wanted, tolerance)


def product(depth=80, bits=4, block_size=32, zero_points="", bias="", accuracy=0, **changed):
    columns, blocks = 11, -(-depth // block_size)
    constants = {
        "values": random_integers(columns, blocks, block_size * bits // 8),
        "scales": normal(columns * blocks) / 2**bits,
        "packed": random_integers(columns, -(-blocks * bits // 8)),
        "floats": normal(columns, blocks) + 7,
        "bias": normal(columns),
    }
    attributes = f"K={depth}, N={columns}, bits={bits}, block_size={block_size}, accuracy_level={accuracy}"
    operands = f"x, values, scales, {zero_points}, , {bias}".rstrip(", ")
    inputs = {"x": normal(2, 3, depth)}
    return model_for(f"y = com.microsoft.MatMulNBits<{attributes}>({operands})", inputs, **constants | changed), inputs


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(("depth", "block_size"), [(64, 32), (80, 32), (48, 16), (300, 128)])
@pytest.mark.parametrize(("zero_points", "bias"), [("", ""), ("packed", "bias")])
def test_product(bits, depth, block_size, zero_points, bias):
    check(*product(depth, bits, block_size, zero_points, bias))


def test_product_with_float_zero_points():
    check(*product(zero_points="floats"))


@pytest.mark.parametrize(("accuracy", "tolerance"), [(1, 1e-5), (2, 1e-4), (3, 1e-4), (4, 1e-4)])
def test_accuracy_level(accuracy, tolerance):
    check(*product(accuracy=accuracy), tolerance)


def table(indices, bits=4, length=64, zero_points=""):
    blocks = -(-length // 32)
    constants = {
        "values": random_integers(9, length * bits // 8),
        "scales": normal(9, blocks),
        "packed": random_integers(9, -(-blocks * bits // 8)),
    }
    operands = f"values, x, scales, {zero_points}".rstrip(", ")
    node = f"y = com.microsoft.GatherBlockQuantized<bits={bits}, block_size=32>({operands})"
    return model_for(node, {"x": indices}, **constants), {"x": indices}


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("length", [64, 48])
@pytest.mark.parametrize("zero_points", ["", "packed"])
def test_gather(bits, length, zero_points):
    check(*table(np.int64([[0, 8, -2], [3, 3, -9]]), bits, length, zero_points))


def test_a_token_id_out_of_range_is_named():
    model, inputs = table(np.int32([9]))
    with pytest.raises(armrt.InputError, match="token id is out of range for a table of 9 rows"):
        load(model).run(inputs)


@pytest.mark.parametrize(
    ("changed", "problem"),
    [
        ({"scales": normal(22)}, "each row needs 3 scales"),
        ({"scales": normal(34)}, "do not divide among 11 rows"),
        ({"scales": normal(3, 11)}, "do not divide among 11 rows"),
        ({"zero_points": "packed", "packed": random_integers(11, 5)}, "need 2 bytes in each row"),
        ({"values": random_integers(11, 3, 8)}, "need rows of 48 bytes"),
        ({"block_size": 24}, "not a multiple of 16"),
        ({"zero_points": "floats", "floats": normal(11, 2)}, "one for each scale"),
    ],
)
def test_parts_that_do_not_fit_are_a_fault_of_the_model(changed, problem):
    with pytest.raises(armrt.ModelError, match=problem):
        load(product(**changed)[0])


def test_saved_weights_stay_small(tmp_path):
    model, inputs = product(4096, zero_points="packed", bias="bias")
    loaded = load(model)
    loaded.save(tmp_path / "model.armrt")
    assert (tmp_path / "model.armrt").stat().st_size < 11 * 4096
    np.testing.assert_array_equal(
        armrt.load(tmp_path / "model.armrt", backends="reference")(inputs["x"]), loaded(inputs["x"])
    )


def with_nibbles(nodes, inputs, kind, **arrays):
    """Arrays of integers become 4-bit initializers."""
    model = model_for(nodes, inputs, 21, **{name: x for name, x in arrays.items() if x.dtype.kind == "f"})
    for name, x in arrays.items():
        if x.dtype.kind != "f":
            low, high = np.resize(x.astype(np.uint8) & 15, x.size + x.size % 2).reshape(-1, 2).T
            data = (low | high << 4).tobytes()
            model.graph.initializer.add(
                name=name, data_type=getattr(onnx.TensorProto, kind), dims=x.shape, raw_data=data
            )
    return model


@pytest.mark.parametrize("kind", ["INT4", "UINT4"])
@pytest.mark.parametrize(
    ("nodes", "step"),
    [
        ("w = DequantizeLinear<axis=0, block_size=32>(tall, tall_scales) y = MatMul(x, w)", "block_matmul"),
        ("w = DequantizeLinear<block_size=32>(wide, scales, zeros) y = Gemm<transB=1>(x, w)", "block_matmul"),
        ("w = DequantizeLinear<block_size=32>(wide, scales, zeros) y = Gather(w, ids)", "block_gather"),
        ("y = com.microsoft.GatherBlockQuantized<block_size=32>(wide, ids, scales)", "block_gather"),
        ("y = com.microsoft.GatherBlockQuantized<block_size=32>(wide, ids, scales, zeros)", "block_gather"),
        ("w = DequantizeLinear<block_size=32>(wide, scales) y = Mul(x, w)", "map"),
        ("w = DequantizeLinear<block_size=27>(wide, scales) y = Gemm<transB=1>(x, w)", "matmul"),
    ],
)
def test_tensors_of_4_bits(kind, nodes, step):
    inputs = {"x": normal(5, 79), "ids": np.int64([4, 0, -2])}
    wide, scales = random_integers(5, 79), normal(5, 3)
    arrays = {"wide": wide, "tall": wide.T, "scales": scales, "tall_scales": scales.T, "zeros": random_integers(5, 3)}
    model = with_nibbles(
        nodes, inputs, kind, **{name: x for name, x in arrays.items() if re.search(rf"\b{name}", nodes)}
    )
    check(model, inputs)
    assert load(model, "cpu").placement[-1].op == step


@pytest.mark.parametrize("kind", ["INT4", "UINT4", "INT8"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_matrix_of_several_bands_with_odd_sides(kind, axis):
    inputs = {"x": normal(2, 1501)}
    numbers, scales = np.moveaxis(random_integers(1501, 1503, dtype=np.int8), 0, axis), normal(47, 1503)
    nodes = f"w = DequantizeLinear<axis={axis}, block_size=32>(numbers, scales) y = Gemm<transB={axis}>(x, w)"
    arrays = {"numbers": numbers, "scales": np.moveaxis(scales, 0, axis)}
    model = model_for(nodes, inputs, 21, **arrays) if kind == "INT8" else with_nibbles(nodes, inputs, kind, **arrays)
    check(model, inputs)
    assert load(model, "cpu").placement[-1].op == "block_matmul"


def test_a_huge_scale_does_not_overflow_in_a_tile():
    inputs = {"x": normal(32, 64) * np.float32(2.0**-105)}
    node = "y = com.microsoft.MatMulNBits<K=64, N=8, block_size=32>(x, values, scales)"
    check(model_for(node, inputs, values=random_integers(8, 2, 16), scales=np.full(16, 2.0**105, np.float32)), inputs)


def test_quantizing_to_4_bits_is_refused():
    model = with_nibbles(
        "y = QuantizeLinear(x, scale, zero)", {"x": normal(4)}, "INT4", scale=normal(1), zero=random_integers(1)
    )
    with pytest.raises(armrt.UnsupportedError, match="type int4, as an input of QuantizeLinear"):
        load(model)
