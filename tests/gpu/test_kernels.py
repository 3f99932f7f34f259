"""The templates on devices of other kinds than the one at hand. tests/kernels covers the operators' forms."""

import itertools
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import armrt
from armrt.gpu import expressions, lowering
from armrt.gpu.code import program_source
from armrt.gpu.traits import DOT_PRODUCTS, HALF_PROBE, KHRONOS_DOT_PRODUCT, Traits, dot_probe
from armrt.ir.graph import constant
from armrt.ir.primitives import Conv, MatMul, Pad, Pool, Reduce, elementwise
from armrt.ir.primitives.expression import call
from armrt.ir.tensor import FLOAT16, FLOAT32, INT8, UINT8
from armrt.passes.outputs import with_own_outputs
from support.engines import GPU_ENGINE, Tensor
from support.gpu_cases import CASES, LAYER_KINDS, MALI, POINTWISE, SAME, Case, executable, fake_device, launches

pytestmark = pytest.mark.gpu

_SUM = "a.s0 * b.s0 + a.s1 * b.s1 + a.s2 * b.s2 + a.s3 * b.s3"
EMULATED = f"""
int emulated_dot(char4 a, char4 b) {{ return {_SUM}; }}
#define arm_dot emulated_dot
#define arm_dot_acc(a, b, sum) (emulated_dot(a, b) + (sum))
#undef dot_4x8packed_ss_int
#define dot_4x8packed_ss_int(a, b) emulated_dot(as_char4(a), as_char4(b))
"""
DOT_EXTENSIONS = list(DOT_PRODUCTS)


@pytest.mark.parametrize("name", CASES)
def test_every_template_with_a_malis_limits(monkeypatch, name):
    fake_device(monkeypatch, **MALI)
    CASES[name]().check()


@pytest.mark.parametrize(("name", "precision"), [*((name, "fp32") for name in LAYER_KINDS), ("float_layers", "fp16")])
def test_the_largest_tiles_where_they_overhang(monkeypatch, name, precision):
    fake_device(monkeypatch, **MALI | {"busy_threads": 64, "largest_image": 600})  # some weights stay in buffers
    model = Case(partial(LAYER_KINDS[name], size=18)).check(1e-2 if precision == "fp16" else 2e-5, precision=precision)
    assert any(("4x4" if "int" in name else "7x4") in step.kernel for step in model.placement)


@pytest.mark.parametrize(("dtype", "quant"), [(FLOAT32, None), (INT8, armrt.Quant(0.03, 3))])
def test_a_sliding_window_meets_padding_at_any_place_in_its_tile(monkeypatch, dtype, quant):
    def windows(case):
        weights = case.weights(8, 3, 3, 1, dtype=dtype, quant=quant)
        for width, stride, gap, pads in itertools.product((5, 9, 16, 19), (1, 2), (1, 2), ((0, 1), (1, 1), (2, 3))):
            x = case.input(1, 5, width, 8, dtype=dtype, quant=quant)
            yield Conv((stride,) * 2, (gap,) * 2, (pads,) * 2, 8)(x, weights)
        for pads in ((1, 0), (0, 0), (0, 0), (0, 0)), ((0, 0), (0, 1), (2, 0), (0, 0)):
            for fill in (3 if quant else 0, 100):
                padded = Pad(pads)(x, constant(fill, dtype, quant))
                yield from (Conv(*POINTWISE, 8)(padded, weights), Pool(*POINTWISE, (2, 3), "max")(padded))

    fake_device(monkeypatch, **MALI | {"busy_threads": 1})
    sources = [launch.kernel.source for launch in launches(Case(windows).check())]
    assert any("last_corner" in source for source in sources) == bool(quant)


@pytest.mark.parametrize(("limit", "in_images"), [(0, 0), (8, 1), (16, 2)])
def test_weights_are_in_an_image_if_both_sides_fit(monkeypatch, limit, in_images):
    def products(case):
        for depth, columns in [(8, 32), (16, 61), (17, 4), (4, 65)]:
            yield MatMul()(case.input(3, depth), case.weights(depth, columns))

    fake_device(monkeypatch, **MALI | {"largest_image": limit})
    assert sum("image2d_t" in launch.kernel.source for launch in launches(Case(products).check())) == in_images


