"""Seeded random graphs of primitives, for comparing one way of running a graph with another.

Any value may be read by several nodes, and be an output as well. Numbers stay finite and moderate,
and nothing jumps (no floor, no comparison), so that a small rounding error stays small.
"""

import math

import numpy as np

from armrt import Graph
from armrt.ir import primitives
from armrt.ir.graph import constant
from armrt.ir.primitives import convert, elementwise
from armrt.ir.primitives.expression import call, clamp
from armrt.ir.tensor import FLOAT32, INT8, INT32, UINT8, Quant
from armrt.passes import order

UNARY = (
    lambda x: x,
    lambda x: clamp(x, 0, math.inf),
    lambda x: clamp(x, -1, 6),
    lambda x: call("min", x, 1.5),
    lambda x: call("sigmoid", x),
    lambda x: call("tanh", x),
    lambda x: call("pow", call("tanh", x), 2),
    lambda x: call("select", x < 0, x * 0.1, x),
    lambda x: x * call("sigmoid", x),
    lambda x: x * clamp(x + 3, 0, 6) / 6,
    lambda x: x * 1 + 0,
    lambda x: 0.5 - x / 3,
)
BINARY = (
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * call("tanh", b),
    lambda a, b: a / (call("abs", b) + 1),
    lambda a, b: call("max", a, b),
)
SCALES = (0.023, 0.037)
_LARGEST = 4000  # elements


def random_graph(seed, quantized=False, size=12):
    """A static graph of `size` layers. If `quantized`, most of its tensors are 8-bit."""
    return _Builder(seed, quantized).build(size)


def random_inputs(graph, seed):
    random = np.random.default_rng(seed)
    return [x.type.encode(random.normal(size=x.shape).astype(np.float32)) for x in graph.inputs]


