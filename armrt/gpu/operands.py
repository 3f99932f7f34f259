"""Prints the loads and stores of a view, and the conversions between stored values and numbers.

A stored value is an element as it is in memory, except that every kind of float is a `float`. A number is what an
expression sees: a `float` for floats and quantized values, and a `long` for plain integers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from armrt.gpu.code import Code, Offset, cast, join, lane, vector
from armrt.gpu.expressions import PREFERS_VECTORS, refined
from armrt.gpu.traits import HALF_ARITHMETIC
from armrt.gpu.views import View
from armrt.ir.primitives.elementwise import reads_as_real
from armrt.ir.tensor import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOATS,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    DType,
    TensorType,
)

STORED = {
    FLOAT32: "float",
    FLOAT16: "half",
    BFLOAT16: "ushort",
    INT8: "char",
    UINT8: "uchar",
    INT16: "short",
    INT32: "int",
    INT64: "long",
    BOOL: "uchar",
}
# A driver that works in scalars, as Mesa does, makes an access for each lane of vloada_half and vstorea_half.
# There a vector of halves moves as bits, and is converted in registers.
_HALF_CONVERSIONS = """float widen(ushort bits) { return vload_half(0, (const half *)&bits); }
ushort narrow(float x) { ushort bits; vstore_half(x, 0, (half *)&bits); return bits; }"""
_HALF_ACCESSES = """#ifdef {flag}
#define load_halves{n}(p) vloada_half{n}(0, p)
#define store_halves{n}(x, p) vstorea_half{n}(x, 0, p)
#else
float{n} load_halves{n}(global const half *p) {{ ushort{n} x = *(global const ushort{n} *)p; return {widened}; }}
void store_halves{n}(float{n} x, global half *p) {{ *(global ushort{n} *)p = {narrowed}; }}
#endif"""


def stored_type(dtype: DType) -> str:
    return "float" if dtype in FLOATS else STORED[dtype]


def number_type(tensor: TensorType) -> str:
    return "float" if reads_as_real(tensor) else "long"


def _quantization(code: Code, name: str, tensor: TensorType) -> tuple[str, str]:
    assert tensor.quant is not None
    scale, zero_point = float(tensor.quant.scale), float(tensor.quant.zero_point)
    return code.scalar(f"{name}_scale", scale, "float"), code.scalar(f"{name}_zero", zero_point, "float")


def decode(code: Code, name: str, tensor: TensorType, raw: str, lanes: int) -> str:
    if tensor.dtype in FLOATS:
        return raw
    ctype = vector(number_type(tensor), lanes)
    numbers = f"convert_{ctype}({raw})"
    if tensor.quant:
        scale, zero = _quantization(code, name, tensor)
        numbers = f"({numbers} - {zero}) * {scale} + 0.0f"  # the sum keeps a later one from fusing with the product
    return code.let(ctype, name, numbers)


def encode(code: Code, name: str, tensor: TensorType, numbers: str, lanes: int) -> str:
    if tensor.dtype in FLOATS:
        return numbers
    ctype = vector(stored_type(tensor.dtype), lanes)
    if tensor.quant:
        scale, zero = _quantization(code, name, tensor)
        lowest = f"{np.iinfo(tensor.dtype).min}.0f"  # fmax sends NaN there too
        steps = refined(code, "div", [numbers, scale], lanes)
        return code.let(ctype, name, f"convert_{ctype}_sat(fmax(rint({steps}) + {zero}, {lowest}))")
    if tensor.dtype == BOOL:
        numbers = f"({numbers} != 0) & 1"  # true is -1 in a vector
    return code.let(ctype, name, f"convert_{ctype}({numbers})")


