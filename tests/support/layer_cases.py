"""Calls of every function in `armrt.ops`, each with a formula for its result. A layer's first is its plainest."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from support import formulas as f


class Case(NamedTuple):
    name: str
    formula: Callable
    """Takes the operands, with floats as float64."""
    operands: tuple
    options: dict


CASES = []
_random = np.random.default_rng(0)


def case(name, formula, *operands, **options):
    CASES.append(Case(name, formula, operands, options))


def floats(*shape, low=-2.0, high=2.0):
    return _random.uniform(low, high, shape).astype(np.float32)


def ints(*items):
    return np.array(items, np.int32)


X, ROW, POSITIVE = floats(2, 3, 5), floats(5), floats(2, 3, 5, low=0.1)
IMAGE, VOLUME = floats(2, 6, 7, 4), floats(1, 4, 5, 4, 3)
FLAGS, OTHER_FLAGS = X > 0, ROW > 0
WHOLE, DIVISORS = ints([7, -7, 7, -7, 6, 0]), ints(2, 2, -2, -2, -3, 5)

case("linear", lambda x, scale, shift: x * scale + shift, X, 1.5, -0.25)
case("relu", lambda x: np.maximum(x, 0), X)
case("relu", lambda x: np.maximum(x, 0), WHOLE)
case("clamp", lambda x: np.clip(x, -0.5, 1), X, low=-0.5, high=1)
case("clamp", lambda x: np.minimum(x, 3), WHOLE, high=3)
case("leaky_relu", lambda x: np.maximum(x, x / 5), X, alpha=0.2)
case("prelu", lambda x, slope: np.maximum(x, 0) + slope * np.minimum(x, 0), X, ROW)
case("elu", lambda x: np.maximum(x, 0) + 0.5 * np.expm1(np.minimum(x, 0)), X, alpha=0.5)
case("gelu", lambda x: x * np.vectorize(math.erfc)(-x / 2**0.5) / 2, X)
case("gelu", lambda x: x * f.sigmoid((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3)), X, approximate=True)
case("hard_swish", lambda x: x * np.clip(x + 3, 0, 6) / 6, X * 2)
case("sigmoid", f.sigmoid, X)
case("softplus", lambda x: np.logaddexp(x, 0), X)
case("softplus", lambda x: np.logaddexp(x, 0), X * 100)
case("neg", np.negative, X)
case("rsqrt", lambda x: x**-0.5, POSITIVE)
for name in ("tanh", "square", "abs", "exp", "sin", "cos", "floor", "ceil", "round"):
    case(name, getattr(np, name), X)
for name in ("log", "sqrt"):
    case(name, getattr(np, name), POSITIVE)
case("round", np.round, np.float32([0.5, 1.5, 2.5, -0.5]))
case("floor", lambda x: x, WHOLE)
case("logical_not", np.logical_not, FLAGS)

SAME_IN_NUMPY = (
    "add",
    "minimum",
    "maximum",
    "mod",
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
)
BINARY = {name: getattr(np, name) for name in SAME_IN_NUMPY}
BINARY |= {"sub": np.subtract, "mul": np.multiply, "floor_div": np.floor_divide}
BINARY |= {"squared_difference": lambda a, b: (a - b) ** 2}
for name, formula in BINARY.items():
    case(name, formula, X, np.float32([0.713, -1.137, 1.531, -0.377, 1.913]))
    case(name, formula, WHOLE, DIVISORS)
    case(name, formula, WHOLE, 6)
case("sub", np.subtract, 1.0, X)
case("add", np.add, WHOLE.astype(np.int64) << 40, DIVISORS)
case("div", np.divide, X, POSITIVE)
case("div", lambda a, b: np.trunc(a / b).astype(int), WHOLE, DIVISORS)
case("power", np.power, POSITIVE, ROW)
case("power", np.power, X, 2)
case("power", np.power, WHOLE, abs(DIVISORS))
for name in ("logical_and", "logical_or"):
    case(name, getattr(np, name), FLAGS, OTHER_FLAGS)
case("select", np.where, FLAGS, X, ROW)
case("select", np.where, FLAGS, ~FLAGS, OTHER_FLAGS)
case("select", np.where, DIVISORS > 0, WHOLE, -1)

case("conv2d", lambda *a: f.conv(*a, pads=1), IMAGE, floats(5, 3, 3, 4), ROW, padding="same")
case(
    "conv2d",
    lambda *a: f.conv(*a, strides=2, pads=[(0, 1), (0, 1)]),
    IMAGE,
    floats(3, 3, 2, 4),
    strides=2,
    padding="same",
)
case("conv2d", lambda *a: f.conv(*a, pads=(1, 0)), IMAGE, floats(3, 2, 2, 4), padding="same_lower")
case("conv2d", lambda *a: f.conv(*a, dilations=(2, 3)), IMAGE, floats(6, 3, 2, 2), dilations=(2, 3), groups=2)
case("conv2d", lambda *a: f.conv(*a, pads=[(2, 2), (0, 3)]), IMAGE, floats(1, 1, 1, 4), padding=[2, (0, 3)])
case("conv3d", lambda *a: f.conv(*a, (1, 2, 1), 1), VOLUME, floats(5, 2, 3, 2, 3), ROW, strides=(1, 2, 1), padding=1)
for depth in (4, 8):
    operands = (IMAGE, floats(1, 3, 3, depth), floats(depth))
    case("depthwise_conv2d", lambda x, w, b: f.conv(x, w.swapaxes(0, 3), b, pads=1), *operands, padding="same")
for before, size, options in [
    (0, (13, 15), {}),
    (0, (12, 14), {"padding": "same"}),
    (1, (11, 13), {"padding": "same", "size": (11, 13)}),
    (1, (11, 13), {"padding": 1}),
    (0, (14, 16), {"size": (14, 16)}),
]:
    formula = lambda x, w, b, before=before, size=size: f.conv_transpose(x, w, 2, before, size) + b  # noqa: E731
    case("conv_transpose2d", formula, IMAGE, floats(5, 3, 3, 4), ROW, strides=2, **options)
case("fully_connected", lambda x, w, b: x @ w.T + b, X, floats(7, 5), floats(7))
case("fully_connected", lambda x, w: w @ x, ROW, floats(7, 5))
case("matmul", np.matmul, X, floats(5, 4))
case("matmul", np.matmul, floats(2, 1, 3, 5), floats(4, 5, 2))
case("matmul", np.matmul, ROW, floats(2, 5, 3))
case("matmul", np.matmul, ROW, ROW)
case("matmul", lambda a, b: np.einsum("bki,bjk->bij", a, b), X, floats(2, 4, 3), transpose_a=True, transpose_b=True)

POOLS = {"max": np.nanmax, "average": np.nanmean, "l2": lambda x, axes: np.nanmean(x * x, axes) ** 0.5}
for kind, combine in POOLS.items():
    for x, layout, options in [
        (IMAGE, ((2, 2), 2), {"window": 2}),
        (IMAGE, ((3, 3), 2, [(0, 1), (1, 1)]), {"window": 3, "strides": 2, "padding": "same"}),
        (IMAGE, ((3, 2), 2, (0, 1)), {"window": (3, 2), "strides": 2, "ceil_mode": True}),
        (IMAGE, ((2, 2), 2, [(1, 1), (1, 0)]), {"window": 2, "padding": 1, "ceil_mode": True}),
        (IMAGE, ((2, 2), 1, 0, np.nan, 2), {"window": 2, "strides": 1, "dilations": 2}),
        (VOLUME, ((2, 3, 2), 2, 1), {"window": (2, 3, 2), "strides": 2, "padding": 1}),
    ]:
        case(f"{kind}_pool{x.ndim - 2}d", lambda x, c=combine, layout=layout: f.pool(c, x, *layout), x, **options)
case("average_pool2d", lambda x: f.pool(np.mean, x, (3, 3), 3, 1, 0), IMAGE, window=3, padding=1, count_padding=True)

STATISTICS = (ROW, floats(5, low=0.5), floats(5), floats(5))
case("batch_norm", lambda x, mean, var, scale, shift: (x - mean) / (var + 1e-5) ** 0.5 * scale + shift, X, *STATISTICS)
case("batch_norm", lambda x, mean, var: (x - mean) / (var + 0.1) ** 0.5, X, *STATISTICS[:2], epsilon=0.1)
case("instance_norm", lambda x, scale, shift: f.normalize(x, (1, 2)) * scale + shift, IMAGE, floats(4), floats(4))
case("layer_norm", lambda x, scale, shift: f.normalize(x, -1) * scale + shift, X, ROW, floats(5))
case("layer_norm", lambda x: f.normalize(x, (0, 2)), X, axes=(-1, 0))
case("l2_norm", lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True), X)
case("l2_norm", lambda x: x, np.zeros((2, 3), np.float32))
case("local_response_norm", lambda x: x / (1 + f.neighbouring_squares(x, 1, 1)) ** 0.5, IMAGE, size=3)
case(
    "local_response_norm",
    lambda x: x / (2 + f.neighbouring_squares(x, 1, 2) / 4) ** 0.75,
    X,
    size=4,
    alpha=0.25,
    beta=0.75,
    bias=2,
)
case(
    "local_response_norm",
    lambda x: x / (1 + f.pool(np.nansum, x * x, (3, 3), 1, 1)) ** 0.5,
    IMAGE,
    size=3,
    across_channels=False,
)
case("softmax", lambda x: f.softmax(x, -1), X)
case("softmax", lambda x: f.softmax(x / 2, 1), X, axis=1, beta=0.5)
case("log_softmax", lambda x: np.log(f.softmax(x, 0)), X, axis=0)
for kind in ("sum", "mean", "product", "min", "max", "any", "all"):
    combine, x = getattr(np, kind.replace("product", "prod")), FLAGS if kind in ("any", "all") else X
    case("reduce", lambda x, c=combine: c(x, (0, 2)), x, kind=kind, axes=(-1, 0))
    case("reduce", lambda x, c=combine: c(x, keepdims=True), x, kind=kind, keepdims=True)
case("reduce", np.sum, WHOLE, kind="sum")
case("arg_min", lambda x: x.argmin(-1), X)
case("arg_max", lambda x: x.argmax(1)[:, None], X, axis=1, keepdims=True)
case("top_k", lambda x: (-np.sort(-x)[..., :2], np.argsort(-x, kind="stable")[..., :2]), X, k=2)
case("top_k", lambda x: (np.sort(x, 0)[:3], ints([1], [3], [5])), WHOLE.T, k=3, axis=0, largest=False)

case("reshape", lambda x: x.reshape(5, 6), X, shape=(5, -1))
case("transpose", lambda x: x.transpose(2, 0, 1), X, axes=(-1, 0, 1))
case("transpose", np.transpose, floats(2, 3, 1, 2, 3, 2))
case("concat", lambda parts: np.concatenate(parts, 1), [X, floats(2, 1, 5), floats(2, 0, 5)], axis=-2)
case("split", lambda x: np.split(x, 3, 1), X, sizes=3, axis=1)
case("split", lambda x: np.split(x, [1, 1, 3], 2), X, sizes=[1, 0, -1, 2], axis=-1)
case("stack", lambda parts: np.stack(parts, -1), [X, POSITIVE], axis=-1)
case("unstack", lambda x: list(x.swapaxes(0, 1)), X, axis=1)
case("slice", lambda x: x[1:, :2, 2:], X, begin=(1, 0, 2), size=(1, 2, -1))
for index, begin, end, options in [
    (np.s_[:, 2:0:-1, -4:9:2], (0, 2, -4), (2, 0, 9), {"strides": (1, -1, 2)}),
    (np.s_[:1, ::-1], (1, 0), (1, 0), {"strides": (1, -1), "begin_mask": 3, "end_mask": 2}),
    (np.s_[None, ..., -2], (0, 0, -2), (0, 0, 0), {"new_axis_mask": 1, "ellipsis_mask": 2, "shrink_axis_mask": 4}),
    (np.s_[1:1], (1,), (1,), {}),
]:
    case("strided_slice", lambda x, index=index: x[index], X, begin=begin, end=end, **options)
PADS = [(0, 0), (1, 2), (3, 0)]
case("pad", lambda x: np.pad(x, PADS, constant_values=0), X, pads=PADS)
case("pad", lambda x: np.pad(x[:, 1:], [(1, 0), (0, 2)], constant_values=9), WHOLE, pads=[(1, 0), (-1, 2)], value=9)
for mode in ("reflect", "symmetric", "edge", "wrap"):
    case("pad", lambda x, mode=mode: np.pad(x, PADS, mode), X, pads=PADS, mode=mode)
case("tile", lambda x: np.tile(x, (2, 1, 3)), X, repeats=(2, 1, 3))
case("tile", lambda x: np.tile(x, (2,) * 6), floats(1, 2, 1, 2, 2, 1), repeats=(2,) * 6)
case("broadcast_to", lambda x: np.broadcast_to(x, (2, 3, 4)), floats(3, 1), shape=(2, 3, 4))
case("reverse", lambda x: x[::-1, :, ::-1], X, axes=(0, -1))
case("gather", lambda x, i: x.take(i, 1), X, ints([2, 0], [-1, 1]), axis=1)
case("gather", lambda x, i: x[1], X, ints(1).reshape(()))
case("gather", lambda x, i: np.stack([x[0][:, i[0]], x[1][:, i[1]]]), X, ints([4, 0], [1, 1]), axis=2, batch_dims=1)
case("gather_nd", lambda x, i: x[tuple(i.T)], X, ints([1, 2], [0, 0], [1, 0]))
case("gather_nd", lambda x, i: x[[0, 1], [2, 1]], X, np.int64([[2], [1]]), batch_dims=1)
case("scatter_nd", f.scatter, X, ints([1, 2], [0, 0]), floats(2, 5))
case("scatter_nd", lambda *a: f.scatter(*a, np.add), X, ints([1], [1]), floats(2, 3, 5), combine="add")
case("channel_shuffle", lambda x: x[..., [0, 3, 1, 4, 2, 5]], floats(2, 3, 6), groups=2)
case(
    "space_to_batch",
    lambda x: f.space_to_batch(x, (2, 3), [(0, 0), (1, 1)]),
    IMAGE,
    block=(2, 3),
    pads=[(0, 0), (1, 1)],
)
case(
    "batch_to_space",
    lambda x: f.batch_to_space(x, (2, 3))[:, 1:, :-2],
    floats(12, 2, 2, 3),
    block=(2, 3),
    crops=[(1, 0), (0, 2)],
)
case(
    "space_to_depth",
    lambda x: np.concatenate([x[:, i::2, j::2] for i, j in np.ndindex(2, 2)], -1),
    floats(2, 4, 6, 3),
    block=2,
)
case("depth_to_space", lambda x: f.depth_to_space(x, 2), floats(2, 2, 3, 12), block=2)
case("depth_to_space", lambda x: f.depth_to_space(x, 2, True), floats(2, 2, 3, 12), block=2, order="channels_first")

HALF = Fraction(1, 2)
PLACES = {
    "half_pixel": lambda i, n, m: (i + HALF) * n / m - HALF,
    "asymmetric": lambda i, n, m: Fraction(i * n, m),
    "align_corners": lambda i, n, m: Fraction(i * (n - 1), m - 1),
}
PICKS = {"floor": math.floor, "ceil": math.ceil, "half_up": lambda at: math.floor(at + HALF)}
PICKS["half_down"] = lambda at: math.ceil(at - HALF)
for convention, place in PLACES.items():
    options = {"size": (11, 4), "convention": convention}
    case("resize", lambda x, place=place: f.resize(x, (11, 4), place), IMAGE, **options)
    for rounding, pick in PICKS.items():
        formula = lambda x, place=place, pick=pick: f.resize(x, (11, 4), place, pick)  # noqa: E731
        case("resize", formula, IMAGE, method="nearest", rounding=rounding, **options)

case("shape", lambda x: np.array(x.shape), X)
case("rank", lambda x: np.array(x.ndim), X)
case("cast", lambda x: x.astype(int), X * 9, dtype=np.int32)
case("cast", lambda x: x != 0, WHOLE, dtype=bool)
case("cast", lambda x: x.astype(np.float16), X, dtype="float16")
case("cast", lambda x: x.astype(float), FLAGS, dtype="float32")
case("fake_quantize", lambda x: np.clip(np.floor(x * 5 + 0.5), -5, 10) / 5, X, low=-1.05, high=1.95, bits=4)
case(
    "fake_quantize", lambda x: np.clip(np.floor(x * 2 + 0.5), 0, 2) / 2, X, low=0.5, high=1.5, bits=2, narrow_range=True
)


def _plain_lstm(x, hidden, cell, *parameters):
    return f.lstm(x, hidden, cell, *(dict(zip("ifgo", np.split(p, 4), strict=True)) for p in parameters))


case("lstm", _plain_lstm, X, floats(2, 4), floats(2, 4), floats(16, 5), floats(16, 4), floats(16))

DETECTOR = (floats(2, 40, 6), floats(2, 40, 4, low=0, high=1).round(2), floats(40, 4, low=0.2, high=0.8))
for limit, threshold, per_box, per_class in [(5, 0.3, 1, None), (30, 0.75, 2, None), (5, 0.3, 1, 100), (9, 0.95, 1, 2)]:
    settings = (limit, (0.4, np.float32(threshold)), per_box, per_class)
    case(
        "detection_postprocess",
        lambda boxes, scores, anchors, settings=settings: f.detect(boxes, scores[..., 1:], anchors, *settings),
        *DETECTOR,
        max_detections=limit,
        iou_threshold=0.4,
        score_threshold=threshold,
        classes=3,
        classes_per_detection=per_box,
        detections_per_class=per_class,
    )
