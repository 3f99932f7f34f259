"""Caching, tuning, and failures."""

import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest

import armrt
from armrt import ops
from armrt.errors import OutOfMemoryError
from armrt.gpu import tuner
from armrt.gpu.cache import DeviceCache
from armrt.gpu.device import open_device
from armrt.ir.primitives import Conv, Gather
from armrt.runtime.writable_cache import WritableCache
from support.gpu_cases import MALI, SAME, Case, fake_device, launches

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def the_cache_is_on(monkeypatch):
    monkeypatch.delenv("ARMRT_CACHE_MIB")


@pytest.fixture
def case():
    return Case(lambda case: [Conv(*SAME)(case.input(1, 2, 2, 16), case.weights(4, 3, 3, 16))])


@pytest.fixture
def sources(monkeypatch):
    """The sources that reach the driver. Each load meets the device as a new process would."""
    seen, real = [], cl.Program

    def program(context, *arguments):
        seen.extend(argument for argument in arguments if isinstance(argument, str))
        return real(context, *arguments)

    monkeypatch.setattr(cl, "Program", program)
    monkeypatch.setattr("armrt.gpu.device.open_device", open_device.__wrapped__)
    return seen


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_second_load_compiles_nothing(case, sources, tmp_path):
    case.check(5e-3, precision="fp16", cache_dir=tmp_path)
    assert sources
    sources.clear()
    case.check(5e-3, precision="fp16", cache_dir=tmp_path)
    assert not sources


@pytest.mark.parametrize("traits", [{}, MALI], ids=["this device", "a Mali"])
def test_a_new_shape_builds_no_kernel(monkeypatch, traits):
    fake_device(monkeypatch, **traits)
    graph, rng = armrt.Graph(), np.random.default_rng(0)
    x = graph.input("x", (None, None, None, 3))
    x = ops.relu(ops.conv2d(x, rng.normal(size=(32, 3, 3, 3)).astype(np.float32), strides=2, padding="same"))
    y = ops.conv2d(x, rng.normal(size=(32, 3, 3, 1)).astype(np.float32), groups=32, padding="same")
    graph.output(x := ops.add(x, ops.conv2d(y, rng.normal(size=(32, 1, 1, 32)).astype(np.float32))))
    graph.output(ops.softmax(ops.max_pool2d(x, 2)))
    model, reference = (armrt.compile(graph, backends=name) for name in ("gpu", "reference"))
    for shape in [(1, 16, 16, 3), (1, 9, 31, 3), (3, 6, 5, 3), (2, 64, 48, 3)]:
        image = rng.normal(size=shape).astype(np.float32)
        for got, wanted in zip(model(image), reference(image), strict=True):
            np.testing.assert_allclose(got, wanted, 1e-3, 1e-3)
        monkeypatch.setattr(cl, "Program", lambda *arguments: pytest.fail("a kernel was built"))


def test_a_batch_or_a_short_length_builds_no_kernel_after_a_product_with_scales(monkeypatch):
    fake_device(monkeypatch, **MALI)
    graph = armrt.Graph()
    x = graph.input("x", (None, None, 8))
    graph.output(ops.mul(ops.matmul(x, np.eye(8, dtype=np.float32)), graph.input("scale", (8,))))
    graph.output(ops.neg(graph.input("mask", (None, None))))
    model = armrt.compile(graph, backends="gpu")
    for batch, length in [(1, 17), (2, 9), (1, 3), (1, 2)]:
        x = np.ones((batch, length, 8), np.float32)
        product, _ = model(x, 3 * x[0, 0], x[..., 0])
        assert (product == 3).all()
        monkeypatch.setattr(cl, "Program", lambda *arguments: pytest.fail("a kernel was built"))


def test_only_the_kernels_that_are_missing_are_built(case, sources, tmp_path):
    case.check(cache_dir=tmp_path)
    case.graph.output(ops.softmax(case.input(4, 4)))
    sources.clear()
    case.check(cache_dir=tmp_path)
    assert [("softmax" in source, "gemm" in source) for source in sources] == [(True, False)]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[::-1]])
def test_a_damaged_cache_is_rebuilt(case, sources, tmp_path, damage):
    case.check(tune="quick", cache_dir=tmp_path)
    for path in files(tmp_path):
        path.chmod(0o600)
        path.write_bytes(damage(path.read_bytes()))
    case.check(cache_dir=tmp_path)
    sources.clear()
    case.check(cache_dir=tmp_path)
    assert not sources


def test_kernels_are_private_and_those_that_others_could_have_written_are_ignored(case, sources, tmp_path):
    case.check(cache_dir=tmp_path)
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*"))
    max(files(tmp_path), key=lambda path: path.stat().st_size).chmod(0o666)
    sources.clear()
    case.check(cache_dir=tmp_path)
    assert sources


