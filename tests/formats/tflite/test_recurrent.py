"""Recurrent operators against LiteRT, over several calls so that their state counts."""

import numpy as np
import pytest

from support.building import on_each_backend
from support.tflite_cases import Maker, check, outputs_of
from support.tflite_writer import Operator, Subgraph, Tensor, const, feed, variable

BATCH, INPUTS, UNITS = 2, 5, 4
TANH, RELU = 4, 1
FEATURES = ["", "coupled", "peephole", "projection", "norm", "coupled peephole projection norm clip"]


def lstm_operands(t, features, inputs=INPUTS):
    """Inputs 1 to 17 of an LSTM operator, its states, and its layer-norm scales."""
    outputs = 3 if "projection" in features else UNITS

    def gates(make, present=True, count=4):
        skipped = count if not present else "coupled" in features
        return [None] * skipped + [make() for _ in range(count - skipped)]

    weights = [
        *gates(lambda: t.weights((UNITS, inputs))),
        *gates(lambda: t.weights((UNITS, outputs))),
        *gates(lambda: t.weights((UNITS,)), "peephole" in features, 3),
        *gates(lambda: t.constant((UNITS,), -1, 1)),
        *([t.weights((outputs, UNITS)), t.constant((outputs,), -1, 1)] if "projection" in features else [None] * 2),
    ]
    states = [variable("float32", (BATCH, size)) for size in (outputs, UNITS)]
    return weights, states, gates(lambda: t.constant((UNITS,), 0.5, 1), "norm" in features)


def lstm_options(features, activation=TANH):
    clips = {"cell_clip": 0.6, "proj_clip": 0.9} if "clip" in features else {}
    return {"fused_activation_function": activation, **clips}


def sequence(t, time_major, steps=3, inputs=INPUTS):
    return t.x((steps, BATCH, inputs) if time_major else (BATCH, steps, inputs), -1, 1)


@on_each_backend
@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("layout", ["step", "time-major", "batch-major"])
@pytest.mark.parametrize(("form", "tolerance"), [("float32", 1e-4), ("dynamic", 0.06)])
def test_lstm(features, layout, form, tolerance, backend):
    t = Maker(form, 1)
    weights, states, norms = lstm_operands(t, features)
    rest, options = [*weights, *states, *norms], lstm_options(features)
    if layout == "step":
        lstm = Operator("LSTM", [t.x((BATCH, INPUTS), -1, 1), *rest], [Tensor()], **options)
    else:
        x = sequence(t, layout == "time-major", steps=20 if form == "float32" and not features else 3)
        lstm = Operator(
            "UNIDIRECTIONAL_SEQUENCE_LSTM", [x, *rest], [Tensor()], time_major=layout == "time-major", **options
        )
    check(lstm, backend=backend, calls=2, tolerance=tolerance)


