"""Graph-to-graph improvements that help every back end."""

from __future__ import annotations

from armrt.graph import Graph
from armrt.passes import maps
from armrt.passes.rewrite import rewrite


def optimize(graph: Graph) -> None:
    """Changes a settled graph in place, keeping its results."""
    rewrite(graph, maps.RULES)
