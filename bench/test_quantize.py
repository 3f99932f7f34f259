"""What `armrt.quantize` costs in a process of its own on one core, and how near a YOLO and an encoder stay."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import armrt
from armrt import vision
from support.corpus import DERIVED, corpus_file

QUANTIZE_PHOTOS = """
import sys, zipfile, armrt, numpy, PIL.Image
archive = zipfile.ZipFile(sys.argv[2])
prepare = armrt.vision.Preprocessor(armrt.load(sys.argv[1]), mean=(123.7, 116.3, 103.5), std=(58.4, 57.1, 57.4))
photos = (numpy.asarray(PIL.Image.open(archive.open(name))) for name in archive.namelist()[::10])
armrt.quantize(sys.argv[1], map(prepare, photos), threads=1).save(sys.argv[3])
"""

SENTENCES = [
    "the train to the coast leaves at seven in the morning",
    "please close the window before you go to bed",
    "she bought three apples and a bottle of milk",
    "how much memory does this computer have ?",
    "the committee will publish its report next week , after the final vote",
    "a small dog ran across the road",
    "thank you",
    "heavy rain is expected in the north , with strong winds along the coast and snow on the highest hills",
    "i forgot my password and can not open my account",
    "water turns to ice when the temperature falls below zero",
    "the team lost the match in the last minute",
    "where is the nearest hospital ?",
]


def test_mobilenet_v3_with_100_photos(benchmark, tmp_path):
    if not (model := DERIVED / "mobilenet_v3.onnx").exists():
        pytest.skip(f"{model} has not been built")
    command = [
        sys.executable,
        "-c",
        QUANTIZE_PHOTOS,
        model,
        corpus_file("inputs/imagenet_1000.zip"),
        tmp_path / "a.armrt",
    ]

    def quantize():
        process = subprocess.Popen(command, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"})
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        assert status == 0
        return {"processor_seconds": usage.ru_utime + usage.ru_stime, "peak_mebibytes": usage.ru_maxrss / 1024}

    cost = benchmark.pedantic(quantize, rounds=1)
    benchmark.extra_info.update(cost)
    print(cost)
    assert cost["processor_seconds"] < 120
    assert cost["peak_mebibytes"] < 500


def with_float_weights(path):
    """A dynamic-range TFLite file as a float one. The corpus has no other trained YOLOv8."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    stored = [buffer.data for buffer in model.buffers]
    for tensor in model.subgraphs[0].tensors:
        if tensor.quantization and tensor.quantization.scale is not None:
            assert tensor.quantization.quantizedDimension == 0
            scales = tensor.quantization.scale[:, None]
            floats = stored[tensor.buffer].view(np.int8).reshape(len(scales), -1) * scales
            model.buffers[tensor.buffer].data = floats.ravel().view(np.uint8)
            tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def overlap(a, b):
    def area(box):
        return np.prod(np.maximum(np.subtract(box[2:], box[:2]), 0))

    shared = area([*np.maximum(a[:2], b[:2]), *np.minimum(a[2:], b[2:])])
    return shared / (area(a) + area(b) - shared)


def test_a_quantized_yolo_keeps_its_boxes():
    """Each box that either model scores above 0.5 must be found by the other, with its class and an overlap of 0.8."""
    source = with_float_weights(corpus_file("models/yolov8n_dynamic_range.tflite"))
    whole, archive = armrt.load(source), zipfile.ZipFile(corpus_file("inputs/imagenet_1000.zip"))
    prepare = vision.Preprocessor(whole, mean=0, std=255, fit="letterbox", pad=114)

    def photos(first, step):
        return (prepare(np.asarray(Image.open(archive.open(name)))) for name in archive.namelist()[first::step])

    small, matched = armrt.quantize(source, photos(0, 10)), []
    for x in photos(1, 2):
        found = [vision.detections(model, model(x), 0.25) for model in (whole, small)]
        for own, others in (found, found[::-1]):
            sure = (a for a in own if a.score > 0.5)
            matched += [any(a.class_id == b.class_id and overlap(a.box, b.box) > 0.8 for b in others) for a in sure]
    print(f"{np.mean(matched):.1%} of {len(matched)} confident boxes are matched")
    assert len(matched) > 300
    assert np.mean(matched) > 0.95


@pytest.mark.parametrize(("weights", "least"), [("int8", 0.99), ("int4", 0.9)])
def test_minilm_with_no_samples(benchmark, weights, least):
    from huggingface_hub import hf_hub_download

    path, words = (hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for name in ("onnx/model.onnx", "vocab.txt"))
    numbers = {word: number for number, word in enumerate(Path(words).read_text("utf-8").splitlines())}

    def embedding(model, sentence):
        ids = np.int64([[numbers[word] for word in f"[CLS] {sentence} [SEP]".split()]])
        mean = model(ids, np.ones_like(ids), np.zeros_like(ids))[0].mean(0)
        return mean / np.linalg.norm(mean)

    small, whole = benchmark.pedantic(armrt.quantize, [path], {"weights": weights}, rounds=1), armrt.load(path)
    cosine = float(np.mean([embedding(small, sentence) @ embedding(whole, sentence) for sentence in SENTENCES]))
    benchmark.extra_info["mean_cosine"] = cosine
    print(f"mean cosine {cosine:.4f}")
    assert cosine > least
