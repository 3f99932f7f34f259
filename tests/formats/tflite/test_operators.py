"""Each operator against LiteRT's reference kernels, over seeded shapes, scales and zero points."""

import struct

import numpy as np
import pytest

from armrt import InputError
from support.building import on_each_backend
from support.closeness import assert_close
from support.models import normal
from support.tflite_cases import check, in_form, load
from support.tflite_writer import Operator, Subgraph, Tensor, const, feed, litert, write

SEEDS = range(3)
FLOAT = "float32"
BYTES = "float32 int8 uint8"
REAL = "float32 int8 uint8 int16"
NUMBERS = "float32 int32"
ANY = "float32 int8 int32"
CASES = []


def case(names, forms, **limits):
    """Registers `describe(maker, name)` for each operator name and number format."""

    def register(describe):
        for name in names.split():
            for form in forms.split():
                label = f"{name}-{form}-{describe.__name__.strip('<>')}"
                CASES.append(pytest.param(name, describe, form, limits, id=label))
        return describe

    return register


def activation(t):
    return {"fused_activation_function": t.size(0, 3)}


def window(t, axes="hw", dilated=True):
    options = {"padding": t.size(0, 1), **{f"stride_{axis}": t.size(1, 3) for axis in axes}}
    return options | {f"dilation_{axis}_factor": t.size(1, 2) for axis in axes if dilated}


def image(t, channels=None):
    return t.x((t.size(1, 2), *t.shape(2, 7, 10), channels or t.size(1, 9)))


def axis_of(t, x):
    return t.size(-len(x.shape), len(x.shape) - 1)


def unary(low=-4.0, high=4.0, between=None, **options):
    return lambda t, name: Operator(name, [t.x(t.shape(3), low, high)], [t.y(between=between)], **options)


case("CEIL COS ELU FLOOR NEG ROUND SIGN SIN SQUARE RELU_0_TO_1", FLOAT)(unary())
case("ABS EXP", "float32 int8")(unary(-2, 2))
case("LOG RSQRT SQRT", "float32 int8")(unary(0.5, 9))
case("RELU RELU6 RELU_N1_TO_1 HARD_SWISH", BYTES)(unary(-8, 8))
case("LOGISTIC", REAL)(unary(between=(0, 1)))
case("TANH L2_NORMALIZATION", BYTES)(unary(between=(-1, 1)))
case("SOFTMAX", BYTES)(unary(between=(0, 1), beta=0.7))
case("LOG_SOFTMAX", BYTES)(unary(between=(-255 / 16, 1 / 16)))
# LiteRT computes these by interpolating in tables.
case("EXP", "int16", steps=4)(unary(-2, 2))
case("TANH", "int16", steps=4)(unary(between=(-1, 1)))
case("SOFTMAX", "int16", steps=4)(unary(between=(0, 1), beta=1.0))
case("LEAKY_RELU", REAL)(unary(alpha=0.3))
case("GELU", BYTES)(unary(approximate=False))
case("GELU", FLOAT)(unary(approximate=True))
case("FAKE_QUANT", FLOAT)(unary(min=-1.3, max=3.0, num_bits=6))


def broadcasting(t, low=-9.0, high=9.0):
    shape = t.shape(4)
    other = tuple(t.pick(1, size) for size in shape[t.size(0, 4) :])
    return t.x(shape, -9, 9), t.pick(t.x, t.constant)(other, low, high)


@case("ADD SUB MUL", "float32 int8 uint8 int16 int32 int64")
def fused_arithmetic(t, name):
    options = {} if name == "MUL" else {"pot_scale_int16": False}
    return Operator(name, broadcasting(t), [t.y()], **activation(t), **options)


