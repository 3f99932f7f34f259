"""Label files: text, spreadsheets and JSON all become lines, each with a name and perhaps a number before it."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from armrt.errors import InputError, require

NUMBER = re.compile(r"\d{1,6}")
ROWS_ABOVE_A_HEADER = 5
TITLE_OF_NAMES = re.compile(
    r"(\w+[ _]?)?names?|(class[ _]?)?labels?|class(es)?|categor(y|ies)|objects?|species|description", re.IGNORECASE
)

_NUMBER_CELL = re.compile(rf"({NUMBER.pattern})(\.0+)?")  # pandas writes 3.0 once a column has held a gap
_TITLE_OF_NUMBERS = re.compile(r"(\w+[ _]?)?(id|idx|index)|number|no\.?|#|", re.IGNORECASE)
_LARGEST_FILE = 16 << 20
_NESTED_FORMATS = (".pbtxt", ".yaml", ".yml", ".xml")


def read_lines(path: Path) -> tuple[str, ...]:
    require(path.stat().st_size <= _LARGEST_FILE, "it is over the limit of 16 MiB for labels")
    suffix = path.suffix.lower()
    require(suffix not in _NESTED_FORMATS, f"labels are not read from {suffix} files; write a name on each line")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as UTF-8") from None
    require("\0" not in text, "it is not UTF-8 text; save it as UTF-8")
    return _lines(text, suffix)


@lru_cache(maxsize=4)  # a camera loop may name the same file for every frame
def _lines(text: str, suffix: str) -> tuple[str, ...]:
    lines = _from_json(text) if suffix == ".json" else _from_table(text.splitlines(), suffix in (".csv", ".tsv"))
    require(any(line.strip() for line in lines), "it holds no labels")
    return tuple(lines)


def _from_table(lines: list[str], is_spreadsheet: bool) -> list[str]:
    """Under a header of several columns, only the numbers and the names are kept, whatever the file's suffix."""
    tables = [_rows(lines, delimiter, is_spreadsheet) for delimiter in ",;\t|"]
    for rows in tables:
        for at, row in enumerate(rows[: ROWS_ABOVE_A_HEADER + 1]):
            if _is_header(row, rows[at + 1 :]):
                return _columns(row, rows[at + 1 :])
    if not is_spreadsheet:
        return lines
    rows = max(tables, key=lambda rows: all(len(row) > 1 for row in rows if any(row)))
    return [", ".join(filter(None, row)) for row in _with_numbers_first(rows)]


def _rows(lines: Sequence[str], delimiter: str, is_spreadsheet: bool) -> list[list[str]]:
    """A spreadsheet's cell may span lines. In other text, a stray quote must not swallow the names below it."""
    parts = [[f"{line} " for line in lines]] if is_spreadsheet else [[line] for line in lines]
    try:
        tables = (csv.reader(part, delimiter=delimiter, skipinitialspace=True) for part in parts)
        return [[cell.strip() for cell in row] for table in tables for row in table]
    except csv.Error as error:
        raise InputError(f"it is not a list of labels: {error}") from None


def _is_header(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    if len(row) < 2 or not any(map(TITLE_OF_NAMES.fullmatch, row)) or any(map(NUMBER.fullmatch, row)):
        return False
    return all(len(other) > 1 for other in below if any(other) and not other[0].startswith("#"))


def _columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    columns = {at: [row[at] if at < len(row) else "" for row in rows if any(row)] for at in range(len(header))}
    numeric = [at for at, cells in columns.items() if all(map(_NUMBER_CELL.fullmatch, cells))]
    titled = [at for at, title in enumerate(header) if TITLE_OF_NAMES.fullmatch(title)]
    names = max(titled, key=lambda at: (at not in numeric, "name" in header[at].lower(), at))
    numbers = [at for at in numeric if at != names and (at in (0, *titled) or _TITLE_OF_NUMBERS.fullmatch(header[at]))]
    if not numbers:
        return columns[names]
    pairs = zip(columns[numbers[0]], columns[names], strict=True)
    return [f"{_whole(number)}: {name}" for number, name in pairs if name]


def _with_numbers_first(rows: list[list[str]]) -> list[list[str]]:
    """If a column holds the classes' numbers, puts it first and spells them as integers: "cat,0.0" gives "0,cat"."""
    filled = [row for row in rows if any(row)]
    if all(len(row) == 2 and _NUMBER_CELL.fullmatch(row[1]) and not _NUMBER_CELL.fullmatch(row[0]) for row in filled):
        rows, filled = ([row[::-1] for row in table] for table in (rows, filled))
    if all(len(row) > 1 and _NUMBER_CELL.fullmatch(row[0]) for row in filled):
        return [[_whole(row[0]), *row[1:]] if any(row) else row for row in rows]
    return rows


def _whole(number: str) -> str:
    return number.partition(".")[0]


def _from_json(text: str) -> list[str]:
    """A list of names, or names by number. A Hugging Face config has them under `id2label`."""
    try:
        names = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}") from None
    if isinstance(names, dict):
        names = names.get("id2label", names)
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    is_plain = isinstance(names, dict) and all(NUMBER.fullmatch(k) and isinstance(x, str) for k, x in names.items())
    require(is_plain, 'it must hold a list of names, or names by number as in {"0": "cat"}')
    return [f"{number}: {name}" for number, name in names.items() if name.strip()]
