"""Small graphs that between them reach every OpenCL template, and devices that are faked by their traits."""

from dataclasses import replace
from functools import partial

import numpy as np

import armrt
from armrt import Quant, layers
from armrt.ir.graph import constant
from armrt.ir.primitives import (
    ArgReduce,
    Concat,
    Conv,
    ConvTranspose,
    CumSum,
    Gather,
    MatMul,
    Normalize,
    Pad,
    Pool,
    Reduce,
    Reshape,
    Resize,
    Scatter,
    Slice,
    Softmax,
    TopK,
    Transpose,
    convert,
    elementwise,
)
from armrt.ir.primitives.expression import call, clamp
from armrt.ir.tensor import BFLOAT16, BOOL, FLOAT16, FLOAT32, INT8, INT32, UINT8
from support.closeness import assert_close, steps_for

SAME = (1, 1), (1, 1), ((1, 1), (1, 1))
STRIDED = (2, 2), (1, 1), ((0, 1), (0, 1))
POINTWISE = (1, 1), (1, 1), ((0, 0), (0, 0))

# A Mali-G52's limits. Its many threads make small tensors take the small tiles and the teams.
MALI = {"largest_group": 384, "largest_extents": (384,) * 3, "busy_threads": 512, "lanes": 4, "shares_memory": True}
MALI["largest_image"] = 8192


class Case:
    """A graph with seeded inputs and weights. Its results are all in one program, which is built once."""

    def __init__(self, build):
        self.graph, self.arrays, self._rng = armrt.Graph(), [], np.random.default_rng(0)
        for value in build(self):
            self.graph.output(value)

    def _random(self, shape, dtype):
        if dtype.kind == "f":
            return self._rng.normal(size=shape).astype(dtype)
        return self._rng.integers(*((0, 256) if dtype == UINT8 else (-128, 128)), shape).astype(dtype)

    def given(self, array, quant=None):
        self.arrays.append(array)
        return self.graph.input(f"x{len(self.arrays)}", array.shape, array.dtype, quant)

    def input(self, *shape, dtype=FLOAT32, quant=None):
        return self.given(self._random(shape, dtype), quant)

    def weights(self, *shape, dtype=FLOAT32, quant=None):
        return constant(self._random(shape, dtype), quant=quant)

    def check(self, tolerance=2e-5, **options):
        """Runs twice on the GPU alone, against the reference, and returns the model."""
        reference = armrt.compile(self.graph, backends="reference")
        model = armrt.compile(self.graph, backends="gpu", strict=True, **options)
        named = dict(zip(self.graph.input_names, self.arrays, strict=True))
        wanted = reference.run(named)
        for outputs in (model.run(named), model.run(named)):
            for spec in reference.outputs:
                assert_close(outputs[spec.name], wanted[spec.name], tolerance, steps_for(spec, tolerance))
        return model


def float_products(case):
    x = case.input(1, 9, 7, 3)
    wide = layers.clamp(Conv(*STRIDED)(x, case.weights(48, 3, 3, 3), case.weights(48)), 0, 6)
    deep = Conv(*SAME, 48)(wide, case.weights(48, 3, 3, 1), case.weights(48))
    yield layers.add(Conv(*POINTWISE)(deep, case.weights(48, 1, 1, 48)), wide)
    yield ConvTranspose((2, 1), (1, 1), ((0, 1), (1, 0)), 3)(x, case.input(6, 2, 2, 1))
    yield MatMul()(case.input(2, 1, 5, 36), Transpose((0, 2, 1))(case.input(3, 7, 36)))


def quantized_products(case):
    x = case.input(1, 6, 5, 3, dtype=UINT8, quant=Quant(0.02, 119))
    weights = case.weights(32, 3, 3, 3, dtype=UINT8, quant=Quant(0.01, 140))
    wide = convert(Conv(*SAME)(x, weights, case.weights(32)), INT8, Quant(0.1, -5))
    per_channel = Quant(np.linspace(0.002, 0.004, 32), 0, axis=0)
    yield Conv(*STRIDED, 32)(wide, case.weights(32, 3, 3, 1, dtype=INT8, quant=per_channel))
    narrow = Conv(*POINTWISE)(wide, case.weights(32, 1, 1, 32, dtype=INT8, quant=per_channel))
    yield convert(layers.add(convert(narrow, INT8, Quant(0.05, 3)), wide), INT8, Quant(0.2, 0))
    yield MatMul()(x, case.input(3, 5, dtype=INT8, quant=Quant(0.03, 7)))


