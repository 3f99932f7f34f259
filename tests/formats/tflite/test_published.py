"""Published models, where the corpus is at hand."""

import numpy as np
import pytest

import armrt
from support.building import on_each_backend
from support.corpus import corpus_file
from support.tflite_cases import load


def published(name, backend="reference", **options):
    return load(corpus_file(f"models/{name}.tflite"), backend, **options)


def arrays(name):
    with np.load(corpus_file(f"inputs/{name}.npz")) as archive:
        return dict(archive)


@on_each_backend
def test_keyword_spotting_is_as_accurate_as_on_litert(backend):
    clips = arrays("kws_mlperf_1000")
    model = published("kws_int8", backend)
    guesses = np.concatenate([model(batch).argmax(axis=1) for batch in clips["x"].reshape(-1, 20, 49, 10, 1)])
    assert 100 * np.mean(guesses == clips["y"]) == pytest.approx(90.2, abs=0.3)


@on_each_backend
def test_a_reset_after_a_detection_gives_a_fresh_models_scores(backend):
    frames, model = arrays("wakeword_okay_nabu")["x"].reshape(-1, 1, 3, 40), published("wakeword_int8", backend)
    fresh = [model(frame).item() for frame in frames]
    assert max(fresh) > 240
    model.reset()
    assert [model(frame).item() for frame in frames] == fresh


@on_each_backend
def test_biases_that_name_an_axis_they_lack(backend):
    """LiteRT refuses this file. Its classes are "no person" and "person"."""
    image = pytest.importorskip("PIL.Image")
    model = published("person_detect_int8", backend)
    for photo, expected in (("grace_hopper.jpg", 1), ("burger.jpg", 0)):
        grey = np.asarray(image.open(corpus_file(f"inputs/{photo}")).convert("L").resize((96, 96)))
        assert model((grey - 128).astype("int8").reshape(1, 96, 96, 1)).argmax() == expected


def test_an_edge_tpu_build_is_refused():
    with pytest.raises(armrt.UnsupportedError, match="compiled for an Edge TPU"):
        published("edgetpu_compiled")


def test_a_detectors_metadata_and_labels():
    model = published("ssd_mobilenet_v1_uint8")
    (image,), outputs = model.metadata["inputs"], model.metadata["outputs"]
    assert (image["content"], image["color_space"], image["mean"], image["std"]) == ("image", "rgb", [127.5], [127.5])
    assert [output["name"] for output in outputs] == ["locations", "classes", "scores", "number of detections"]
    assert (outputs[0]["content"], outputs[0]["box_order"]) == ("bounding_box", [1, 0, 3, 2])
    assert "Apache" in model.metadata["license"]
    assert (len(model.labels), model.labels[0]) == (90, "person")


def test_an_audio_models_metadata():
    (audio,) = published("yamnet").metadata["inputs"]
    assert (audio["content"], audio["sample_rate"], audio["channels"]) == ("audio", 16000, 1)
