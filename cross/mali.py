"""Compiles the kernels that armrt would choose for a Mali-G57 and a G52 with Mesa's compiler, and prints their costs.

It needs armrt and qemu-user, but no Mali and no root. Without a model, it takes a set that covers every template.
The exit status is 1 if any kernel spills registers.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import mali_costs
import mesa
from tools import CACHE, PROJECT

import armrt
from armrt.backend import Executable, Graph, Node
from armrt.compiler.reference import Reference
from armrt.gpu import lowering
from armrt.gpu.code import Kernel, program_source
from armrt.gpu.traits import Traits

# What rusticl reports of a Mali with four cores.
MALI = Traits(256, (256,) * 3, largest_buffer=2**30, busy_threads=1024, lanes=4, shares_memory=True, has_long=True)
MALI = replace(MALI, largest_image=32768)
PRECISIONS = {
    "fp32": ("fp32", MALI),
    "fp16": ("fp16", replace(MALI, half_arithmetic=True)),
    "fp16-storage": ("fp16", MALI),
    # Weights that are too large for an image, or not constant, are read from buffers.
    "fp32-buffers": ("fp32", replace(MALI, largest_image=0)),
    "fp16-buffers": ("fp16", replace(MALI, largest_image=0, half_arithmetic=True)),
    "dot": ("fp32", replace(MALI, dot_product="cl_khr_integer_dot_product")),
}


class Use(NamedTuple):
    kernel: Kernel
    work: int


class Recorder:
    """Stands in for the GPU back end, and keeps the kernels that it would launch."""

    def __init__(self, precision: str, traits: Traits) -> None:
        self._half_storage, self._traits = precision == "fp16", traits
        self.uses: list[Use] = []

    def refuses(self, node: Node) -> str | None:
        return lowering.refusal(node, self._traits)

    def compile(self, graph: Graph) -> Executable:
        tasks = lowering.lower(graph, self._traits, self._half_storage).tasks
        self.uses += [Use(task.variants[0](), task.work) for task in tasks]
        return Reference().compile(graph)


def launches(load: Callable[..., armrt.Model], name: str) -> list[Use]:
    precision, traits = PRECISIONS[name]
    recorder = Recorder(precision, traits)
    with mock.patch("armrt.gpu.create", return_value=recorder):
        load(backends=("gpu", "reference"), precision=precision, cache_dir=CACHE / "mali")
    return recorder.uses


def subjects(models: Sequence[Path]) -> Iterator[tuple[str, Callable[..., armrt.Model]]]:
    for model in models:
        declared = {spec.name: spec.shape or () for spec in armrt.load(model, backends="reference").inputs}
        shapes = {name: [size or 1 for size in x] for name, x in declared.items() if x.count(None) == 1 and not x[0]}
        yield model.name, partial(armrt.load, model, shapes=shapes or None)
    if not models:
        sys.path.append(str(PROJECT / "tests"))
        from support.gpu_cases import CASES, LAYER_KINDS, Case  # type: ignore[import-not-found]  # noqa: PLC0415

        cases = {name: case() for name, case in CASES.items()} | {name: Case(x) for name, x in LAYER_KINDS.items()}
        yield from ((name, partial(armrt.compile, case.graph)) for name, case in cases.items())


def costs(gpu: str, kernels: Sequence[Kernel], jobs: int) -> dict[str, mali_costs.Cost]:
    """By each kernel's name. A name is a digest of the text, so a kernel is compiled once for all runs."""
    folder = CACHE / "mali" / gpu
    folder.mkdir(parents=True, exist_ok=True)
    distinct, new = {kernel.name: kernel for kernel in kernels}.values(), []
    for kernel in distinct:
        if not (folder / f"{kernel.name}.log").exists():
            new.append(folder / f"{kernel.name}.cl")
            new[-1].write_text(program_source([kernel]))
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(partial(mesa.compile_for_mali, gpu), filter(None, (new[job::jobs] for job in range(jobs)))))
    return {x.name: mali_costs.read((folder / f"{x.name}.log").read_text(), x.multiply_adds) for x in distinct}


def per_multiply_add(kernel: Kernel, cost: mali_costs.Cost) -> float:
    return max(cost.loop.values()) / kernel.multiply_adds


def print_table(uses: Sequence[Use], by_name: dict[str, mali_costs.Cost]) -> None:
    print(f"  {'kernel':<36}{'uses':>5}{'instr':>7}{'threads':>8}{'spills':>8}  {'cycles':<52}loop, per multiply-add")
    for name, kernel in {use.kernel.name: use.kernel for use in uses}.items():
        cost, count = by_name[name], sum(use.kernel.name == name for use in uses)
        cycles = " ".join(f"{unit} {cycles:<5.1f}" for unit, cycles in cost.whole.items())
        row = f"{kernel.label:<36}{count:>5}{cost.instructions:>7}{cost.threads:>8}{cost.spills:>5}:{cost.reloads:<2}"
        loop = (f"{unit} {cycles / kernel.multiply_adds:.3f}" for unit, cycles in cost.loop.items())
        print(f"  {row}  {cycles:<52}{' '.join(loop) if kernel.multiply_adds else ''}".rstrip())
    for kind in ("gemm", "depthwise"):
        if chosen := [use for use in uses if use.kernel.label.startswith(kind)]:
            total = sum(use.work * per_multiply_add(use.kernel, by_name[use.kernel.name]) for use in chosen)
            print(f"  {kind}: {total / sum(use.work for use in chosen):.3f} cycles of the busiest unit a multiply-add")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        type=Path,
        metavar="MODEL",
        help="one whose input shapes are fixed, but for a batch, which is taken as 1",
    )
    parser.add_argument("--gpu", action="append", choices=mesa.GPU_IDS)
    parser.add_argument("--precision", action="append", choices=PRECISIONS, help="by default, each that differs")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    tables: dict[str, list[Use]] = {}
    for subject, load in subjects(options.models):
        seen = []
        for precision in options.precision or PRECISIONS:
            if not (uses := launches(load, precision)):
                sys.exit(f"{subject} gives no kernels: its input shapes are dynamic, or the GPU takes none of it")
            if (names := [use.kernel.name for use in uses]) not in seen:
                seen.append(names)
                tables[f"{subject}, {precision}"] = uses
    spilling = 0
    for gpu in options.gpu or mesa.GPU_IDS:
        by_name = costs(gpu, [use.kernel for uses in tables.values() for use in uses], options.jobs)
        for title, uses in tables.items():
            print(f"Mali-{gpu}: {title}")
            print_table(uses, by_name)
        spilling += sum(cost.spills > 0 for cost in by_name.values())
    print(f"{spilling} kernels spill")
    return int(spilling > 0)


if __name__ == "__main__":
    sys.exit(main())