def reductions(case):
    x = case.input(3, 70, 5)
    yield from (Softmax(1)(x), Normalize((1, 2), 1e-5)(x), Reduce("mean", (0, 1))(x), ArgReduce("max", 1)(x))
    yield CumSum(1)(case.input(2, 9, dtype=INT32))
    yield from TopK(3).apply(x)


def images(case):
    x = case.input(2, 5, 6, 5)
    yield Pool(*STRIDED, (3, 3), "max")(x)
    yield Pool(*SAME, (3, 3), "average")(x)
    yield Resize("linear", (7, 9), (5 / 7, 6 / 9), (-0.1, -0.2))(x)


def movement(case):
    x = case.input(2, 3, 8)
    padded = Pad(((0, 0), (1, 2), (3, 0)))(x, constant(1.5, FLOAT32))
    turned = Transpose((2, 0, 1))(Slice((0, 5, 1), (1, -2, 1), (2, 3, 10))(padded))
    yield Reshape((60,))(turned)
    yield Concat(2)(layers.tanh(x), x, layers.relu(x))
    indices = case.given(np.array([[2], [-1], [0], [2]]))
    yield Gather(1)(x, indices)
    yield Scatter("add")(case.input(3, 5), indices, case.input(4, 5))


def conversions(case):
    x, whole = case.input(3, 6), case.input(3, 6, dtype=INT32)
    yield convert(layers.mul(convert(x, BFLOAT16), convert(x, FLOAT16)), FLOAT32)
    yield convert(x, INT8, Quant([0.01, 0.02, 0.05], [0, 3, -3], axis=0))
    yield elementwise(lambda a, b: a < b, x, whole, dtype=BOOL)
    yield elementwise(lambda a: call("pow", a, 3) / call("fmod", a, 7) + clamp(a, -5, 5), whole)


CASES = {
    build.__name__: partial(Case, build)
    for build in (float_products, quantized_products, reductions, images, movement, conversions)
}


def layer_kinds(case, dtype=FLOAT32, zero_point=0, size=112):
    """The layers of real networks, on images large enough for the largest tiles."""

    quant = None if dtype == FLOAT32 else Quant(0.03, 3)

    def weights(*shape):
        gain = np.prod(shape[1:]) ** -0.5
        if quant:
            return case.weights(*shape, dtype=dtype, quant=Quant(gain / 74, zero_point))
        return constant(case.weights(*shape).array() * np.float32(gain))

    def stored(y):
        return convert(layers.clamp(y, 0, 6), dtype, quant)

    def conv(x, outputs, window, stride=1, groups=1):
        geometry = (stride,) * 2, (1, 1), ((window // 2,) * 2,) * 2
        filters = weights(outputs, window, window, x.shape[-1] // groups)
        return stored(Conv(*geometry, groups)(x, filters, case.weights(outputs)))

    x = conv(case.input(1, size, size, 3, dtype=dtype, quant=quant), 32, 3)
    wide = conv(conv(x, 32, 3, groups=32), 128, 1)
    x = conv(conv(conv(wide, 128, 3, 2, groups=128), 128, 5, groups=128), 128, 3)
    x = conv(conv(conv(x, 128, 7, 2, groups=128), 128, 3, 2, groups=2), 128, 1)
    x = conv(conv(x, 128, 3), 16, 1)
    yield stored(MatMul()(Reshape((1, x.type.size))(x), Transpose((1, 0))(weights(10, x.type.size))))
    pooled = stored(Pool(*STRIDED, (3, 3), "max")(wide))
    heads = Transpose((1, 0, 2))(Reshape((pooled.type.size // 128, 4, 32))(pooled))
    yield layers.tanh(layers.mul(MatMul()(heads, Transpose((0, 2, 1))(heads)), constant(0.01, FLOAT32)))
    yield layers.gelu(Conv(*POINTWISE)(pooled, weights(66, 1, 1, 128)))


LAYER_KINDS = {
    "float_layers": layer_kinds,
    "int8_layers": partial(layer_kinds, dtype=INT8),
    "uint8_layers": partial(layer_kinds, dtype=UINT8, zero_point=119),
}


def fake_device(monkeypatch, **traits):
    """Gives the real device other traits, for the length of a test."""
    from armrt.gpu.device import open_device
    from armrt.gpu.discovery import choose_device

    device = open_device(choose_device(None))
    monkeypatch.setattr(device, "traits", replace(device.traits, **traits))
    return device


def executable(model):
    """What made the model's last run."""
    (placed,) = model._last_runner()[1].last.values()
    return placed.executable


def launches(model):
    return executable(model)._program.launches
