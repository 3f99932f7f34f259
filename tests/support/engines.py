"""Runs a small graph on one back end and kernel target, in hostile memory, against the reference."""

import ctypes
import mmap
import os
from dataclasses import dataclass
from unittest import mock

import numpy as np

import armrt
from armrt._kernels.engine import Arena, runnable_targets
from armrt.cpu.machine import TARGET_VARIABLE, kernels_of
from armrt.ir.graph import constant
from support.closeness import assert_close, steps_for

_libc = ctypes.CDLL(None)


def guarded(array):
    """A copy that ends where an unreadable page begins, so that going past its end crashes."""
    pages = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    block = np.frombuffer(mmap.mmap(-1, pages + mmap.PAGESIZE), np.uint8)
    assert _libc.mprotect(ctypes.c_void_p(block.ctypes.data + pages), mmap.PAGESIZE, 0) == 0
    copy = block[pages - array.nbytes : pages].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def poisoned(shape, dtype):
    """Bytes of all ones, which are NaN as floats."""
    return guarded(np.full(int(np.prod(shape)) * dtype.itemsize, 0xFF, np.uint8).view(dtype).reshape(shape))


class HostileArena(Arena):
    """It ends at a guard page, moves whenever it grows, and is poisoned wherever nothing has been written."""

    def resize(self, nbytes):
        old, self._memory = self._memory, poisoned((nbytes,), np.dtype(np.uint8))
        if old is not None:
            self._memory[: len(old)] = old[:nbytes]


@dataclass(frozen=True)
class Tensor:
    """An operand with more to it than an array: a quantization, or being a constant."""

    array: np.ndarray
    quant: armrt.Quant | None = None
    is_constant: bool = False


def graph_of(build, *operands):
    """The graph of `build(*values)` and its inputs. An operand is an array, or a Tensor."""
    graph, values, arrays = armrt.Graph(), [], []
    for index, operand in enumerate(x if isinstance(x, Tensor) else Tensor(np.asarray(x)) for x in operands):
        if operand.is_constant:
            values.append(constant(operand.array, quant=operand.quant))
        else:
            values.append(graph.input(f"x{index}", operand.array.shape, operand.array.dtype, operand.quant))
            arrays.append(operand.array)
    results = build(*values)
    for value in results if isinstance(results, list | tuple) else [results]:
        graph.output(value)
    return graph, arrays


@dataclass(frozen=True)
class Engine:
    backend: str
    target: str = ""
    threads: int = 1

    def __str__(self):
        return "-".join(filter(None, [self.backend, self.target, f"{self.threads}threads" * (self.threads > 1)]))

    def _options(self, options):
        backends = ("gpu", "cpu") if self.backend == "gpu" else self.backend  # tests/gpu pins what it may refuse
        return {"backends": backends, "threads": self.threads, "strict": True} | options

    def compile(self, graph, **options):
        with mock.patch.dict(os.environ, {TARGET_VARIABLE: self.target}):
            return armrt.compile(graph, **self._options(options))

    def load(self, source, **options):
        with mock.patch.dict(os.environ, {TARGET_VARIABLE: self.target}):
            return armrt.load(source, **self._options(options))

    def run(self, build, *operands, **options):
        """The outputs of `build`, as a list. Operands end at guard pages, and all else starts poisoned."""
        graph, arrays = graph_of(build, *operands)
        return self.run_graph(graph, arrays, **options)

    def run_graph(self, graph, arrays, **options):
        inputs = [guarded(array) for array in arrays]
        model = self.compile(graph, **options)
        model._arena = HostileArena()
        specs = (
            model.outputs
            if all(None not in (spec.shape or [None]) or spec.shape == () for spec in model.outputs)
            else ()
        )
        outputs = model._call(inputs, [poisoned(spec.shape, spec.dtype) for spec in specs] or None)
        assert all(x.tobytes() == y.tobytes() for x, y in zip(inputs, arrays, strict=True)), "an input changed"
        return outputs

    def check(self, build, *operands, tolerance=2e-5, **options):
        """Asserts that `build` gives what the reference does, and returns the outputs."""
        graph, arrays = graph_of(build, *operands)
        reference = armrt.compile(graph, backends="reference")
        wanted = reference.run(dict(zip(graph.input_names, arrays, strict=True))).values()
        outputs = self.run_graph(graph, arrays, **options)
        for got, want, spec in zip(outputs, wanted, reference.outputs, strict=True):
            assert_close(got, want, tolerance, steps_for(spec, tolerance))
        return outputs


def table_entries(prefix):
    """Each micro-kernel of a family that this CPU can run, with the target that it was compiled for."""
    kernels = (kernel for target in runnable_targets() for kernel in kernels_of(target).values())
    return [(x.target, x) for x in dict.fromkeys(kernels) if x.name.startswith(prefix)]


def name_of(parameter):
    return getattr(parameter, "name", parameter)


TRANSPOSED_FORMS = {"phases": np.inf, "patches": -1}


def transposed_as(form):
    """Makes the CPU choose this form for a transposed convolution, whatever it costs."""
    return mock.patch("armrt.cpu.transposed._cost_of_patches", return_value=TRANSPOSED_FORMS[form])


CPU_ENGINES = [*(Engine("cpu", target) for target in runnable_targets()), Engine("cpu", runnable_targets()[-1], 3)]
GPU_ENGINE = Engine("gpu")
ENGINES = [*CPU_ENGINES, GPU_ENGINE]
