"""Reads the cost of a kernel, and of its inner loop, from what Mesa's Mali compiler prints.

Mesa totals each unit's cycles over the whole text of a kernel. A loop is costed here by the same rules, from the
listing of its instructions. The rules are checked each time, by applying them to the whole and comparing.
"""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

_PER_CYCLE = {"fma": 64, "cvt": 64, "sfu": 16, "t": 4, "ls": 1, "texture": 2, "arith": 24}
"""Valhall has the first five units. Bifrost has the last three, of which "arith" counts tuples of two instructions."""
_VALHALL_UNITS = {
    "ls": re.compile(r"LOAD|STORE|LD_BUFFER|LD_PKA|ATOM"),
    "t": re.compile(r"TEX"),
    "fma": re.compile(r"FMA(?!X)|FADD|IDP"),
    "sfu": re.compile(r"[LR]SHIFT|IMUL|MUX|FRCP|FRSQ|FEXP|FLOG|FSIN|FCOS|FATAN|FPOW|CLZ|POPCOUNT|BITREV|CLPER"),
    "none": re.compile(r"BARRIER"),
    "cvt": re.compile(""),
}
_BIFROST_ACCESSES = {"ls": "ls", "texture": "t"}
_MULTIPLY = re.compile(r"\b(FMA(?!X)|IMUL|IDP)")
_BLOCK = re.compile(r"^block(\d+) \{\n(.*?)^\}(?: -> ([^\n]*?))? ?(?: from [^\n]*)?$", re.MULTILINE | re.DOTALL)
_TUPLE = re.compile(r"^\t\* *(.*)\n\t\+ *(.*)", re.MULTILINE)

Cycles = dict[str, float]


class Cost(NamedTuple):
    instructions: int
    threads: int
    """2 is full occupancy, which takes 32 registers or fewer. 1 is half."""
    spills: int
    reloads: int
    whole: Cycles
    loop: Cycles
    """The body of the first innermost loop that holds the multiply-adds, or without one the whole kernel."""


def _opcode(instruction: str) -> str:
    return instruction.rpartition(" = ")[2].strip()


def _units(block: str) -> Iterable[str]:
    tuples = _TUPLE.findall(block)
    for first, second in tuples:
        access = [unit for unit, like in _BIFROST_ACCESSES.items() if _VALHALL_UNITS[like].match(_opcode(second))]
        yield from access + ["arith"] * (first != "NOP" or not access)
    for line in [] if tuples else block.splitlines():
        yield next(unit for unit, pattern in _VALHALL_UNITS.items() if pattern.match(_opcode(line)))


def _cycles(blocks: Iterable[str]) -> Cycles:
    counts = Counter(unit for block in blocks for unit in _units(block))
    return {unit: counts[unit] / rate for unit, rate in _PER_CYCLE.items() if unit in counts}


def read(log: str, multiply_adds: int) -> Cost:
    """rusticl compiles two variants of a kernel. The cost is that of the last, and the spills are the worse."""
    reports = re.findall(r"^SHADER-DB: .*", log, re.MULTILINE)
    spills, reloads = max((int(a), int(b)) for a, b in re.findall(r"(\d+):(\d+) spills", "".join(reports)))
    totals = {name.replace("ldst", "ls"): float(n) for n, name in re.findall(r"([\d.]+) ([a-z]+)", reports[-1])}
    listing = _BLOCK.findall(log[log.rindex("\nblock0 {") :])
    order, blocks = [f"block{number}" for number, _, _ in listing], [text for _, text, _ in listing]
    whole = {unit: totals[unit] for unit in _PER_CYCLE if unit in totals}
    counted = _cycles(blocks)
    if multiply_adds and any(
        abs(counted.get(unit, 0) - cycles) > 0.02 * max(whole.values()) for unit, cycles in whole.items()
    ):
        warnings.warn(f"a listing comes to {counted} here, but Mesa reports {whole}", stacklevel=1)
    jumps = [(order.index(target), end) for end, (_, _, targets) in enumerate(listing) for target in targets.split()]
    loops = [range(start, end + 1) for start, end in jumps if start <= end]
    innermost = [x for x in loops if not any(y.start in x[1:] for y in loops)]
    bodies = [[blocks[index] for index in loop] for loop in innermost]
    body = next((x for x in bodies if 4 * len(_MULTIPLY.findall("".join(x))) >= multiply_adds), None)
    return Cost(int(totals["inst"]), int(totals["threads"]), spills, reloads, whole, _cycles(body) if body else whole)