@pytest.mark.parametrize("limit", [64, 256])
def test_small_work_groups_and_copied_arrays(monkeypatch, limit):
    limits = {"largest_group": limit, "largest_extents": (limit,) * 3, "shares_memory": False}
    fake_device(monkeypatch, **MALI | limits)
    model = CASES["float_products"]().check()
    assert all(np.prod(x.pieces[0].group) <= limit for x in executable(model)._sessions[False]._launches)


def test_long_launches_are_cut(monkeypatch):
    fake_device(monkeypatch, **MALI)
    monkeypatch.setattr("armrt.gpu.launch.LONGEST_PIECE", 500)
    model = CASES["float_products"]().check()
    assert max(len(x.pieces) for x in executable(model)._sessions[False]._launches) > 10


def test_an_arena_larger_than_a_buffer_is_split(monkeypatch):
    def chain(case):
        x = case.input(16, 16)
        for _ in range(4):
            x = MatMul()(x, case.weights(16, 16))
        yield x

    fake_device(monkeypatch, largest_buffer=1024)
    arenas = executable(Case(chain).check())._program.layout.arenas
    assert [arena.nbytes for arena in arenas] == [1024, 1024]


@pytest.mark.parametrize("extension", DOT_EXTENSIONS)
def test_each_dot_product_by_emulation(monkeypatch, extension):
    device = fake_device(monkeypatch, **MALI)
    monkeypatch.setattr(device, "extensions", [extension])
    monkeypatch.setitem(DOT_PRODUCTS, extension, EMULATED + DOT_PRODUCTS[extension])
    model = CASES["quantized_products"]().check()
    assert any(DOT_PRODUCTS[extension] in launch.kernel.helpers for launch in launches(model))


@pytest.mark.parametrize("fault", ["#error", "#define DOT(a, b, sum) (sum)"])
def test_a_listed_extension_that_does_not_work_is_not_used(monkeypatch, fault):
    device = fake_device(monkeypatch, **MALI)
    monkeypatch.setattr(device, "extensions", DOT_EXTENSIONS[:1])
    monkeypatch.setitem(DOT_PRODUCTS, DOT_EXTENSIONS[0], fault)
    CASES["quantized_products"]().check()


@pytest.mark.parametrize("name", ["float_products", "images"])
def test_half_precision(name):
    case = CASES[name]()
    half, full = case.check(5e-3, precision="fp16").memory, case.check().memory
    assert name == "images" or half.weight_bytes < 0.6 * full.weight_bytes


def test_half_precision_keeps_sums_in_range():
    def mean_of_squares(x):
        return Reduce("mean", (0, 1))(elementwise(lambda a: a * a, x))

    assert GPU_ENGINE.run(mean_of_squares, np.full((64, 64), 8, np.float32), precision="fp16")[0] == 64


@pytest.mark.parametrize("channels", range(1, 10))
def test_few_input_channels(channels):
    weights = Tensor(np.ones((4, 3, 3, channels), np.float32), is_constant=True)
    (y,) = GPU_ENGINE.run(Conv(*SAME), np.ones((1, 3, 3, channels), np.float32), weights)
    assert (y[0, 1, 1] == 9 * channels).all()


@pytest.mark.parametrize(("dtype", "stored", "zero_point"), [(INT8, -128, 127), (UINT8, 255, 0)])
def test_integer_sums_are_exact_at_the_extremes(dtype, stored, zero_point):
    a, b = (Tensor(np.full(shape, stored, dtype), armrt.Quant(1, zero_point)) for shape in ((1, 32767), (32767, 1)))
    assert GPU_ENGINE.run(MatMul(), a, replace(b, is_constant=True))[0] == np.float32(255 * 255 * 32767)


