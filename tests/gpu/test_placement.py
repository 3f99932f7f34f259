"""Models that the GPU shares with the CPU."""

import re

import numpy as np
import pytest

import armrt
from armrt import layers, ops
from armrt.ir.primitives import MatMul
from support.gpu_cases import Case, executable

pytestmark = pytest.mark.gpu


def around_a_custom_step(case):
    """Much work, a step that only the CPU takes, and then very little work."""
    product = MatMul()(case.input(256, 256), case.weights(256, 256))
    (negated,) = layers.custom("negate", np.negative, [product], [product.type])
    yield layers.relu(negated)


def test_copies_are_shown_and_a_small_island_goes_back_to_the_cpu():
    case = Case(around_a_custom_step)
    model = armrt.compile(case.graph, backends=("gpu", "cpu", "reference"))
    arrival, product, departure, custom, island = model.placement
    assert [(x.op, x.backend) for x in (arrival, product, departure)] == [
        (op, "gpu") for op in ("copy", "matmul", "copy")
    ]
    assert arrival.kernel == "host to device, 262144 bytes"
    assert custom.backend != "gpu"
    assert island.backend == "cpu"
    wanted = armrt.compile(case.graph, backends="reference")(*case.arrays)
    np.testing.assert_allclose(model(*case.arrays), wanted, atol=1e-3)
    assert len(executable(model).time_steps(case.arrays, [wanted])) == len(model.placement)


def test_an_island_is_never_handed_to_a_back_end_that_was_not_chosen():
    model = armrt.compile(Case(around_a_custom_step).graph, backends="gpu")
    assert model.placement[-2].op == "map"
    assert model.placement[-2].backend == "gpu"


def test_a_part_on_the_gpu_says_why_it_copied():
    case = Case(around_a_custom_step)
    model = armrt.compile(case.graph, backends=("gpu", "cpu", "reference"))
    model(np.frombuffer(case.arrays[0].tobytes(), np.float32).reshape(256, 256))
    assert [step.op for step in model.placement if re.match("input .* was copied", step.reason or "")] == ["matmul"]


@pytest.mark.parametrize(
    ("samples", "weights", "arithmetic"), [(40, "int8", "int"), (0, "int8", "float"), (0, "int4", "float")]
)
def test_what_quantize_makes_runs_on_the_gpu(tmp_path, samples, weights, arithmetic):
    graph, rng = armrt.Graph(), np.random.default_rng(0)
    first, second = rng.normal(size=(2, 128, 128)).astype(np.float32)
    graph.output(ops.matmul(ops.relu(ops.matmul(graph.input("x", (None, 128)), first)), second))
    armrt.compile(graph).save(tmp_path / "float.armrt")
    *images, x = rng.normal(size=(samples + 1, 4, 128)).astype(np.float32)
    model = armrt.quantize(tmp_path / "float.armrt", images or None, weights=weights, backends="gpu", strict=True)
    model.save(tmp_path / "small.armrt")
    wanted = armrt.load(tmp_path / "small.armrt", backends="reference")(x)
    assert np.linalg.norm(model(x) - wanted) < 0.02 * np.linalg.norm(wanted)  # only the reference rounds x on the fly
    assert [step.kernel.split()[1] for step in model.placement if step.op == "matmul"] == [arithmetic] * 2