def test_kernels_count_towards_the_limit_and_the_least_recently_used_go(case, sources, monkeypatch, tmp_path):
    monkeypatch.setenv("ARMRT_CACHE_MIB", "1")
    store, other = WritableCache(str(tmp_path)), DeviceCache(str(tmp_path), "another device")
    other.write("old", bytes(2**20 - 100))
    case.check(cache_dir=tmp_path)
    assert other.read("old") is None
    assert store.size() == sum(path.stat().st_size for path in files(tmp_path) if path.name != "key") > 0
    store.write(b"a CPU's program", store.key(), [bytes(2**20 - 100)])
    assert store.size() <= 2**20
    sources.clear()
    case.check(cache_dir=tmp_path)
    assert sources


@pytest.mark.parametrize("switch", ["variable", "option"])
def test_a_cache_that_is_off_is_left_alone(case, sources, monkeypatch, tmp_path, switch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    if switch == "variable":
        monkeypatch.setenv("ARMRT_CACHE_MIB", "0")
    case.check(tune="quick", cache_dir=None if switch == "variable" else False)
    assert not list(tmp_path.iterdir())


def test_a_binary_that_the_driver_rejects_is_replaced(case, sources, monkeypatch, tmp_path):
    real = DeviceCache.write
    with monkeypatch.context() as patch:
        patch.setattr(DeviceCache, "write", lambda self, name, x: real(self, name, x if name == "notes" else bytes(99)))
        case.check(cache_dir=tmp_path)
    for is_built in (True, False):
        sources.clear()
        case.check(cache_dir=tmp_path)
        assert bool(sources) == is_built


def test_notes_of_two_processes_add_up_and_the_oldest_go(monkeypatch, tmp_path):
    monkeypatch.setattr("armrt.gpu.cache._MOST_NOTES", 3)
    first, second = (DeviceCache(str(tmp_path), "device") for _ in range(2))
    first.add_notes({"a": 1, "b": 2})
    second.add_notes({"c": 3, "d": 4})
    assert list(map(DeviceCache(str(tmp_path), "device").note, "abcd")) == [None, 2, 3, 4]


def test_a_cache_that_cannot_be_written_warns_once(case, sources, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="cannot be cached") as caught:
        case.check(tune="quick", cache_dir=tmp_path / "file")
    assert len(caught) == 1


@pytest.mark.parametrize("fault", ["no memory", "no compiler"])
def test_a_probe_that_could_not_be_tried_is_tried_again(monkeypatch, tmp_path, fault):
    device, probe = fake_device(monkeypatch), "kernel void probe(global int *answer) { *answer += 1; }"
    cache, buffer, program = DeviceCache(str(tmp_path), "device"), cl.Buffer, cl.Program
    with monkeypatch.context() as patch:
        if fault == "no memory":
            patch.setattr(cl, "Buffer", lambda context, flags, hostbuf: buffer(context, 0, 0))
        else:
            patch.setattr(cl, "Program", lambda context, source: program(context, "#error"))
        with pytest.warns(UserWarning, match="could not be tried"):
            assert not device.passes(probe, cache)
    assert device.passes(probe, cache)


@pytest.mark.parametrize("probe", ["#error", "kernel void probe(global int *answer) { *answer = 2; }"])
def test_a_verdict_on_the_probe_itself_is_kept(sources, monkeypatch, tmp_path, probe):
    device, cache = fake_device(monkeypatch), DeviceCache(str(tmp_path), "device")
    assert not device.passes(probe, cache)
    sources.clear()
    assert not device.passes(probe, cache)
    assert not sources


WITHOUT_A_HOME = """
import os, armrt
graph = armrt.Graph()
graph.output(armrt.ops.relu(graph.input("x", (2,))))
print(armrt.compile(graph, backends="gpu")([-1, 2]), os.environ.get("PYOPENCL_NO_CACHE"))
"""


def test_a_home_folder_that_cannot_be_written(tmp_path):
    settings = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "PYOPENCL"))}
    settings |= {"HOME": f"{__file__}/none", "POCL_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", WITHOUT_A_HOME], env=settings, capture_output=True, text=True)
    assert done.stdout == "[0. 2.] None\n", done.stderr


def test_tuning_picks_the_fastest_and_later_loads_keep_it(case, sources, monkeypatch, tmp_path):
    real, timed = tuner._time, []

    def favouring_single_rows(workspace, launch):
        timed.append(launch)
        return real(workspace, launch) * (1e-6 if "1x4" in launch.kernel.label else 1)

    monkeypatch.setattr(tuner, "_time", favouring_single_rows)
    assert "1x4" not in case.check(tune="quick", cache_dir=tmp_path).placement[0].kernel
    tuned = case.check(tune="full", cache_dir=tmp_path)
    assert "1x4" in tuned.placement[0].kernel
    timed.clear()
    sources.clear()
    for level in ("off", "quick", "full"):
        assert launches(case.check(tune=level, cache_dir=tmp_path))[0].wish == launches(tuned)[0].wish
    assert timed == sources == []


