import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from armrt import Quant
from armrt.ir.primitives import Reinterpret, convert, elementwise
from armrt.ir.primitives.expression import PRIMITIVES, call, clamp, operand
from armrt.ir.tensor import BFLOAT16, BOOL, FLOAT16, FLOAT32, INT8, INT16, INT32, INT64, UINT8, UINT16
from armrt.passes import optimize
from support.engines import Engine, Tensor, graph_of

SPECIAL = [0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, 1e-4, 20, -20, 88.5, 100, -100, 1e9, np.inf, -np.inf, np.nan]
DOMAINS = {"real": ["float32", "float64"], "int": ["int"], "both": ["float32", "float64", "int"]}


def samples(kind, arity):
    rng = np.random.default_rng(arity)
    if kind == "int":
        return [rng.permutation(np.resize([0, 1, -1, 2, -3, 5, 7, -11], 67)) for _ in range(arity)]
    return [rng.permutation(np.r_[SPECIAL, rng.normal(0, 3, 203)]).astype(kind) for _ in range(arity)]


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, kind) for name, p in PRIMITIVES.items() for kind in DOMAINS[p.kinds]],
)
def test_primitive_matches_numpy_element_by_element(engine, name, kind):
    arrays = samples(kind, PRIMITIVES[name].arity)
    dtype = INT64 if name == "to_int" else None

    def build(*values):
        return elementwise(lambda *terms: call(name, *terms), *values, dtype=dtype)

    (got,) = engine.run(build, *arrays)
    with np.errstate(all="ignore"):
        want = np.asarray(PRIMITIVES[name].evaluate(*arrays)).astype(got.dtype)
    rtol = 1e-14 if kind == got.dtype.name == "float64" else 2e-6
    np.testing.assert_allclose(got, want, rtol=rtol, atol=1e-7 if name in ("sin", "cos") else 1e-37)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, y: x * call("sigmoid", x) + y,
        lambda x, y: x * call("sigmoid", x) * y,
        lambda x, y: y * (x * call("sigmoid", x)) - x * call("sigmoid", x),
        lambda x, y: x * clamp(x * (1 / 6) + 0.5, 0.0, 1.0),
        lambda x, y: (x + y) * 0.5 * (call("erf", (x + y) * 0.5**0.5) + 1),
        lambda x, y: clamp(x * y + x, -1.0, 2.0),
        lambda x, y: call("select", x < y, call("exp", x) - 1, x * y) / (call("abs", y) + 1),
    ],
)
def test_combined_expressions(engine, formula):
    x, y = np.random.default_rng(0).normal(0, 3, (2, 1237)).astype(np.float32)
    engine.check(lambda *values: elementwise(formula, *values), x, y)


@given(shapes=mutually_broadcastable_shapes(num_shapes=3, max_dims=5, max_side=5), length=st.sampled_from([1, 7, 41]))
def test_broadcasting(engine, shapes, length):
    rng = np.random.default_rng(0)
    stretched = [(*s[:-1], s[-1] * length) if s and s[-1] > 1 else s for s in shapes.input_shapes]
    x, y, z = (rng.normal(0, 9, shape).astype(t) for shape, t in zip(stretched, "fbe", strict=True))
    engine.check(lambda *values: elementwise(lambda a, b, c: a * b - c, *values), x, y, z)


@pytest.mark.parametrize("source", [FLOAT32, FLOAT16, INT8, UINT8, INT16, UINT16, INT32, INT64, BOOL], ids=str)
@pytest.mark.parametrize("target", [FLOAT32, FLOAT16, INT8, INT32, BOOL], ids=str)
def test_casts(engine, source, target):
    x = np.random.default_rng(0).uniform(0, 120, 37).astype(source)
    x[::5] = 0
    engine.check(lambda x: convert(x, target), x, tolerance=0)


@pytest.mark.parametrize("dtype", [INT8, UINT8, INT16, UINT16], ids=str)
def test_one_quantized_value_spreads_over_a_long_row(engine, dtype):
    x, scalar = np.arange(77, dtype=np.float32), Tensor(np.array(-3).astype(dtype), Quant(0.5, 1))
    engine.check(lambda *values: elementwise(lambda a, b: a + b, *values), x, scalar, tolerance=0)


def test_every_half_survives_a_round_trip_and_ties_go_to_even(engine):
    halves = np.arange(0, 2**16, 3, dtype=np.uint16).view(np.float16)
    (floats,) = engine.run(lambda x: convert(x, FLOAT32), halves)
    np.testing.assert_array_equal(floats, halves.astype(np.float32))
    between = (halves.astype(np.float32).view(np.uint32) + np.uint32(0x1000)).view(np.float32)
    (rounded,) = engine.run(lambda x: convert(x, FLOAT16), between)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(rounded, between.astype(np.float16))


