"""Label files: one class on each line, with or without its number in front."""

from __future__ import annotations

import re
from itertools import pairwise
from pathlib import Path

from armrt.errors import InputError, require

_LARGEST_FILE = 16 << 20
_BACKGROUNDS = ("???", "background", "__background__")
_NUMBERED = re.compile(r"(\d{1,6})(?:\s*[:,;=)]\s*|\.\s+|\s+-\s+|\s+)(\S.*)")


def read_labels(path: Path, classes: int | None) -> list[str]:
    """The names in order of class. `classes` is how many the model scores, which a detector does not say."""
    require(path.stat().st_size <= _LARGEST_FILE, "it is over the limit of 16 MiB for labels")
    try:
        lines = [line.strip() for line in path.read_text("utf-8-sig").strip().splitlines()]
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as UTF-8") from None
    filled = [line for line in lines if line]
    require(filled, "it holds no labels")
    names = _numbered(filled, classes) or (filled if len(filled) == classes else lines)
    if classes is None and names[0].lower() in _BACKGROUNDS:
        del names[0]  # TFLite's detection post-processing numbers its classes without the background
    require(classes in (None, len(names)), f"it has {len(names)} labels, but the model scores {classes} classes")
    return [name or str(number) for number, name in enumerate(names)]


def _numbered(lines: list[str], classes: int | None) -> list[str] | None:
    """The names, with blanks for numbers left out, or None if the lines are not numbered."""
    entries = [(int(match[1]), match[2]) for match in map(_NUMBERED.fullmatch, lines) if match]
    numbers = [number for number, _ in entries]
    if len(entries) < len(lines) or numbers[0] > 1 or any(a >= b for a, b in pairwise(numbers)):
        return None
    # Counting from 1 shifts every class, unless the model has one more: an unnamed background.
    first = 0 if classes == numbers[-1] + 1 else numbers[0]
    span = range(first, numbers[-1] + 1)
    if len(lines) == classes != len(span):
        return None  # the numbers belong to the names, as in "1 euro", "2 euro" and "5 euro"
    by_number = dict(entries)
    return [by_number.get(number, "") for number in span]