@on_each_backend
@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("name", ["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
def test_integer_lstm(name, features, backend):
    """Each step rounds, and feeds the next, so two calls may end two steps apart."""
    t = Maker("int8", 2)
    x = t.x((BATCH, INPUTS) if name == "LSTM" else (BATCH, 1, INPUTS), -1, 1)
    weights, states, norms = lstm_operands(Maker("float32", 2), features)
    hidden, inner = ((2.5 / 127, 3) if "projection" in features else (1 / 127, 3)), (1 / 127, -2)

    def quantized(tensor, dtype, scale):
        return tensor and const(np.rint(tensor.data / scale).astype(dtype), scale)

    bias_scale = 2**-14 / 1024 if "norm" in features else x.scale / 127
    kinds = [("int8", 1 / 127)] * 8 + [("int16", 2**-14)] * 3 + [("int32", bias_scale)] * 4
    kinds += [("int8", 1 / 127), ("int32", inner[0] / 127)]
    inputs = [x, *(quantized(tensor, *kind) for tensor, kind in zip(weights, kinds, strict=True))]
    inputs += [variable("int8", states[0].shape, *hidden), variable("int16", states[1].shape, 2**-11)]
    inputs += [quantized(scale, "int16", 2**-14) for scale in norms]
    between = [Tensor("int16", (0,), 2**-12) for _ in range(4)]
    between.append(Tensor("int8", (0,), *(inner if "projection" in features else hidden)))
    lstm = Operator(name, inputs, [Tensor("int8", (), *hidden)], intermediates=between, **lstm_options(features))
    check(lstm, backend=backend, calls=2, steps=2)


@on_each_backend
@pytest.mark.parametrize("form", ["float32", "uint8"])
def test_basic_lstm(form, backend):
    t = Maker(form, 3)
    unit, wide = ((form, 1 / 128, 128), ("int16", 2**-11, 0)) if t.is_quantized else [("float32", None, 0)] * 2
    x = t.x((BATCH, INPUTS), -1, 1, like=Tensor(form, (), *unit[1:]))
    weights = t.weights((4 * UNITS, INPUTS + UNITS))
    hidden = t.x((BATCH, UNITS), -1, 1, like=x)
    cell = feed((t.rng.uniform(-2, 2, (BATCH, UNITS)) / (wide[1] or 1)).astype(wide[0]), *wide[1:])
    outputs = [Tensor(dtype, (), *quant) for dtype, *quant in (unit, wide, unit, wide)]
    inputs = [x, hidden, weights, t.bias(4 * UNITS, x, weights), cell]
    lstm = Operator("LSTM", inputs, outputs, kernel_type=1, fused_activation_function=TANH)
    check(Subgraph(lstm, outputs=outputs[:2]), backend=backend)


@on_each_backend
@pytest.mark.parametrize(
    ("time_major", "merged", "auxiliary"),
    [(True, True, "none"), (True, True, "weighted"), (True, False, "backward"), (False, False, "weighted")],
)
@pytest.mark.parametrize("cell", ["LSTM", "RNN"])
def test_bidirectional(cell, time_major, merged, auxiliary, backend):
    """LiteRT is no guide to the rest: batch-major, it misplaces a merged state and ignores a backward input."""
    t = Maker("float32", 4)
    x, extra = sequence(t, time_major), None if auxiliary == "none" else sequence(t, time_major)
    if cell == "LSTM":
        (forward, states, _), (backward, back_states, _) = (lstm_operands(t, "peephole") for _ in range(2))
        operands = [*forward, *backward, *states, *back_states]
    else:
        operands = [*rnn_operands(t), *rnn_operands(t)]
    more = [t.weights((UNITS, INPUTS)) if auxiliary == "weighted" else None for _ in range(8 if cell == "LSTM" else 2)]
    options = {"fused_activation_function": TANH, "time_major": time_major, "merge_outputs": merged}
    outputs = [Tensor() for _ in range(2 - merged)]
    both = Operator(f"BIDIRECTIONAL_SEQUENCE_{cell}", [x, *operands, extra, *more], outputs, **options)
    check(both, backend=backend, calls=2)


def rnn_operands(t):
    weights = [t.weights((UNITS, INPUTS)), t.weights((UNITS, UNITS)), t.constant((UNITS,), -1, 1)]
    return [*weights, variable("float32", (BATCH, UNITS))]


def rnn(t):
    return Operator("RNN", [t.x((BATCH, INPUTS)), *rnn_operands(t)], [Tensor()], fused_activation_function=RELU)


def sequence_rnn(t):
    inputs = [sequence(t, time_major=False), *rnn_operands(t)]
    return Operator("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, [Tensor()], fused_activation_function=TANH)


def svdf(t):
    weights = [t.weights((2 * UNITS, INPUTS)), t.weights((2 * UNITS, 3)), t.constant((UNITS,))]
    inputs = [t.x((BATCH, INPUTS)), *weights, variable("float32", (BATCH, 2 * UNITS * 3))]
    return Operator("SVDF", inputs, [Tensor()], rank=2, fused_activation_function=RELU)


@on_each_backend
@pytest.mark.parametrize("describe", [rnn, sequence_rnn, svdf])
def test_state_lasts_until_a_reset(describe, backend):
    operator = describe(Maker("float32", 5))
    model, x = check(operator, backend=backend, calls=4), operator.inputs[0].sample
    model.reset()
    first, second = (outputs_of(model, x)[0] for _ in range(2))
    assert not np.array_equal(first, second)
    model.reset()
    np.testing.assert_array_equal(model(x), first)
