"""Constant float weights as 2-D images, with four columns in a texel.

Loads are what limits a product on a Mali. An image is read by the texture unit, which works beside the load unit.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from armrt.gpu.code import Code, cast, vector
from armrt.gpu.operands import Cursor, Operand, enable_halves
from armrt.gpu.traits import Traits
from armrt.gpu.views import Storage, View
from armrt.ir.graph import Value
from armrt.ir.tensor import FLOAT16, FLOAT32

TEXEL_LANES = 4


def fits_an_image(weights: Value, traits: Traits) -> bool:
    if not (weights.constant and weights.type.size and weights.dtype in (FLOAT32, FLOAT16)):
        return False
    texels, left_over = divmod(weights.shape[-1], TEXEL_LANES)
    return not left_over and max(texels, math.prod(weights.shape[:-1])) <= traits.largest_image


def in_an_image(weights: Value) -> View:
    """Its last axis lies along the rows of the image."""
    return replace(View.dense(weights.type), storage=Storage(weights.type.nbytes, weights.constant, is_image=True))


def weights_at(code: Code, weights: View, coordinates: Sequence[str]) -> Cursor | Texel:
    if not weights.storage.is_image:
        return Operand(code, "weights", weights).at(coordinates)
    image = code.parameter("read_only image2d_t", "weights", weights.storage)
    *leading, row, column = coordinates
    rows = [
        f"({place}) * {code.scalar(f'weights_rows{index}', axis.stride // weights.shape[-1])}"
        for index, (place, axis) in enumerate(zip(leading, weights.axes, strict=False))
        if place != "0"
    ]
    first = code.let("int", "texel", f"({column}) >> 2")
    return Texel(code, image, first, code.let("int", "row", " + ".join([*rows, row])))


@dataclass(frozen=True)
class Texel:
    """A place in an image. It has the methods of a `Cursor` that weights need."""

    code: Code
    image: str
    x: str
    y: str

    def rows(self, count: int, may_overhang: bool) -> Iterator[Texel]:
        assert not may_overhang
        return (replace(self, y=f"{self.y} + {index}") for index in range(count))

    def advance(self, axis: int, count: int) -> None:
        assert axis == -2
        self.code.line(f"{self.y} += {count} * {self.code.members};")

    def numbers(self, lanes: int) -> str:
        places = (f"(int2)({self.x} + {index}, {self.y})" for index in range(lanes // TEXEL_LANES))
        ctype, texels = vector("float", lanes), ", ".join(f"read_imagef({self.image}, {at})" for at in places)
        return self.code.let(ctype, self.image, f"({ctype})({texels})")

    def halves(self, lanes: int) -> str:
        """It reads floats, since Mesa 25.0 miscompiles `read_imageh` and NVIDIA's driver lacks it."""
        enable_halves(self.code)
        return self.code.let(vector("half", lanes), self.image, cast(self.numbers(lanes), "half", lanes))

    wide_halves = halves
