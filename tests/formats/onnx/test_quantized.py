"""Quantized forms: right to within a step, and with 8-bit operands when they reach a back end."""

import numpy as np
import pytest

from armrt.compiler.inputs import Example
from armrt.ir.primitives import Conv, DynamicMatMul, MatMul
from support.models import normal
from support.onnx_writer import check, load, model_for, random_integers

CONSTANTS = {
    "s": np.float32(0.03),
    "z": np.uint8(120),
    "out": np.float32(0.07),
    "out_zero": np.uint8(100),
    "w": random_integers(6, 4, 3, 3, dtype=np.int8, limit=63),
    "m": random_integers(5, 6, dtype=np.int8, limit=63),
    "u": random_integers(5, 6),
    "scales": np.linspace(0.001, 0.004, 6, dtype=np.float32),
    "zeros": np.zeros(6, np.int8),
    "bias": np.arange(-3000, 3000, 1000, dtype=np.int32),
}
IMAGE = {"x": random_integers(2, 4, 5, 5)}
QDQ_CONV = """a = DequantizeLinear(x, s, z) b = DequantizeLinear<axis=0>(w, scales, zeros)
    t = Mul(scales, s) c = DequantizeLinear<axis=0>(bias, t) d = Conv<pads=[1, 1, 1, 1]>(a, b, c)
    y = QuantizeLinear(d, out, out_zero)"""
QLINEAR_CONV = "y = QLinearConv<pads=[1, 1, 1, 1]>(x, s, z, w, scales, zeros, out, out_zero, bias)"
DYNAMIC = "q, scale, zero = DynamicQuantizeLinear(x) sums = {} f = Cast<to=1>(sums) y = Mul(f, scale)"
DYNAMIC_PRODUCTS = [
    "MatMulInteger(q, m, zero, zeros)",
    "MatMulInteger(q, u, zero, z)",
    "MatMulInteger(q, q, zero, zero)",
    "ConvInteger<pads=[1, 0, 1, 2], strides=[2, 1]>(q, w, zero)",
]


def products(model, inputs):
    graph = model._compiler.graph_for(Example([x.shape for x in inputs.values()]))
    return [node for node in graph.nodes() if isinstance(node.op, Conv | MatMul | DynamicMatMul)]


@pytest.mark.parametrize(
    "nodes",
    [
        QDQ_CONV,
        QLINEAR_CONV,
        "y = QLinearMatMul(x, s, z, m, scales, zeros, out, out_zero)",
        "y = com.microsoft.QLinearAdd(x, s, z, x, out, out_zero, out, z)",
        "y = com.microsoft.QLinearMul(x, s, z, x, s, out_zero, out, z)",
        "y = com.microsoft.QLinearSigmoid(x, s, z, s, z)",
        "y = com.microsoft.QLinearLeakyRelu<alpha=0.2>(x, s, z, out, out_zero)",
        "t = Constant<value_float=0.00390625>() n = Sub(z, z) y = com.microsoft.QLinearSoftmax<axis=1, opset=13>(x, s, z, t, n)",  # noqa: E501
        "y = com.microsoft.QLinearGlobalAveragePool<channels_last=0>(x, s, z, s, out_zero)",
        "y = com.microsoft.QLinearAveragePool<kernel_shape=[2, 2], pads=[1, 1, 0, 0]>(x, s, z, out, out_zero)",
        "y = com.microsoft.QLinearConcat<axis=1>(out, out_zero, x, s, z, x, out, out_zero)",
        "f = Flatten<axis=3>(x) y = com.microsoft.QGemm(f, s, z, m, scales, zeros, bias, out, out_zero)",
        "c = Greater(x, z) y = com.microsoft.QLinearWhere(c, x, s, z, x, out, z, out, out_zero)",
        "y = MaxPool<kernel_shape=[2, 2]>(x)",
    ],
)
def test_static_forms(nodes):
    check(model_for(nodes, IMAGE, **CONSTANTS), IMAGE, steps=1)


@pytest.mark.parametrize("nodes", [QDQ_CONV, QLINEAR_CONV])
def test_weights_stay_quantized(nodes):
    (conv,) = products(load(model_for(nodes, IMAGE, **CONSTANTS)), IMAGE)
    assert [x.dtype for x in conv.inputs] == [np.uint8, np.int8, np.int32]
    assert all(x.quant for x in conv.inputs)