class Operand:
    """A view as parameters of a kernel.

    An address is a buffer plus an unsigned 32-bit count of bytes. An index would have to be widened and scaled for
    every access, which a Mali does on its slowest arithmetic unit.
    """

    def __init__(self, code: Code, name: str, view: View, writable: bool = False) -> None:
        self.code = code
        self.name = name
        self.view = view
        self.space = "global" if writable else "global const"
        code.parameter(f"{self.space} char *restrict", name, view.storage)
        self._start = code.parameter("uint", f"{name}_offset", Offset(view.storage, view.offset * view.dtype.itemsize))

    def at(self, coordinates: Sequence[str], clipped: int = 0) -> Cursor:
        """Does all the multiplying that an address needs, and the bounds checks of the leading axes.

        The caller keeps the last `clipped` of those within `stored_taps`.
        """
        code, axes = self.code, self.view.axes
        assert len(coordinates) == len(axes)
        places = ["0", "0", *coordinates]
        terms = (f"({place}) * {self.step(axis - len(axes))}" for axis, place in enumerate(coordinates) if place != "0")
        offset = code.let("uint", "offset", " + ".join([self._start, *terms]))
        row, column = (code.let("int", name, place) for name, place in zip(("row", "column"), places[-2:], strict=True))
        if not any(axis.is_padded for axis in axes[:-1]):
            return Cursor(self, offset, row, column, None)
        low, stored = self._bounds(-2)
        code.line(f"{row} -= {low};")
        inside = " && ".join(self.is_inside(axis, places[axis]) for axis in range(-len(axes), -2 - clipped)) or "true"
        return Cursor(self, offset, row, column, code.let("uint", "stored_rows", f"{inside} ? {stored} : 0"))

    def step(self, axis: int, count: int = 1) -> str:
        """The bytes in `count` steps along an axis, which is counted from the end."""
        stride = self.view.axes[axis].stride
        nbytes = count * stride * self.view.dtype.itemsize
        if axis == -1 and stride in (0, 1):
            return f"{nbytes}u"
        return self.code.distance(f"{self.name}_stride{-axis}_times{count}", nbytes)

    def size(self, axis: int) -> str:
        return self.code.scalar(f"{self.name}_size{-axis}", self.view.shape[axis])

    def is_inside(self, axis: int, place: str) -> str:
        low, stored = self._bounds(axis)
        return f"(uint)({place} - {low}) < (uint){stored}"

    def stored_taps(self, axis: int, place: str, count: str, gap: int) -> tuple[str, str]:
        """Of `count` taps that lie `gap` apart from `place` on, the start and stop of those that are stored."""
        low, stored = self._bounds(axis)
        first, stop = (f"(max({end} - ({place}), 0) + {gap - 1}) / {gap}" for end in (low, f"{low} + {stored}"))
        return first, self.code.let("int", "stop", f"min({stop}, {count})")

    def _bounds(self, axis: int) -> tuple[str, str]:
        _, _, low, high = self.view.axes[axis]
        scalar = self.code.scalar
        return scalar(f"{self.name}_low{-axis}", low), scalar(f"{self.name}_stored{-axis}", high - low)