class _Builder:
    def __init__(self, seed, quantized):
        self.random = np.random.default_rng(seed)
        self.quantized = quantized
        self.integer_type = self.pick([INT8, UINT8])
        self.values = []

    def build(self, size):
        graph = Graph()
        shape = (self.between(1, 2), self.between(1, 8), self.between(1, 8), self.between(1, 8))
        storage = (self.integer_type, self.quant()) if self.quantized else ()
        self.values.append(graph.input("x", shape, *storage))
        layers = [getattr(self, name) for name in sorted(vars(_Builder)) if name.startswith("add_")]
        layers += [self.add_conv, self.add_unary, self.add_binary, self.add_per_channel, self.add_transpose]
        while len(self.values) <= size:
            x = self.values[-1] if self.chance(0.75) else self.pick(self.values)
            result = self.pick(layers)(x)
            if result is not None and result.type.size <= _LARGEST:
                self.values.append(self.stored(result))
        for value in dict.fromkeys([self.values[-1], *(x for x in self.values[1:] if self.chance(0.12))]):
            graph.output(value)
        return graph

    def chance(self, share):
        return self.random.random() < share

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def pick(self, items):
        return items[self.between(0, len(items) - 1)]

    def quant(self):
        return Quant(self.pick(SCALES), self.pick([0, -11]) + (128 if self.integer_type == UINT8 else 0))

    def floats(self, shape, scale=1.0):
        return constant(self.random.normal(size=shape) * scale, np.float32)

    def stored(self, x):
        if not self.quantized or x.quant or self.chance(0.15):
            return x
        return convert(x, self.integer_type, self.quant())

    def parameters(self, x, shape, axis):
        """Weights whose outputs lie along `axis`, and perhaps a bias."""
        outputs = shape[axis]
        spread = (math.prod(shape) / outputs) ** -0.5
        weights, bias = self.floats(shape, spread), self.floats(outputs)
        if x.quant:
            scales = spread / 40 * self.random.uniform(1, 2, outputs if x.dtype == INT8 else 1)
            weights = convert(weights, x.dtype, Quant(scales, 0 if x.dtype == INT8 else 120, axis))
            bias = convert(bias, INT32, Quant(weights.quant.scale * x.quant.scale, 0, 0))
        return (weights, bias) if self.chance(0.7) else (weights,)

    def windowed(self, x, layer):
        """Applies `layer` to an image, which half the time is taken as channels first."""
        if x.rank != 4:
            return None
        if self.chance(0.5):
            return layer(x)
        return primitives.Transpose((0, 3, 1, 2))(layer(primitives.Transpose((0, 2, 3, 1))(x)))

    def geometry(self, x):
        pads = tuple((self.between(0, 1), self.between(0, 1)) for _ in range(2))
        window = tuple(self.between(max(pad) + 1, min(3, x.shape[i + 1] + sum(pad))) for i, pad in enumerate(pads))
        return window, ((self.between(1, 2), self.between(1, 2)), (1, 1), pads)

    def add_conv(self, x):
        def conv(image):
            window, geometry = self.geometry(image)
            groups = self.pick([1, image.shape[3]])
            shape = (self.between(1, 8) if groups == 1 else groups, *window, image.shape[3] // groups)
            return primitives.Conv(*geometry, groups)(image, *self.parameters(image, shape, 0))

        return self.windowed(x, conv)

    def add_conv_transpose(self, x):
        op = primitives.ConvTranspose((2, 2), (1, 1), ((0, 1), (1, 0)))
        return self.windowed(x, lambda image: op(image, *self.parameters(image, (3, 3, 2, image.shape[3]), 0)))

    def add_pool(self, x):
        def pool(image):
            if self.chance(0.3):
                return primitives.Pool((1, 1), (1, 1), ((0, 0), (0, 0)), image.shape[1:3], "average")(image)
            window, geometry = self.geometry(image)
            return primitives.Pool(*geometry, window, self.pick(["max", "average"]), self.pick([(), geometry[2]]))(
                image
            )

        return self.windowed(x, pool)

    def add_resize(self, x):
        def resize(image):
            size = (image.shape[1] * 2, image.shape[2])
            return primitives.Resize(self.pick(["nearest", "linear"]), size, (0.5, 1.0), (-0.25, 0.0))(image)

        return self.windowed(x, resize)

    def add_matmul(self, x):
        if self.chance(0.4):
            x = primitives.Reshape((x.shape[0], x.type.size // x.shape[0]))(x)
        return primitives.MatMul()(x, *self.parameters(x, (x.shape[-1], self.between(1, 8)), 1))

    def add_unary(self, x):
        return elementwise(self.pick(UNARY), x)

    def add_binary(self, x):
        def fits(y):
            return y.rank <= x.rank and all(a in (1, b) for a, b in zip(y.shape[::-1], x.shape[::-1], strict=False))

        return elementwise(self.pick(BINARY), x, self.pick(list(filter(fits, self.values))))

    def add_per_channel(self, x):
        axis = self.pick([1, x.rank - 1])
        return elementwise(self.pick(BINARY), x, self.floats((x.shape[axis], *[1] * (x.rank - axis - 1))))

    def add_conversion(self, x):
        if x.quant is None:
            return None
        if self.chance(0.5):
            return primitives.Reinterpret(x.dtype, x.quant)(
                primitives.Reshape(x.shape)(primitives.Reinterpret(x.dtype)(x))
            )
        return self.pick([self.add_pad, self.add_pool, self.add_slice, self.add_conv])(convert(x, FLOAT32))

    def add_transpose(self, x):
        return primitives.Transpose(tuple(self.random.permutation(x.rank).tolist()))(x)

    def add_reshape(self, x):
        sizes, left = [], x.type.size
        for _ in range(self.pick([1, 2, 3, 3, 3, 4])):
            sizes.append(self.pick([size for size in range(1, 9) if left % size == 0]))
            left //= sizes[-1]
        return primitives.Reshape((*sizes, left))(x)

    def add_slice(self, x):
        axis = self.between(0, x.rank - 1)
        starts, steps, shape = [0] * x.rank, [1] * x.rank, list(x.shape)
        starts[axis], steps[axis] = self.between(0, shape[axis] - 1), self.pick([1, 1, 2, -1])
        shape[axis] = len(range(shape[axis])[starts[axis] :: steps[axis]])
        if x.shape[axis] == 1:
            steps[axis], shape[axis] = 0, 3
        return primitives.Slice(tuple(starts), tuple(steps), tuple(shape))(x)

    def add_gather(self, x):
        axis = self.between(0, x.rank - 1)
        indices = self.random.integers(-x.shape[axis], x.shape[axis], (self.between(1, 3), 1))
        return primitives.Gather(axis)(x, constant(indices, np.int32))

    def add_concat(self, x):
        axis = self.between(0, x.rank - 1)

        def fits(y):
            return y.rank == x.rank and all(
                a == b or i == axis for i, (a, b) in enumerate(zip(x.shape, y.shape, strict=True))
            )

        parts = [x, self.pick(list(filter(fits, self.values)))]
        return primitives.Concat(axis)(
            *(parts if parts[1].type[1:] == x.type[1:] else (convert(y, FLOAT32) for y in parts))
        )

    def add_pad(self, x):
        padded = self.pick([(1, 2), (2, 3), (0,)])
        pads = tuple((self.between(0, 2), self.between(0, 1)) if axis in padded else (0, 0) for axis in range(x.rank))
        return primitives.Pad(pads)(x, convert(constant(self.pick([0, 0, 0.5]), np.float32), x.dtype, x.quant))

    def add_reduce(self, x):
        axes = tuple(sorted({self.between(0, x.rank - 1), self.between(0, x.rank - 1)}))
        return primitives.Reduce(self.pick(["mean", "max", "min"]), axes)(x)

    def add_softmax(self, x):
        return primitives.Softmax(self.between(0, x.rank - 1))(x)

    def add_normalize(self, x):
        axes = (self.between(0, x.rank - 1),)
        if self.chance(0.5):
            return primitives.Normalize(axes, 0.1, self.chance(0.5))(x)
        centered = elementwise(lambda a, mean: a - mean, x, primitives.Reduce("mean", axes)(x))
        variance = primitives.Reduce("mean", axes)(elementwise(lambda a: call("pow", a, 2), centered))
        return elementwise(lambda a, b: a / b, centered, elementwise(lambda v: call("sqrt", v + 0.1), variance))


def peak_bytes(graph, nodes):
    """The most bytes alive at once in this order, apart from the inputs and outputs, which are the caller's."""
    return max(order._bytes_alive(nodes, order._buffers(graph, nodes, order.reshaped(nodes))), default=0)