case("DIV FLOOR_DIV FLOOR_MOD", NUMBERS)(lambda t, name: Operator(name, broadcasting(t, 1.5, 5), [t.y()]))
case("FLOOR_DIV FLOOR_MOD", NUMBERS)(lambda t, name: Operator(name, broadcasting(t, -5, -1.5), [t.y()]))
case("SQUARED_DIFFERENCE", ANY)(lambda t, name: Operator(name, broadcasting(t), [t.y()]))
case("PRELU", REAL)(lambda t, name: Operator(name, [image(t, 5), t.weights((1, 1, 5))], [t.y()]))
case("POW", NUMBERS)(lambda t, name: Operator(name, [t.x((3, 4), 1, 4), t.x((4,), 0, 4)], [t.y()]))
case("ATAN2", FLOAT)(lambda t, name: Operator(name, [t.x((3, 4)), t.x((3, 4))], [t.y()]))
case("BITWISE_XOR RIGHT_SHIFT", "int32")(lambda t, name: Operator(name, [t.x((9,), -99, 99), t.x((9,), 0, 5)], [t.y()]))
case("ADD_N", NUMBERS)(lambda t, name: Operator(name, [t.x((2, 3)) for _ in range(t.size(2, 4))], [t.y()]))


@case("MINIMUM MAXIMUM", ANY)
def extremum(t, name):
    a = t.x(t.shape(3))
    return Operator(name, [a, t.x(a.shape[1:], like=a)], [t.y(like=a)])


@case("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", ANY)
def comparison(t, name):
    a = t.x(t.shape(3))
    return Operator(name, [a, t.x(a.shape[1:], like=a)], [Tensor("bool")])


def flags(t, *shape):
    return feed(t.rng.random(shape) < 0.5)


case("LOGICAL_AND LOGICAL_OR", FLOAT)(lambda t, name: Operator(name, [flags(t, 4, 5), flags(t, 5)], [Tensor("bool")]))
case("LOGICAL_NOT", FLOAT)(lambda t, name: Operator(name, [flags(t, 4, 5)], [Tensor("bool")]))
case("WHERE", FLOAT)(lambda t, name: Operator(name, [flags(t, 4, 5)], [Tensor("int64")]))


@case("REDUCE_ANY REDUCE_ALL", FLOAT)
def reduced_flags(t, name):
    return Operator(name, [flags(t, 6, 2, 3), [1]], [Tensor("bool")], keep_dims=t.pick(True, False))


@case("SELECT SELECT_V2", ANY)
def select(t, name):
    a = t.x((3, 4, 3))
    return Operator(name, [t.pick(flags(t, 3), flags(t, 3, 4, 3)), a, t.x(a.shape, like=a)], [t.y(like=a)])


@case("CAST", ANY)
def cast(t, name):
    x = t.x((4, 5), 0, 100)
    return Operator(name, [x], [Tensor(t.pick("float32", "int32", "int64", "bool", "int16"))])


case("BITCAST", FLOAT)(lambda t, name: Operator(name, [t.x((4, 5))], [Tensor("int32")]))
case("BUCKETIZE", NUMBERS)(lambda t, name: Operator(name, [t.x((4, 5))], [Tensor("int32")], boundaries=[-1, 0.5, 2]))
case("DEQUANTIZE", "int8 uint8 int16")(
    lambda t, name: Operator(name if t.is_quantized else "ABS", [t.x((4, 5))], [Tensor()])
)


@case("QUANTIZE", "float32 int8 uint8")
def quantize(t, name):
    return Operator(name, [t.x((9, 9))], [t.pick(Tensor("int8", (), 0.03, -7), Tensor("uint8", (), 0.02, 140))])


# LiteRT quantizes a dynamic-range layer's input on the fly, to 8 bits. armrt need not.
HYBRID = {"tolerance": 0.03}


@case("CONV_2D", REAL)
@case("CONV_2D", "dynamic", **HYBRID)
def conv(t, name):
    groups = t.pick(1, 1, 2) if t.form != "dynamic" else 1
    weights = t.weights((groups * t.size(2, 9), *t.shape(2, 1, 3), t.size()), axis=0)
    x = image(t, weights.shape[3] * groups)
    return Operator(name, [x, weights, t.bias(weights.shape[0], x, weights)], [t.y()], **window(t), **activation(t))


