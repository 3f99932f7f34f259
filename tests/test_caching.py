"""The disk cache: what is served from it, what is not, and that nothing wrong with it is worse than a compilation."""

import errno
import gc
import os
import pickle
import random
import shutil
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest

import armrt
from armrt import caching
from armrt._kernels.engine import KEY_BYTES, Pages, digest_of_file, digest_of_pages, runnable_targets
from armrt._support import topology
from armrt.compiler.driver import Compiler
from armrt.runtime.writable_cache import WritableCache
from support.onnx_writer import model_of
from support.residue import IMAGE, small_network
from support.tflite_writer import Operator, Tensor, feed, write

X = np.ones((1, 64), np.float32)
TEXT = "(float[N, 64] x) => (float[N, M] y) { h = MatMul(x, w)\n y = Relu(h) }"


def onnx_bytes(weight=1, columns=256, text=TEXT):
    return model_of(text, w=np.full((64, columns), weight, "f4")).SerializeToString()


def tflite_bytes():
    return write(Operator("FULLY_CONNECTED", [feed(X), np.ones((256, 64), np.float32), None], [Tensor()]))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Where the default cache keeps its programs."""
    monkeypatch.setenv("ARMRT_CACHE_MIB", "16")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "armrt/programs"


@pytest.fixture
def compiled(monkeypatch):
    """Tells whether anything has been compiled since it was last asked."""
    calls, compile_for = [], Compiler.compile_for
    monkeypatch.setattr(Compiler, "compile_for", lambda *arguments: (calls.append(1), compile_for(*arguments))[1])
    return lambda: (bool(calls), calls.clear())[0]


def entries(folder):
    return sorted(folder.glob("*.program"))


def overwrite(path, data):
    path.unlink()
    path.write_bytes(data)
    path.chmod(0o400)


def run_python(program, *arguments):
    return subprocess.Popen([sys.executable, "-c", program, *arguments], stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("make", [onnx_bytes, tflite_bytes])
def test_a_second_load_compiles_nothing_and_tells_the_same(make, compiled, tmp_path):
    (tmp_path / "model").write_bytes(data := make())
    uncached, cold = armrt.load(data, cache_dir=False), armrt.load(data)
    assert compiled()
    warm, x = armrt.load(tmp_path / "model"), np.random.default_rng(0).standard_normal((1, 64), np.float32)
    for model in (cold, warm, warm.clone()):
        assert model(x).tobytes() == uncached(x).tobytes()
        for name in ("inputs", "outputs", "labels", "metadata", "placement", "memory"):
            assert getattr(model, name) == getattr(uncached, name)
    assert not compiled()


def test_a_warm_model_compiles_when_it_has_to(tmp_path):
    (path := tmp_path / "model").write_bytes(onnx_bytes())
    armrt.load(path)
    model, names = armrt.load(path), []
    path.unlink()
    model.trace(X, callback=lambda name, _: names.append(name))
    assert names == ["h", "y"]
    assert model.profile(X, runs=1).layers
    model.save(tmp_path / "saved.armrt")
    for other in (model, armrt.load(tmp_path / "saved.armrt"), pickle.loads(pickle.dumps(model))):
        assert (other(X) == 64).all()


def test_variants_that_calls_bring_are_stored(compiled):
    data = onnx_bytes(text="(float[] x) => (float[] y) { y = MatMul(x, w) }")
    for is_cold in (True, False):
        model = armrt.load(data)
        assert [model(x).shape for x in (X, X[None])] == [(1, 256), (1, 1, 256)]
        assert compiled() == is_cold


def test_quantized_specs_and_state_come_back(compiled, tmp_path):
    graph = armrt.Graph()
    x = graph.input("x", (2,), np.int8, armrt.Quant([0.1, 0.3], [1, 2], 0))
    total = graph.state(np.float32([5, 6]))
    graph.update(total, after := armrt.ops.add(total, armrt.ops.dequantize(x)))
    graph.output(after)
    (built := armrt.compile(graph)).save(tmp_path / "model")
    armrt.load(tmp_path / "model")
    assert compiled()
    model, x = armrt.load(tmp_path / "model"), np.int8([11, 12])
    assert model.inputs == built.inputs
    np.testing.assert_allclose([model(x), model(x), (model.reset(), model(x))[1]], [[6, 9], [7, 12], [6, 9]])
    assert not compiled()


@pytest.mark.parametrize(
    "option",
    [
        {"threads": 3},
        {"precision": "fp16"},
        {"shapes": {"x": np.array([5, 64])}},
        {"outputs": "h"},
        {"float_io": True},
        {"memory_limit": 1 << 30},
    ],
    ids=str,
)
def test_each_option_has_its_own_entry(option, compiled):
    for options, is_cold in (({}, True), (option, True), (option, False), ({}, False)):
        armrt.load(onnx_bytes(), **{"threads": 1, **options})
        assert compiled() == is_cold


CHANGES = {
    "build": lambda patch: patch.setattr(caching, "_build", lambda key: b"another"),
    "target": lambda patch: patch.setenv("ARMRT_TARGET", runnable_targets()[0]),
    "instructions": lambda patch: patch.setattr(
        caching.engine, "runnable_targets", lambda: ["other", *runnable_targets()]
    ),
    "core": lambda patch: patch.setattr(topology, "fastest_core", lambda: topology.Core(0, 0, "another design")),
    "caches": lambda patch: patch.setattr(topology, "cache_bytes", lambda: (4 << 10, 8 << 10)),
    "cores": lambda patch: patch.setattr(topology, "default_threads", lambda: 255),
    "seed": lambda patch: patch.setenv("ARMRT_SEED", "12345"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_entry_belongs_to_its_build_and_machine(change, compiled, monkeypatch):
    armrt.load(onnx_bytes())
    assert compiled()
    CHANGES[change](monkeypatch)
    armrt.load(onnx_bytes())
    assert compiled()


@pytest.mark.parametrize("has_empty_record", [False, True])
def test_an_edited_source_tree_is_another_build(tmp_path, monkeypatch, has_empty_record):
    (record := tmp_path / f"tree-{armrt.__version__}.dist-info/RECORD").parent.mkdir()
    if has_empty_record:
        record.touch()
    (source := tmp_path / "tree/passes/rule.py").parent.mkdir(parents=True)
    monkeypatch.setattr(caching, "__file__", str(tmp_path / "tree/caching.py"))
    builds = {(source.write_text(text), caching._build.__wrapped__(b""))[1] for text in ("a", "ab")}
    assert len(builds) == 2


def test_external_data_is_checked(tmp_path, compiled):
    model = onnx.load_from_string(onnx_bytes())
    onnx.save(model, path := tmp_path / "model", save_as_external_data=True, location="data")
    for is_cold in (True, False):
        assert (armrt.load(path)(X) == 64).all()
        assert compiled() == is_cold
    with pytest.raises(armrt.ModelError, match="not from bytes"):
        armrt.load(path.read_bytes())
    (tmp_path / "data").unlink()
    with pytest.raises(armrt.ModelError, match="is missing"):
        armrt.load(path)


@pytest.mark.parametrize("options", [{"cache_dir": False}, {"backends": "reference"}, {"custom_ops": {"f": abs}}])
def test_nothing_is_written_for(options, folder):
    armrt.load(onnx_bytes(), **options)
    assert not folder.parent.exists()


def test_a_warning_comes_at_a_warm_load_too():
    for _ in range(2):
        with pytest.warns(UserWarning, match="device= has no effect"):
            armrt.load(onnx_bytes(), device=0)


def test_damaged_entries_are_noticed_and_rebuilt(folder, compiled):
    armrt.load(data := onnx_bytes(columns=8))
    (path,) = entries(folder)
    good, pick = path.read_bytes(), random.Random(0)
    damaged = [b"", good[:5], good[:-1], good + b"\0", bytes(len(good)), good[:2048] + bytes(len(good) - 2048)]
    damaged += [good[: pick.randrange(len(good))] for _ in range(10)]
    for at in [*pick.sample(range(len(good)), 30), -1, -17]:
        damaged.append(flipped := bytearray(good))
        flipped[at] ^= 1 << pick.randrange(8)
    for content in damaged:
        overwrite(path, content)
        compiled()
        assert (armrt.load(data)(X) == 64).all()
        assert compiled()
    armrt.load(data)
    assert not compiled()


@pytest.mark.parametrize("missing", [0, 1 << 20], ids=["whole", "with pages that cannot be read"])
def test_a_mapping_has_the_digest_of_its_file(tmp_path, missing):
    """It is not among the tests of kernels, since qemu reports success for pages that it never fetched."""
    key, data = os.urandom(KEY_BYTES), random.Random(0).randbytes(5_000_001)
    (tmp_path / "file").write_bytes(data)
    with (tmp_path / "file").open("rb") as file:
        pages, expected = Pages(len(data) + missing, file.fileno()), digest_of_file(file.fileno(), len(data), key, b"a")
        assert digest_of_pages(pages, file.fileno(), key, b"a") == expected


def test_the_entry_of_another_model_is_not_taken(folder):
    armrt.load(onnx_bytes(1))
    (first,) = entries(folder)
    armrt.load(onnx_bytes(2))
    (second,) = set(entries(folder)) - {first}
    second.replace(first)
    assert (armrt.load(onnx_bytes(1))(X) == 64).all()


@pytest.mark.parametrize("content", [b"", bytes(8192)])
def test_a_damaged_key_costs_one_compilation(folder, compiled, content):
    armrt.load(onnx_bytes())
    overwrite(folder / "key", content)
    compiled()
    for is_cold in (True, False):
        assert (armrt.load(onnx_bytes())(X) == 64).all()
        assert compiled() == is_cold


def test_entries_are_private(folder):
    armrt.load(onnx_bytes())
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir()))


def link(path):
    path.symlink_to(path.rename(path.with_name("elsewhere")))


@pytest.mark.parametrize(
    "change", [lambda x: x.chmod(0o660), lambda x: x.chmod(0o606), link, lambda x: (x.unlink(), os.mkfifo(x))]
)
def test_what_others_could_have_written_is_ignored(folder, compiled, change):
    armrt.load(onnx_bytes())
    change(*entries(folder))
    compiled()
    assert (armrt.load(onnx_bytes())(X) == 64).all()
    assert compiled()


def test_the_cache_of_another_user_is_neither_read_nor_written(folder, compiled, monkeypatch):
    armrt.load(onnx_bytes())
    if os.geteuid():
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    else:
        for path in (folder, *folder.iterdir()):
            os.chown(path, 12345, 12345)
    before = compiled() and {path: path.stat().st_ino for path in folder.iterdir()}
    armrt.load(onnx_bytes())
    assert compiled()
    assert before == {path: path.stat().st_ino for path in folder.iterdir()}


def failing(number):
    def fail(*arguments, **keywords):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_full_disk_leaves_nothing_behind(folder, monkeypatch):
    armrt.load(onnx_bytes(1))
    before = set(folder.iterdir())
    monkeypatch.setattr(os, "writev", failing(errno.ENOSPC))
    assert (armrt.load(onnx_bytes(2))(X) == 128).all()
    assert set(folder.iterdir()) == before


def test_a_folder_may_be_named_in_bytes(tmp_path):
    (tmp_path / "named").mkdir()
    (folder,) = os.scandir(bytes(tmp_path))
    armrt.load(onnx_bytes(), cache_dir=folder)
    assert entries(tmp_path / "named/programs")


def test_a_folder_that_cannot_be_made_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    assert (armrt.load(onnx_bytes(), cache_dir=tmp_path / "file/cache")(X) == 64).all()


def test_a_read_only_cache_is_used_as_it_is(folder, compiled, monkeypatch, tmp_path):
    armrt.load(onnx_bytes(1))
    os.utime(*entries(folder), (0, 0))
    shutil.copytree(folder.parent, tmp_path / "image")
    for name in ("makedirs", "utime"):
        monkeypatch.setattr(os, name, failing(errno.EROFS))
    compiled()
    for weight, is_cold in ((1, False), (2, True), (2, True)):
        assert (armrt.load(onnx_bytes(weight), cache_dir=tmp_path / "image")(X) == 64 * weight).all()
        assert compiled() == is_cold


def test_the_least_recently_used_go_first_and_keep_running(folder, compiled, monkeypatch):
    monkeypatch.setenv("ARMRT_CACHE_MIB", "1")
    models = {}
    for weight in (1, 2, 1, 3):
        models[weight] = armrt.load(onnx_bytes(weight, columns=3200))
        for path in entries(folder):
            os.utime(path, (path.stat().st_mtime - 100,) * 2)
    assert len(entries(folder)) == 2
    assert 800_000 < WritableCache(None).size() <= WritableCache(None).limit() == 1 << 20
    assert (models[2](X) == 128).all()
    compiled()
    for weight, is_cold in ((1, False), (3, False), (2, True)):
        armrt.load(onnx_bytes(weight, columns=3200))
        assert compiled() == is_cold


def test_a_program_over_the_limit_evicts_nothing(folder, monkeypatch):
    monkeypatch.setenv("ARMRT_CACHE_MIB", "1")
    armrt.load(onnx_bytes())
    before = entries(folder)
    assert (armrt.load(onnx_bytes(columns=10_000))(X) == 64).all()
    assert entries(folder) == before


def test_the_limit_follows_the_free_space(monkeypatch):
    monkeypatch.delenv("ARMRT_CACHE_MIB")
    for free, limit in ((50_000_000, 5_000_000), (1 << 40, 4 << 30)):
        monkeypatch.setattr(os, "statvfs", lambda _, free=free: os.statvfs_result((1, 1, 0, 0, free, 0, 0, 0, 0, 0)))
        assert WritableCache(None).limit() == limit
    monkeypatch.setenv("ARMRT_CACHE_MIB", "1G")
    with pytest.raises(armrt.InputError, match="ARMRT_CACHE_MIB must be"):
        armrt.load(onnx_bytes())


def test_an_entry_is_whole_when_each_write_takes_only_some_of_it(folder, monkeypatch):
    monkeypatch.setattr(os, "writev", lambda file, parts: os.write(file, b"".join(parts)[:1000]))
    store, parts = (
        WritableCache(str(folder)),
        [b"", *(bytes([i % 256]) * (i % 7) for i in range(3000)), b"x" * 2500, b""],
    )
    store.write(b"name", key := store.key(), parts)
    assert store.read(b"name", key) == b"".join(parts)


def test_what_a_dead_writer_left_is_cleared(folder):
    armrt.load(onnx_bytes(1))
    for name, age in (("old", 7200), ("new", 5)):
        (folder / f"{name}.draft").touch()
        os.utime(folder / f"{name}.draft", (time.time() - age,) * 2)
    armrt.load(onnx_bytes(2))
    assert [path.name for path in folder.glob("*.draft")] == ["new.draft"]


def test_a_timeout_from_a_signal_is_not_taken_for_a_bad_disk(monkeypatch):
    def interrupted(*arguments):
        raise TimeoutError

    monkeypatch.setattr(os, "writev", interrupted)
    with pytest.raises(TimeoutError):
        armrt.load(onnx_bytes())
    assert gc.isenabled()


def test_no_weak_reference_runs_python_code_where_a_signal_would_be_dropped():
    model = armrt.compile(small_network())
    model(IMAGE)
    gc.collect()
    called = []
    sys.setprofile(lambda frame, event, _: called.append(frame.f_globals["__name__"]) if event == "call" else None)
    del model
    gc.collect()
    sys.setprofile(None)
    assert not [module for module in called if module.startswith(("armrt", "weakref", "_weakrefset"))]


def test_a_collector_that_was_off_stays_off():
    gc.disable()
    try:
        armrt.load(onnx_bytes())
        assert not gc.isenabled()
    finally:
        gc.enable()


CALLS = {
    "load": "import armrt; y = armrt.load(path)(x)",
    "session": (
        "from armrt.compat.onnxruntime import InferenceSession; (y,) = InferenceSession(path).run(None, {'x': x})"
    ),
    "interpreter": (
        "from armrt.compat.tflite import Interpreter; model = Interpreter(path); model.allocate_tensors();"
        "model.set_tensor(model.get_input_details()[0]['index'], x); model.invoke();"
        "y = model.get_tensor(model.get_output_details()[0]['index'])"
    ),
}
HEAVY = ("storing", "compiler", "cpu", "passes", "layers", "ir.graph", "formats.onnx", "formats.tflite")


@pytest.mark.parametrize("api", CALLS)
def test_processes_fill_the_cache_at_once_and_the_next_imports_little(api, tmp_path):
    (path := tmp_path / "model").write_bytes(tflite_bytes() if api == "interpreter" else onnx_bytes())
    start = "import sys, numpy; path, x, had = sys.argv[1], numpy.ones((1, 64), 'f4'), set(sys.modules)"
    program = f"{start}; {CALLS[api]}; print(y.sum(), *set(sys.modules) - had)"
    for process in [run_python(program, path) for _ in range(2)]:
        assert process.communicate()[0].startswith("16384.0 ")
    total, *modules = run_python(program, path).communicate()[0].split()
    assert total == "16384.0"
    heavy = (*(f"armrt.{name}" for name in HEAVY), "tqdm", "logging", "hashlib", "dataclasses")
    heavy += ("armrt.ir", "armrt._support.records", "mmap") if api == "load" else ()
    assert not [name for name in modules if name.startswith(heavy)]


NAMED_ALIKE = "(float[n] a, float[n] b, float[n] c) => (float[m] y) { ab = Add(a, b) y = Concat<axis=0>(ab, c) }"


def lengths(model, *sizes):
    return len(model(*(np.ones(size, np.float32) for size in sizes)))


def test_unequal_sizes_that_a_file_names_alike_are_compiled_for_once(compiled):
    """Moonshine's users pass an empty past as a batch of 0."""
    source = model_of(NAMED_ALIKE).SerializeToString()
    model, calls = armrt.load(source), [(2, 2, 0), (1, 3, 3), (4, 4, 4)]
    assert [lengths(model, *sizes) for sizes in calls] == [2, 6, 8]
    assert compiled()
    for same in (model, armrt.load(source)):
        assert [lengths(same, *sizes) for sizes in calls] == [2, 6, 8]
    assert not compiled()


def test_inputs_that_do_not_fit_leave_the_program_and_its_entry_alone(compiled, folder):
    model = armrt.load(model_of(NAMED_ALIKE).SerializeToString())
    before = model._blueprint.variants, [path.read_bytes() for path in entries(folder)]
    for _ in range(2):
        compiled()
        with pytest.raises(armrt.InputError, match="do not broadcast"):
            lengths(model, 2, 3, 3)
    assert not compiled()
    assert lengths(model, 2, 2, 2) == 4
    assert model._blueprint.variants is before[0]
    assert [path.read_bytes() for path in entries(folder)] == before[1]
