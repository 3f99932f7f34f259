"""Finds the fastest plan whose error is within the tolerance.

Predicted errors put the plans in order. Measured errors decide how far along that order to go.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from armrt.errors import InputError
from armrt.ir.graph import Graph, Node
from armrt.ir.primitives import convert
from armrt.ir.tensor import FLOAT32
from armrt.quantization import cost
from armrt.quantization.biases import with_corrected_biases
from armrt.quantization.building import Builder
from armrt.quantization.calibration import Calibration
from armrt.quantization.layout import Layout
from armrt.quantization.products import Precision
from armrt.quantization.progress import Progress
from armrt.quantization.rounding import Rounder
from armrt.quantization.steps import StepChooser, with_copies
from armrt.quantization.structure import INTEGER_MAPS, Plan, Structure
from armrt.quantization.subject import Subject, effects_for

_ORDER = list(Precision)
_WEIGHT_ERROR_GAIN = 2.0  # a weight's error is alike in neighbouring pixels, so it cancels less than noise does
_INT8_OVER_INT4 = 1 / 128  # in squared error
_STALE = 0.7  # once the squared error has fallen to this share, every upgrade is weighed again
_CLOSE_ENOUGH = 1.015  # in cycles, between a plan that passed and one that failed


class Estimate(NamedTuple):
    error: float
    """Squared, and summed over the parts of the outputs."""
    cycles: float


class Trial(NamedTuple):
    """A quantized graph, and its measured error for each output."""

    layout: Layout
    graph: Graph
    errors: dict[str, float]

    @property
    def error(self) -> float:
        return max(self.errors.values())


class Search:
    def __init__(self, subject: Subject, structure: Structure, calibration: Calibration, progress: Progress) -> None:
        self._subject, self._structure, self._calibration, self._progress = subject, structure, calibration, progress
        self._chooser = StepChooser(calibration.activations)
        self._rounder = Rounder(structure, calibration.moments, progress)
        self._weight_errors: dict[Node, float] = {}
        """For each layer, in the fastest plan."""

    def run(self, tolerance: float) -> Trial:
        trial = nearest = self.trial(self._structure.fastest)
        if trial.error <= tolerance:
            return trial
        self._weigh_weights()
        remaining = self.plans()
        plans = [next(remaining)]
        failed, tries = 0, 0
        while trial.error > tolerance:
            # It goes as far as the prediction says, in the proportion of the last measurement. Each miss adds a margin.
            failed, tries = len(plans) - 1, tries + 1
            target = plans[-1][1].error * (tolerance / trial.error) ** 2 * 0.95 ** (tries * tries)
            for plan, estimate in remaining:
                plans.append((plan, estimate))
                if estimate.error <= target:
                    break
            if len(plans) - 1 == failed:
                raise InputError(
                    f"the tolerance of {tolerance:g} cannot be met: the nearest error was {nearest.error:.3g}, with "
                    "nearly every layer in float. Raise it, or check that no sample is wildly unlike the rest"
                )
            trial = self.trial(plans[-1][0])
            nearest = min(nearest, trial, key=lambda each: each.error)
        passed = len(plans) - 1
        while passed - failed > 1 and plans[passed][1].cycles > _CLOSE_ENOUGH * plans[failed][1].cycles:
            middle = (failed + passed) // 2
            if (between := self.trial(plans[middle][0])).error <= tolerance:
                passed, trial = middle, between
            else:
                failed = middle
        return trial

    def trial(self, plan: Plan) -> Trial:
        subject, calibration, layout = self._subject, self._calibration, Layout(self._structure, plan)
        storages = with_copies(layout, {x: storage for x, (storage, _) in self._chooser.choose(layout).items()})
        weights = self._rounder.weights(layout, storages)
        changed = sum(precision is not self._structure.fastest.get(node) for node, precision in plan.items())
        self._progress.show(f"checking the model with {changed} layers in higher precision")
        weights = with_corrected_biases(subject, layout, storages, weights, calibration.kept)
        builder = Builder(layout, storages, weights).build()
        parts = builder.graph(calibration.judge.parts)
        run = subject.runner([convert(part, FLOAT32) for part in parts.outputs], effects_for(parts.outputs, parts))
        count = len(subject.graph.inputs)
        pairs = ((run(arrays[:count]), arrays[count:]) for arrays in calibration.held_aside)
        return Trial(layout, builder.graph(), calibration.judge.errors(pairs))

    def _weigh_weights(self) -> None:
        """Call it after the trial of the fastest plan. Tables, loops and branches are few, so each is tried alone."""
        fastest, importance = self._structure.fastest, self._calibration.importance
        for node, variances in self._rounder.variances.items():
            self._weight_errors[node] = _WEIGHT_ERROR_GAIN * float(variances @ importance[node])
        for node in [node for node in fastest if node not in importance]:
            alone = dict.fromkeys(fastest, Precision.FLOAT) | {node: fastest[node]}
            self._weight_errors[node] = self.trial(alone).error ** 2

    def estimate(self, plan: Plan) -> Estimate:
        layout = Layout(self._structure, plan)
        error = sum(error for _, error in self._chooser.choose(layout).values())
        for node, weight_error in self._weight_errors.items():
            if plan[node] is not Precision.FLOAT:
                is_finer = self._structure.fastest[node] is Precision.INT4 and plan[node] is not Precision.INT4
                error += weight_error * (_INT8_OVER_INT4 if is_finer else 1)
        return Estimate(error, cost.cycles(layout))

    def plans(self) -> Iterator[tuple[Plan, Estimate]]:
        """The fastest plan, and then ever more precise ones, as long as some layer is quantized.

        Each adds the upgrade that is expected to remove the most error for its cycles.
        """
        plan, upgrades = dict(self._structure.fastest), list(self._upgrades())
        now = self.estimate(plan)
        yield plan, now
        queue: list[tuple[float, int]] = []
        queued_at = math.inf
        while queue or now.error < queued_at:
            if not queue or now.error < _STALE * queued_at:  # one upgrade can make another worth more
                self._progress.show("ranking the layers by the harm that they do")
                queue, queued_at = [(-math.inf, index) for index in range(len(upgrades))], now.error
            _, index = heapq.heappop(queue)
            changes = {node: to for node, to in upgrades[index].items() if _is_higher(to, plan.get(node))}
            if not changes or set((plan | changes).values()) == {Precision.FLOAT}:
                continue
            after = self.estimate(plan | changes)
            worth = (now.error - after.error) / max(after.cycles - now.cycles, 1e-4 * now.cycles)
            if queue and -worth > queue[0][0]:  # its worth has fallen since it was queued
                heapq.heappush(queue, (-worth, index))
            elif after != now:
                plan, now = plan | changes, after
                yield plan, now

    def _upgrades(self) -> Iterator[Plan]:
        structure, readers = self._structure, defaultdict(list)
        yield from ({node: Precision.FLOAT} for node in structure.fastest)
        for node, product in structure.products.items():
            readers[product.input].append(node)
            if not product.is_depthwise:
                yield {node: Precision.DYNAMIC}
        for nodes in readers.values():  # a tensor is spared its rounding only if all that read it change
            if len(nodes) > 1:
                yield dict.fromkeys(nodes, Precision.FLOAT)
        maps = Layout(structure, structure.fastest).integer
        yield from ({node: Precision.FLOAT} for node, role in maps.items() if role in INTEGER_MAPS)


def _is_higher(precision: Precision, than: Precision | None) -> bool:
    return than is None or _ORDER.index(precision) > _ORDER.index(than)
