"""Each rule fires where it should, and holds back where it must."""

import math

import numpy as np
import pytest

from armrt import layers, passes
from armrt.formats.onnx.converters import CONVERTERS
from armrt.ir import primitives
from armrt.ir.calls import copy_of
from armrt.ir.graph import Value, constant, graph_of
from armrt.ir.primitives import convert, elementwise
from armrt.ir.primitives.control import evaluate_graph
from armrt.ir.primitives.expression import call, clamp, evaluate, operand
from armrt.ir.tensor import BOOL, FLOAT16, FLOAT32, INT8, INT32, UINT8, Quant, TensorType
from armrt.passes.order import schedule
from support.random_graphs import peak_bytes, random_inputs

IMAGE = TensorType((1, 8, 12, 4))
QUANT, OTHER = Quant(0.03, -5), Quant(0.011, 7)
QUANTIZED = TensorType(IMAGE.shape, INT8, QUANT)
PLAIN = ((1, 1), (1, 1), ((0, 0), (0, 0)))
first, last = primitives.Transpose((0, 3, 1, 2)), primitives.Transpose((0, 2, 3, 1))


def floats(*shape):
    return constant(np.random.default_rng(0).normal(size=shape), np.float32)


def conv(x, window=1):
    weights = floats(4, window, window, x.shape[-1])
    return primitives.Conv(*PLAIN)(x, convert(weights, INT8, OTHER) if x.quant else weights)


def relu(x):
    return elementwise(lambda a: clamp(a, 0, math.inf), x)


def add(a, b):
    return elementwise(lambda a, b: a + b, a, b)


def dequantized(x):
    return convert(x, FLOAT32)


def pad(x, fill=0, pads=((0, 0), (1, 2), (0, 1), (0, 0))):
    return primitives.Pad(pads)(x, convert(constant(fill, np.float32), x.dtype, x.quant))


def channels(x, start, count, step=1):
    return primitives.Slice((0, 0, 0, start), (1, 1, 1, step), (*x.shape[:3], count))(x)


def optimized(build, tensor=IMAGE, arrays=None):
    """The nodes that are left of `build(x)`, having checked that they give the same results."""
    x = Value(tensor)
    results = build(x)
    graph = graph_of([x], results if isinstance(results, tuple) else [results])
    changed = copy_of(graph)
    passes.optimize(changed)
    arrays = arrays or random_inputs(graph, 0)
    for got, wanted in zip(evaluate_graph(changed, arrays), evaluate_graph(graph, arrays), strict=True):
        np.testing.assert_allclose(got, wanted, 1e-5, 1e-5)
    return changed.nodes()


def batch_norm(x):
    return elementwise(lambda a, m, v: (a - m) / call("sqrt", v * v + 1) * 2 + m, x, floats(4), floats(4))


def with_relu(x):
    return x, relu(batch_norm(x))


def dilated(x):
    blocks = layers.space_to_batch(x, (2, 3), ((2, 2), (3, 3)))
    return layers.batch_to_space(relu(conv(blocks, 3)), (2, 3), ((0, 0), (0, 0)))


def shuffle(x):
    return primitives.Reshape(x.shape)(primitives.Transpose((0, 2, 1, 3, 4))(primitives.Reshape((1, 2, 2, 8, 12))(x)))


def depth_to_space(x):
    swap = primitives.Transpose((3, 1, 2, 0))
    return swap(layers.batch_to_space(swap(x), (2, 2), ((0, 0), (0, 0))))


def mean(x):
    return primitives.Reduce("mean", (3,))(x)


def torch_layer_norm(x):
    centered = elementwise(lambda a, m: a - m, x, mean(x))
    root = elementwise(lambda v: call("sqrt", v + 1e-5), mean(elementwise(lambda a: call("pow", a, 2), centered)))
    return elementwise(lambda a, r: a / r, centered, root)


def keras_layer_norm(x):
    variance = mean(elementwise(lambda a, m: (a - m) * (a - m), x, mean(x)))
    gain = elementwise(lambda r, g: r * g, elementwise(lambda v: 1 / call("sqrt", v + 1e-3), variance), floats(4))
    return elementwise(lambda a, g, m, b: a * g + (b - m * g), x, gain, mean(x), floats(4))


def rms_norm(x):
    squares = mean(elementwise(lambda a: a * a, x))
    return elementwise(lambda a, v: a * v, x, elementwise(lambda v: 1 / call("sqrt", v + 1e-6), squares))


def pool(kind, window=(2, 2)):
    return primitives.Pool(*PLAIN, window, kind)


