"""Writes the files that follow from the code. Run `PYTHONPATH=tests python -m support.generated`."""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np

import armrt
from armrt import Quant, backend, cpu, ops, passes
from armrt.gpu import lowering as gpu_lowering
from armrt.gpu.traits import Traits
from armrt.ir.calls import copy_of
from armrt.ir.tensor import BFLOAT16, BOOL, FLOAT16, FLOAT32, INT8, INT16, INT32, INT64, UINT8, TensorType, dtype_name
from armrt.ir.walks import replace_leaves
from armrt.tosa import lowering as tosa_lowering
from support.building import build, graph_of_case, quantized_operands
from support.layer_cases import CASES

ROOT = Path(__file__).parents[2]
COMMAND = "PYTHONPATH=tests python -m support.generated"
_GPU = Traits(256, (256, 256, 256), 2**28, busy_threads=1024, lanes=4, shares_memory=True, has_long=True)
REFUSALS = {
    "cpu": cpu.create(backend.Options()).refuses,
    "gpu": lambda node: gpu_lowering.refusal(node, _GPU),  # what the back end asks, without needing a device
    "tosa": tosa_lowering.refusal,
}
QUANTIZED = (INT8, UINT8, INT16)
COLUMNS = (FLOAT32, FLOAT16, BFLOAT16, *QUANTIZED, INT32, INT64, BOOL)

_STUB_HEAD = f"""# The signatures of armrt.ops, for type checkers and editors. Written by `{COMMAND}`.

from collections.abc import Callable, Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike, DTypeLike

from armrt.ir.graph import Value
from armrt.ir.tensor import Quant
from armrt.layers.indexing import Combine
from armrt.layers.operands import Ints
from armrt.layers.reduction import Reduction
from armrt.layers.resampling import Convention, Rounding
from armrt.layers.window import Padding
from armrt.ops._building import Tensor

"""

_TABLE_HEAD = f"""# Operators

Each row is a function of [`armrt.ops`](building.md), and each column is the type of its operands. A cell
names the back ends that take the whole layer. `reference`, which is NumPy, takes every layer, and is named
only where no other does. A dash means that the layer is not defined for that type.

The int8, uint8 and int16 columns are quantized, in and out, with 8-bit weights. float16 and bfloat16 are
storage: arithmetic on them gives float32. The table is for each layer's plainest form, and `model.placement`
tells where each step of a real model runs, and why. `gpu` is for a device with 64-bit integers.

`{COMMAND}` writes this page by asking each back end, and a test holds it to the code.

"""


def _starts_negative(x):
    return ops.less(ops.gather(x, 0), 0)


_WITHOUT_A_CASE = {
    "constant": lambda x: ops.concat([x, ops.constant(np.zeros(x.shape, x.dtype), x.quant)]),
    "custom": lambda x: ops.custom("custom", np.copy, [x], [(x.shape, x.dtype)]),
    "fill": lambda x: ops.fill((2, 3), ops.gather(x, 0)),
    "arange": lambda x: ops.constant(ops.arange(0, 2, dtype=x.dtype)),
    "quantize": lambda x: ops.quantize(x, Quant(0.5)),
    "dequantize": ops.dequantize,
    "if_": lambda x: ops.if_(_starts_negative(x), lambda x: x, lambda x: ops.reverse(x, 0), [x]),
    "while_": lambda x: ops.while_(_starts_negative, lambda x: ops.reverse(x, 0), [x]),
}


def stub():
    """The text of `armrt/ops/__init__.pyi`."""
    lines = [f"__all__ = {ops.__all__}\n"]
    for name in ops.__all__:
        signature = inspect.signature(getattr(ops, name))
        parameters = [_parameter(x) for x in signature.parameters.values()]
        positional = sum(x.kind != x.KEYWORD_ONLY for x in signature.parameters.values())
        parameters[positional:positional] = ["*"] * (positional < len(parameters))
        lines.append(f"def {name}({', '.join(parameters)}) -> {signature.return_annotation}: ...")
    formatter = [sys.executable, "-m", "ruff", "format", "--stdin-filename", "ops.pyi"]
    return subprocess.check_output(formatter, input=_STUB_HEAD + "\n".join(lines), text=True, cwd=ROOT)


def _parameter(parameter):
    default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
    return f"{parameter.name}: {parameter.annotation}{' = ...' if default.endswith('inf') else default}"


def _sample(name, dtype):
    """A graph of one layer, on operands of this type."""
    quant = Quant(1 / 128) if dtype in QUANTIZED else None
    if name in _WITHOUT_A_CASE:
        return build(_WITHOUT_A_CASE[name], ((2,), dtype, quant))
    case = next(case for case in CASES if case.name == name)
    if name.startswith("logical"):
        case = case._replace(operands=tuple(x.astype(FLOAT32) for x in case.operands))

    def stored(x):
        return TensorType(x.shape, dtype).encode(x) if getattr(x, "dtype", None) == FLOAT32 else x

    def requantized(results):
        return [ops.quantize(x, quant, dtype) if quant and x.dtype == FLOAT32 else x for x in results]

    operands = quantized_operands(case, dtype) if quant else replace_leaves(case.operands, stored)
    return graph_of_case(case, operands, requantized)[0]


def _cell(name, dtype):
    try:
        graph = copy_of(_sample(name, dtype))
    except armrt.InputError:
        return "-"
    passes.optimize(graph)
    takers = [label for label, refuses in REFUSALS.items() if not any(map(refuses, graph.nodes()))]
    return " ".join(takers) or "reference"


def operator_table():
    """The text of `docs/operators.md`."""
    rows = [["Layer", *map(dtype_name, COLUMNS)], ["---"] * (1 + len(COLUMNS))]
    rows += [[f"`{name}`", *(_cell(name, dtype) for dtype in COLUMNS)] for name in ops.__all__]
    return _TABLE_HEAD + "".join(f"| {' | '.join(row)} |\n" for row in rows)


FILES = {"armrt/ops/__init__.pyi": stub, "docs/operators.md": operator_table}

if __name__ == "__main__":
    for path, text in FILES.items():
        (ROOT / path).write_text(text())
