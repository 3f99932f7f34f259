"""What a tensor is apart from its data: shape, element type, and quantization."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from armrt._support.limits import LARGEST_BYTES, LONGEST_SIDE, MOST_AXES, MOST_ELEMENTS
from armrt._support.records import Comparable, NamedTuple
from armrt.errors import InputError, require
from armrt.ir.walks import plain_count

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

DType = np.dtype[Any]
Array = np.ndarray[Any, DType]
Shape = tuple[int, ...]

FLOAT64: DType = np.dtype(np.float64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype([("bfloat16", np.uint16)])  # NumPy has no such type of its own
INT8: DType = np.dtype(np.int8)
UINT8: DType = np.dtype(np.uint8)
INT16: DType = np.dtype(np.int16)
UINT16: DType = np.dtype(np.uint16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
BOOL: DType = np.dtype(np.bool_)
FLOATS = (FLOAT32, FLOAT16, BFLOAT16)
"""The float types whose arithmetic is done in float32, which is all but float64."""
DTYPES = (*FLOATS, FLOAT64, INT8, UINT8, INT16, UINT16, INT32, INT64, BOOL)
# NumPy is slow to compare types, and quick to hash them.
_OFFERED, _REAL = frozenset(DTYPES), frozenset([*FLOATS, FLOAT64])
_PLAINLY_FEW = 1 << 27  # elements, whose bytes fit 31 bits whatever their type


def _frozen(numbers: Array, shape: Shape) -> tuple[bytes, Array]:
    """The bytes of `numbers`, or of just one if all are equal, and a read-only view of them in `shape`."""
    data = numbers.tobytes()
    first = data[: numbers.itemsize]
    if data == first * numbers.size:
        return first, np.ndarray(shape, numbers.dtype, first, strides=(0,) * len(shape))
    return data, np.frombuffer(data, numbers.dtype)


class Quant(Comparable):
    """An affine quantization: `float = scale * (quantized - zero_point)`.

    For a whole tensor, `scale` and `zero_point` are 0-d arrays and `axis` is None.
    Otherwise each has one entry for every index along `axis`.
    """

    __slots__ = ("axis", "scale", "zero_point")

    def __init__(self, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int | None = None) -> None:
        scales, zero_points = np.asarray(scale, np.float32), np.asarray(zero_point, np.int32)
        count = max(scales.size, zero_points.size)
        require({scales.size, zero_points.size} <= {1, count}, "scales and zero points differ in count")
        least, most = (scales.min(), scales.max()) if scales.size > 1 else (sum(scales.flat),) * 2
        require(0 < least <= most < np.inf, "a scale is zero, negative or not finite")
        require(count == 1 or (axis is not None and axis >= 0), "several scales need an axis of 0 or more")
        shape = () if count == 1 else (count,)
        scale_bytes, self.scale = _frozen(scales, shape)
        zero_point_bytes, self.zero_point = _frozen(zero_points, shape)
        self.axis = None if count == 1 else axis
        self._identity = (scale_bytes, zero_point_bytes, shape, self.axis)

    def _along(self, rank: int) -> tuple[Array, Array]:
        """The scale and zero point, shaped to broadcast over a tensor of this rank."""
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return self.scale.reshape(shape), self.zero_point.reshape(shape)

    def _zero_range(self) -> tuple[int, int]:
        """The least zero point and the greatest. Equal ones are stored once, and so need no search."""
        if not any(self.zero_point.strides):
            return (self.zero_point.item(0),) * 2
        return int(self.zero_point.min()), int(self.zero_point.max())

    def _moved_to(self, axis: int) -> Quant:
        """The same scales along another axis. They need no second check."""
        moved = Quant.__new__(Quant)
        moved.scale, moved.zero_point, moved.axis = self.scale, self.zero_point, axis
        moved._identity = (*self._identity[:-1], axis)
        return moved

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.scale, self.zero_point, self.axis)

    def __repr__(self) -> str:
        if self.axis is None:
            return f"Quant(scale={self.scale:.6g}, zero_point={self.zero_point})"
        return f"Quant({self.scale.size} scales, axis={self.axis})"


class Spec:
    """A model's input or output, as declared. None stands for what is not known until the model runs."""

    name: str
    shape: tuple[int | None, ...] | None
    dtype: DType | None
    quant: Quant | None

    def __init__(
        self, name: str, shape: tuple[int | None, ...] | None, dtype: DType | None, quant: Quant | None = None
    ) -> None:
        vars(self).update(name=name, shape=shape, dtype=dtype, quant=quant)

    def _with_shape(self, shape: tuple[int | None, ...] | None) -> Spec:
        return Spec(self.name, shape, self.dtype, self.quant)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a Spec cannot be changed, so {name} cannot be set")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        return f"Spec({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def fits(declared: Sequence[int | None] | None, shape: Shape) -> bool:
    if declared is None:
        return True
    return len(declared) == len(shape) and all(a in (None, b) for a, b in zip(declared, shape, strict=True))


def fixed_shape(spec: Spec) -> Shape | None:
    return None if spec.shape is None or None in spec.shape else tuple(size or 0 for size in spec.shape)


class TensorType(NamedTuple):
    """The type of a dense, row-major tensor. Where the compiler says so, a size may be a dynamic `Size`."""

    shape: Shape
    dtype: DType = FLOAT32
    quant: Quant | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_real(self) -> bool:
        """Whether the elements are floats or quantized values, as opposed to plain integers or bools."""
        return self.quant is not None or self.dtype in _REAL

    def with_shape(self, shape: Shape) -> TensorType:
        return TensorType(shape, self.dtype, self.quant)

    def decode(self, stored: Array) -> Array:
        """The numbers that stored elements stand for: float32 for quantized values and 16-bit floats."""
        if self.quant is not None:
            scale, zero_point = self.quant._along(stored.ndim)
            return np.asarray((stored.astype(np.int64) - zero_point).astype(np.float32) * scale)
        if self.dtype == BFLOAT16:
            return np.asarray(stored.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)
        return stored.astype(np.float32) if self.dtype == FLOAT16 else stored

    def encode(self, numbers: Array) -> Array:
        """The inverse of `decode`. Quantizing rounds ties to even, saturates, and sends NaN lowest."""
        if self.quant is not None:
            scale, zero_point = self.quant._along(numbers.ndim)
            stored = np.rint(numbers.astype(np.float32) / scale).astype(np.float64) + zero_point
            limits = np.iinfo(self.dtype)
            return np.asarray(np.fmin(np.fmax(stored, limits.min), limits.max)).astype(self.dtype)
        if self.dtype == BFLOAT16:
            bits = numbers.astype(np.float32).view(np.uint32).astype(np.int64)
            rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
            return np.where(np.isnan(numbers), 0x7FC0, rounded).astype(np.uint16).view(BFLOAT16)
        return numbers.astype(self.dtype, copy=False)

    def __str__(self) -> str:
        return f"{'quantized ' if self.quant else ''}{dtype_name(self.dtype)}{list(self.shape)}"


def float_dtype(*operands: TensorType) -> DType:
    """The type in which arithmetic on these is done: float64 if any of them is, else float32."""
    return FLOAT64 if any(x.dtype == FLOAT64 for x in operands) else FLOAT32


def product_dtype(operands: Sequence[TensorType]) -> DType:
    """`float_dtype` for a matmul or a convolution, which one stray float64 array would make many times slower."""
    is_mixed = len({x.dtype == FLOAT64 for x in operands}) > 1
    require(not is_mixed, "float64 operands do not mix with others here; convert them with astype() or cast()")
    return float_dtype(*operands)


@cache
def dtype_name(dtype: DType) -> str:
    return "bfloat16" if dtype == BFLOAT16 else dtype.name


def plain_type(dtype: DType) -> Any:
    """What `np.dtype` makes it from again, as data that can be stored."""
    return dtype.descr if dtype.names else dtype.str


def check_size(shape: Iterable[int], itemsize: int = 4) -> None:
    """Refuses a shape too large to index with 32 bits. An axis of size 0 counts as 1."""
    if plain_count(shape := tuple(shape)) < _PLAINLY_FEW:
        return
    count, most = 1, min(MOST_ELEMENTS, LARGEST_BYTES // itemsize)
    for size in shape:
        if type(size) is not int or size:
            count *= size
    if (fits := count <= most) is not True:
        require(fits, f"a tensor would pass the limit of {most:,} elements")


def check_sides(sizes: Iterable[int]) -> None:
    for size in sizes:
        require(size <= LONGEST_SIDE, f"the side of an image or a signal passes the limit of {LONGEST_SIDE:,}")


def check_rank(rank: int) -> None:
    if rank > MOST_AXES:
        raise InputError(f"a tensor would pass the limit of {MOST_AXES} axes")


def check_type(tensor: TensorType) -> TensorType:
    """Returns `tensor`, having checked that its parts are offered and agree with each other."""
    shape, dtype, quant = tensor
    if dtype not in _OFFERED:
        require(False, f"the element type {dtype} is none of {', '.join(map(dtype_name, DTYPES))}")
    if plain_count(shape) >= _PLAINLY_FEW or len(shape) > MOST_AXES:
        for size in shape:
            require(size >= 0, "a dimension is negative")
        check_rank(len(shape))
        check_size(shape, dtype.itemsize)
    if quant is not None:
        if not isinstance(quant, Quant):
            raise InputError("a quantization is given as armrt.Quant(scale, zero_point)")
        if dtype.kind not in "iu":
            raise InputError("only integers can be quantized")
        if quant.axis is not None and shape[quant.axis : quant.axis + 1] != quant.scale.shape:
            require(False, f"{quant.scale.size} scales do not fit axis {quant.axis} of {list(shape)}")
    return tensor
