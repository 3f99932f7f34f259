"""Takes a graph to an executable: lowering, weights, the memory plan, tuning, and one program."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from weakref import ref

import pyopencl as cl

from armrt._support.locks import cached_property
from armrt.backend import Options, Step
from armrt.gpu import lowering, workspace
from armrt.gpu.cache import DeviceCache
from armrt.gpu.device import Device
from armrt.gpu.executable import Executable, Program
from armrt.gpu.traits import DOT_PRODUCTS, HALF_PROBE, Traits, dot_probe
from armrt.gpu.tuner import Tuner
from armrt.ir.constant import Constant
from armrt.ir.graph import Graph, Node, Value

# Modelled, in the multiply-adds that a board's CPU would do in the same time: at 10 G a second,
# 0.2 ms to start the GPU and wait for it, and 2.5 GB/s for copies.
_ROUND_TRIP_COST = 2_000_000
_COST_OF_A_BYTE = 4


class Gpu:
    def __init__(self, device: Device, options: Options) -> None:
        self._device = device
        self._options = options
        self._cache = DeviceCache(options.cache_dir, device.identity)
        self._tuner = Tuner(device, options.tune, self._cache)
        self._buffers: dict[ref[Constant], cl.Buffer | cl.Image] = {}  # interning.pyx says why it is a plain one
        self._images: dict[ref[Constant], cl.Buffer | cl.Image] = {}

    @cached_property
    def _traits(self) -> Traits:
        """The device's traits, with those that only a trial shows."""
        device, cache = self._device, self._cache
        listed = (name for name in DOT_PRODUCTS if name in device.extensions)
        return replace(
            device.traits,
            dot_product=next((name for name in listed if device.passes(dot_probe(name), cache)), None),
            half_arithmetic=self._options.precision == "fp16" and device.passes(HALF_PROBE, cache),
        )

    def refuses(self, node: Node) -> str | None:
        return lowering.refusal(node, self._device.traits)

    def crossing_cost(self, nbytes: int) -> int:
        return _ROUND_TRIP_COST + _COST_OF_A_BYTE * nbytes

    def compile(self, graph: Graph) -> Executable:
        return Executable(self._program(graph))

    def compile_island(self, graph: Graph) -> Executable:
        arrival, departure = _copy("host to device", graph.inputs), _copy("device to host", graph.outputs)
        program = self._program(graph)
        return Executable(program._replace(steps=[arrival, *program.steps, departure], shows_copies=True))

    def _program(self, graph: Graph) -> Program:
        device = self._device
        with device.errors("building the model"):
            lowered = lowering.lower(graph, self._traits, self._options.precision == "fp16")
            kernels = [task.variants[0]() for task in lowered.tasks]
            layout = workspace.plan(kernels, lowered.ports, self._uploaded, device.traits.largest_buffer)
            launches = self._tuner.launches(lowered.tasks, kernels, layout)
            device.prepare([launch.kernel for launch in launches], self._cache)
        steps = [task.step._replace(kernel=x.kernel.label) for task, x in zip(lowered.tasks, launches, strict=True)]
        return Program(device, launches, steps, layout, len(graph.inputs), lowered.index_limits, shows_copies=False)

    def _uploaded(self, constant: Constant, is_image: bool) -> cl.Buffer | cl.Image:
        known, upload = (self._images, workspace.upload_image) if is_image else (self._buffers, workspace.upload)
        if ref(constant) not in known:
            known[ref(constant, known.pop)] = upload(self._device, constant.array())
        return known[ref(constant)]


def _copy(direction: str, values: Sequence[Value]) -> Step:
    tensors = tuple(value.type for value in values)
    return Step((), "copy", f"{direction}, {sum(tensor.nbytes for tensor in tensors)} bytes", tensors, tensors, 0)
