"""The one template behind convolutions and matrix products.

A thread keeps a tile of the result in registers: a few rows, which are pixels, by a vector of columns, which are
output channels. Neighbouring threads read the same pixels and neighbouring weights. Loads are what limits a Mali,
so each is 128 bits wide, constant float weights come through the texture unit, and the tile is the largest that 64
registers hold. Nothing is staged in local memory, which on a Mali is no faster than any other.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from armrt.gpu.builder import Builder
from armrt.gpu.code import Code, Kernel, Team, blocks, cast, lane, lanes_of, vector
from armrt.gpu.kernels.sliding import Geometry
from armrt.gpu.operands import Cursor, Operand
from armrt.gpu.results import Result
from armrt.gpu.textures import Texel, weights_at
from armrt.gpu.traits import DOT_PRODUCTS, KHRONOS_DOT_PRODUCT, Traits
from armrt.gpu.views import View
from armrt.ir.tensor import FLOAT16, UINT8

WIDEST_TILE = 8
_LARGEST_TEAM = 16
_TEAM_OF_A_LARGE_TILE = 4
_LONGEST_EXACT = 2**24 // 128**2  # products of signed bytes, within a float32
_DOT_COLUMNS = """int4 dot_columns(uint x, uint4 w, int4 sum) {
    return (int4)(DOT(x, w.s0, sum.s0), DOT(x, w.s1, sum.s1), DOT(x, w.s2, sum.s2), DOT(x, w.s3, sum.s3));
}"""


class Tile(NamedTuple):
    rows: int
    lanes: int
    team: Team | None = None


class _Sums(NamedTuple):
    """The variables of a tile: a vector for each row, and where the weights have zero points, each row's sum of x."""

    scalar: str
    products: Sequence[str]
    of_x: Sequence[str]


