"""Chooses the step and the zero point of each int8 tensor, within what the integer kernels allow.

Channels lie along the last axis. An int8 tensor may have a step for each, though its `Quant` has one scale: the
layer that writes it divides by a factor for each channel, and those that read it multiply by that. The factors fold
into the weights on both sides, so this equalization costs nothing at run time.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from armrt.ir.graph import Value
from armrt.ir.primitives import Map, Slice
from armrt.ir.tensor import FLOAT32, Array, Quant
from armrt.quantization.layout import Layout
from armrt.quantization.ranges import LEVELS, Activation
from armrt.quantization.structure import Role, commutes_with_scaling, gate_index

_ZEROS = np.arange(LEVELS + 1)[:, None]
_RESCALINGS = 2.0 ** np.linspace(-2, 2, 17)


class Storage(NamedTuple):
    """An int8 value q of channel c stands for `factors[c] * scale * (q - zero_point)`."""

    scale: float
    factors: Array
    zero: int
    """How many levels are below zero."""

    @property
    def quant(self) -> Quant:
        return Quant(self.scale, self.zero - 128)

    @property
    def steps(self) -> Array:
        return np.asarray(self.factors * self.scale, FLOAT32)

    @property
    def is_uniform(self) -> bool:
        return bool((self.factors == 1).all())


class _Member(NamedTuple):
    source: Value
    uniform: bool


def _groups(items: Iterable[Value], links: Iterable[list[Value]]) -> dict[Value, list[Value]]:
    """For each item, all that are linked to it, however indirectly."""
    groups = {item: [item] for item in items}
    for first, *others in links:
        for other in others:
            if groups[other] is not groups[first]:
                groups[first] += groups[other]
                groups.update(dict.fromkeys(groups[other], groups[first]))
    return groups


class StepChooser:
    """Plans differ in few layers, so it remembers its answer for each group of tensors."""

    def __init__(self, activations: Mapping[Value, Activation]) -> None:
        self._activations = activations
        self._zero, self._tied = cache(self._best_zero), cache(self._best_tied)

    def choose(self, layout: Layout) -> dict[Value, tuple[Storage, float]]:
        """How each of the layout's sources is stored, and the squared error that is expected from it."""
        sources = layout.sources()
        ties, flat = _constraints(layout)
        tied = _groups(sources, ties)
        uniform = {x for source in flat for x in tied[source]}
        joined = _groups(sources, (_sources_of(x, layout) for x in layout.int8 if x not in tied))
        zeros = {x: self._zero(tuple(_Member(y, y in uniform) for y in joined[x])) for x in sources}
        return {x: self._tied(tuple((y, zeros[y]) for y in tied[x]), x in uniform)[x] for x in sources}

    def _best_zero(self, members: tuple[_Member, ...]) -> int:
        """The best zero point for tensors that are concatenated, which must share one."""
        activations = [(self._activations[source], uniform) for source, uniform in members]
        errors = [np.square(x.range(uniform).steps(_ZEROS)) @ x.importance for x, uniform in activations]
        return int(np.sum(errors, axis=0).argmin())

    def _best_tied(self, members: tuple[tuple[Value, int], ...], uniform: bool) -> dict[Value, tuple[Storage, float]]:
        """The best storage for tensors that are added. They share their factors, but each has a scale of its own."""
        activations = [self._activations[source] for source, _ in members]
        needed = np.array([x.range(uniform).steps(zero) for x, (_, zero) in zip(activations, members, strict=True)])
        needed = np.where(needed > 1e-20, needed, 1 / LEVELS)  # a tensor that was always zero
        importance = np.array([x.importance for x in activations])
        factors = np.ones(needed.shape[1], FLOAT32) if uniform else _shared_factors(needed, importance)
        storages = [
            Storage(float((row / factors).max()), factors, zero) for row, (_, zero) in zip(needed, members, strict=True)
        ]
        return {
            source: (storage, x.error(storage.steps, storage.zero))
            for (source, _), storage, x in zip(members, storages, activations, strict=True)
        }


def _shared_factors(needed: Array, importance: Array) -> Array:
    """The factors for tensors that need these steps, [tensors, channels]. It tries each scale in turn."""
    scales = needed.max(1, keepdims=True)
    for index in [*range(len(needed))] * (3 if len(needed) > 1 else 0):
        tried = np.repeat(scales[None], len(_RESCALINGS), axis=0)
        tried[:, index, 0] *= _RESCALINGS
        factors = (needed / tried).max(1, keepdims=True)
        scales = tried[(importance * np.square(tried * factors)).sum((1, 2)).argmin()]
    factors = (needed / scales).max(0)
    return np.asarray(factors / factors.max(), FLOAT32)


def _constraints(layout: Layout) -> tuple[list[list[Value]], list[Value]]:
    """The sets of tensors that must share their factors, and the tensors whose factors must be 1."""
    ties, flat = [], []
    for node, role in layout.integer.items():
        if role is Role.CLAMP:
            continue
        assert isinstance(node.op, Map)
        tensors = [*map(layout.structure.origin, node.inputs), node.outputs[0]]
        if role is Role.GATE:
            flat.append(tensors.pop(gate_index(node)))
        ties.append(tensors)
        if role is Role.TABLE or not commutes_with_scaling(node.op):
            flat.append(tensors[0])
    return ties, flat


def _sources_of(x: Value, layout: Layout) -> list[Value]:
    found, pending = [], [x]
    for value in pending:
        value = layout.structure.origin(value)
        if value.node and layout.structure.roles[value.node] is Role.REGROUP:
            pending += [part for part in value.node.inputs if part not in pending]
        else:
            found.append(value)
    return found


def with_copies(layout: Layout, sources: Mapping[Value, Storage]) -> dict[Value, Storage]:
    """Adds the storage of the tensors that are moved, joined or cut from others."""
    storages = dict(sources)
    for node in layout.structure.nodes:
        y = node.outputs[0]
        if y in storages or y not in layout.int8:
            continue
        first = storages[node.inputs[0]]
        if layout.structure.roles[node] is Role.MOVE:
            storages[y] = first
        elif isinstance(op := node.op, Slice):
            storages[y] = first._replace(factors=first.factors[op.starts[-1] + np.arange(y.shape[-1]) * op.steps[-1]])
        else:
            storages[y] = first._replace(factors=np.concatenate([storages[x].steps / first.scale for x in node.inputs]))
    return storages
