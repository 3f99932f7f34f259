"""Runs one description of a TFLite operator in every number format, on armrt and on LiteRT."""

import numpy as np

import armrt
from support.closeness import assert_close
from support.tflite_writer import Subgraph, Tensor, const, feed, litert, write


def load(model, backend="reference", **options):
    return armrt.load(model, backends=backend, strict=True, **options)


def outputs_of(model, *arrays):
    results = model(*arrays)
    return list(results) if isinstance(results, tuple) else [results]


def check(main, *others, backend, calls=1, kernels="BUILTIN_REF", steps=1, tolerance=2e-5):
    """Asserts that armrt gives what LiteRT does for the inputs' samples, `calls` times in a row."""
    main = main if isinstance(main, Subgraph) else Subgraph(main)
    file = write(main, *others)
    model, oracle = load(file, backend), litert(file, kernels)
    for _ in range(calls):
        pairs = zip(outputs_of(model, *main.samples), oracle(*main.samples), main.outputs, strict=True)
        for got, expected, tensor in pairs:
            assert_close(got, expected, tolerance, steps * (tensor.scale is not None))
    return model


class Maker:
    """Makes seeded random tensors. One seed gives the same floats in each `form`.

    The forms are "float32", "int8" (weights per channel), "uint8", "int16" (int8 weights), "dynamic"
    (float32 with int8 weights), and the plain integers "int32" and "int64".
    """

    def __init__(self, form, seed, ranges=()):
        self.form = form
        self.rng = np.random.default_rng(seed)
        self.is_quantized = form in ("int8", "uint8", "int16")
        self.dtype = "float32" if form == "dynamic" else form
        self._margins = np.random.default_rng([seed, 1])
        self._ranges = iter(ranges)

    def size(self, low=1, high=6):
        return int(self.rng.integers(low, high + 1))

    def shape(self, rank, low=1, high=5):
        return tuple(self.size(low, high) for _ in range(rank))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def _quant(self, low, high):
        """A scale and a zero point that cover the range, with a random margin on each side."""
        margins = self._margins.uniform(1, 1.5, 2)
        low, high = min(low, 0) * margins[0], max(high, 1e-3) * margins[1]
        if self.form == "int16":
            return max(-low, high) / 32767, 0
        scale = (high - low) / 255
        return scale, int(np.iinfo(self.dtype).min - round(low / scale))

    @staticmethod
    def _quantized(numbers, dtype, scale, zero_point):
        limits = np.iinfo(dtype)
        return np.asarray(np.clip(np.rint(numbers / scale) + zero_point, limits.min, limits.max)).astype(dtype)

    def x(self, shape, low=-4.0, high=4.0, like=None, make=feed):
        """An input; `like` lends its quantization."""
        numbers = np.asarray(self.rng.uniform(low, high, shape))
        if not self.is_quantized:
            return make(numbers.astype(self.dtype))
        quant = (like.scale, like.zero_point) if like else self._quant(low, high)
        return make(self._quantized(numbers, self.dtype, *quant), *quant)

    def constant(self, shape, low=-4.0, high=4.0, like=None):
        return self.x(shape, low, high, like, const)

    def weights(self, shape, axis=None):
        """With an `axis`, int8 weights have a scale for each index along it."""
        along = [-1 if i == axis else 1 for i in range(len(shape))]
        spread = self.rng.uniform(0.3, 1, 1 if axis is None else shape[axis])
        numbers = self.rng.uniform(-1, 1, shape) * spread.reshape(along)
        if self.form == "float32":
            return const(numbers.astype("float32"))
        if self.form == "uint8":
            quant = self._quant(-1, 1)
            return const(self._quantized(numbers, "uint8", *quant), *quant)
        scale = spread / 127
        return const(self._quantized(numbers, "int8", scale.reshape(along), 0), scale, 0, axis or 0)

    def bias(self, count, x, weights):
        numbers = self.rng.uniform(-2, 2, count)
        if not self.is_quantized:
            return const(numbers.astype("float32"))
        scale = np.float32(x.scale) * np.float32(weights.scale)
        return const(self._quantized(numbers, "int64" if self.form == "int16" else "int32", scale, 0), scale)

    def y(self, like=None, between=None):
        """An output: quantized `like` another tensor, exactly `between` two numbers, or to fit its float results."""
        low, high = next(self._ranges, (0, 0))
        if not self.is_quantized:
            return Tensor(self.dtype)
        if like:
            return Tensor(self.dtype, (), like.scale, like.zero_point)
        if between and self.form == "int16":
            return Tensor(self.dtype, (), 1 / 32768, 0)
        if between:
            scale = (between[1] - between[0]) / 256
            return Tensor(self.dtype, (), scale, int(np.iinfo(self.dtype).min - round(between[0] / scale)))
        return Tensor(self.dtype, (), *self._quant(low, high))


def in_form(case, form, seed):
    """The operator that `case(maker)` describes, with outputs scaled to fit what it gives in float."""
    maker = Maker(form, seed)
    if maker.is_quantized:
        in_float = Subgraph(case(Maker("float32", seed)))
        results = litert(write(in_float))(*in_float.samples)
        maker = Maker(form, seed, [(float(x.min(initial=0)), float(x.max(initial=0))) for x in results])
    return case(maker)
