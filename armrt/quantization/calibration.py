"""Runs the float model on the samples, to learn the range of each tensor and how much each channel matters."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from armrt.errors import require
from armrt.ir.graph import Node, Value, constant
from armrt.ir.primitives import Map, Reduce, convert, elementwise, expression
from armrt.ir.primitives.creation import Uniform
from armrt.ir.primitives.expression import call, split_clamp
from armrt.ir.tensor import FLOAT32, Array
from armrt.quantization.cost import size_of
from armrt.quantization.gradients import gradients
from armrt.quantization.layout import Layout
from armrt.quantization.moments import InputMoments
from armrt.quantization.outputs import Judge
from armrt.quantization.progress import Progress
from armrt.quantization.ranges import LEVELS, Activation
from armrt.quantization.samples import Reservoir, Sample
from armrt.quantization.structure import Role
from armrt.quantization.subject import Subject, effects_for

_HELD_ASIDE_EVERY = 5
_MOST_HELD_ASIDE = 48
_MOST_KEPT = 32
_LARGEST = 1e15  # so that sums of squares stay finite
_FLATNESS = 0.25 / LEVELS  # of a function's range: a quarter of a step


def _by_channel(kind: Literal["sum", "min", "max"], x: Value) -> Value:
    return Reduce(kind, tuple(range(x.rank - 1)))(convert(x, FLOAT32)) if x.rank > 1 else convert(x, FLOAT32)


class Calibration:
    """What the samples show, for the tensors that are int8 in the fastest layout. It keeps files in `folder`."""

    def __init__(self, subject: Subject, layout: Layout, folder: Path, progress: Progress) -> None:
        self._subject, self._layout, self._progress = subject, layout, progress
        structure = layout.structure
        self.judge = Judge(subject.graph, layout.plan)
        self.activations = {x: Activation(x.shape[-1]) for x in layout.sources()}
        self.moments = {node: InputMoments(product) for node, product in structure.products.items()}
        self.importance = {node: np.zeros(product.outputs) for node, product in structure.products.items()}
        """`Activation.importance` for the result of each product."""
        self.count = 0
        """How many samples there were."""
        self.held_aside = Reservoir(folder / "held", _MOST_HELD_ASIDE)
        """Samples that it has not learned from, each followed by the float model's parts for the judge."""
        self.kept = Reservoir(folder / "kept", _MOST_KEPT)
        """Some of the other samples, for the steps that must run them again."""
        self._random = np.random.default_rng(0)

    def run(self, samples: Iterable[Sample]) -> None:
        self._observe(samples)
        self._find_limits()
        if self.importance:
            self._find_importance()

    def _observe(self, samples: Iterable[Sample]) -> None:
        """The state of a model runs on from each sample to the next, and is kept as part of the sample."""
        subject, state = self._subject, list[Array]()
        wanted = [
            subject.next_state,
            [convert(part, FLOAT32) for part in self.judge.parts],
            [_by_channel("min", x) for x in self.activations],
            [_by_channel("max", x) for x in self.activations],
            [convert(node.inputs[0], FLOAT32) for node in self.moments],
        ]
        distinct = list(dict.fromkeys(x for values in wanted for x in values))
        run = subject.runner(distinct, subject.graph.effects)  # all of them, so that a sample that does not fit fails
        for index, inputs in enumerate(samples):
            self._progress.show(f"calibrating on sample {index + 1}")
            sample, self.count = [*inputs, *(state if index else subject.first_state(inputs))], index + 1
            results = dict(zip(distinct, run(sample), strict=True))
            state, parts, lows, highs, operands = ([results[x] for x in values] for values in wanted)
            is_sound = all((np.abs(x) < _LARGEST).all() for x in (*lows, *highs)) and not any(
                np.isnan(x).any() for x in parts
            )
            require(is_sound, f"sample {index} makes the float model compute NaN, or a number above {_LARGEST:g}")
            is_held_aside = index % _HELD_ASIDE_EVERY == 1
            self.judge.observe(parts, is_held_aside)
            if is_held_aside:
                self.held_aside.offer([*sample, *parts])
            else:
                self.kept.offer(sample)
                self._learn(lows, highs, operands)
            del results, operands  # or two samples' tensors would be in memory at once

    def _learn(self, lows: Sequence[Array], highs: Sequence[Array], operands: Sequence[Array]) -> None:
        for activation, low, high in zip(self.activations.values(), lows, highs, strict=True):
            activation.below.observe(-low.ravel())
            activation.above.observe(high.ravel())
        for moments, x in zip(self.moments.values(), operands, strict=True):
            moments.observe(x, self._random)

    def _find_limits(self) -> None:
        for x, activation in self.activations.items():
            if isinstance(x.op, Map):
                _, low, high = split_clamp(x.op.expr)
                activation.below.limit, activation.above.limit = max(-low, 0), max(high, 0)
        for node, role in self._layout.integer.items():
            if role is Role.TABLE:
                _limit_where_flat(node, self.activations[node.inputs[0]])

    def _find_importance(self) -> None:
        """Back-propagates random signs from the outputs. The mean square of a gradient is then the importance."""
        totals = {x: activation.importance for x, activation in self.activations.items()}
        for node in self.importance:
            self.importance[node] = totals.setdefault(node.outputs[0], self.importance[node])
        seeds = {part: self._signs(part, self.judge.scales(part)) for part in self.judge.parts}
        found = gradients(self._layout.structure.nodes, seeds, set(totals), self._signs_by_own_scale)
        squares = [_by_channel("sum", elementwise(lambda g: g * g, gradient)) for gradient in found.values()]
        run = self._subject.runner(squares, effects_for(squares, self._subject.graph))
        for index, sample in enumerate(self.kept):
            self._progress.show(f"weighing the layers on sample {index + 1} of {len(self.kept)}")
            for x, square in zip(found, run(sample), strict=True):
                totals[x] += np.nan_to_num(square.ravel(), posinf=0) / len(self.kept)
        for total in totals.values():
            total += total.mean() * 1e-6 + 1e-30  # no channel is sure to be of no use
        for x, activation in self.activations.items():
            activation.pixels = max(size_of(x) / x.shape[-1], 1)

    def _signs(self, x: Value, scales: Array) -> Value:
        """A gradient for `x`, whose squares add up to 1 once it is in units of `scales`."""
        draws = Uniform(x.shape, int(self._random.integers(1 << 31)), lambda: self._random)()
        sizes = constant(np.squeeze(1 / (scales * math.sqrt(size_of(x) or 1))), FLOAT32)
        return elementwise(lambda draw, size: call("select", draw < 0.5, size, -size), draws, sizes)

    def _signs_by_own_scale(self, x: Value) -> Value:
        square = Reduce("mean", tuple(range(x.rank)))(elementwise(lambda a: a * a, x))
        return elementwise(lambda sign, mean: sign / call("sqrt", mean + 1e-20), self._signs(x, np.ones(())), square)


def _limit_where_flat(node: Node, activation: Activation) -> None:
    """A hard swish gives 0 for all below -3, so its input needs no levels there."""
    assert isinstance(node.op, Map)
    tails = (activation.below, activation.above)
    inputs = [np.linspace(0, 2 * sign * tail.highest.max(), 1024) for sign, tail in zip((-1, 1), tails, strict=True)]
    with np.errstate(all="ignore"):
        results = [expression.evaluate(node.op.expr, [x]) for x in inputs]
        allowed = _FLATNESS * np.ptp([y[:512] for y in results])
        for tail, x, y in zip(tails, inputs, results, strict=True):
            flat_from = np.flatnonzero(~(np.abs(y - y[-1]) <= allowed)).max(initial=0) + 1
            if flat_from < 512:
                tail.limit = abs(x[flat_from])
