"""Long short-term memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal

from armrt.errors import require
from armrt.ir.graph import Value
from armrt.ir.primitives import convert
from armrt.ir.sizes import every, same_shape
from armrt.ir.tensor import INT8, Quant
from armrt.layers.activations import clamp, relu, sigmoid, tanh
from armrt.layers.arithmetic import add, mul, sub
from armrt.layers.control import scan
from armrt.layers.movement import concat_weights, expand_dims, move_axis, squeeze
from armrt.layers.normalization import layer_norm
from armrt.layers.products import fully_connected
from armrt.layers.slicing import split

ByGate = Value | Sequence[Value]
"""One tensor for each gate, or all of them joined along their first axis."""

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "tanh": tanh,
    "sigmoid": sigmoid,
    "relu": relu,
    "relu6": lambda x: clamp(x, 0, 6),
    "linear": lambda x: x,
}
_NORM_EPSILON = 1e-8


def _joined(parts: ByGate) -> Value:
    return parts if isinstance(parts, Value) else concat_weights(parts)


def _by_name(parts: ByGate | None, gates: Sequence[str], units: int) -> dict[str, Value]:
    if parts is None:
        return {}
    vectors = split(parts, len(gates)) if isinstance(parts, Value) else parts
    require([x.shape for x in vectors] == [(units,)] * len(gates), f"the gates {gates} each need a vector of {units}")
    return dict(zip(gates, vectors, strict=True))


def _clipped(x: Value, limit: float) -> Value:
    require(limit > 0, "a clip must be positive")
    return x if limit == math.inf else clamp(x, -limit, limit)


def lstm(
    x: Value,
    hidden: Value,
    cell: Value,
    input_weights: ByGate,
    recurrent_weights: ByGate,
    bias: ByGate | None = None,
    *,
    peepholes: ByGate | None = None,
    norm_scales: ByGate | None = None,
    projection: Value | None = None,
    projection_bias: Value | None = None,
    projection_quant: Quant | None = None,
    cell_clip: float = math.inf,
    projection_clip: float = math.inf,
    activation: Literal["tanh", "sigmoid", "relu", "relu6", "linear"] = "tanh",
    time_major: bool = False,
    backwards: bool = False,
) -> tuple[Value, Value, Value]:
    """An LSTM over [batch, time, inputs], over [time, batch, inputs], or over one step [batch, inputs].

    Returns the outputs, laid out like `x`, and the last `hidden` [batch, outputs] and `cell` [batch, units].

    Weights are [units, inputs] and [units, outputs] for each gate, in the order input, forget, cell,
    output; they come as a list, or joined along the first axis. With only three, the input gate is
    coupled: it is one less the forget gate. The cell gate has no peephole. With `norm_scales`, each
    gate is layer-normalized before its bias is added. `projection` is [outputs, units].

    The states keep their storage, so quantized operands give the integer forms: 8-bit `x`, weights and
    `hidden`, with a 16-bit `cell`. `projection_quant` is the int8 quantization of the projection's input.
    """
    require(x.rank in (2, 3) and cell.rank == 2, "x needs two or three axes, and the cell is [batch, units]")
    require(activation in _ACTIVATIONS, f"the activation {activation!r} is none of {', '.join(_ACTIVATIONS)}")
    require(projection is not None or projection_bias is None, "a projection's bias needs its weights")
    activate, units = _ACTIVATIONS[activation], cell.shape[1]
    from_input, from_hidden = _joined(input_weights), _joined(recurrent_weights)
    rows = from_input.shape[:1]
    require(rows == from_hidden.shape[:1] and rows in ((3 * units,), (4 * units,)), "the weights need 3 or 4 gates")
    gates = ["input", "forget", "cell", "output"][rows == (3 * units,) :]
    peeps = _by_name(peepholes, [gate for gate in gates if gate != "cell"], units)
    scales = _by_name(norm_scales, gates, units)
    shifts = _by_name(bias, gates, units) if scales else {}

    def step(states: Sequence[Value], slices: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        last_hidden, last_cell = states
        total = add(fully_connected(last_hidden, from_hidden), slices[0])
        sums = dict(zip(gates, split(total, len(gates), -1), strict=True))

        def gate(name: str, seen_cell: Value) -> Value:
            level = add(sums[name], mul(seen_cell, peeps[name])) if name in peeps else sums[name]
            level = layer_norm(level, scales[name], shifts.get(name), epsilon=_NORM_EPSILON) if scales else level
            return activate(level) if name == "cell" else sigmoid(level)

        forget = gate("forget", last_cell)
        admit = gate("input", last_cell) if "input" in gates else sub(1.0, forget)
        new_cell = _clipped(add(mul(forget, last_cell), mul(admit, gate("cell", last_cell))), cell_clip)
        new_cell = convert(new_cell, cell.dtype, cell.quant)
        output = mul(gate("output", new_cell), activate(new_cell))
        if projection is not None:
            output = output if projection_quant is None else convert(output, INT8, projection_quant)
            output = _clipped(fully_connected(output, projection, projection_bias), projection_clip)
        require(
            same_shape(output.shape, hidden.shape), f"the outputs are {list(output.shape)}, but hidden is {hidden.type}"
        )
        output = convert(output, hidden.dtype, hidden.quant)
        return [output, new_cell], [output]

    time_axis = 0 if time_major else 1
    sequence = expand_dims(x, 0) if x.rank == 2 else move_axis(x, time_axis, 0)
    require(
        every(same_shape(sequence.shape[1:2], state.shape[:1]) for state in (cell, hidden)),
        "x, hidden and cell differ in batch",
    )
    all_steps = fully_connected(sequence, from_input, None if scales or bias is None else _joined(bias))
    (last_hidden, last_cell), (outputs,) = scan(step, [hidden, cell], [all_steps], backwards=backwards)
    return squeeze(outputs, 0) if x.rank == 2 else move_axis(outputs, 0, time_axis), last_hidden, last_cell
