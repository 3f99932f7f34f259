"""Depth-first bands for chains of dynamic shapes, as loops.

If only the batch is dynamic, an iteration takes a whole image, which `depth_first` then divides. Otherwise it takes
a band, and computes again the few rows that it shares with the one before.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from armrt._support.limits import MOST_ELEMENTS
from armrt.cpu.chains import Chain, Link, band_bytes, find_chains, part, replace_chains
from armrt.cpu.elements import zero_of
from armrt.cpu.machine import Machine, divide_up
from armrt.ir.calls import copy_of
from armrt.ir.graph import Graph, Node, Value, constant, graph_of, label
from armrt.ir.primitives import Reshape, Scatter, Slice, While, elementwise
from armrt.ir.primitives.creation import Listed, Range
from armrt.ir.primitives.effects import ReadSizes
from armrt.ir.sizes import is_dynamic, maximum, minimum, new_root, roots_in, typical
from armrt.ir.tensor import BOOL, INT32, INT64, TensorType

_LEAST_ROWS = 16  # so that at most an eighth of the rows under a 3x3 window are computed twice
_MOST_BANDS = 64
_LEAST_NARROWING = 4
_ITERATION = "the band"


def _has_static_images(chain: Chain) -> bool:
    return not is_dynamic(chain[0].inputs[0].shape[1:])


def _bytes(node: Node) -> int:
    return int(typical(node.outputs[0].type.nbytes))


def _narrowing(chain: Chain) -> Chain:
    """The longest start of a chain that repays a loop, which clears its output and copies each band there."""
    ends = (
        end
        for end in range(2, len(chain) + 1)
        if max(map(_bytes, chain[: end - 1])) >= _LEAST_NARROWING * _bytes(chain[end - 1])
    )
    return chain[: max(ends, default=0)]


def _divided(chain: Chain) -> Iterator[Chain]:
    """Shared rows add up from window to window, so a chain is cut at the smallest tensor between two."""
    windows = [index for index, node in enumerate(chain) if index and Link(node).span > Link(node).stride]
    cuts = [
        min(range(first, second), key=lambda index: _bytes(chain[index])) + 1
        for first, second in pairwise(() if _has_static_images(chain) else windows)
    ]
    return filter(None, (_narrowing(chain[first:end]) for first, end in pairwise([0, *cuts, len(chain)])))


def _band_rows(chain: Chain, machine: Machine) -> int:
    largest = max(chain[:-1], key=_bytes).outputs[0]
    (_, height, width, channels), rows = largest.shape, chain[-1].outputs[0].shape[1]
    row_bytes = width * channels * largest.dtype.itemsize * max(typical(height) // max(typical(rows), 1), 1)
    least = maximum(divide_up(rows, _MOST_BANDS), _LEAST_ROWS)
    count: int = maximum(band_bytes(machine) // maximum(row_bytes, 1), least)
    return count


def _rows(chain: Chain, image: int, first: int, end: int) -> Value:
    """Computes the rows from `first` up to `end` of the last layer's output."""
    link = Link(chain[-1])
    under = link.rows_under(first, end)
    rows = (
        _rows(chain[:-1], image, *under)
        if len(chain) > 1
        else part(part(chain[0].inputs[0], 0, image, image + 1), 1, *under)
    )
    return link.compute(rows, image, first, end)


def _as_loop(chain: Chain, machine: Machine) -> Value:
    (output,) = chain[-1].outputs
    images, height, *row = output.shape
    band_rows = height if _has_static_images(chain) else _band_rows(chain, machine)
    bands = 1 if _has_static_images(chain) else divide_up(height, band_rows)
    made = {node.outputs[0] for node in chain}
    used = list(dict.fromkeys(x for node in chain for x in node.inputs if x not in made and not x.constant))
    counter, whole = Value(TensorType((), INT64)), Value(output.type.with_shape((images * height, *row)))

    iteration = new_root(_ITERATION, 0, MOST_ELEMENTS, 0)
    image = iteration // maximum(bands, 1)
    first = 0 if _has_static_images(chain) else (iteration - image * bands) * band_rows
    count = maximum(minimum(height - first, band_rows), 1)
    band = Reshape((count, *row))(_rows(chain, image, first, first + count))
    places = Reshape((count, 1))(Range(image * height + first, 1, count, INT32)())
    results = [elementwise(lambda i: i + 1, counter), Scatter()(whole, places, band)]
    is_next = elementwise(lambda i, end: i < end, counter, Listed((images * bands,), counter.type)(), dtype=BOOL)
    empty = Slice((0, 0, 0), (0, 0, 0), whole.shape)(Reshape((1, 1, 1))(zero_of(output)))

    inputs, read = [counter, whole, *used], Node(ReadSizes((iteration,)), [counter], [], chain[-1].layers)
    condition, body = copy_of(graph_of(inputs, [is_next])), copy_of(graph_of(inputs, results, [read]))
    label([*condition.outputs, *body.outputs], chain[-1].layers)
    return Reshape(output.shape)(While(condition, body).apply(constant(0, INT64), empty, *used)[1])


def _is_band(x: Value) -> bool:
    """Whether `x` is a band already. A loop's body is lowered like any graph, and must not be divided again."""
    return any(root.name == _ITERATION for root in roots_in(x.shape))


def loop_over_bands(graph: Graph, machine: Machine) -> None:
    chains = find_chains(graph, machine, lambda x: is_dynamic(x.shape) and not _is_band(x))
    replace_chains(graph, (x for chain in chains for x in _divided(chain)), lambda x: _as_loop(x, machine))
