"""RNN, GRU and LSTM. Each gives its cell, and `_unfolded` runs that over time, in either direction or both."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, TypedDict

from armrt import layers
from armrt._support.records import NamedTuple
from armrt.errors import UnsupportedError, require
from armrt.formats.onnx.converters.operands import along, unquantized
from armrt.formats.onnx.converters.quantized import dequantize
from armrt.formats.onnx.converters.table import CONVERTERS, Floats, Texts, Unpack, converter
from armrt.ir.graph import Value
from armrt.ir.primitives.creation import Listed
from armrt.ir.scope import sizes_of
from armrt.ir.sizes import at_least, every, same_shape

_Activation = Callable[[Value], Value]
_PARAMETERS = {
    "Relu": (),
    "Tanh": (),
    "Sigmoid": (),
    "Softsign": (),
    "Softplus": (),
    "LeakyRelu": ("alpha",),
    "ThresholdedRelu": ("alpha",),
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "Affine": ("alpha", "beta"),
    "ScaledTanh": ("alpha", "beta"),
}


class Recurrence(TypedDict, total=False):
    """The attributes that all three have."""

    activations: Texts
    activation_alpha: Floats
    activation_beta: Floats
    clip: float
    direction: Literal["forward", "reverse", "bidirectional"]
    hidden_size: int
    layout: bool


class _Direction(NamedTuple):
    """What a cell needs for one direction."""

    number: int
    weights: Value
    bias: Value | None
    activations: Sequence[_Activation]


_Step = Callable[[Value, Sequence[Value]], list[Value]]
"""From the input's share of the gates and the states, gives the next states. The first is the output."""


@converter("Affine")
def affine(x: Value, *, alpha: float = 1.0, beta: float = 0.0) -> Value:
    return layers.linear(x, alpha, beta)


@converter("ScaledTanh")
def scaled_tanh(x: Value, *, alpha: float = 1.0, beta: float = 1.0) -> Value:
    return layers.mul(layers.tanh(layers.mul(x, beta)), alpha)


def _activations(names: Texts, per_direction: int, options: Recurrence) -> list[_Activation]:
    """Each function takes the next alpha and beta, if it has a use for them."""
    numbers = {"alpha": list(options.get("activation_alpha", ())), "beta": list(options.get("activation_beta", ()))}
    known, limit = {name.lower(): name for name in _PARAMETERS}, options.get("clip")

    def activation(name: str, is_clipped: bool) -> _Activation:
        if name not in known:
            raise UnsupportedError(f"the activation {name!r} is none of {', '.join(_PARAMETERS)}")
        given = {key: numbers[key].pop(0) for key in _PARAMETERS[known[name]] if numbers[key]}
        layer = CONVERTERS[f"onnx.{known[name]}"]
        return lambda x: layer(layers.clamp(x, -limit, limit) if limit and is_clipped else x, **given)

    # The clip is for gates, and so not for an LSTM's third function, which reads the cell.
    return [activation(name.lower(), place % per_direction < 2) for place, name in enumerate(names)]


def _unfolded(
    cell: Callable[[_Direction], _Step],
    x: Value,
    weights: tuple[Value, Value, Value | None],
    lengths: Value | None,
    initial: Sequence[Value | None],
    defaults: Texts,
    options: Recurrence,
    splits_bias: bool = False,
) -> list[Value]:
    """The outputs, then each last state. With `splits_bias`, the cell adds the recurrent half of the bias itself."""
    (input_weights, recurrent_weights, biases), direction = weights, options.get("direction", "forward")
    count, names = 1 + (direction == "bidirectional"), options.get("activations")
    require(x.rank == input_weights.rank == recurrent_weights.rank == 3, "the input and the weights need three axes")
    activations = _activations(names or defaults * count, len(defaults), options)
    require(len(activations) >= len(defaults) * count, f"each direction needs {len(defaults)} activations")
    order = (1, 0, 2) if options.get("layout") else (0, 1, 2)
    x = layers.transpose(x, order)
    zeros = layers.fill((count, x.shape[1], recurrent_weights.shape[2]), 0.0)
    starts = [zeros if state is None else layers.transpose(unquantized(state), order) for state in initial]
    require(every(same_shape(x.shape, zeros.shape) for x in starts), f"an initial state must be {list(zeros.shape)}")
    starts = [layers.reshape(state, zeros.shape) for state in starts]
    results = []
    for index in range(count):
        early, late = layers.split(layers.subscript(biases, [index]), 2) if biases else (None, None)
        if late and not splits_bias:
            early, late = layers.add(early, late), None
        own = activations[index * len(defaults) :]
        step = cell(_Direction(index, layers.subscript(recurrent_weights, [index]), late, own))
        sums = layers.fully_connected(x, layers.subscript(input_weights, [index]), early)
        states = [layers.subscript(state, [index]) for state in starts]
        results.append(_over_time(step, sums, states, lengths, backwards=index == 1 or direction == "reverse"))
    outputs, *finals = (layers.stack(parts, -3) for parts in zip(*results, strict=True))
    return [layers.move_axis(result, -2, 0) if options.get("layout") else result for result in (outputs, *finals)]


