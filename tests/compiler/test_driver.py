"""A program for each shape, and what happens to operators that a back end refuses."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import armrt
from armrt import ops
from armrt.compiler import driver
from support.building import build, on_each_backend
from support.models import IMAGE, classifier, normal, refuse_on_cpu


@on_each_backend
def test_dynamic_dimensions_through_shape_arithmetic(backend):
    def flatten(x):
        return ops.reshape(x, ops.concat([ops.gather(ops.shape(x), [0]), [12]]))

    model = armrt.compile(build(flatten, ((None, 3, 4),)), backends=backend)
    for batch in (1, 2, 0, 1):
        assert_array_equal(model(normal(batch, 3, 4)), normal(batch, 3, 4).reshape(batch, 12), strict=True)


def test_memory_and_placement_describe_the_shapes_last_run():
    model = armrt.compile(classifier((None, 8, 8, 3)), threads=1)
    with pytest.raises(armrt.InputError, match="run it once first"):
        _ = model.placement
    sizes = []
    for batch in (1, 8, 1):
        model(normal(batch, 8, 8, 3))
        sizes.append(model.memory.arena_bytes)
    assert sizes[0] == sizes[2] < sizes[1]
    assert {(step.backend, step.reason) for step in model.placement} == {("cpu", None)}


def test_one_program_serves_every_shape_and_every_clone(monkeypatch):
    compiled, optimize = [], driver.passes.optimize
    monkeypatch.setattr(driver.passes, "optimize", lambda *given: compiled.append(given) or optimize(*given))
    model = armrt.compile(build(ops.neg, ((None,),)))
    for size in (1, 2, 0, 1, 15, 2):
        assert_array_equal(model.clone()(normal(size)), -normal(size))
    assert len(compiled) == 1


def test_a_small_input_may_decide_a_shape_even_when_changed_in_place():
    model, shape = armrt.compile(build(ops.reshape, ((6,),), ((2,), np.int32))), np.int32([2, 3])
    assert [model(normal(6), shape).shape for _ in range(2)] == [(2, 3)] * 2
    shape[:] = 3, 2
    assert model(normal(6), shape).shape == (3, 2)
    with pytest.raises(armrt.InputError, match="layer 'reshape'"):
        model(normal(6), [4, 4])


def test_a_fallback_warns_once_and_gives_its_reason(monkeypatch):
    expected = armrt.compile(classifier())(IMAGE)
    refuse_on_cpu(monkeypatch, "pool")
    with pytest.warns(UserWarning, match=r"1 step\(s\) will run slowly.*pool \(cpu: not today\)") as caught:
        model = armrt.compile(classifier((None, 8, 8, 3)), shapes=[(2, 8, 8, 3)])
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_allclose(model(IMAGE), expected, rtol=1e-5)
        model.clone()(normal(3, 8, 8, 3))
    strays = [(step.name, step.backend, step.reason) for step in model.placement if step.backend != "cpu"]
    assert strays == [("max_pool2d", "reference", "cpu: not today")]


def test_strict_refuses_a_fallback_unless_it_was_chosen(monkeypatch):
    refuse_on_cpu(monkeypatch, "pool")
    with pytest.raises(armrt.UnsupportedError, match=r"pool \(cpu: not today\).*strict"):
        armrt.compile(classifier(), strict=True)
    model = armrt.compile(classifier(), backends=("cpu", "reference"), strict=True)
    assert {step.backend for step in model.placement} == {"cpu", "reference"}


def test_the_copy_of_an_input_has_the_outputs_name():
    graph = armrt.Graph()
    graph.output(graph.input("x", (3,)), "same")
    assert [step.name for step in armrt.compile(graph).placement] == ["same"]


def test_a_warning_from_a_call_points_at_the_callers_line(monkeypatch):
    refuse_on_cpu(monkeypatch, "map")
    model = armrt.compile(build(ops.neg, ((None,),)))
    with pytest.warns(UserWarning, match="will run slowly") as caught:
        model([1.0])
    assert caught[0].filename == __file__
