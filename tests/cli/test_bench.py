"""`armrt bench`. Nothing here asserts a speed."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from armrt import UnsupportedError
from armrt.cli import measuring
from armrt.cli.runtimes import RUNTIMES
from support.command_line import color_classifier, copier, data_of, refusal, saved, text_of
from support.onnx_writer import model_of


def onnx_model():
    return saved("model.onnx", model_of("(float[N, M] x) => (float[N, M] y) { y = Relu(x) }").SerializeToString())


def test_the_figures_hang_together():
    found = data_of(
        "bench", onnx_model(), "--shapes", "2x5", "--seconds", 0.02, "--threads", 2, "--against=onnxruntime"
    )
    assert (found["shapes"], found["threads"], found["backends"]) == ({"x": [2, 5]}, 2, ["cpu"])
    ours, theirs = found["runtimes"]["armrt"], found["runtimes"]["onnxruntime"]
    assert found["speedup"] == theirs["median_seconds"] / ours["median_seconds"]
    for figures in (ours, theirs):
        assert 0 < figures["min_seconds"] <= figures["median_seconds"] <= figures["p99_seconds"]
        assert 0 < figures["resident_bytes"] <= figures["peak_resident_bytes"]
        assert figures["load_seconds"] > 0


def test_only_a_cold_start_finds_the_cache_empty(monkeypatch):
    monkeypatch.setenv("ARMRT_CACHE_MIB", "10")
    entries = []

    def new_process(name, path, inputs, options):
        entries.append(len(list(Path(options["cache_dir"]).glob("programs/*.program"))))
        return real(name, path, inputs, options) | {"start_seconds": entries[-1]}

    real = measuring._new_process
    monkeypatch.setattr(measuring, "_new_process", new_process)
    ours = data_of("bench", color_classifier(), "--seconds", 0.01, "--cache-dir", "kept")["runtimes"]["armrt"]
    assert (ours["cold_start_seconds"], ours["start_seconds"]) == (0, 1)


def test_info_shows_what_the_cache_holds_and_no_cache_adds_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("ARMRT_CACHE_MIB", "10")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    text_of("bench", color_classifier(), "--seconds", 0.01, "--no-cache")
    assert not (tmp_path / "armrt").exists()
    text_of("inspect", color_classifier())
    (entry,) = tmp_path.glob("armrt/programs/*.program")
    expected = {"directory": str(tmp_path / "armrt"), "bytes": entry.stat().st_size, "limit_bytes": 10 << 20}
    assert data_of("info")["disk_cache"] == expected


def test_the_table_has_latency_load_time_and_memory():
    text = text_of("bench", color_classifier(), "--seconds", 0.01)
    assert all(title in text for title in ("1x8x8x3", "median", "99th percentile", "load", "resident memory", "arena"))


@pytest.mark.parametrize(("peer", "write"), [("litert", partial(copier, (-1, -1))), ("onnxruntime", onnx_model)])
def test_a_peer_computes_what_armrt_does(peer, write):
    x = np.arange(10, dtype=np.float32).reshape(2, 5)
    ours, theirs = (RUNTIMES[name].start(Path(write()), [x], {"threads": 1})() for name in ("armrt", peer))
    np.testing.assert_array_equal([ours], theirs)


def test_runtimes_take_turns(monkeypatch):
    monkeypatch.setattr(measuring, "_PAUSE_SECONDS", 0)
    calls = []
    times = measuring.latencies({name: partial(calls.append, name) for name in "ab"}, seconds=0)
    assert "".join(calls) == "aabb" * len(times["a"])  # one call to warm up, and one that is timed


def test_a_peer_that_fails_is_reported_in_its_own_words():
    with pytest.raises(UnsupportedError, match=r"litert cannot run bad: ValueError"):
        measuring.start_up("litert", Path(saved("bad", b"no model at all")), [], {"threads": 1})


def test_refusals(monkeypatch):
    model = color_classifier()
    assert "give its shape with --shapes" in refusal("bench", onnx_model())
    assert "onnxruntime does not read .tflite" in refusal("bench", model, "--against", "onnxruntime")
    assert "cannot go with --float-io" in refusal("bench", model, "--against", "litert", "--float-io")
    assert "--seconds must be above 0" in refusal("bench", model, "--seconds", "nan")
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    assert "pip install ai-edge-litert" in refusal("bench", model, "--against", "litert")


def ncnn_files(param="copier.ncnn.param", layer="AbsVal"):
    pytest.importorskip("ncnn")
    Path(param).parent.mkdir(exist_ok=True)
    Path(param).write_text(f"7767517\n2 2\nInput in0 0 1 in0\n{layer} abs 1 1 in0 out0\n")
    Path(param).with_suffix(".bin").write_bytes(b"")
    return Path(param)


def test_ncnn_gets_floats_with_the_channels_first():
    image = np.arange(-12, 12, dtype=np.int8).reshape(1, 2, 4, 3)
    run = RUNTIMES["ncnn"].start(ncnn_files(), [image], {"threads": 1})
    np.testing.assert_array_equal(run(), np.abs(image).transpose(0, 3, 1, 2))


@pytest.mark.parametrize("param", ["copier.ncnn.param", "copier_ncnn_model/model.ncnn.param"])
def test_ncnns_files_are_found_where_converters_write_them(param):
    ncnn_files(param)
    text = text_of("bench", copier((1, 3, 4, 4)), "--against", "ncnn", "--seconds", 0.01)
    assert "times the speed of ncnn" in text


def test_ncnns_files_may_be_missing_or_bad():
    words = "bench", copier((1, 3, 4, 4)), "--against", "ncnn"
    param = ncnn_files("other.param", "NoSuchLayer")
    assert "give --ncnn-param" in refusal(*words)
    assert "ncnn cannot run other.param" in refusal(*words, "--ncnn-param", param, status=1)
    param.with_suffix(".bin").unlink()
    assert "other.bin, which is missing" in refusal(*words, "--ncnn-param", param)
    assert "goes with --against ncnn" in refusal(*words[:2], "--ncnn-param", param)
