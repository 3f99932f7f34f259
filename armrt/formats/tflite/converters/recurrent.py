"""Recurrent operators. Each converter gives its outputs, and then the new values of its state inputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from armrt import layers
from armrt.errors import InputError, require
from armrt.formats.tflite.converters.table import activate, converter
from armrt.ir.graph import Value
from armrt.ir.primitives import convert
from armrt.ir.tensor import Quant

Maybe = Value | None

_CELL_ACTIVATIONS = {"NONE": "linear", "RELU": "relu", "RELU6": "relu6", "TANH": "tanh"}


def _present(values: Sequence[Maybe]) -> list[Value]:
    return [x for x in values if x is not None]


def _lstm(x: Value, weights: Sequence[Maybe], states: Sequence[Maybe], **options: Any) -> tuple[Value, Value, Value]:
    """`weights` are inputs 1 to 17 of an LSTM operator. Without an input gate's own, that gate is coupled."""
    require(len(weights) == 17 and len(_present(states)) == 2, "it lacks some weights or its states")
    require(all(weights[i] is not None for i in (1, 2, 3, 5, 6, 7, 12, 13, 14)), "a gate lacks its weights or bias")
    hidden, cell = _present(states)
    units = _present(weights[12:])[0].type.size
    outputs = _present(weights[5:])[0].shape[-1:]
    coupled = weights[0] is None
    y, last_hidden, last_cell = layers.lstm(
        x,
        layers.reshape(hidden, (-1, *outputs)),
        layers.reshape(cell, (-1, units)),
        _present(weights[coupled:4]),
        _present(weights[4 + coupled : 8]),
        _present(weights[11 + coupled : 15]),
        peepholes=_present(weights[8 + coupled : 11]) or None,
        projection=weights[15],
        projection_bias=weights[16],
        **options,
    )
    return y, layers.reshape(last_hidden, hidden.shape), layers.reshape(last_cell, cell.shape)


def _cell_options(activation: str, cell_clip: float, proj_clip: float, time_major: bool) -> dict[str, Any]:
    return {
        "activation": _CELL_ACTIVATIONS.get(activation, activation),
        "cell_clip": cell_clip or math.inf,
        "projection_clip": proj_clip or math.inf,
        "time_major": time_major,
    }


@converter("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def _unidirectional_lstm(
    x: Value,
    *rest: Value | None,
    intermediates: Sequence[Quant | None],
    activation: str,
    cell_clip: float,
    proj_clip: float,
    time_major: bool = True,
    kernel_type: str = "FULL",
) -> Sequence[Value]:
    if kernel_type == "BASIC":
        require(len(rest) == len(_present(rest)) == 4, "a basic LSTM has five inputs")
        return _basic_lstm(x, *_present(rest))
    return _lstm(
        x,
        rest[:17],
        rest[17:19],
        norm_scales=_present(rest[19:]) or None,
        projection_quant=intermediates[4] if x.quant and len(intermediates) == 5 else None,
        **_cell_options(activation, cell_clip, proj_clip, time_major),
    )


def _basic_lstm(x: Value, hidden: Value, weights: Value, bias: Value, cell: Value) -> Sequence[Value]:
    """One matrix takes the input and then the hidden state, to the input, cell, forget and output gates."""
    require(x.rank == 2, f"{x.type} is not [batch, inputs]")

    def by_gate(joined: Value) -> list[Value]:
        admit, candidate, forget, output = layers.split(joined, 4)
        return [admit, forget, candidate, output]

    from_input, from_hidden = layers.split(weights, [x.shape[1], -1], 1)
    _, last_hidden, last_cell = layers.lstm(x, hidden, cell, by_gate(from_input), by_gate(from_hidden), by_gate(bias))
    joined = layers.concat([x, hidden], 1)
    return last_hidden, last_cell, joined, layers.fully_connected(joined, weights, bias), last_hidden, last_cell


def _both_inputs(x: Value, auxiliary: Maybe, is_weighted: bool) -> tuple[Value, Value]:
    """What each direction reads. An auxiliary input with no weights of its own is the backward one's."""
    if auxiliary is None:
        return x, x
    return (layers.concat([x, auxiliary], -1),) * 2 if is_weighted else (x, auxiliary)


