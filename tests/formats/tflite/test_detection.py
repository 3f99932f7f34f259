"""Box-picking operators against LiteRT."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import armrt
from support.building import on_each_backend
from support.closeness import assert_close
from support.tflite_cases import Maker, check, load
from support.tflite_writer import Operator, Subgraph, Tensor, feed, litert, write

OPTIONS = {
    "max_detections": 6,
    "max_classes_per_detection": 1,
    "num_classes": 3,
    "nms_iou_threshold": 0.3,
    "nms_score_threshold": 0.2,
    "y_scale": 10.0,
    "x_scale": 8.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}


def postprocess(form="float32", **changes):
    t = Maker(form, 0)
    scores = t.x((1, 30, 4), 0, 1)
    if t.is_quantized:  # all different, since the order of equals is unspecified
        scores.sample = t.rng.permutation(256)[:120].astype(form).reshape(scores.shape)
    inputs = [t.x((1, 30, 4), -2, 2), scores, t.constant((30, 4), 0.2, 0.8)]
    custom = flexbuffers.Dumps(OPTIONS | changes)
    return Subgraph(Operator("TFLite_Detection_PostProcess", inputs, [Tensor() for _ in range(4)], custom=custom))


@on_each_backend
@pytest.mark.parametrize("form", ["float32", "uint8"])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"nms_score_threshold": 0.97},
        {"num_classes": 4, "_output_quantized": True},
        {"max_classes_per_detection": 2},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "detections_per_class": 1},
    ],
)
def test_detection_postprocess(changes, form, backend):
    subgraph = postprocess(form, **changes)
    file = write(subgraph)
    (*got, count), (*expected, expected_count) = load(file, backend)(*subgraph.samples), litert(file)(*subgraph.samples)
    assert count == expected_count > 0
    filled = int(count[0]) * changes.get("max_classes_per_detection", 1)
    for mine, theirs in zip(got, expected, strict=True):  # LiteRT leaves the rest unwritten
        assert mine.shape == theirs.shape
        assert_close(mine[:, :filled], theirs[:, :filled])


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"rotated": 1}, armrt.UnsupportedError, "rotated"),
        ({"x_scale": "ten"}, armrt.ModelError, "x_scale"),
        ({"max_detections": 2**40}, armrt.ModelError, "detections"),
    ],
)
def test_faulty_options_are_named(changes, error, message):
    with pytest.raises(error, match=message):
        load(write(postprocess(**changes)))


@on_each_backend
@pytest.mark.parametrize("sigma", [None, 0.0, 0.4])
def test_non_max_suppression(sigma, backend):
    rng = np.random.default_rng(1)
    inputs = [feed(rng.random((25, 4), "float32")), feed(rng.random(25, "float32")), 12, 0.4, 0.3]
    if sigma is None:
        operator = Operator("NON_MAX_SUPPRESSION_V4", inputs, [Tensor("int32"), Tensor("int32")])
    else:
        operator = Operator("NON_MAX_SUPPRESSION_V5", [*inputs, sigma], [Tensor("int32"), Tensor(), Tensor("int32")])
    check(operator, backend=backend)