def test_bfloat16_keeps_the_high_half_rounded(engine):
    x = np.array([1, 1 + 2**-8, 1 + 3 * 2**-8, -3e38, np.inf, np.nan], np.float32)
    (bits,) = engine.run(lambda x: Reinterpret(INT16)(convert(x, BFLOAT16)), x)
    assert bits.view(np.uint16).tolist() == [0x3F80, 0x3F80, 0x3F82, 0xFF62, 0x7F80, 0x7FC0]


@pytest.mark.parametrize("dtype", [INT8, UINT8, INT16, UINT16, INT32], ids=str)
@pytest.mark.parametrize("quant", [Quant(0.5, 3), Quant([0.5, 2, 0.1], [0, 1, 2], axis=0)], ids=str)
def test_quantize_and_dequantize(engine, dtype, quant):
    x = np.resize(np.array([0.25, 0.75, -0.25, 1, 3, 63.3, 1e5, -1e5], np.float32), (3, 11))
    (stored,) = engine.run(lambda x: convert(x, dtype, quant), x)
    scale, zero_point = quant.scale.reshape(-1, 1), quant.zero_point.reshape(-1, 1)
    limits = np.iinfo(dtype)
    np.testing.assert_array_equal(stored, np.clip(np.rint(x / scale) + zero_point, limits.min, limits.max))
    engine.check(lambda x: convert(x, FLOAT32), Tensor(stored, quant), tolerance=1e-7)


def test_a_fraction_is_true_when_it_chooses_between_integers(engine):
    x = np.float32([0.5, 0, -0.25, np.nan])
    (got,) = engine.run(lambda x: convert(convert(x, BOOL), INT32), x)
    assert got.tolist() == [1, 0, 1, 1]


@pytest.mark.parametrize("size", [1, 5, 1300])
def test_parts_that_are_the_same_for_every_element(engine, size):
    def formula(x, a, b):
        return call("select", x < a * b, call("exp", a) - b, x * (a + 1)) + call("exp", a)

    x = np.linspace(-3, 3, size, dtype=FLOAT32)
    engine.check(lambda *values: elementwise(formula, *values), x, np.float32(0.7), np.array([2], INT8))


@pytest.mark.parametrize("quant", [Quant(1), Quant(1, -100), Quant(0.5)])
@pytest.mark.parametrize("zero", [Tensor(np.array(201, UINT8), Quant(1, 128)), Tensor(np.array(2.75, FLOAT32))])
def test_quantizing_with_a_scale_and_zero_point_from_inputs(cpu_engine, quant, zero):
    def build(*values):
        return elementwise(lambda x, scale, at: call("round", x / scale) + at, *values, dtype=INT8, quant=quant)

    operands = np.r_[SPECIAL, np.arange(-300, 300) / 8].astype(FLOAT32), np.float32(0.25), zero
    np.testing.assert_array_equal(cpu_engine.run(build, *operands), Engine("reference").run(build, *operands))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32])
def test_casts_between_floats_and_integers_truncate_and_wrap(cpu_engine, dtype):
    powers = 2.0 ** np.arange(66)
    sizes = np.concatenate([powers, powers * 1.000001, powers * 0.9999999, powers * 1.7, [0.5, np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    (whole,) = cpu_engine.check(lambda a: convert(a, np.dtype(dtype)), x, tolerance=0)
    cpu_engine.check(lambda a: convert(a, np.dtype(np.float32)), whole, tolerance=0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16])
@pytest.mark.parametrize("scale", [1e-25, 0.0123, 1 / 255, 1, np.nextafter(np.float32(2), 0), 41, 1e25])
def test_quantizing_puts_ties_where_a_true_division_does(cpu_engine, dtype, scale):
    quant, limits = Quant(scale, 7), np.iinfo(dtype)
    ties = (np.linspace(limits.min - 9, limits.max + 2, 267).round() + 0.5).astype(np.float32) * quant.scale
    x = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), [np.inf, -np.inf, np.nan]])
    x = x.astype(np.float32)
    (got,) = cpu_engine.run(lambda a: convert(a, np.dtype(dtype), quant), x)
    want = np.nan_to_num(np.clip(np.rint(x / quant.scale) + 7, limits.min, limits.max), nan=limits.min)
    np.testing.assert_array_equal(got, want)


def test_a_mask_that_passes_between_maps_costs_no_passes_of_its_own(cpu_engine):
    def build(x):
        is_nan = elementwise(lambda a: 1 - call("equal", a, a), x, dtype=np.dtype(bool))
        return elementwise(lambda mask, a: call("select", mask, 0.0, a), is_nan, x)

    x = np.float32([1, np.nan, -np.inf, 0, 2] * 5)
    cpu_engine.check(build, x, tolerance=0)
    graph, _ = graph_of(build, x)
    optimize(graph)
    assert graph.outputs[0].op.expr is call("select", call("equal", operand(0), operand(0)), operand(0), 0.0)
