"""Classifies a photo with a pretrained ResNet-18, assembled layer by layer with `armrt.Graph`.

    python examples/classify.py [PHOTO]

The weights are timm's resnet18.a1_in1k (Apache-2.0, 47 MB), downloaded from Hugging Face on the first
run. Without a photo it uses the portrait of Grace Hopper that matplotlib ships.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import timeit
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import armrt
from armrt import ops

SIDE = 224
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def resnet18(weights: dict[str, np.ndarray]) -> armrt.Graph:
    def conv(x: Any, name: str, norm: str, stride: int = 1) -> Any:
        kernel = weights[f"{name}.weight"].transpose(0, 2, 3, 1)  # armrt has channels last
        x = ops.conv2d(x, kernel, strides=stride, padding=kernel.shape[1] // 2)
        return ops.batch_norm(
            x, *(weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        )

    graph = armrt.Graph()
    x = ops.relu(conv(graph.input("image", (1, SIDE, SIDE, 3)), "conv1", "bn1", stride=2))
    x = ops.max_pool2d(x, 3, strides=2, padding=1)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = ops.relu(conv(x, f"{block}.conv1", f"{block}.bn1", stride=2 if shrinks else 1))
        y = conv(y, f"{block}.conv2", f"{block}.bn2")
        x = ops.relu(ops.add(y, conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride=2) if shrinks else x))
    x = ops.fully_connected(ops.reduce(x, "mean", (1, 2)), weights["fc.weight"], weights["fc.bias"])
    graph.output(ops.softmax(x), "scores")
    return graph


def read_photo(path: Path) -> np.ndarray:
    try:
        with Image.open(path) as photo:
            square = ImageOps.fit(ImageOps.exif_transpose(photo).convert("RGB"), (SIDE, SIDE))
    except OSError as error:
        sys.exit(f"Cannot read the photo: {error}")
    return (np.asarray(square, np.float32)[None] / 255 - MEAN) / DEVIATION


def download(repository: str, name: str) -> Path:
    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:  # the client raises a different type for each way in which a network fails
        sys.exit(
            f"Cannot download {repository} ({type(error).__name__}); is there a network?\n"
            "To try a model that you already have: armrt run MODEL PHOTO"
        )


def main() -> None:
    sample = distribution("matplotlib").locate_file("matplotlib/mpl-data/sample_data/grace_hopper.jpg")
    parser = argparse.ArgumentParser(description="Classifies a photo with a pretrained ResNet-18.")
    parser.add_argument("photo", nargs="?", type=Path, default=sample)
    photo = parser.parse_args().photo
    image = read_photo(photo)
    labels = json.loads(download("microsoft/resnet-50", "config.json").read_bytes())["id2label"]
    model = armrt.compile(resnet18(load_file(download("timm/resnet18.a1_in1k", "model.safetensors"))))

    (scores,) = model(image)
    print(photo.name)
    for index in np.argsort(-scores)[:5]:
        print(f"  {scores[index]:6.1%}  {labels[str(index)]}")
    seconds = statistics.median(timeit.repeat(lambda: model(image), number=1, repeat=10))
    print(f"latency  {seconds * 1e3:.1f} ms")
    print(f"arena    {model.memory.arena_bytes / 2**20:.1f} MiB")
    print(f"kernels  {', '.join(dict.fromkeys(step.kernel for step in model.placement if step.op == 'conv'))}")


if __name__ == "__main__":
    main()
