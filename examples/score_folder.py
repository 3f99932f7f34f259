"""Classifies every photo in a folder on a local Dask cluster, and prints CSV. Needs distributed and Pillow.

    python examples/score_folder.py mobilenet.tflite ~/Pictures

A model pickles, so the same code runs on a cluster of boards that share the folder: give `Client` its address.
"""

import argparse
import csv
import sys
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster
from PIL import Image, ImageOps

import armrt
from armrt import vision


def score(path: Path, model: armrt.Model) -> tuple[str, str, str]:
    try:
        with Image.open(path) as image:
            pixels = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    except OSError as error:
        return path.name, f"unreadable: {error}", ""
    (best,) = vision.top_labels(model, model(vision.Preprocessor(model, fit="cover")(pixels)), 1)
    return path.name, best.name, f"{best.score:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()

    model = armrt.load(arguments.model, threads=1)
    photos = sorted(path for path in arguments.folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=arguments.workers, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        shared = client.scatter(model, broadcast=True, hash=False)  # each worker gets the model once
        csv.writer(sys.stdout).writerows(client.gather(client.map(score, photos, model=shared)))


if __name__ == "__main__":
    main()
