"""What the passes leave of published models."""

import pytest

import armrt
from armrt.compiler.inputs import Example
from armrt.ir import primitives
from support.corpus import corpus_file


def nodes_of(name, shape):
    model = armrt.load(corpus_file(f"models/{name}.onnx"), backends=["reference"])
    return model._compiler.graph_for(Example([shape])).nodes()


@pytest.mark.parametrize(
    ("name", "shape", "transposes"),
    [
        ("mnist", (1, 1, 28, 28), 0),
        ("ocr_angle", (1, 3, 48, 192), 1),
        ("ocr_detect", (1, 3, 96, 128), 1),
        ("squeezenet_fp16", (1, 3, 224, 224), 1),
        ("yolox_nano", (1, 3, 416, 416), 1),
        ("shufflenet_qlinear", (1, 3, 224, 224), 1 + 16),  # each of its channel shuffles is one
    ],
)
def test_a_channels_first_network_keeps_transposes_only_at_its_inputs_and_outputs(name, shape, transposes):
    assert sum(isinstance(node.op, primitives.Transpose) for node in nodes_of(name, shape)) == transposes


def test_a_qdq_network_moves_only_integers():
    movers = primitives.Concat | primitives.Transpose | primitives.Slice | primitives.Pool
    nodes = nodes_of("shufflenet_qlinear", (1, 3, 224, 224))
    assert {node.outputs[0].dtype.itemsize for node in nodes if isinstance(node.op, movers)} == {1}