@pytest.mark.parametrize("product", DYNAMIC_PRODUCTS)
def test_dynamic_forms_compile_once_onto_integers(product):
    feeds = [{"x": normal(2, 4, 5, 5) + shift} for shift in (0, 2, -9)] + [{"x": np.zeros((2, 4, 5, 5), np.float32)}]
    model = check(model_for(DYNAMIC.format(product), feeds[0], **CONSTANTS), *feeds)
    assert len(model._blueprint.variants) == 1
    (node,) = products(model, feeds[0])
    assert all(x.quant and x.dtype.itemsize == 1 for x in node.inputs[:2])


@pytest.mark.parametrize("scales", [(2,), (2, 16)])
def test_onnxruntimes_dynamic_lstm(scales):
    inputs = {"x": normal(6, 3, 5)}
    weights = {
        "w": random_integers(2, 5, 16, dtype=np.int8, limit=60),
        "r": random_integers(2, 4, 16, dtype=np.int8, limit=60),
    }
    sizes = np.linspace(0.002, 0.01, np.prod(scales), dtype=np.float32).reshape(scales)
    attributes = 'hidden_size=4, direction="bidirectional"'
    node = f"y = com.microsoft.DynamicQuantizeLSTM<{attributes}>(x, w, r, b, , , , , s, z, t, z)"
    model = model_for(node, inputs, b=normal(2, 32), s=sizes, t=sizes[::-1], z=np.zeros(scales, np.int8), **weights)
    check(model, inputs, tolerance=1e-2)  # onnxruntime rounds the activations to 8 bits


def test_onnxruntimes_fused_dynamic_product():
    inputs = {"x": normal(3, 5)}
    check(
        model_for("y = com.microsoft.DynamicQuantizeMatMul(x, m, scales, zeros, scales)", inputs, **CONSTANTS), inputs
    )


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_integer_sums_are_exact_beyond_float32(backend):
    a, b = random_integers(3, 4001) | 0xC1, random_integers(4001, 5, dtype=np.int8) | -128
    inputs = {"a": a, "zero": np.array(3, np.uint8)}
    got = load(model_for("y = MatMulInteger(a, b, zero)", inputs, b=b), backend).run(inputs)["y"]
    assert np.abs(got).min() > 2**24
    np.testing.assert_array_equal(got, (a.astype(np.int32) - 3) @ b.astype(np.int32))


def test_dequantized_values_act_as_floats():
    nodes = """a = DequantizeLinear(x, s, z) b = DequantizeLinear(x, out, z) c = Concat<axis=0>(a, b)
        y = Pad(a, pads, far) d = DequantizeLinear<axis=1>(m, scales, zeros) e = Flatten<axis=0>(d)"""
    constants = CONSTANTS | {"pads": np.ones(8, np.int64), "far": np.float32(99)}
    model = model_for(nodes, IMAGE, outputs="y c e", **constants)
    check(model, IMAGE)
    assert load(model, outputs="a").run(IMAGE)["a"].dtype == np.float32


@pytest.mark.parametrize("weight_type", [np.int8, np.uint8, np.uint16])
def test_uint16_activations(weight_type):
    """As quantizers for Qualcomm's processors write them."""
    nodes = """q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z) b = DequantizeLinear(w, ws, wz)
        c = Conv<pads=[1, 1, 1, 1]>(a, b) cq = QuantizeLinear(c, s, z) cd = DequantizeLinear(cq, s, z)
        p = MaxPool<kernel_shape=[2, 2]>(cd) pq = QuantizeLinear(p, s, z) pd = DequantizeLinear(pq, s, z)
        sum = Add(pd, pd) y = QuantizeLinear(sum, wide, z)"""
    limits, feed = np.iinfo(weight_type), {"x": 2 * normal(1, 4, 9, 9)}
    constants = {"s": np.float32(1e-4), "wide": np.float32(4e-4), "z": np.uint16(30000)}
    constants |= {"w": random_integers(5, 4, 3, 3, dtype=weight_type), "ws": np.float32(0.2 / limits.max)}
    check(model_for(nodes, feed, 21, wz=weight_type((limits.min + limits.max + 1) // 2), **constants), feed, steps=1)


def test_uint16_keeps_its_upper_half(engine):
    x = np.arange(0, 2**16, 255, dtype=np.uint16)
    nodes = "f = Cast<to=1>(x) y = QuantizeLinear(f, s, z) top = ArgMax(x) half = Div(x, two)"
    constants = {"s": np.float32(0.5), "z": np.uint16(7), "two": np.uint16(2)}
    y, top, half = engine.load(model_for(nodes, {"x": x}, 21, "y top half", **constants).SerializeToString())(x)
    np.testing.assert_equal([y, top, half], [np.minimum(2 * x.astype(int) + 7, 65535), [x.size - 1], x // 2])
    assert y.dtype == half.dtype == np.uint16