FLOAT_CASES = {
    "duplicates": (lambda x: add(conv(x), conv(x)), "conv map"),
    "batch norm": (lambda x: batch_norm(conv(x)), "conv"),
    "inside a merged map": (lambda x: elementwise(lambda a: clamp(3 - a * 2, 0, 6), conv(x)), "conv map"),
    "into a product": (lambda x: batch_norm(primitives.MatMul()(x, floats(4, 4), floats(4))), "matmul"),
    "into a transposed conv": (
        lambda x: batch_norm(primitives.ConvTranspose(*PLAIN)(x, floats(4, 2, 2, 4))),
        "conv_transpose",
    ),
    "not into a shared conv": (lambda x: with_relu(conv(x)), "conv map"),
    "not an infinite scale": (lambda x: elementwise(lambda a: a / 0.0, conv(x)), "conv map"),
    "not a shift by pixel": (lambda x: add(conv(x), floats(12, 1)), "conv map"),
    "pad in conv": (lambda x: conv(pad(x), 3), "conv"),
    "pad behind a transpose": (lambda x: conv(last(pad(x, 0, ((0, 0), (0, 0), (1, 1), (1, 1))))), "transpose conv"),
    "pad in average": (lambda x: pool("average")(pad(x)), "pool"),
    "not pad in max": (lambda x: pool("max")(pad(x)), "pad pool"),
    "not a pad of ones": (lambda x: conv(pad(x, 1)), "pad conv"),
    "crop in conv": (lambda x: primitives.Slice((0, 1, 0, 0), (1,) * 4, x.shape)(relu(conv(pad(x)))), "conv map"),
    "dilation": (dilated, "conv map"),
    "depth to space": (depth_to_space, "reshape transpose reshape"),
    "reshapes": (lambda x: primitives.Reshape((96, 4))(primitives.Reshape((384,))(x)), "reshape"),
    "transposes": (lambda x: last(first(x)), ""),
    "transpose of ones": (primitives.Transpose((1, 2, 0, 3)), "reshape"),
    "slices": (lambda x: channels(channels(x, 3, 4, -1), 1, 2, 2), "slice"),
    "slice of a part": (lambda x: channels(primitives.Concat(3)(relu(x), x), 4, 4), ""),
    "empty part": (lambda x: primitives.Concat(3)(x, channels(x, 0, 0)), ""),
    "empty pad": (lambda x: pad(x, 0, ((0, 0),) * 4), ""),
    "idle resize": (primitives.Resize("linear", (8, 12), (1, 1), (0, 0)), ""),
    "idle reduce": (primitives.Reduce("sum", (0,)), ""),
    "global average": (pool("average", (8, 12)), "reduce"),
    "even gather": (lambda x: primitives.Gather(2)(x, constant([[-1], [8], [5]])), "slice"),
    "uneven gather": (lambda x: primitives.Gather(2)(x, constant([[0], [1], [5]])), "gather"),
    "broadcast": (lambda x: add(x, primitives.Slice((0,) * 4, (0, 1, 1, 0), x.shape)(mean(x))), "reduce map"),
    "map across a reshape": (lambda x: relu(add(primitives.Reshape((96, 4))(conv(x)), floats(4))), "conv map reshape"),
    "not through half precision": (lambda x: dequantized(convert(x, FLOAT16)), "map map"),
    "layer norm": (torch_layer_norm, "normalize"),
    "keras layer norm": (keras_layer_norm, "normalize map"),
    "rms norm": (rms_norm, "normalize"),
    "layout of a residual": (lambda x: last(add(relu(first(conv(x))), first(x))), "conv map"),
    "layout of a bias": (lambda x: last(add(first(conv(x)), floats(4, 1, 1))), "conv"),
    "layout of a softmax": (
        lambda x: last(primitives.Softmax(1)(primitives.Concat(1)(first(x), first(x)))),
        "concat softmax",
    ),
    "layout of a shuffle": (lambda x: last(relu(shuffle(first(x)))), "reshape transpose reshape map"),
    "layout of a flatten": (
        lambda x: primitives.MatMul()(primitives.Reshape((1, 384))(first(x)), floats(384, 3)),
        "reshape matmul",
    ),
    "one transpose for two": (lambda x: (relu(first(x)), add(first(x), floats(12))), "transpose map map"),
}
QUANTIZED_CASES = {
    "round trip": (lambda x: convert(dequantized(x), INT8, QUANT), ""),
    "through uint8": (lambda x: convert(convert(x, UINT8, Quant(0.03, 123)), INT8, QUANT), ""),
    "reinterprets": (
        lambda x: primitives.Reinterpret(INT8, QUANT)(first(primitives.Reinterpret(INT8)(x))),
        "transpose",
    ),
    "max pool": (lambda x: convert(pool("max")(pad(dequantized(x))), INT8, QUANT), "pad pool"),
    "not a pad off the grid": (lambda x: pad(dequantized(x), 0.01), "map pad"),
    "concat": (
        lambda x: convert(first(primitives.Concat(1)(dequantized(x), dequantized(x))), INT8, QUANT),
        "concat transpose",
    ),
    "softmax": (lambda x: primitives.Softmax(3)(dequantized(x)), "softmax"),
    "product": (
        lambda x: primitives.MatMul()(dequantized(x), primitives.Transpose((0, 1, 3, 2))(dequantized(x))),
        "transpose matmul",
    ),
    "not with float weights": (lambda x: conv(dequantized(x)), "map conv"),
    "pad of the zero point": (lambda x: conv(pad(x)), "conv"),
    "not a scale into int8": (lambda x: batch_norm(conv(x)), "conv map"),
}


