"""Compiles a map into a short list of micro-kernel calls over blocks of elements. loops/map_code.pxd runs it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence, Set
from itertools import chain

import numpy as np

from armrt._support.collector import memoized
from armrt._support.records import NamedTuple
from armrt.cpu.elements import SUFFIXES
from armrt.cpu.machine import Machine
from armrt.cpu.quantized.maps import whole_map
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import Map
from armrt.ir.primitives.elementwise import kind_of
from armrt.ir.primitives.expression import Expr, Kind, call, clamp, number, operand, split_clamp, walk
from armrt.ir.tensor import FLOAT16, FLOAT32, FLOAT64, INT64, DType, Quant, TensorType, dtype_name
from armrt.passes.patterns import match

BLOCK = 512  # elements: a few registers of this size stay in the first-level cache
_UNBLOCKED = 1 << 30
_REGISTERS, _SINGLES, _LITERALS, _OUTPUT, _FIRST_INPUT = range(5)
_LEAST_HALF, _LARGEST_HALF = 2.0**-14, 65504
_GELU = operand(0) * 0.5 * (call("erf", operand(0) * math.sqrt(0.5)) + 1)
_QUANTIZING = call("round", operand(0) / operand(1)) + operand(2)

Storage = tuple[DType, Quant | None]


class MapCode(NamedTuple):
    code: Value
    block: int
    register_bytes: int
    passes: int
    """The calls that pass over every element."""


class _Call(NamedTuple):
    kernel: str
    result: Expr
    operands: Sequence[Expr]


def _silu_of(expr: Expr) -> Expr | None:
    pairs = (expr.operands, expr.operands[::-1]) if expr.name == "mul" else ()
    return next((x for x, gate in pairs if gate is call("sigmoid", x)), None)


def _as_one_kernel(expr: Expr, uses: Counter[Expr]) -> tuple[str, Sequence[Expr]]:
    """The micro-kernel that computes the most of `expr`, and what it needs."""
    if expr.kind != Kind.FLOAT32:
        return expr.name, expr.operands
    if expr.name == "mul":
        if source := _silu_of(expr):
            return "silu", [source]
        for x, gate in (expr.operands, expr.operands[::-1]):
            if gate is clamp(x * (1 / 6) + 0.5, 0.0, 1.0):
                return "hard_swish", [x]
            if uses[gate] == 1 and (source := _silu_of(gate)):
                return "gated_silu", [source, x]
        if bound := match(_GELU, expr):
            return "gelu", [bound[0]]
    if expr.name == "add":
        for product, addend in (expr.operands, expr.operands[::-1]):
            if product.name == "mul" and uses[product] == 1 and _as_one_kernel(product, uses)[0] == "mul":
                return "multiply_add", [*product.operands, addend]
    inner, low, high = split_clamp(expr)
    if inner is not expr:
        return "clamp", [inner, number(float(low)), number(float(high))]
    return expr.name, expr.operands


def _suffix(expr: Expr) -> str:
    return SUFFIXES[expr.kind.dtype]


def _kernel_name(name: str, expr: Expr) -> str:
    """Only a conversion has an operand of another kind than its own."""
    source = expr.operands[0]
    return f"{name}_{_suffix(expr)}" if source.kind == expr.kind else f"{_suffix(source)}_to_{_suffix(expr)}"


def _conversion(verb: str, storage: Storage, result: Expr, source: Expr) -> _Call:
    dtype, quant = storage
    scale, zero_point = (float(quant.scale), float(quant.zero_point)) if quant else (1.0, 0.0)
    kernel = f"{verb}_{dtype_name(dtype)}_{_suffix(source)}"
    return _Call(kernel, result, [source, number(scale), number(zero_point)])


def _is_native(storage: Storage) -> bool:
    return storage[0] in (FLOAT32, FLOAT64, INT64) and storage[1] is None


def _is_whole(storage: Storage) -> bool:
    """Whether the numbers are whole, and so small that floats add them exactly."""
    dtype, quant = storage
    return quant is not None and dtype.itemsize <= 2 and bool(quant.scale == 1)


def _as_quantizing(op: Map, inputs: Sequence[Storage], singles: Set[Expr]) -> list[Expr] | None:
    """The operands of a store, if the map spells one out because its scale or zero point arrives at run time."""
    if op.quant is None or not _is_whole((op.dtype, op.quant)) or not (bound := match(_QUANTIZING, op.expr)):
        return None
    x, scale, zero_point = bound[0], bound[1], bound[2]
    if not {scale, zero_point} <= singles or not _is_whole(inputs[int(zero_point.value)]):
        return None
    return [x, scale, zero_point + float(op.quant.zero_point) if op.quant.zero_point else zero_point]


def _is_cast(expr: Expr, source: Kind, target: Kind) -> bool:
    """Casts between float32 and integers of up to 32 bits have vector code, which skips the int64 between."""
    return expr.kind == target and [x.kind for x in expr.operands] == [source]


def _calls(op: Map, inputs: Sequence[Storage], singles: Set[Expr]) -> list[_Call]:
    """The calls, in order. A converted input appears as a "loaded" expression, and the output as a "stored" one."""
    uses = Counter(x for part in walk(op.expr) for x in part.operands)
    calls: list[_Call] = []
    ready: dict[Expr, Expr] = {}

    def narrow_input(expr: Expr) -> Storage | None:
        is_narrow = expr.name == "input" and not _is_native(inputs[int(expr.value)])
        return inputs[int(expr.value)] if is_narrow else None

    def emit(expr: Expr) -> Expr:
        if expr not in ready:
            ready[expr] = expr
            if _is_cast(expr, Kind.INT64, Kind.FLOAT32) and (narrow := narrow_input(expr.operands[0])):
                calls.append(_conversion("load", narrow, expr, operand(int(expr.operands[0].value))))
            elif expr.operands:
                name, operands = _as_one_kernel(expr, uses)
                calls.append(_Call(_kernel_name(name, expr), expr, [emit(x) for x in operands]))
            elif expr.name == "input" and not _is_native(storage := inputs[int(expr.value)]):
                ready[expr] = Expr("loaded", expr.kind, (expr,))
                calls.append(_conversion("load", storage, ready[expr], expr))
        return ready[expr]

    if _is_cast(op.expr, Kind.FLOAT32, Kind.INT64) and op.dtype.kind in "iu" and op.dtype.itemsize <= 4:
        operands = [emit(op.expr.operands[0]), number(1.0), number(0.0)]
        return [*calls, _Call(f"truncate_{8 * op.dtype.itemsize}_f32", Expr("stored", Kind.FLOAT32, ()), operands)]
    result, *quantization = map(emit, _as_quantizing(op, inputs, singles) or [op.expr])
    stored = Expr("stored", result.kind, (result,))
    if not _is_native((op.dtype, op.quant)):
        store = _conversion("store", (op.dtype, op.quant), stored, result)
        calls.append(store._replace(operands=[result, *quantization]) if quantization else store)
    elif not calls:
        calls.append(_Call(f"copy_{_suffix(result)}", stored, [result]))
    return calls


def _half_calls(op: Map, inputs: Sequence[Storage], singles: Set[Expr], machine: Machine) -> list[_Call] | None:
    """The calls in half precision, if halves are all that the map reads and writes, and can hold its constants."""
    if not machine.uses_half or {*inputs, (op.dtype, op.quant)} != {(FLOAT16, None)}:
        return None
    calls = _calls(Map(op.expr), [(FLOAT32, None)] * len(inputs), singles)
    calls = [step._replace(kernel=step.kernel.removesuffix("_f32") + "_f16") for step in calls]
    sizes = [abs(x.value) for step in calls for x in step.operands if x.name == "number"]
    fit = all(size in (0, math.inf) or _LEAST_HALF <= size <= _LARGEST_HALF for size in sizes)
    return calls if fit and all(step.kernel in machine.kernels for step in calls) else None


def _assembled(words: Sequence[int], literals: bytes) -> Value:
    return constant(np.frombuffer(np.array(words, np.uintp).tobytes() + literals, np.uint8))


@memoized
def _compile(op: Map, inputs: tuple[Storage, ...], singles: frozenset[Expr], machine: Machine) -> MapCode:
    if whole := whole_map(op, [TensorType((), *storage) for storage in inputs]):
        operands = (_OUTPUT, 0, _FIRST_INPUT, 0, _FIRST_INPUT + len(inputs) - 1, 0, _LITERALS, 0)
        code = _assembled([1, _UNBLOCKED, machine.kernels[whole.kernel].number, *operands, 0], whole.parameters)
        return MapCode(code, _UNBLOCKED, 0, 1)
    half_calls = _half_calls(op, inputs, singles, machine)
    calls = half_calls or _calls(op, inputs, singles)
    register_size = BLOCK * max(x.kind.dtype.itemsize for step in calls for x in (step.result, *step.operands))
    last_reader = {x: step for step in calls for x in step.operands}
    literals = [x for x in last_reader if x.name == "number"]
    places = {x: (_LITERALS, 8 * index) for index, x in enumerate(literals)}
    places |= {x: (_FIRST_INPUT + int(x.value), 0) for x in last_reader if x.name == "input"}
    uniform = {*singles, *literals}  # what is computed from these alone is computed for one element
    instructions: list[int] = []
    free: list[int] = []
    register_bytes, passes = 0, 1
    for step in calls:
        if step is calls[-1]:
            places[step.result] = (_OUTPUT, 0)
        else:
            if not free:
                free.append(register_bytes)
                register_bytes += register_size
            if uniform.issuperset(step.operands):
                uniform.add(step.result)
            passes += step.result not in uniform
            places[step.result] = (_SINGLES if step.result in uniform else _REGISTERS, free.pop())
        sources = [places[x] for x in (*step.operands, step.operands[0], step.operands[0])[:3]]
        instructions += [machine.kernels[step.kernel].number, *places[step.result], *chain(*sources), 0]
        done = (x for x in dict.fromkeys(step.operands) if last_reader[x] is step)
        free += [places[x][1] for x in done if places[x][0] in (_REGISTERS, _SINGLES)]
    block = BLOCK if passes > 1 else _UNBLOCKED
    values = (np.array(x.value, FLOAT16 if half_calls else x.kind.dtype).tobytes().ljust(8, b"\0") for x in literals)
    return MapCode(_assembled([len(calls), block, *instructions], b"".join(values)), block, register_bytes, passes)


def compile_map(op: Map, inputs: Sequence[TensorType], machine: Machine) -> MapCode:
    """Any quantization must be per tensor, and of 32 bits or fewer."""
    singles = frozenset(operand(index, kind_of(x)) for index, x in enumerate(inputs) if x.size == 1)
    return _compile(op, tuple((x.dtype, x.quant) for x in inputs), singles, machine)