@dataclass(frozen=True)
class Gemm:
    """x [*groups, *pixels, depth] times weights [*groups, taps, depth, columns], giving [*groups, *pixels, columns].

    `scalar` is the type of the products. So that four columns of narrow weights fill a load, `interleaved` of their
    rows may be packed in one, [*groups, taps, depth / interleaved, columns * interleaved]. Halves come as four
    columns of one row and then of the next. For int they are signed bytes, as four rows of one column and then of
    the next, and each sum is corrected by views [*groups, columns]: plus `offsets`, less `zero_points` times the
    sum of its x.

    Only the first `depth` elements of x count. Any others are there to fill a load.
    """

    scalar: str
    x: View
    weights: View
    geometry: Geometry
    result: Result
    depth: int
    interleaved: int = 1
    offsets: View | None = None
    zero_points: View | None = None

    @property
    def _step(self) -> int:
        """The depth of one iteration: 128 bits of x, where they fit."""
        is_half = self.scalar == "half" and self.x.dtype == FLOAT16
        is_half &= self.interleaved > 1 or self.weights.storage.is_image
        steps = (16, 8, 4) if self.scalar == "int" else (8, 4, 2) if is_half else (4, 2, 1)
        return next(step for step in steps if self.x.shape[-1] % step == 0)

    @property
    def _terms(self) -> int:
        return math.prod(self.geometry.window) * self.depth

    def launch(self, builder: Builder) -> None:
        traits = builder.traits
        variants = [partial(self._kernel, traits, tile) for tile in self._tiles(traits)]
        builder.launch(variants, self.result.size * self._terms)

    def _most_rows(self, traits: Traits, has_team: bool) -> int:
        """What a Mali's registers hold beside the coordinates, as cross/mali.py finds it."""
        if self.scalar == "int":
            if traits.dot_product == KHRONOS_DOT_PRODUCT:
                return 3  # a driver may emulate it, as Mesa 25.0 does, with a register for each byte
            return 4 if traits.dot_product or self._terms <= _LONGEST_EXACT else 3
        has_coordinates = bool(self.geometry.window) or len(self.result.shape) > 2
        most = 8 - has_coordinates - has_team
        if self.weights.storage.is_image and (self.x.is_padded or self.result.is_long):
            return most - 1
        return most - (has_coordinates and has_team and self.scalar == "half")

    def _tiles(self, traits: Traits) -> list[Tile]:
        """First the largest tile that leaves enough threads to occupy the device, then all the others."""
        *outer, height, columns = self.result.shape
        steps = self.x.shape[-1] // self._step

        def threads(tile: Tile) -> int:
            tiles = math.prod(outer) * blocks(height, tile.rows) * blocks(columns, tile.lanes)
            return tiles * (tile.team.size if tile.team else 1)

        def shared(rows: int) -> Tile:
            largest = _LARGEST_TEAM if rows <= 4 else _TEAM_OF_A_LARGE_TILE
            is_brief = rows > 2 and not self.geometry.window  # then a member needs more steps to pay for sharing
            return Tile(rows, 4, traits.team(threads(Tile(rows, 4)), steps // (4 if is_brief else 1), largest))

        widths = (4,) if self.interleaved > 1 or columns <= 4 else (WIDEST_TILE, 4)
        tiles = []
        for rows in (8, 4, 2, 1):
            tiles += [Tile(min(rows, self._most_rows(traits, has_team=False)), lanes) for lanes in widths]
            tiles.append(shared(min(rows, self._most_rows(traits, has_team=True))))
        usual = [
            tile
            for tile in tiles
            if tile.lanes <= traits.lanes
            and min(height, 2) <= tile.rows < 2 * height
            and not (tile.team and tile.team.size == 1)
        ]
        likely = next((tile for tile in usual if threads(tile) >= traits.busy_threads), usual[-1])
        return list(dict.fromkeys([likely, *tiles]))

    def _kernel(self, traits: Traits, tile: Tile) -> Kernel:
        rows, lanes, team = tile
        code, step, window = Code("gemm", team), self._step, self.geometry.window
        *position, column = corner = code.threads(self.result.shape, [rows, lanes])
        groups = position[: len(self.weights.axes) - 3]
        counts_in_ints = self.scalar == "int" and (traits.dot_product or self._terms > _LONGEST_EXACT)
        scalar = "int" if counts_in_ints else "float"
        ctype = vector(scalar, lanes)
        sums = _Sums(
            scalar,
            [code.let(ctype, "sum", f"({ctype})(0)") for _ in range(rows)],
            [code.let(scalar, "x_sum", "0") for _ in range(rows) if self.zero_points],
        )
        with code.loops("tap", window) as tap:
            flat_tap = " + ".join(f"{index} * {math.prod(window[axis + 1 :])}" for axis, index in enumerate(tap))
            first_step, packed_step = f"(uint){code.first_term} * {step}", step // self.interleaved
            x = Operand(code, "x", self.x).at([*self.geometry.under(position, tap), first_step])
            at = [
                *groups,
                flat_tap or "0",
                f"(uint){code.first_term} * {packed_step}",
                f"{column} * {self.interleaved}",
            ]
            weights = weights_at(code, self.weights, at)
            with code.loop("k", code.share_of("steps", self.x.shape[-1] // step)):
                if self.scalar != "int" or isinstance(weights, Texel):
                    self._add_products(code, x, weights, sums, lanes)
                elif traits.dot_product:
                    code.needs(DOT_PRODUCTS[traits.dot_product])
                    self._add_dot_products(code, x, weights, sums)
                else:
                    self._add_byte_products(code, x, weights, sums)
                x.advance(-1, step)
                weights.advance(-2, packed_step)
        code.multiply_adds = rows * lanes * min(step, self.depth)
        if self.scalar == "int":
            self._store(code, corner, "int", self._whole_sums(code, [*groups, column], sums), lanes)
        else:
            self._store(code, corner, "float", sums.products, lanes)
        return code.finish(self.scalar, f"{rows}x{lanes}")

    def _pixels(self, x: Cursor, count: int) -> Iterator[Cursor]:
        return x.rows(count, self.geometry.strides[-1] if self.geometry.window else 1)

    def _add_products(self, code: Code, x: Cursor, weights: Cursor | Texel, sums: _Sums, lanes: int) -> None:
        """Halves are summed for one step only and then widened, so that long sums neither drift nor overflow."""
        is_half, step, interleaved = self.scalar == "half", self._step, self.interleaved
        ctype, depth = vector(self.scalar, lanes), min(step, self.depth)
        # Mesa needs two loads to keep eight halves in pairs, and twice the registers otherwise. A small tile has them.
        is_small = len(sums.products) <= 4 or step <= 4
        packed = [
            (row.numbers if not is_half else row.wide_halves if is_small else row.halves)(lanes * interleaved)
            for row in weights.rows(blocks(depth, interleaved), may_overhang=False)
        ]
        w_rows = [lanes_of(w, lanes * i, lanes) for w in packed for i in range(interleaved)][:depth]
        for total, pixel in zip(sums.products, self._pixels(x, len(sums.products)), strict=True):
            elements = pixel.wide_halves(step) if is_half else pixel.numbers(step)
            terms = [f"{lane(elements, index, step)} * {w}" for index, w in enumerate(w_rows)]
            part = code.let(ctype, "part", terms.pop(0)) if is_half else total
            for term in terms:
                code.line(f"{part} += {term};")
            if is_half:
                code.line(f"{total} += {cast(part, 'float', lanes)};")

    def _signed(self, code: Code, pixel: Cursor) -> list[str]:
        """A step of x, as words of four signed bytes."""
        count = self._step // 4
        words, flip = pixel.words(count), " ^ 0x80808080u" * (self.x.dtype == UINT8)
        return [code.let("uint", "four", lane(words, index, count) + flip) for index in range(count)]

    def _add_dot_products(self, code: Code, x: Cursor, weights: Cursor, sums: _Sums) -> None:
        code.needs(_DOT_COLUMNS)
        ones = code.let("uint", "ones", "0x01010101u")  # Mesa aborts if a literal is reinterpreted as a vector
        pixels = [self._signed(code, pixel) for pixel in self._pixels(x, len(sums.products))]
        for quad, row in enumerate(weights.rows(self._step // 4, may_overhang=False)):
            w = row.words(4)
            for index, (total, fours) in enumerate(zip(sums.products, pixels, strict=True)):
                code.line(f"{total} = dot_columns({fours[quad]}, {w}, {total});")
                for x_sum in sums.of_x[index : index + 1]:
                    code.line(f"{x_sum} = DOT({fours[quad]}, {ones}, {x_sum});")

    def _add_byte_products(self, code: Code, x: Cursor, weights: Cursor, sums: _Sums) -> None:
        """A Mali multiplies floats four times as fast as ints. A sum too long for a float is added up step by step."""
        pixels = [self._signed(code, pixel) for pixel in self._pixels(x, len(sums.products))]
        parts = sums
        if sums.scalar == "int":
            products = [code.let("float4", "part", "(float4)(0)") for _ in pixels]
            parts = _Sums("float", products, [code.let("float", "x_part", "0") for _ in sums.of_x])
        for quad, row in enumerate(weights.rows(self._step // 4, may_overhang=False)):
            w = row.words(4)
            for shift in (24, 16, 8, 0):
                factor = code.let("float4", "factor", f"convert_float4(as_int4({w} << {shift}) >> 24)")
                for index, fours in enumerate(pixels):
                    element = code.let("float", "element", f"as_int({fours[quad]} << {shift}) >> 24")
                    code.line(f"{parts.products[index]} += {element} * {factor};")
                    for x_sum in parts.of_x[index : index + 1]:
                        code.line(f"{x_sum} += {element};")
        if parts is not sums:
            for total, part in zip(sums.products, parts.products, strict=True):
                code.line(f"{total} += convert_int4({part});")
            for total, part in zip(sums.of_x, parts.of_x, strict=True):
                code.line(f"{total} += (int){part};")

    def _whole_sums(self, code: Code, at: Sequence[str], sums: _Sums) -> list[str]:
        """The corrected sums, as ints. One member of a team adds the offsets."""
        assert self.offsets
        if code.team:  # a spare team is still here, and must not read past the last column
            at = [*at[:-1], f"{at[-1]} < {code.scalar('columns', self.result.shape[-1])} ? {at[-1]} : 0"]
        offsets = Operand(code, "offsets", self.offsets).at(at).read_stored(4)
        if code.team:
            code.line(f"if ({code.member}) {offsets} = 0;")
        totals = [code.let("int4", "sum", f"convert_int4({total}) + {offsets}") for total in sums.products]
        if self.zero_points:
            zero_points = Operand(code, "zero_points", self.zero_points).at(at).read_stored(4)
            for total, x_sum in zip(totals, sums.of_x, strict=True):
                code.line(f"{total} -= {zero_points} * (int){x_sum};")
        return totals

    def _store(self, code: Code, corner: Sequence[str], scalar: str, totals: Sequence[str], lanes: int) -> None:
        def as_floats(total: str) -> str:
            return total if scalar == "float" else code.let("float4", "real", f"convert_float4({total})")

        if not code.team:
            self.result.store_rows(code, corner, totals, lanes, as_floats)
            return
        *outer, first, column = corner
        ctype = vector(scalar, lanes)
        shared = code.publish(ctype, totals)
        code.dismiss_spares(keep_members=True)
        rows = f"min({code.scalar('rows', self.result.shape[-2])} - {first}, {len(totals)})"
        with code.loop("own", rows, code.member, code.members) as row:
            total = code.combined(ctype, shared, row, "{} + {}".format)
            self.result.store(code, [*outer, f"{first} + {row}", column], as_floats(total), lanes)