@case("DEPTHWISE_CONV_2D", REAL)
@case("DEPTHWISE_CONV_2D", "dynamic", **HYBRID)
def depthwise(t, name):
    x, multiplier = image(t, t.size(2, 9)), t.size(1, 3)
    weights = t.weights((1, *t.shape(2, 1, 3), x.shape[3] * multiplier), axis=3)
    inputs = [x, weights, t.bias(weights.shape[3], x, weights)]
    return Operator(name, inputs, [t.y()], depth_multiplier=multiplier, **window(t), **activation(t))


@case("TRANSPOSE_CONV", REAL)
def transposed(t, name):
    options, taps, size = window(t, dilated=False), t.shape(2, 1, 4), t.shape(2, 5, 9)
    axes = zip(size, taps, (options["stride_h"], options["stride_w"]), strict=True)
    space = [(length - (count if options["padding"] else 1)) // stride + 1 for length, count, stride in axes]
    x = t.x((2, *space, t.size()))
    weights = t.weights((t.size(2, 6), *taps, x.shape[3]), axis=0)
    inputs = [[2, *size, weights.shape[0]], weights, x, t.bias(weights.shape[0], x, weights)]
    return Operator(name, inputs, [t.y()], **options, **activation(t))


@case("CONV_3D", FLOAT)
def conv_3d(t, name):
    inputs = [t.x((2, *t.shape(3, 5, 7), 3)), t.weights((*t.shape(3, 1, 3), 3, 4)), t.constant((4,))]
    return Operator(name, inputs, [t.y()], **window(t, "dhw"), **activation(t))


@case("CONV_3D_TRANSPOSE", FLOAT)
def transposed_3d(t, name):
    inputs = [[1, 6, 4, 5, 2], t.weights((*t.shape(3, 1, 3), 2, 3)), t.x((1, 3, 4, 2, 3)), t.constant((2,))]
    return Operator(name, inputs, [t.y()], stride_d=2, stride_h=1, stride_w=3)


@case("AVERAGE_POOL_2D MAX_POOL_2D", REAL)
@case("L2_POOL_2D", FLOAT)
def pool(t, name):
    x, size = image(t), {"filter_height": t.size(1, 4), "filter_width": t.size(1, 4)}
    return Operator(name, [x], [t.y(like=x)], **size, **window(t, dilated=False), **activation(t))


@case("FULLY_CONNECTED", REAL)
@case("FULLY_CONNECTED", "dynamic", **HYBRID)
def fully_connected(t, name):
    x = t.x((*t.shape(2), t.size(1, 70)))
    weights = t.weights((t.size(2, 20), x.shape[2]), axis=t.pick(0, None))
    bias = t.pick(t.bias(weights.shape[0], x, weights), None)
    return Operator(name, [x, weights, bias], [t.y()], keep_num_dims=t.pick(True, False), **activation(t))


@case("BATCH_MATMUL", "float32 int8 int16")
def batch_matmul(t, name):
    (rows, depth, columns), adj_x, adj_y = t.shape(3, 1, 9), t.pick(True, False), t.pick(True, False)
    a, b = t.x((2, 1, *[rows, depth][:: 1 - 2 * adj_x])), t.x((3, *[depth, columns][:: 1 - 2 * adj_y]))
    return Operator(name, [a, b], [t.y()], adj_x=adj_x, adj_y=adj_y)


def resized(**options):
    def resize(t, name):
        x = image(t)
        return Operator(name, [x, t.shape(2, 1, 17)], [t.y(like=x)], **options)

    return resize


for convention in ({"align_corners": False}, {"align_corners": True}, {"half_pixel_centers": True}):
    case("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", BYTES)(resized(**convention))


@case("MEAN SUM", "float32 int8 uint8 int16 int32")
@case("REDUCE_MAX REDUCE_MIN", ANY)
@case("REDUCE_PROD", NUMBERS)
def reduce(t, name):
    x = t.x(t.shape(4, 1, 3), -3, 3)
    y = t.y(like=x if name in ("REDUCE_MAX", "REDUCE_MIN") else None)
    return Operator(name, [x, [axis_of(t, x), axis_of(t, x)]], [y], keep_dims=t.pick(True, False))


@case("ARG_MAX ARG_MIN", ANY)
def arg_reduce(t, name):
    x, (dtype, code) = t.x(t.shape(3)), t.pick(("int32", 2), ("int64", 4))
    return Operator(name, [x, [axis_of(t, x)]], [Tensor(dtype)], output_type=code)


@case("TOPK_V2", ANY)
def top_k(t, name):
    x = t.x((3, 11))
    return Operator(name, [x, t.size(1, 11)], [t.y(like=x), Tensor("int32")])


@case("CUMSUM", NUMBERS)
def cumsum(t, name):
    x = t.x(t.shape(3))
    return Operator(name, [x, axis_of(t, x)], [t.y()], exclusive=t.pick(True, False), reverse=t.pick(True, False))


# LiteRT's reference kernel leaves the last channel out of the window, unlike its usual one and TensorFlow.
@case("LOCAL_RESPONSE_NORMALIZATION", FLOAT, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")
def local_response(t, name):
    return Operator(name, [image(t)], [t.y()], radius=t.size(0, 9), bias=1.5, alpha=0.2, beta=0.75)


def moved(shape, *operands, outputs=1, **options):
    """An operator whose outputs are elements of its first input."""

    def movement(t, name):
        x = t.x(shape)
        return Operator(name, [x, *operands], [t.y(like=x) for _ in range(outputs)], **options)

    return movement


INDICES = feed(np.array([[2, 0], [1, 1]], "int32"))
case("RESHAPE", ANY)(moved((2, 3, 4), [4, -1]))
case("RESHAPE", ANY)(moved((2, 3, 4), new_shape=[6, 2, 2]))
case("RESHAPE", FLOAT)(moved((1, 1), new_shape=[0]))
case("RESHAPE", FLOAT)(moved((2, 3, 4), feed(np.array([3, 8], "int32"))))
case("SQUEEZE", ANY)(moved((1, 3, 1, 2), squeeze_dims=[-2]))
case("SQUEEZE ZEROS_LIKE", FLOAT)(moved((1, 3, 1, 2)))
case("EXPAND_DIMS", ANY)(moved((3, 2), -2))
case("TRANSPOSE", ANY)(moved((2, 3, 4, 5, 2), [3, 0, 4, 2, 1]))
case("TILE", ANY)(moved((2, 3, 1), [2, 1, 3]))
case("BROADCAST_TO", ANY)(moved((3, 1), [2, 3, 4]))
case("REVERSE_V2", ANY)(moved((2, 3, 4), [1]))
case("REVERSE_SEQUENCE", FLOAT)(moved((4, 2, 3), feed(np.array([3, 1, 4], "int32")), seq_dim=0, batch_dim=2))
case("REVERSE_SEQUENCE", FLOAT)(moved((2, 3, 4), [3, 2], seq_dim=2, batch_dim=0))
case("SLICE", ANY)(moved((3, 4, 5), [1, 0, 2], [2, -1, 2]))
case("PAD", REAL)(moved((2, 3, 4, 2), [[0, 1], [2, 0], [1, 1], [0, 3]]))
case("PADV2", FLOAT)(moved((2, 3), [[0, 1], [2, 0]], 1.5))
case("MIRROR_PAD", ANY)(moved((3, 4), [[2, 1], [0, 3]], mode=0))
case("MIRROR_PAD", ANY)(moved((3, 4), [[3, 1], [0, 4]], mode=1))
case("SPACE_TO_DEPTH DEPTH_TO_SPACE", ANY)(moved((2, 4, 6, 8), block_size=2))
case("SPACE_TO_BATCH_ND", ANY)(moved((2, 5, 4, 3), [2, 3], [[1, 0], [0, 2]]))
case("BATCH_TO_SPACE_ND", ANY)(moved((12, 3, 2, 3), [2, 3], [[1, 0], [0, 2]]))
case("SPLIT_V", ANY)(moved((3, 7), [2, -1, 1], 1, outputs=3, num_splits=3))
case("UNPACK", ANY)(moved((2, 3, 4), outputs=3, num=3, axis=-2))
case("GATHER", ANY)(moved((2, 3, 4), INDICES, axis=1))
case("GATHER", ANY)(moved((2, 5, 3, 2), INDICES, axis=2, batch_dims=1))
case("GATHER_ND", ANY)(moved((3, 2, 4), INDICES))
case("SEGMENT_SUM", NUMBERS)(moved((4, 3), [0, 0, 1, 2]))
case("MATRIX_DIAG", NUMBERS)(moved((2, 3)))
case("MATRIX_SET_DIAG", FLOAT)(moved((2, 3, 4), np.arange(6, dtype="float32").reshape(2, 3)))
case("DYNAMIC_UPDATE_SLICE", FLOAT)(moved((4, 5, 2), np.ones((2, 3, 2), "float32"), feed(np.array([1, 9, 0], "int32"))))
case("UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_MAX", NUMBERS)(
    moved((4, 3), feed(np.array([2, -1, 0, 2], "int32")), 4)
)
for masks in (
    {"begin_mask": 1, "end_mask": 4},
    {"shrink_axis_mask": 1},
    {"new_axis_mask": 2, "begin_mask": 4},
    {"ellipsis_mask": 1, "shrink_axis_mask": 2},
):
    case("STRIDED_SLICE", ANY)(moved((4, 5, 6, 5), [1, -4, 4], [3, 9, 0], [1, 2, -2], **masks))
case("STRIDED_SLICE", FLOAT)(moved((5, 6), [1, 2], [3, 2], [1, 1], offset=True))


@case("SPLIT", ANY)
def split(t, name):
    x = t.x((2, 6, 3))
    return Operator(name, [-2, x], [t.y(like=x) for _ in range(3)], num_splits=3)


@case("CONCATENATION", "float32 int8 uint8 int32")
def concatenation(t, name):
    first = t.x((2, 3, 4))
    like = None if t.form == "uint8" else first  # LiteRT rescales only this type
    return Operator(name, [first, t.x((2, 1, 4), -7, 2, like), t.constant((2, 2, 4), like=like)], [t.y(like)], axis=-2)


@case("PACK", ANY)
def pack(t, name):
    x = t.x((2, 3))
    return Operator(name, [x, t.x(x.shape, like=x)], [t.y(like=x)], values_count=2, axis=t.size(-3, 2))


case("SHAPE", FLOAT)(lambda t, name: Operator(name, [t.x(t.shape(3))], [Tensor("int64")], out_type=4))
case("RANK", FLOAT)(lambda t, name: Operator(name, [t.x(t.shape(3))], [Tensor("int32")]))
case("FILL", NUMBERS)(lambda t, name: Operator(name, [[2, 3], t.x(())], [t.y()]))
case("RANGE", NUMBERS)(lambda t, name: Operator(name, [t.x((), -9, 0), t.x((), 5, 9), t.x((), 1, 3)], [t.y()]))
case("BROADCAST_ARGS", "int32")(lambda t, name: Operator(name, [feed(np.int32([3, 1])), [2, 1, 4]], [t.y()]))
case("SCATTER_ND", NUMBERS)(
    lambda t, name: Operator(name, [feed(np.int32([[1], [3], [1]])), t.x((3, 2)), [4, 2]], [t.y()])
)
case("ONE_HOT", NUMBERS)(lambda t, name: Operator(name, [INDICES, 2, t.x(()), t.x(())], [t.y()], axis=t.size(-1, 1)))
case("EMBEDDING_LOOKUP", "float32 dynamic")(
    lambda t, name: Operator(name, [feed(np.int32([4, 0, 4])), t.weights((5, 3), t.pick(0, None))], [t.y()])
)
case("SPARSE_TO_DENSE", NUMBERS)(
    lambda t, name: Operator(name, [INDICES, [3, 4], t.x((2,)), t.x(())], [t.y()], validate_indices=False)
)


@on_each_backend
@pytest.mark.parametrize(("name", "describe", "form", "limits"), CASES)
def test_operator_agrees_with_litert(name, describe, form, limits, backend):
    for seed in SEEDS[: 1 if describe.__name__ == "movement" else None]:
        check(in_form(lambda t: describe(t, name), form, seed), backend=backend, **limits)


@on_each_backend
@pytest.mark.parametrize(("dtype", "weight", "weight_zero"), [("int8", -128, 0), ("uint8", 0, 255), ("uint8", 255, 0)])
@pytest.mark.parametrize("name", ["FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"])
def test_long_sums_of_extreme_values_are_exact(name, dtype, weight, weight_zero, backend):
    shape, limits = (
        {"FULLY_CONNECTED": (2, 9000), "CONV_2D": (2, 3, 3, 1000)}.get(name, (1, 31, 31, 2)),
        np.iinfo(dtype),
    )
    terms = 961 if name == "DEPTHWISE_CONV_2D" else 9000
    options = {} if name == "FULLY_CONNECTED" else {"padding": 1, "stride_h": 1, "stride_w": 1}
    for stored, zero_point in ((limits.min, limits.max), (limits.max, limits.min)):
        x, weights = (
            feed(np.full(shape, stored, dtype), 0.5, zero_point),
            const(np.full(shape, weight, dtype), 0.25, weight_zero),
        )
        y = Tensor(dtype, (), terms * 255 * abs(weight - weight_zero) / 8 / 100, limits.min + 128)
        check(Operator(name, [x, weights, const(np.int32([5, -5]), 0.125)], [y], **options), backend=backend)


@on_each_backend
@pytest.mark.parametrize("lengths", [(1, 16), (4, 8), (2, 4)])
@pytest.mark.parametrize("name", ["COMPLEX_ABS", "REAL", "IMAG"])
def test_spectra_pass_through_a_reshape(name, lengths, backend):
    signal = feed(np.random.default_rng(0).normal(size=(3, 3, 7)).astype("float32"))
    spectrum, flat = Tensor("complex64"), Tensor("complex64")
    steps = Operator("RFFT2D", [signal, lengths], [spectrum]), Operator("RESHAPE", [spectrum, [3, -1]], [flat])
    check(Subgraph(*steps, Operator(name, [flat], [Tensor()])), backend=backend)


@on_each_backend
@pytest.mark.parametrize(
    ("padding", "taps", "strides"), [(1, (2, 2), (2, 2)), (1, (4, 3), (2, 1)), (2, (3, 2), (2, 3))]
)
def test_mediapipe_transposed_convolution_is_the_built_in_one(padding, taps, strides, backend):
    rng = np.random.default_rng(0)
    x, weights, bias = (rng.normal(size=shape).astype("float32") for shape in [(1, 4, 6, 3), (2, *taps, 3), (2,)])
    size = [n * step if padding == 1 else (n - 1) * step + k for n, k, step in zip((4, 6), taps, strides, strict=True)]
    options = {"padding": padding - 1, "stride_h": strides[0], "stride_w": strides[1]}
    built_in = Operator("TRANSPOSE_CONV", [[1, *size, 2], weights, feed(x), bias], [Tensor()], **options)
    packed = struct.pack("<3i", padding, *strides[::-1])
    custom = Operator("Convolution2DTransposeBias", [feed(x), weights, bias], [Tensor()], custom=packed)
    assert_close(load(write(custom), backend)(x), *litert(write(built_in))(x))


@on_each_backend
def test_one_program_updates_a_cache_of_any_length(backend):
    def updating(cache, steps, start):
        shape = (1, -1, 2, 3)
        inputs = feed(normal(1, cache, 2, 3), shape=shape), feed(normal(1, steps, 2, 3), shape=shape)
        return Subgraph(Operator("DYNAMIC_UPDATE_SLICE", [*inputs, feed(np.int32([0, start, 0, 0]))], [Tensor()]))

    model = load(write(updating(4, 1, 0)), backend)
    for cache, steps, start, place in [(8, 3, 0, 0), (8, 1, 3, 3), (16, 2, 15, 14), (5, 5, 1, 0), (6, 1, -2, 0)]:
        x, update, starts = updating(cache, steps, start).samples
        want = x.copy()
        want[:, place : place + steps] = update
        np.testing.assert_array_equal(model(x, update, starts), want)
    assert len(model._blueprint.variants) == 1
    with pytest.raises(InputError, match="does not fit"):
        model(*updating(2, 3, 0).samples)