def clang(source, *options):
    program = shutil.which("clang") or shutil.which("clang-19") or pytest.skip("clang is not installed")
    command = [program, "-x", "cl", "-cl-std=CL1.2", "-target", "spir", "-fsyntax-only", *options, "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("extension", [*DOT_PRODUCTS, None])
def test_clang_accepts_every_variant_with_halves_and_dot_products(extension):
    traits = Traits(largest_buffer=2**30, has_long=True, dot_product=extension, half_arithmetic=True, **MALI)
    kernels = []
    for name in ("float_products", "quantized_products"):
        tasks = lowering.lower(with_own_outputs(CASES[name]().graph), traits, half_storage=True).tasks
        kernels += [variant() for task in tasks for variant in task.variants]
    assert {"half", "int"} <= {word for kernel in kernels for word in kernel.label.split()}
    assert not any("restrict" in kernel.source for kernel in kernels if "half" in kernel.label)
    features = [f"-D{extension}", "-D__opencl_c_integer_dot_product_input_4x8bit_packed"] if extension else []
    for source in (program_source(kernels), HALF_PROBE, *([dot_probe(extension)] if extension else [])):
        clang(source, "-include", "opencl-c.h", *features)


UNDER_OCLGRIND = """
import sys, pytest
from support.gpu_cases import CASES, MALI, fake_device, executable
assert "Oclgrind" in fake_device(pytest.MonkeyPatch(), **MALI).handle.name
for case in CASES.values():
    case().check(cache_dir=sys.argv[1])
# Oclgrind would report that it has no halves.
pytest.MonkeyPatch().setattr("armrt.gpu.backend.HALF_PROBE", "kernel void probe(global int *answer) {}")
CASES["float_products"]().check(5e-3, precision="fp16", cache_dir=sys.argv[1])
"""


def test_oclgrind_reports_nothing(tmp_path):
    program, log = shutil.which("oclgrind") or pytest.skip("Oclgrind is not installed"), tmp_path / "log"
    driver = Path(program).parents[1] / "lib/oclgrind/liboclgrind-rt-icd.so"
    (tmp_path / "oclgrind.icd").write_text(str(driver))
    checks = {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_LOG": str(log)}
    places = {"OCL_ICD_VENDORS": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-c", UNDER_OCLGRIND, tmp_path]
    done = subprocess.run(command, env=os.environ | checks | places, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not done.stderr + log.read_text(), done.stderr + log.read_text()


@pytest.mark.parametrize("error", ["1.0000002f", "0.9999998f"])
def test_exact_quotients_and_roots_stay_exact_on_a_device_that_rounds_them_badly(monkeypatch, error):
    device = fake_device(monkeypatch, **MALI)
    monkeypatch.setattr(device, "_options", ["-w"])
    monkeypatch.setattr(
        expressions, "_REFINEMENT", expressions._REFINEMENT.replace("{estimate}", "{estimate} * " + error)
    )
    divisors, quotients = np.meshgrid(*[np.arange(1, 201, dtype=np.float32)] * 2)

    def build(a, b):
        whole = elementwise(lambda x, y: call("floor", x / y), a, b)
        return [whole, elementwise(lambda x: call("sqrt", x * x), b), Reduce("mean", (0,))(b)]

    got = GPU_ENGINE.run(build, divisors * quotients, divisors, backends="gpu")
    for array, wanted in zip(got, (quotients, divisors, divisors[:1]), strict=True):
        np.testing.assert_array_equal(array, wanted)
    a, b = np.array([[-0.0, 1, np.inf, 3, 0], [7, 0, 7, np.inf, 0]], np.float32)
    (special,) = GPU_ENGINE.run(lambda *values: elementwise(lambda x, y: x / y, *values), a, b, backends="gpu")
    np.testing.assert_array_equal(special, [0, np.inf, np.inf, 0, np.nan])
    assert np.signbit(special[0])


def test_the_khronos_dot_product_where_the_driver_has_it(monkeypatch):
    """rusticl does. It only emulates it, so armrt would not choose it."""
    device = fake_device(monkeypatch, **MALI)
    is_listed = KHRONOS_DOT_PRODUCT in device.handle.extensions.split()
    assert is_listed or device.handle.platform.name != "rusticl"
    if "llvmpipe" in device.handle.name:
        assert KHRONOS_DOT_PRODUCT not in device.extensions
    monkeypatch.setattr(device, "extensions", [KHRONOS_DOT_PRODUCT] * is_listed)
    model = CASES["quantized_products"]().check()
    assert any(DOT_PRODUCTS[KHRONOS_DOT_PRODUCT] in launch.kernel.helpers for launch in launches(model)) == is_listed


def test_long_functions_and_halves_as_a_scalar_driver_gets_them(monkeypatch):
    def build(case):
        x, y = case.input(3, 8), case.input(3, 8, dtype=FLOAT16)
        yield elementwise(lambda a, b: call("atan2", a, b) + call("erf", a), x, y, dtype=FLOAT16)

    device = fake_device(monkeypatch, **MALI)
    monkeypatch.setattr(device, "_options", ["-w"])
    monkeypatch.setattr(device, "_homes", {})
    Case(build).check()
