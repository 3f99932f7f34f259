"""Runs functions of `armrt.ops` as models."""

import numpy as np
import pytest

import armrt
from armrt import Quant, ops
from armrt.ir.tensor import FLOAT32, INT32, TensorType
from armrt.ir.walks import replace_leaves

on_each_backend = pytest.mark.parametrize("backend", ["reference", "cpu"])


def listed(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def build(function, *inputs):
    """The graph of `function`, for inputs that are given as (shape, dtype[, quant])."""
    graph = armrt.Graph()
    for result in listed(function(*(graph.input(f"x{i}", *x) for i, x in enumerate(inputs)))):
        graph.output(result)
    return graph


def run(function, *arrays, backend):
    graph = build(function, *((x.shape, x.dtype) for x in arrays))
    return armrt.compile(graph, backends=backend, strict=True)(*arrays)


def quant_for(numbers, dtype, symmetric=False):
    """The quantization that spreads `numbers` and zero over the whole integer range."""
    limits, low, high = np.iinfo(dtype), min(np.min(numbers, initial=0), -1e-3), np.max(numbers, initial=0)
    if symmetric or limits.bits > 8:
        return Quant(max(-low, high) / (2 ** (min(limits.bits, 16) - 1) - 1), 128 * (limits.min == 0))
    scale = (high - low) / 255
    return Quant(scale, limits.min - round(low / scale))


def quantized(numbers, dtype, symmetric=False):
    """A quantized constant near `numbers`."""
    quant = quant_for(numbers, dtype, symmetric)
    return ops.constant(TensorType(numbers.shape, np.dtype(dtype), quant).encode(numbers), quant)


def numbers_of(value):
    return value.type.decode(value.array())


_WEIGHTED = ("conv2d", "conv3d", "depthwise_conv2d", "conv_transpose2d", "fully_connected", "matmul")


def quantized_operands(case, dtype):
    """The operands of a case, with each float array as a quantized constant, as a converter would store it."""
    operands = replace_leaves(
        list(case.operands), lambda x: quantized(x, dtype) if getattr(x, "dtype", None) == FLOAT32 else x
    )
    if case.name in _WEIGHTED:
        operands[1] = quantized(case.operands[1], np.uint8 if dtype == np.uint8 else np.int8, symmetric=True)
        for bias in case.operands[2:]:
            quant = Quant(operands[0].quant.scale * operands[1].quant.scale)
            operands[2] = ops.constant(TensorType(bias.shape, INT32, quant).encode(bias), quant)
    return operands


def graph_of_case(case, operands, finish=lambda results: results, is_dynamic=False):
    """A graph that takes the case's first tensor as its input, and what to call it with."""
    tensors = []
    replace_leaves(operands, lambda x: tensors.append(x) if hasattr(x, "dtype") else None)
    first = tensors[0] if hasattr(tensors[0], "array") else ops.constant(tensors[0])

    def function(x):
        given = replace_leaves(operands, lambda leaf: x if leaf is tensors[0] else leaf)
        return finish(listed(getattr(ops, case.name)(*given, **case.options)))

    shape = (None, *first.shape[1:]) if is_dynamic and first.shape else first.shape
    return build(function, (shape, first.dtype, first.quant)), first.array()