@dataclass(frozen=True)
class Cursor:
    """A place in an operand, which moves along the last two axes by addition alone.

    Several lanes run along the last axis from a multiple of their count, and may overhang its end.
    """

    operand: Operand
    offset: str
    row: str
    """If there are `stored_rows`, it counts from the first of them."""
    column: str
    stored_rows: str | None
    """For a view with padding before its last axis: how many rows here are not padding."""
    rows_down: int = 0
    """How far it is past `row`."""

    def down(self, rows: int, may_overhang: bool = True) -> Cursor:
        """A cursor some rows further on. Past the last row it can still be read, and gives no particular values."""
        if not rows:
            return self
        step, rows_down = self.operand.step(-2, rows), self.rows_down + rows
        if may_overhang and not self.stored_rows:
            step = f"({self.row} + {rows_down} < {self.operand.size(-2)} ? {step} : 0u)"
        offset = self.operand.code.let("uint", "offset", f"{self.offset} + {step}")
        return replace(self, offset=offset, rows_down=rows_down)

    def rows(self, count: int, apart: int = 1, may_overhang: bool = True) -> Iterator[Cursor]:
        """This row and further ones. Each address is found only as it is asked for, which saves registers."""
        cursor = self
        for index in range(count):
            cursor = cursor.down(apart if index else 0, may_overhang)
            yield cursor

    def moved(self, axis: int, count: str, gap: int) -> Cursor:
        """A cursor `count` times `gap` further along any axis but the last."""
        code = self.operand.code
        offset = code.let("uint", "offset", f"{self.offset} + {count} * {self.operand.step(axis, gap)}")
        return replace(self, offset=offset, row=f"{self.row} + {count} * {gap}" if axis == -2 else self.row)

    @contextmanager
    def unless_padding(self, is_interior: bool) -> Iterator[Cursor]:
        """Opens a block that a row of padding skips, and gives a cursor that has no row to check."""
        is_checked = self.stored_rows and not is_interior
        with self.operand.code.block(f"if ({self._is_stored_row})") if is_checked else nullcontext():
            yield replace(self, stored_rows=None)

    def advance(self, axis: int, count: int) -> None:
        """Moves this cursor itself, as a loop has to, along the axis -1 or -2."""
        operand = self.operand
        if operand.code.team:  # the members of a team take steps in turn, and their number is not in the text
            steps = count * operand.code.team.size
            nbytes = steps * operand.view.axes[axis].stride * operand.view.dtype.itemsize
            step = operand.code.distance(f"{operand.name}_leap", nbytes)
        else:
            step = operand.step(axis, count)
        operand.code.line(f"{self.offset} += {step};")
        operand.code.line(f"{self.column if axis == -1 else self.row} += {count} * {operand.code.members};")

    def read_stored(self, lanes: int = 1) -> str:
        return self._load(lanes, stored_type(self.operand.view.dtype))

    def numbers(self, lanes: int = 1) -> str:
        operand = self.operand
        return decode(operand.code, operand.name, operand.view.type, self.read_stored(lanes), lanes)

    def halves(self, lanes: int = 1) -> str:
        """`numbers`, for half arithmetic."""
        code = self.operand.code
        enable_halves(code)
        if self.operand.view.dtype == FLOAT16:
            return self._load(lanes, "half")
        return code.let(vector("half", lanes), self.operand.name, cast(self.numbers(lanes), "half", lanes))

    def wide_halves(self, lanes: int) -> str:
        """`halves` in one access, for a kernel that does not need Mesa to see them as pairs."""
        code = self.operand.code
        if self.operand.view.dtype != FLOAT16 or lanes != 8 or not self._is_one_access(lanes):
            return self.halves(lanes)
        enable_halves(code)
        return code.let("half8", self.operand.name, f"AS_HALF8({self.words(4)})")

    def words(self, count: int) -> str:
        """The bits of narrow elements, as uints. Mesa loads no more than four elements at a time, however narrow."""
        operand, ctype = self.operand, vector("uint", count)
        code, dtype = operand.code, operand.view.dtype
        lanes = 4 * count // dtype.itemsize
        if not self._is_one_access(lanes):
            return code.let(ctype, operand.name, f"as_{ctype}({self.read_stored(lanes)})")
        value = f"*{self._address(self.offset, ctype)}"
        if inside := self._is_inside(0):
            bits = np.full(4 // dtype.itemsize, operand.view.fill, dtype).view(np.uint32)[0]
            value = f"{inside} ? {value} : ({ctype})({code.parameter('uint', f'{operand.name}_fill_bits', bits)})"
        return code.let(ctype, operand.name, value)

    def store_numbers(self, numbers: str, lanes: int = 1) -> None:
        operand = self.operand
        self.write_stored(encode(operand.code, operand.name, operand.view.type, numbers, lanes), lanes)

    def write_stored(self, raw: str, lanes: int = 1) -> None:
        code, view = self.operand.code, self.operand.view
        if view.dtype == BFLOAT16:
            raw = _to_bfloat16(code, raw, lanes)
        if self._is_contiguous(lanes):
            code.line(self._write(self.offset, raw, lanes))
            return
        offset = code.let("uint", "offset", self.offset)
        for index in range(lanes):
            if index:
                code.line(f"{offset} += {self.operand.step(-1)};")
            guard = f"if ({self._has_lane(index)}) " if index else ""
            code.line(guard + self._write(offset, lane(raw, index, lanes), 1))

    def _load(self, lanes: int, scalar: str) -> str:
        code, axes = self.operand.code, self.operand.view.axes
        # As in `cast`, halves do without built-in functions, so they are read whole only where aligned.
        if self._is_contiguous(lanes) and (scalar != "half" or self._is_aligned(lanes)):
            value = self._read_or_fill(self.offset, 0, lanes, scalar)
        elif axes[-1].stride == 0 and not axes[-1].is_padded:
            value = f"({vector(scalar, lanes)})({self._read_or_fill(self.offset, 0, 1, scalar)})"
        else:
            offsets = [self.offset]
            for index in range(1, lanes):
                step = self.operand.step(-1)
                step = step if axes[-1].is_padded else f"({self._has_lane(index)} ? {step} : 0u)"
                offsets.append(code.let("uint", "offset", f"{offsets[-1]} + {step}"))
            value = join(scalar, [self._read_or_fill(offset, i, 1, scalar) for i, offset in enumerate(offsets)])
        return code.let(vector(scalar, lanes), self.operand.name, value)

    def _has_lane(self, index: int) -> str:
        return f"{self.column} + {index} < {self.operand.size(-1)}"

    @property
    def _is_stored_row(self) -> str:
        return f"(uint)({self.row} + {self.rows_down}) < {self.stored_rows}"

    def _is_inside(self, first_lane: int) -> str:
        """The condition that this is not padding. It is empty if there is none."""
        inside = [self._is_stored_row] if self.stored_rows else []
        if any(axis.is_padded for axis in self.operand.view.axes[-1:]):
            inside.append(self.operand.is_inside(-1, f"{self.column} + {first_lane}"))
        return " && ".join(inside)

    def _read_or_fill(self, offset: str, first_lane: int, lanes: int, scalar: str) -> str:
        operand, value, inside = self.operand, self._read(offset, lanes, scalar), self._is_inside(first_lane)
        if not inside:
            return value
        passed_as = {"half": "float", "float": "float", "long": "long"}.get(scalar, "int")
        fill = operand.code.scalar(f"{operand.name}_fill", operand.view.fill, passed_as)
        return f"{inside} ? {value} : ({vector(scalar, lanes)})(({scalar}){fill})"

    def _read(self, offset: str, lanes: int, scalar: str) -> str:
        code, dtype, aligned = self.operand.code, self.operand.view.dtype, self._is_aligned(lanes)
        if dtype == FLOAT16 and scalar == "float":
            return _half_access(code, "load", lanes, aligned).format(address=self._address(offset, "half"))
        if aligned:
            stored = f"*{self._address(offset, vector(STORED[dtype], lanes))}"
        else:
            stored = f"vload{lanes}(0, {self._address(offset, STORED[dtype])})"
        if dtype == BFLOAT16:
            return f"as_{vector('float', lanes)}(convert_{vector('uint', lanes)}({stored}) << 16)"
        return stored

    def _write(self, offset: str, raw: str, lanes: int) -> str:
        code, dtype, aligned = self.operand.code, self.operand.view.dtype, self._is_aligned(lanes)
        if dtype == FLOAT16:
            address = self._address(offset, "half")
            return _half_access(code, "store", lanes, aligned).format(value=raw, address=address) + ";"
        if aligned:
            return f"*{self._address(offset, vector(STORED[dtype], lanes))} = {raw};"
        return f"vstore{lanes}({raw}, 0, {self._address(offset, STORED[dtype])});"

    def _address(self, offset: str, ctype: str) -> str:
        return f"({self.operand.space} {ctype} *)({self.operand.name} + {offset})"

    def _is_one_access(self, lanes: int) -> bool:
        return self._is_contiguous(lanes) and self._is_aligned(lanes)

    def _is_contiguous(self, lanes: int) -> bool:
        """Whether each vector is either side by side in memory or all padding."""
        if lanes == 1:
            return True
        size, stride, low, high = self.operand.view.axes[-1]
        return stride == 1 and size % lanes == low % lanes == high % lanes == 0

    def _is_aligned(self, lanes: int) -> bool:
        view = self.operand.view
        steps = (view.offset, *(axis.stride for axis in view.axes[:-1]))
        return lanes != 3 and all(step % lanes == 0 for step in steps)


def enable_halves(code: Code) -> None:
    code.needs(HALF_ARITHMETIC)
    code.restricts = False  # NVIDIA's compiler fails on vectors of halves that it can prove read-only


def _half_access(code: Code, verb: str, lanes: int, aligned: bool) -> str:
    """A format of the call that loads or stores halves as floats."""
    arguments = "{value}, " * (verb == "store")
    if lanes == 1 or not aligned:
        return f"{vector(f'v{verb}_half', lanes)}({arguments}0, {{address}})"
    widened, narrowed = (
        join(scalar, [f"{function}({lane('x', index, lanes)})" for index in range(lanes)])
        for scalar, function in (("float", "widen"), ("ushort", "narrow"))
    )
    code.needs(_HALF_CONVERSIONS)
    code.needs(_HALF_ACCESSES.format(flag=PREFERS_VECTORS, n=lanes, widened=widened, narrowed=narrowed))
    return f"{verb}_halves{lanes}({arguments}{{address}})"


def _to_bfloat16(code: Code, floats: str, lanes: int) -> str:
    words, shorts = vector("uint", lanes), vector("ushort", lanes)
    bits = code.let(words, "bits", f"as_{words}({floats})")
    rounded = f"select(({bits} + 0x7FFF + (({bits} >> 16) & 1)) >> 16, ({words})(0x7FC0), isnan({floats}))"
    return code.let(shorts, "rounded", f"convert_{shorts}({rounded})")
