"""Turns names and figures into text for people to read."""

from __future__ import annotations

from collections.abc import Sequence

_WIDEST_NAME = 44


def printable(text: str) -> str:
    """Spells out control characters, so that a name from a model cannot steer a terminal."""
    return "".join(x if x.isprintable() else x.encode("unicode_escape").decode() for x in text)


def shortened(text: str, width: int) -> str:
    """Keeps the end, which is where the names of layers differ."""
    return text if len(text) <= width else "..." + text[3 - width :]


def layer_name(name: str) -> str:
    """As a table shows it."""
    return shortened(printable(name), _WIDEST_NAME)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3f} ms"


def byte_count(count: float) -> str:
    for unit, size in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count:.0f} B"


def columns(rows: Sequence[Sequence[str]], texts: int) -> list[str]:
    """Aligns the first `texts` columns to the left, and the figures after them to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = ["<" if index < texts else ">" for index in range(len(widths))]
    return [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)) for row in rows
    ]
