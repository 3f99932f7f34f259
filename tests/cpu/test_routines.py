"""Nodes that are alike are lowered once, and nodes that differ in anything are not mistaken for each other."""

import gc
import weakref
from unittest import mock

import numpy as np

import armrt
from armrt import layers
from armrt.cpu import routines
from armrt.ir.calls import defer
from armrt.ir.graph import Op, Value, constant
from armrt.ir.primitives import Concat, MatMul, Reduce, Softmax
from armrt.ir.tensor import Spec
from support.engines import Engine, Tensor, graph_of
from support.tensors import random_tensor

X, Y, Z = (random_tensor((8, 8), seed=seed).array for seed in range(3))
CPU = Engine("cpu")


def test_a_repeated_layer_is_lowered_once_and_keeps_its_own_operands():
    with mock.patch.object(routines, "lowered", wraps=routines.lowered) as lowered:
        CPU.check(lambda *inputs: [Softmax(1)(x) for x in inputs], X, Y, Z)
    assert lowered.call_count == 1


def test_layers_that_differ_only_in_weights_or_in_a_shared_input():
    def build(x, y, first, second):
        return [MatMul()(x, x), MatMul()(x, y), MatMul()(x, first), MatMul()(x, second)]

    CPU.check(build, X, Y, Tensor(Y, is_constant=True), Tensor(Z, is_constant=True))


def test_the_order_knows_that_a_concatenation_takes_its_room_with_its_first_part():
    def build(x, small):
        hungry = Softmax(1)(Reduce("max", (0,))(layers.tile(small, [64, 1])))
        return Reduce("max", (0,))(Concat(0)(layers.tanh(small), hungry, layers.tanh(x)))

    x, small = np.ones((64, 1024), np.float32), np.ones((1, 1024), np.float32)
    assert armrt.compile(graph_of(build, x, small)[0]).memory.arena_bytes < 1.2 * x.nbytes


def dynamic_model():
    graph = armrt.Graph()
    x = graph.input("x", (None, 64), np.int8, armrt.Quant(0.1, 3))
    weights = constant(random_tensor((64, 2048), np.dtype(np.int8)).array, quant=armrt.Quant(0.01))
    graph.output(defer("product", MatMul(), [x, weights], {}, [Spec("y", None, None)], "y")[0])
    return armrt.compile(graph), weights.constant


def test_a_new_shape_neither_reads_the_weights_nor_derives_anything_from_them():
    model, _ = dynamic_model()
    model(np.ones((2, 64), np.int8))
    with mock.patch.object(Value, "array", None), mock.patch.object(Op, "apply", None):
        assert (model(np.full((5, 64), 3, np.int8)) == 0).all()


def test_what_is_remembered_goes_with_its_model():
    model, weights = dynamic_model()
    model(np.ones((2, 64), np.int8))
    alive = weakref.ref(weights)
    del model, weights
    gc.collect()
    assert alive() is None