def test_a_failed_build_leaves_the_process_usable(case, sources, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr("armrt.gpu.device.program_source", lambda kernels: "#error out of order")
        with pytest.raises(armrt.DeviceError, match=r"(?s)building the model failed.*out of order"):
            case.check(cache_dir=tmp_path)
    case.check(cache_dir=tmp_path)


def test_a_failed_allocation_leaves_the_model_usable(case, monkeypatch):
    model, real = armrt.compile(case.graph, backends="gpu"), cl.Buffer
    with monkeypatch.context() as patch:
        patch.setattr(cl, "Buffer", lambda context, flags, size: real(context, flags, 0))
        with pytest.raises(armrt.DeviceError, match="no room"):
            model(*case.arrays)
    np.testing.assert_array_equal(model(*case.arrays), case.check()(*case.arrays))


def test_a_model_over_its_memory_limit_is_refused_before_it_takes_any(case, sources, monkeypatch):
    monkeypatch.setattr(cl, "Buffer", lambda *arguments, **options: pytest.fail("a buffer was allocated"))
    monkeypatch.setattr("armrt.gpu.device.Device.passes", lambda *arguments: False)
    with pytest.raises(OutOfMemoryError, match="memory_limit is 2,000"):
        armrt.compile(case.graph, backends="gpu", memory_limit=2000)
    assert not sources


@pytest.fixture
def held(monkeypatch):
    """Gives the bytes of all buffers that are alive."""
    alive = weakref.WeakSet()

    class Buffer(cl.Buffer):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            alive.add(self)

    monkeypatch.setattr(cl, "Buffer", Buffer)
    return lambda: sum(buffer.size for buffer in alive)


def with_a_mask(x):
    """The mask follows from the length alone, and is far larger than the input, the output and the arena."""
    steps = ops.cast(ops.arange(0, ops.gather(ops.shape(x), 1), 1), np.float32)
    return ops.matmul(x, ops.minimum(ops.reshape(steps, (-1, 1)), steps))


@pytest.mark.parametrize(("layer", "length"), [(ops.relu, 50_000), (with_a_mask, 240)])
def test_the_memory_limit_holds_over_many_shapes(monkeypatch, held, layer, length):
    fake_device(monkeypatch, largest_image=0)
    graph = armrt.Graph()
    graph.output(layer(graph.input("x", (1, None))))
    model = armrt.compile(graph, backends="gpu", memory_limit=10**6)
    reference = armrt.compile(graph, backends="reference")
    for size in [*range(length, length + 80, 8), length]:
        x = np.ones((1, size), np.float32)
        np.testing.assert_array_equal(model(x), reference(x))
        assert 200_000 < held() <= 10**6
    with pytest.raises(OutOfMemoryError, match="memory_limit is 1,000,000"):
        model(np.ones((1, 3 * length), np.float32))
    np.testing.assert_array_equal(model(x), reference(x))


def test_a_profile_times_each_launch_and_has_the_memory_plan():
    def two_layers(case):
        hidden = Conv(*SAME)(case.input(1, 2, 2, 16), case.weights(16, 3, 3, 16))
        yield Conv(*SAME)(hidden, case.weights(16, 3, 3, 16))

    case = Case(two_layers)
    profile = case.check().profile(*case.arrays, runs=2)
    assert [(step.backend, step.seconds > 0) for step in profile.steps] == [("gpu", True)] * 2
    assert profile._blocks == [(0, 1, 0, 2 * 2 * 16 * 4)]


def test_a_bad_index_fails_only_its_own_run():
    model = Case(lambda case: [Gather(0)(case.input(3), case.given(np.array([[1]])))]).check()
    x = np.array([5, 6, 7], np.float32)
    for bad in (3, -4, 2**40):
        with pytest.raises(armrt.InputError, match="out of range"):
            model(x, [[bad]])
    assert model(x, [[-1]]) == 7


def test_clones_run_at_the_same_time(case):
    model = case.check()
    once = model(*case.arrays)

    def run(scale):
        clone = model.clone()
        return all(np.array_equal(clone(case.arrays[0] * scale), once * scale) for _ in range(20))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(run, [1, 2, 4]))


def test_a_forked_process_is_told_rather_than_left_to_hang(case, monkeypatch):
    model = case.check()
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(armrt.DeviceError, match="fork"):
        model(*case.arrays)
