"""What was done to a model: as plain data for its metadata, and as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from armrt.ir.graph import Graph, Value
from armrt.profiling.text import byte_count, columns, layer_name
from armrt.quantization.cost import multiply_adds
from armrt.quantization.layout import Layout
from armrt.quantization.products import Precision, name_of
from armrt.quantization.structure import Plan, Structure

METADATA_KEY = "quantization"
_HARMFUL = "its error was too large for the tolerance"
_MOST_NAMES = 3


def _constants(graph: Graph) -> Iterator[Value]:
    for node in graph.nodes():
        yield from (x for x in node.inputs if x.constant)
        for inner in node.op.graphs:
            yield from _constants(inner)


def weight_bytes(graph: Graph) -> int:
    distinct = {x.constant: x for x in _constants(graph)}
    return sum(x.type.nbytes + (x.quant.scale.nbytes if x.quant else 0) for x in distinct.values())


def describe(layout: Layout) -> dict[str, Any]:
    """How much of the work is in int8, and which layers keep more precision than was asked for."""
    structure, plan = layout.structure, layout.plan
    work = list(_work(structure, plan))
    kept = [(node, Precision.FLOAT, why) for each in structure.with_nested() for node, why in each.obstacles.items()]
    kept += [(node, how, _HARMFUL) for node, how in plan.items() if how is not structure.fastest.get(node)]
    return {
        "int8_share": sum(count for count, is_quantized in work if is_quantized) / (sum(x for x, _ in work) or 1),
        "kept": [{"layer": name_of(node), "precision": how.value, "reason": why} for node, how, why in kept],
    }


def _work(structure: Structure, plan: Plan) -> Iterator[tuple[float, bool]]:
    """The multiply-adds of each product, and whether it is quantized. A loop counts once."""
    for node in structure.nodes:
        is_quantized = plan.get(node, Precision.FLOAT) is not Precision.FLOAT
        if node in structure.products or node in structure.obstacles:
            yield multiply_adds(node), is_quantized
        for inner in structure.nested.get(node, {}).values():
            yield from _work(inner, inner.fastest if is_quantized else {})


def lines_of(report: Mapping[str, Any]) -> list[str]:
    if report["error"] is None:
        rows = [("Error", "not measured, since there were no samples")]
    else:
        counts = f"on {report['held_aside']} held-aside samples of {report['samples']}"
        rows = [("Error", f"{report['error']:.3g} {counts} (tolerance {report['tolerance']:g})")]
        if len(report["errors"]) > 1:
            worst = sorted(report["errors"].items(), key=lambda entry: -entry[1])[:_MOST_NAMES]
            rows += [("", f"{error:.3g} in {layer_name(name)}") for name, error in worst]
    before, after = report["weight_bytes_before"], report["weight_bytes_after"]
    rows += [("In int8", f"{report['int8_share']:.1%} of the multiply-adds")]
    rows += [("Weights", f"{byte_count(after)}, from {byte_count(before)}")]
    lines = [line.rstrip() for line in columns(rows, texts=2)]
    groups: dict[tuple[str, str], list[str]] = {}
    for entry in report["kept"]:
        groups.setdefault((entry["precision"], entry["reason"]), []).append(entry["layer"])
    for (precision, reason), names in groups.items():
        more = f", and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
        lines += [
            f"Kept as {precision}, because {reason}:",
            f"  {', '.join(map(layer_name, names[:_MOST_NAMES]))}{more}",
        ]
    return lines