def _covers(lengths: Value, steps: int) -> bool:
    """Whether every sequence is sure to be as long as the input."""
    if lengths.constant or isinstance(lengths.op, Listed):
        return all(at_least(length, steps) is True for length in sizes_of(lengths))
    return False


def _over_time(step: _Step, sums: Value, states: list[Value], lengths: Value | None, backwards: bool) -> list[Value]:
    """Past the end of its own sequence, an entry of the batch keeps its states and gives zeros."""
    sequences, steps = [sums], sums.shape[0]
    if lengths is not None and not _covers(lengths, steps):
        sequences.append(layers.less(along(layers.arange(0, steps), 0, 3), along(lengths, 1, 3)))

    def masked(old: Sequence[Value], slices: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        new = step(slices[0], old)
        if len(slices) == 1:
            return new, new[:1]
        kept = [layers.select(slices[1], *pair) for pair in zip(new, old, strict=True)]
        return kept, [layers.select(slices[1], new[0], 0.0)]

    finals, outputs = layers.scan(masked, states, sequences, backwards=backwards)
    return outputs + finals


@converter("RNN")
def rnn(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    **options: Unpack[Recurrence],
) -> list[Value]:
    def cell(own: _Direction) -> _Step:
        return lambda sums, old: [own.activations[0](layers.add(layers.fully_connected(old[0], own.weights), sums))]

    return _unfolded(cell, x, (w, r, bias), lengths, [hidden], ("Tanh",), options)


@converter("GRU")
def gru(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    *,
    linear_before_reset: bool = False,
    **options: Unpack[Recurrence],
) -> list[Value]:
    def cell(own: _Direction) -> _Step:
        (gate, squash), units = own.activations[:2], own.weights.shape[1]
        gate_weights, new_weights = layers.split(own.weights, (2 * units, units))

        def step(sums: Value, old: Sequence[Value]) -> list[Value]:
            gate_sums, new_sums = layers.split(sums, (2 * units, units), -1)
            if linear_before_reset:
                gates, new = layers.split(layers.fully_connected(old[0], own.weights, own.bias), (2 * units, units), -1)
            else:
                gates = layers.fully_connected(old[0], gate_weights)
            update, reset = layers.split(gate(layers.add(gates, gate_sums)), 2, -1)
            if linear_before_reset:
                new = layers.mul(reset, new)
            else:
                new = layers.fully_connected(layers.mul(reset, old[0]), new_weights)
            candidate = squash(layers.add(new, new_sums))
            return [layers.add(candidate, layers.mul(update, layers.sub(old[0], candidate)))]

        return step

    return _unfolded(cell, x, (w, r, bias), lengths, [hidden], ("Sigmoid", "Tanh"), options, linear_before_reset)


@converter("LSTM")
def lstm(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    memory: Value | None = None,
    peepholes: Value | None = None,
    *,
    input_forget: bool = False,
    **options: Unpack[Recurrence],
) -> list[Value]:
    def cell(own: _Direction) -> _Step:
        gate, squash, emit = own.activations[:3]
        peeps = peepholes and layers.split(layers.subscript(peepholes, [own.number]), 3)

        def step(sums: Value, old: Sequence[Value]) -> list[Value]:
            levels = layers.split(layers.add(layers.fully_connected(old[0], own.weights), sums), 4, -1)

            def opening(index: int, seen: Value) -> Value:
                """The gates are in the order input, output, forget."""
                return gate(layers.add(levels[index], layers.mul(peeps[index], seen)) if peeps else levels[index])

            admit = opening(0, old[1])
            keep = layers.sub(1.0, admit) if input_forget else opening(2, old[1])
            stored = layers.add(layers.mul(keep, old[1]), layers.mul(admit, squash(levels[3])))
            return [layers.mul(opening(1, stored), emit(stored)), stored]

        return step

    return _unfolded(cell, x, (w, r, bias), lengths, [hidden, memory], ("Sigmoid", "Tanh", "Tanh"), options)


def _dequantized(raw: Value, scale: Value, zero_point: Value) -> Value:
    """Quantized weights [directions, inputs, gates], with a scale for each direction or for each of its gates."""
    require(raw.rank == 3 and scale.shape[:1] == raw.shape[:1], f"{scale.type} holds no scales for {raw.type}")
    scale, zero_point = (layers.reshape(x, (raw.shape[0], -1, 1)) for x in (scale, zero_point))
    return dequantize(layers.move_axis(raw, 1, 2), scale, zero_point)


@converter("com.microsoft.DynamicQuantizeLSTM")
def quantized_lstm(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None,
    lengths: Value | None,
    hidden: Value | None,
    memory: Value | None,
    peepholes: Value | None,
    w_scale: Value,
    w_zero: Value,
    r_scale: Value,
    r_zero: Value,
    *,
    input_forget: bool = False,
    **options: Unpack[Recurrence],
) -> list[Value]:
    """Only the weights keep their rounding. onnxruntime also rounds the input, and the state at each step."""
    weights = _dequantized(w, w_scale, w_zero), _dequantized(r, r_scale, r_zero)
    return lstm(x, *weights, bias, lengths, hidden, memory, peepholes, input_forget=input_forget, **options)