def _widened(weights: Maybe, auxiliary: Maybe) -> Maybe:
    return weights if weights is None or auxiliary is None else layers.concat([weights, auxiliary], -1)


def _merged(forward: Sequence[Value], backward: Sequence[Value], merge: bool) -> list[Value]:
    outputs = [forward[0], backward[0]]
    return [*([layers.concat(outputs, -1)] if merge else outputs), *forward[1:], *backward[1:]]


@converter("BIDIRECTIONAL_SEQUENCE_LSTM")
def _bidirectional_lstm(
    x: Value,
    *rest: Value | None,
    activation: str,
    cell_clip: float,
    proj_clip: float,
    time_major: bool,
    merge_outputs: bool,
) -> list[Value]:
    require(len(rest) == 47, "it needs 48 inputs")
    sequences = _both_inputs(x, rest[38], bool(_present(rest[39:])))

    def direction(side: int) -> Sequence[Value]:
        weights, auxiliary = rest[17 * side :][:17], rest[39 + 4 * side :][:4]
        weights = (*map(_widened, weights, auxiliary), *weights[4:])
        options = _cell_options(activation, cell_clip, proj_clip, time_major)
        return _lstm(sequences[side], weights, rest[34 + 2 * side :][:2], backwards=bool(side), **options)

    return _merged(direction(0), direction(1), merge_outputs)


@converter("RNN")
def _rnn(x: Value, weights: Value, recurrent: Value, bias: Value, hidden: Value, *, activation: str) -> list[Value]:
    total = layers.add(layers.fully_connected(x, weights, bias), layers.fully_connected(hidden, recurrent))
    return [activate(total, activation)] * 2


def _over_time(x: Value, operands: Sequence[Value], activation: str, time_major: bool, backwards: bool) -> list[Value]:
    require(x.rank == 3 and len(operands) == 4, "it needs a sequence, two matrices, a bias and a state")
    weights, recurrent, bias, hidden = operands

    def step(states: Sequence[Value], slices: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        y, _ = _rnn(slices[0], weights, recurrent, bias, states[0], activation=activation)
        return [y], [y]

    axis = 0 if time_major else 1
    (last,), (outputs,) = layers.scan(step, [hidden], [layers.move_axis(x, axis, 0)], backwards=backwards)
    return [layers.move_axis(outputs, 0, axis), last]


@converter("UNIDIRECTIONAL_SEQUENCE_RNN")
def _unidirectional_rnn(x: Value, *operands: Value, activation: str, time_major: bool) -> list[Value]:
    return _over_time(x, operands, activation, time_major, backwards=False)


@converter("BIDIRECTIONAL_SEQUENCE_RNN")
def _bidirectional_rnn(
    x: Value, *rest: Value | None, activation: str, time_major: bool, merge_outputs: bool
) -> list[Value]:
    require(len(rest) == 11, "it needs 12 inputs")
    sequences = _both_inputs(x, rest[8], bool(_present(rest[9:])))

    def direction(side: int) -> Sequence[Value]:
        weights, *others = rest[4 * side :][:4]
        operands = _present([_widened(weights, rest[9 + side]), *others])
        return _over_time(sequences[side], operands, activation, time_major, backwards=bool(side))

    return _merged(direction(0), direction(1), merge_outputs)


@converter("SVDF")
def _svdf(x: Value, features: Value, memory: Value, *rest: Value | None, rank: int, activation: str) -> list[Value]:
    """Each filter keeps a queue of its latest features. An output sums `rank` weighted queues."""
    bias, state = rest if len(rest) == 2 else (None, None)
    if state is None or x.rank != 2 or memory.rank != 2:
        raise InputError("it needs [batch, inputs], two matrices, a bias and a state")
    newest = convert(layers.expand_dims(layers.fully_connected(x, features), 2), state.dtype, state.quant)
    queues = layers.reshape(state, (x.shape[0], *memory.shape))
    queues = layers.concat([layers.slice_axis(queues, 2, 1, None), newest], 2)
    weighted = layers.reshape(layers.mul(queues, memory), (x.shape[0], -1, rank * memory.shape[1]))
    y = layers.reduce(weighted, "sum", 2)
    return [activate(y if bias is None else layers.add(y, bias), activation), layers.reshape(queues, state.shape)]
