"""Label files: one class on each line, with or without its number in front."""

from __future__ import annotations

import csv
import json
import re
from itertools import pairwise
from pathlib import Path

from armrt.errors import InputError, require

_LARGEST_FILE = 16 << 20
_BACKGROUNDS = ("???", "background", "__background__")
_NUMBER = re.compile(r"\d{1,6}")
_NUMBERED = re.compile(rf"({_NUMBER.pattern})(?:\s*[:,;=)]\s*|\.\s+|\s+-\s+|\s+)(\S.*)")
_TITLE_OF_NAMES = re.compile(r"(\w+[ _]?)?name|(class[ _]?)?label|class", re.IGNORECASE)
_NESTED_FORMATS = (".pbtxt", ".yaml", ".yml", ".xml")


def read_labels(path: Path, classes: int | None) -> list[str]:
    """The names in order of class. `classes` is how many the model scores, which a detector does not say."""
    require(path.stat().st_size <= _LARGEST_FILE, "it is over the limit of 16 MiB for labels")
    suffix = path.suffix.lower()
    require(suffix not in _NESTED_FORMATS, f"labels are not read from {suffix} files; write a name on each line")
    try:
        lines = [line.strip() for line in path.read_text("utf-8-sig").strip().splitlines()]
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as UTF-8") from None
    if suffix == ".csv":
        lines = _from_table(lines)
    elif suffix == ".json":
        lines = _from_json("\n".join(lines))
    filled = [line for line in lines if line]
    require(filled, "it holds no labels")
    names = _numbered(filled, classes) or (filled if len(filled) == classes else lines)
    if classes in (None, len(names) - 1) and names[0].lower() in _BACKGROUNDS:
        del names[0]  # detection post-processing never counts the background, and only some classifiers do
    require(classes in (None, len(names)), f"it has {len(names)} labels, but the model scores {classes} classes")
    return [name or str(number) for number, name in enumerate(names)]


def _from_table(lines: list[str]) -> list[str]:
    """A spreadsheet's rows as plain lines. Under a header, only the numbers and the column of names are kept."""
    delimiter = ";" if lines and ";" in lines[0] and "," not in lines[0] else ","
    try:
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter)]
    except csv.Error as error:
        raise InputError(f"it is not valid CSV: {error}") from None
    columns = [at for row in rows[:1] for at, title in enumerate(row) if _TITLE_OF_NAMES.fullmatch(title)]
    if columns:
        at = columns[-1]
        rows = [[*filter(str.isdecimal, row[: min(at, 1)]), *row[at : at + 1]] for row in rows[1:]]
    return [", ".join(filter(None, row)) for row in rows]


def _from_json(text: str) -> list[str]:
    """A list of names, or names by number, as plain lines. A Hugging Face config has them under `id2label`."""
    try:
        names = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}") from None
    if isinstance(names, dict):
        names = names.get("id2label", names)
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    is_plain = isinstance(names, dict) and all(_NUMBER.fullmatch(k) and isinstance(x, str) for k, x in names.items())
    require(is_plain, 'it must hold a list of names, or names by number as in {"0": "cat"}')
    return [f"{number}: {name}" for number, name in sorted((int(key), x) for key, x in names.items()) if name.strip()]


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
