"""What a loader makes of a file."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from armrt.graph import Graph, Value
from armrt.tensor import Array, Shape

CustomOps = Mapping[str, Callable[..., Array | tuple[Array, ...]]]


@dataclass(frozen=True)
class Network:
    """A graph, still open, with all else that its file carries."""

    graph: Graph
    tensors: Mapping[str, Value] = field(default_factory=dict)
    """Every named tensor, for `outputs=` to choose from."""
    default_shapes: Mapping[str, Shape] = field(default_factory=dict)
    """Shapes that the file suggests for its open inputs."""
    read_labels: Callable[[], tuple[str, ...] | None] = lambda: None
    """Gives the class names. It is put off because unpacking them can cost as much as the load."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Plain data, such as JSON could hold."""
