"""The OpenCL back end beside the CPU's, from host array to host array. On PoCL both use the same cores."""

import numpy as np
import pytest

import armrt
from support.corpus import corpus_file

pytest.importorskip("pyopencl")

MODELS = ["mobilenet_v1_025_fp32", "deeplabv3_fp32", "mobilenet_v2_int8", "mobilenet_v2_uint8"]
SETTINGS = {
    "cpu": {"backends": "cpu"},
    "gpu": {"backends": "gpu"},
    "gpu, fp16": {"backends": "gpu", "precision": "fp16"},
    "gpu, tuned": {"backends": "gpu", "tune": "quick"},
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", MODELS)
def test_run(benchmark, name, setting, tmp_path):
    model = armrt.load(corpus_file(f"models/{name}.tflite"), strict=True, cache_dir=tmp_path, **SETTINGS[setting])
    (spec,) = model.inputs
    image = np.random.default_rng(0).uniform(0, 255, spec.shape).astype(spec.dtype)
    model(image)
    benchmark.group = name
    benchmark.extra_info["steps"] = len(model.placement)
    benchmark(model, image)