def names(nodes):
    return " ".join(node.op.name for node in nodes)


@pytest.mark.parametrize("case", FLOAT_CASES)
def test_float_graphs(case):
    build, left = FLOAT_CASES[case]
    assert names(optimized(build)) == left


@pytest.mark.parametrize("case", QUANTIZED_CASES)
def test_quantized_graphs(case):
    build, left = QUANTIZED_CASES[case]
    assert names(optimized(build, QUANTIZED)) == left


@pytest.mark.parametrize(("narrow", "wide"), [(FLOAT16, FLOAT32), (INT8, INT32), (UINT8, FLOAT32)])
def test_inverse_conversions_cancel(narrow, wide):
    assert optimized(lambda x: convert(convert(x, wide), narrow), TensorType((5,), narrow)) == []


def test_residual_sums_of_parallel_branches_stay_with_their_convolutions():
    def build(x):
        left, right = (add(conv(branch), branch) for branch in (x, relu(x)))
        return add(left, right)

    assert max(len(node.inputs) for node in optimized(build)) == 2


def test_a_table_keeps_the_rounding_between_its_maps():
    def build(x):
        root = elementwise(lambda a: call("sqrt", a), x, dtype=INT8, quant=OTHER)  # NaN for half the values
        return elementwise(lambda a, b: a * b, x, root, dtype=INT8, quant=QUANT)

    every_value = np.arange(-128, 128, dtype=np.int8)
    assert names(optimized(build, QUANTIZED.with_shape((256,)), [every_value])) == "map"


X = operand(0)
HARD_SWISH, SILU, GELU = (layer.__wrapped__ for layer in (layers.hard_swish, layers.silu, layers.gelu))


@pytest.mark.parametrize(
    ("spelled", "known"),
    [
        (X * clamp(X + 3, 0, 6) / 6, HARD_SWISH(X)),
        (clamp(X + 3, 0, 6) / 6 * X, HARD_SWISH(X)),
        (X * clamp(X * 0.166667 + 0.5, 0, 1), HARD_SWISH(X)),
        (X / (1 + call("exp", -X)), SILU(X)),
        (X * (call("erf", X / math.sqrt(2)) + 1) * 0.5, GELU(X)),
        (X * (0.5 * (1 + call("tanh", 0.797885 * (X + 0.044715 * call("pow", X, 3))))), GELU(X, True)),
        (call("pow", X, 2), X * X),
        (call("pow", X, 0.5), call("sqrt", X)),
        (call("max", call("min", call("max", X, -2), 6), 0), clamp(X, 0, 6)),
        (call("tanh", X * 1 / 1 - 0 + 0), call("tanh", X)),
        (X / 3, X * (1 / 3)),
        (X * 0, X * 0),
    ],
    ids=str,
)
def test_expressions_take_one_form(spelled, known):
    numbers = np.array([np.nan, -7, -2.5, -0.0, 0, 0.3, 2, 9], np.float32)[:, None]
    node, _ = optimized(lambda x: primitives.Softmax(1)(primitives.Map(spelled)(x)), TensorType((8, 1)), [numbers])
    assert node.op.expr is known
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(evaluate(known, [numbers]), evaluate(spelled, [numbers]), 1e-5, 1e-5)


def test_a_quantization_found_at_run_time_does_not_keep_what_feeds_it_from_its_form():
    def build(x):
        spelled = primitives.Concat(0)(x, primitives.Map(X / (1 + call("exp", -X)))(x))
        return CONVERTERS["onnx.DynamicQuantizeLinear"].function(spelled)[0]

    assert optimized(build, TensorType((50,)))[0].op.expr is SILU(X)


def test_branches_are_optimized_in_copies():
    inner = Value(IMAGE)
    branch = graph_of([inner], [batch_norm(conv(inner))])
    (node,) = optimized(lambda x: primitives.If(branch, branch)(constant(True, BOOL), x))
    assert names(node.op.then.nodes()) == names(node.op.otherwise.nodes()) == "conv"
    assert names(branch.nodes()) == "conv map"


def test_weights_fold_to_the_same_constant_for_any_shape():
    weights = constant(np.random.default_rng(0).standard_normal((4, 9, 9, 64), np.float32))

    def folded(size):
        x = Value(TensorType((1, size, size, 64)))
        graph = graph_of([x], [batch_norm(primitives.Conv(*PLAIN)(x, weights))])
        passes.optimize(graph)
        return graph.outputs[0].node.inputs[1].constant

    assert folded(9) is folded(20) is not weights.constant


def test_a_deep_graph_needs_no_recursion():
    def build(x):
        for _ in range(1200):
            x = last(relu(first(x)))
        return x

    assert names(optimized(build)) == "map"


def test_the_schedule_runs_a_hungry_branch_before_it_holds_the_other():
    x = Value(TensorType((1, 64, 64, 4)))
    hungry = mean(primitives.Concat(3)(x, x, x, x))
    graph = graph_of([x], [add(conv(x), hungry)])
    order = schedule(graph)
    assert names(order) == "concat reduce conv map"
    assert peak_bytes(graph, order) < peak_bytes(graph, graph.nodes())
