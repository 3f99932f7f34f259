"""Sizes that are known only when a model runs, as expressions of roots.

A root is an input's dimension, or an integer that a tensor holds. A `Size` goes wherever a shape holds an integer,
and whatever can be worked out now comes out as a plain one. Equal expressions are one object.

A comparison gives a condition, which is a size that is 0 or 1. `require(condition, ...)` has the program check it.
What happens when Python needs a real answer, as `if` and `range` do, depends on who asks:

- A layer gets one from its `Assumptions`, and the program is then valid only where that answer holds.
- Anyone else gets only what is provable. `==` tells whether two sizes are one expression, so `not size` is false.
  Any other question raises `Undecided`.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np

from armrt._support.collector import memoized
from armrt._support.records import NamedTuple
from armrt.errors import UnsupportedError
from armrt.ir.walks import Symbol
from armrt.ir.walks import is_dynamic as is_dynamic
from armrt.ir.walks import typical as typical

Monomial = tuple["Size", ...]
"""A product of sizes that are not sums, the oldest first."""
Terms = dict[Monomial, int]
"""A polynomial, as the coefficient of each monomial. The empty monomial is 1."""
Numbers = dict["Size", Any]
"""What stands for each of some roots."""

_LONGEST_NAME = 40
_MOST_TERMS = 256
_serials = itertools.count()
_NO_ROOTS: frozenset[Size] = frozenset()

FUNCTIONS: dict[str, Callable[..., Any]] = {}
"""How to make each kind of size, apart from a root and a sum, out of its operands."""


class Undecided(UnsupportedError):  # noqa: N818 - mostly a signal to whoever can do without the answer
    """Code needs to know a size that only a call will tell."""

    def __init__(self, size: Size) -> None:
        super().__init__(f"the size {size.name} is needed before the model runs")
        self.size = size


class Assumptions(Protocol):
    """What the graph that is being built may rely on."""

    @property
    def least(self) -> Mapping[Hashable, int]:
        """Known lower bounds, by `Size.key`. Each bounds a polynomial less its constant term."""

    is_asking: bool
    """False while an operator infers its types, which must come out the same under any assumptions."""
    shown: dict[str, Size]
    """The sizes that error messages mention, by the text that stands for each."""

    def value_of(self, size: Size) -> int: ...

    def require(self, condition: Size, problem: str) -> None: ...


ASSUMPTIONS: ContextVar[Assumptions | None] = ContextVar("assumptions", default=None)


@contextmanager
def unassuming() -> Iterator[None]:
    """Suspends the current layer's assumptions, for code whose result must not depend on them."""
    token = ASSUMPTIONS.set(None)
    try:
        yield
    finally:
        ASSUMPTIONS.reset(token)


def _asking() -> Assumptions | None:
    assumptions = ASSUMPTIONS.get()
    return assumptions if assumptions is not None and assumptions.is_asking else None


def _arithmetic(
    on_sizes: Callable[[Any, Any], Any], on_numbers: Callable[[Any, Any], Any], *, reflected: bool = False
) -> Callable[[Size, Any], Any]:
    def method(self: Size, other: Any) -> Any:
        if type(other) not in (int, Size):
            if not isinstance(other, Real | np.ndarray):
                return NotImplemented
            if not isinstance(other, Integral):
                return on_numbers(other, int(self)) if reflected else on_numbers(int(self), other)
            other = int(other)
        return on_sizes(other, self) if reflected else on_sizes(self, other)

    return method


def _terms_of(x: Any) -> Terms:
    return x.terms if type(x) is Size else {(): int(x)}


@memoized
def _added(a: Any, b: Any, factor: int = 1) -> Any:
    terms = dict(_terms_of(a))
    for monomial, coefficient in _terms_of(b).items():
        terms[monomial] = terms.get(monomial, 0) + factor * coefficient
    return _polynomial(terms)


def _subtracted(a: Any, b: Any) -> Any:
    return _added(a, b, -1)


@memoized
def _multiplied(a: Any, b: Any) -> Any:
    if type(a) is int and a == 1:
        return b
    while len(_terms_of(a)) * len(_terms_of(b)) > _MOST_TERMS:
        a, b = sorted((a, b), key=lambda x: len(_terms_of(x)))
        b = _bracketed(b)
    terms: Terms = {}
    for (first, m), (second, n) in itertools.product(_terms_of(a).items(), _terms_of(b).items()):
        monomial = tuple(sorted(first + second, key=_serial_of)) if first and second else first or second
        terms[monomial] = terms.get(monomial, 0) + m * n
    return _polynomial(terms)


def _bracketed(size: Size) -> Any:
    """A sum as one factor. Multiplied out, the element count of a tensor padded on n axes would have 2^n terms."""
    return _atom("broadcast", (size,), size.low, size.high)


def _named(kind: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda function: FUNCTIONS.setdefault(kind, function)


@_named("div")
def floor_divide(a: Any, b: Any) -> Any:
    """`a // b`, or 0 if `b` is."""
    if type(b) is Size:
        exact = exact_quotient(a, b)
        reach = max(map(abs, _own_bounds(a)))
        return (
            _atom("div", (a, b), 0 if min(_own_bounds(a)[0], b.low) >= 0 else -reach, reach) if exact is None else exact
        )
    if type(a) is not Size or not b:
        return a // b if b else 0
    if b < 0:
        return floor_divide(-a, -b)
    whole = {monomial: n // b for monomial, n in a.terms.items() if not monomial or n % b == 0}
    rest = _added(a, _polynomial(whole), -b)
    return _polynomial(whole) + (_rest_divided(rest, b) if type(rest) is Size else 0)


def _rest_divided(rest: Size, divisor: int) -> Any:
    """Brings a quotient to one form, so that two routes to the same size meet."""
    varying = {monomial: n for monomial, n in rest.terms.items() if monomial}
    for monomial, n in varying.items():
        if len(monomial) == 1 and monomial[0].kind == "mod":
            dividend, modulus = monomial[0].operands
            if type(modulus) is int and modulus % divisor == 0:
                return (rest + n * (dividend - dividend // modulus * modulus - monomial[0])) // divisor
    if max(varying.values()) < 0:
        return -((divisor - 1 - rest) // divisor)
    if (common := math.gcd(divisor, *varying.values())) > 1:
        return _polynomial({monomial: n // common for monomial, n in rest.terms.items()}) // (divisor // common)
    (inner, *others), *more = varying
    if not (others or more) and varying[inner,] == 1 and inner.kind == "div" and type(inner.operands[1]) is int:
        return (inner.operands[0] + (rest - inner) * inner.operands[1]) // (inner.operands[1] * divisor)
    low, high = rest.low // divisor, rest.high // divisor
    return low if low == high else _atom("div", (rest, divisor), low, high)


@_named("mod")
def remainder(a: Any, b: Any) -> Any:
    """`a % b`, or 0 if `b` is."""
    if type(b) is Size:
        return _atom("mod", (a, b), min(b.low + 1, 0), max(b.high - 1, 0)) if exact_quotient(a, b) is None else 0
    if type(a) is not Size or not b:
        return a % b if b else 0
    if b < 0:
        return -remainder(-a, -b)
    rest = _polynomial({monomial: n % b for monomial, n in a.terms.items()})
    return rest if type(rest) is not Size or (rest.low >= 0 and rest.high < b) else _atom("mod", (rest, b), 0, b - 1)


def at_least(a: Any, b: Any) -> Any:
    """The condition `a >= b`."""
    if type(a) is Size and type(b) is int and a.low >= b:  # as in most checks, which need no new expression
        return True
    if type(b) is Size and type(a) is int and a >= b.high:
        return True
    return _is_not_negative(a - b)


def equal(a: Any, b: Any) -> Any:
    """The condition `a == b`, whoever asks."""
    return a is b or (_is_zero(a - b) if type(a) is Size or type(b) is Size else bool(a == b))


def _above(a: Any, b: Any) -> Any:
    return at_least(a, b + 1)


def _true_quotient(a: Any, b: Any) -> Any:
    return ratio(a, b)


class Ratio(NamedTuple):
    """The float `scale * numerator / denominator + shift`, of dynamic sizes. `ratio` makes one."""

    numerator: int
    denominator: int
    scale: float = 1.0
    shift: float = 0.0

    def __add__(self, other: float) -> Any:  # type: ignore[override]
        return self._replace(shift=self.shift + float(other))

    def __sub__(self, other: float) -> Any:
        return self + -float(other)

    def __truediv__(self, other: float) -> Any:
        return self._replace(scale=self.scale / other, shift=self.shift / other)

    def __float__(self) -> float:
        return self.scale * (int(self.numerator) / (int(self.denominator) or 1)) + self.shift


def ratio(numerator: Any, denominator: Any, scale: float = 1.0, shift: float = 0.0) -> Any:
    """A `Ratio`, or a float if it does not depend on the roots."""
    if is_dynamic(denominator) and is_dynamic(numerator):
        if type(exact := exact_quotient(numerator, denominator)) is int:
            numerator, denominator = exact, 1
        elif type(exact := exact_quotient(denominator, numerator)) is int:
            numerator, denominator = 1, exact
    result = Ratio(numerator, denominator, scale, shift)
    return result if is_dynamic(result) else float(result)


class Size(Symbol):
    """An integer that depends on the roots. It lies from `low` to `high`, and is `typical` when they are."""

    __slots__ = ("_family", "_name", "high", "key", "kind", "low", "operands", "roots", "serial", "terms", "typical")
    __array_priority__ = 1

    kind: str
    """"root", "sum", or a name in `FUNCTIONS`."""
    operands: tuple[Any, ...]
    terms: Terms
    key: Hashable
    """The same for sizes that differ by a constant."""
    roots: frozenset[Size]
    _family: dict[Hashable, Size]
    """In a root: the expressions whose youngest root it is, so that they last as long as it does."""

    def __init__(self, kind: str, low: int, high: int, typical: int) -> None:
        self.kind, self.low, self.high, self.typical, self.serial = kind, low, high, typical, next(_serials)
        self.operands, self.terms, self.key, self._name = (), {(self,): 1}, (((self.serial,), 1),), ""

    __add__ = __radd__ = _arithmetic(_added, operator.add)
    __sub__, __rsub__ = _arithmetic(_subtracted, operator.sub), _arithmetic(_subtracted, operator.sub, reflected=True)
    __mul__ = __rmul__ = _arithmetic(_multiplied, operator.mul, reflected=True)
    __floordiv__ = _arithmetic(floor_divide, operator.floordiv)
    __rfloordiv__ = _arithmetic(floor_divide, operator.floordiv, reflected=True)
    __mod__, __rmod__ = _arithmetic(remainder, operator.mod), _arithmetic(remainder, operator.mod, reflected=True)
    __truediv__ = _arithmetic(_true_quotient, operator.truediv)
    __rtruediv__ = _arithmetic(_true_quotient, operator.truediv, reflected=True)
    __ge__, __le__ = _arithmetic(at_least, operator.ge), _arithmetic(at_least, operator.ge, reflected=True)
    __gt__, __lt__ = _arithmetic(_above, operator.gt), _arithmetic(_above, operator.gt, reflected=True)
    __hash__, _equals = object.__hash__, _arithmetic(equal, operator.eq)

    def __eq__(self, other: object) -> Any:
        if self is other or ASSUMPTIONS.get() is None:
            return self is other
        return self._equals(other)

    def __ne__(self, other: object) -> Any:
        same = self == other
        return 1 - same if type(same) is Size else not same

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return maximum(self, -self)

    def __pow__(self, power: int) -> Any:
        return math.prod([self] * power) if type(power) is int and power >= 0 else int(self) ** power

    def __divmod__(self, divisor: Any) -> tuple[Any, Any]:
        return self // divisor, self % divisor

    def __bool__(self) -> bool:
        is_capped_count = self.kind == "min" and not all(type(x) is Size for x in self.operands)
        is_condition = (self.low, self.high) == (0, 1) and not is_capped_count
        if _asking():
            return bool(int(self)) if is_condition else not _is_zero(self)
        if not is_condition or _is_kind(1 - self, "is_zero"):
            return True
        return self.kind != "is_zero" and bool(int(self))

    def __index__(self) -> int:
        low, high = bounds(self)
        if low == high:
            return low
        if assumptions := _asking():
            return assumptions.value_of(self)
        raise Undecided(self)

    def __array__(self, dtype: Any = None, copy: object = None) -> Any:
        return np.array(int(self), dtype)

    def require(self, problem: str) -> None:
        """`armrt.errors.require` calls this. A rewrite has no assumptions, and keeps what was checked true."""
        if assumptions := ASSUMPTIONS.get():
            assumptions.require(self, problem)

    @property
    def name(self) -> str:
        if not self._name:
            text = self._spelled()
            self._name = text if len(text) <= _LONGEST_NAME else f"size {self.serial}"
        return self._name

    def _spelled(self) -> str:
        if self.kind != "sum":
            return f"{self.kind}({', '.join(x.name if type(x) is Size else str(x) for x in self.operands)})"
        products = ([str(n)] * (n != 1 or not each) + [x.name for x in each] for each, n in self.terms.items())
        return " + ".join(" * ".join(factors) for factors in products).replace("+ -", "- ")

    def __repr__(self) -> str:
        """A name in angle brackets. If it ends up in the message of a check, the run replaces it by the number."""
        text = f"<{self.name}>"
        if assumptions := ASSUMPTIONS.get():
            assumptions.shown[text] = self
        return text


_serial_of = operator.attrgetter("serial")


def next_serial() -> int:
    """Every size that is made from now on has a greater `serial`."""
    return next(_serials)


def new_root(name: str, low: int, high: int, typical: int) -> Any:
    """Without a name, it is named by a number. `typical` guides choices that change only speed and memory."""
    root = Size("root", low, high, typical)
    root.roots, root._family, root._name = frozenset([root]), {}, name or f"size {root.serial}"
    return root


def _interned(identity: Hashable, parts: Iterable[Size], make: Callable[[], Size]) -> Size:
    roots = _NO_ROOTS.union(*[part.roots for part in parts])
    family = max(roots, key=_serial_of)._family
    size = family.get(identity)
    if size is None:
        size = family[identity] = make()
        size.roots = roots
    return size


def _key_of(terms: Terms, sign: int = 1) -> Hashable:
    return tuple(sorted([(tuple(map(_serial_of, monomial)), sign * n) for monomial, n in terms.items() if monomial]))


def _polynomial(terms: Terms) -> Any:
    terms = {monomial: n for monomial, n in terms.items() if n}
    if len(terms) <= 1:
        ((monomial, n),) = terms.items() or [((), 0)]
        if not monomial or (len(monomial) == 1 and n == 1):
            return monomial[0] if monomial else n

    def make() -> Size:
        total = sum(n * math.prod(x.typical for x in monomial) for monomial, n in terms.items())
        size = Size("sum", *_bounds_of_sum(terms, _own_bounds), total)
        size.terms, size.key = dict(sorted(terms.items(), key=lambda term: _rank(term[0]), reverse=True)), key
        return size

    key = _key_of(terms)
    return _interned((key, terms.get((), 0)), itertools.chain(*terms), make)


def _rank(monomial: Monomial) -> tuple[int, list[int]]:
    """An order of monomials that multiplying keeps, as long division needs."""
    return len(monomial), [x.serial for x in reversed(monomial)]


def _atom(kind: str, operands: tuple[Any, ...], low: int, high: int) -> Size:
    def make() -> Size:
        size = Size(kind, low, high, int(FUNCTIONS[kind](*map(typical, operands))))
        size.operands = operands
        return size

    identity = (kind, *[(x.serial,) if type(x) is Size else x for x in operands])
    return _interned(identity, [x for x in operands if type(x) is Size], make)


def _own_bounds(x: Any) -> tuple[int, int]:
    return (x.low, x.high) if type(x) is Size else (x, x)


def _bounds_of_sum(terms: Terms, bounds_of: Callable[[Size], tuple[int, int]]) -> tuple[int, int]:
    lowest = highest = 0
    for monomial, n in terms.items():
        low = high = n
        for least, most in map(bounds_of, monomial):
            corners = low * least, low * most, high * least, high * most
            low, high = min(corners), max(corners)
        lowest, highest = lowest + low, highest + high
    return lowest, highest


def bounds(x: Any) -> tuple[int, int]:
    """The least and the most that `x` can be. For a layer, that takes in what the program has checked so far."""
    assumptions = _asking() if type(x) is Size else None
    if assumptions is None:
        return _own_bounds(x)
    low, high = _bounds_of_sum(x.terms, bounds) if x.kind == "sum" else (x.low, x.high)
    constant, least = x.terms.get((), 0), assumptions.least
    if x.key in least:
        low = max(low, constant + least[x.key])
    if (opposite := _key_of(x.terms, -1)) in least:
        high = min(high, constant - least[opposite])
    return low, high


def exact_quotient(a: Any, b: Any) -> Any:
    """The polynomial that gives `a` when it is multiplied by `b`, or None if there is none."""
    if type(a) is int and type(b) is int:
        return a // b if b and not a % b else None
    leading, divisor = next(iter(_terms_of(b).items()))
    quotient = 0
    while type(a) is Size or a:
        monomial, n = next(iter(_terms_of(a).items()))
        left = Counter(monomial)
        left.subtract(leading)
        if not divisor or n % divisor or min(left.values(), default=0) < 0:
            return None
        part = _polynomial({tuple(left.elements()): n // divisor})
        quotient, a = quotient + part, a - part * b
    return quotient


@_named("is_not_negative")
def _is_not_negative(x: Any) -> Any:
    low, high = bounds(x)
    if low >= 0 or high < 0:
        return bool(low >= 0)
    return _open_comparison(x)


@memoized
def _open_comparison(x: Size) -> Size:
    common = math.gcd(*(n for monomial, n in x.terms.items() if monomial))
    return _atom("is_not_negative", (_polynomial({monomial: n // common for monomial, n in x.terms.items()}),), 0, 1)


@_named("is_zero")
def _is_zero(x: Any) -> Any:
    low, high = bounds(x)
    if low == high or low > 0 or high < 0:
        return bool(low == high == 0)
    if (x.low, x.high) == (0, 1):
        return 1 - x
    if (x.low, x.high) == (-1, 0):
        return 1 + x
    common = math.gcd(*x.terms.values()) * (1 if next(iter(x.terms.values())) > 0 else -1)
    condition = _atom("is_zero", (_polynomial({monomial: n // common for monomial, n in x.terms.items()}),), 0, 1)
    low, high = bounds(condition)
    return bool(low) if low == high else condition


def _in_order(*operands: Any) -> tuple[Any, ...]:
    return tuple(sorted(operands, key=lambda x: x.serial if type(x) is Size else -1))


def _extreme(kind: str, a: Any, b: Any) -> Any:
    low, high = bounds(a - b)
    if low >= 0 or high <= 0:
        return a if (low >= 0) == (kind == "max") else b
    for outer, inner in ((a, b), (b, a)):
        if (
            type(outer) is Size
            and outer.kind in ("min", "max")
            and any(equal(inner, x) is True for x in outer.operands)
        ):
            return outer if outer.kind == kind else inner
    return _atom(kind, _in_order(a, b), *map(min if kind == "min" else max, _own_bounds(a), _own_bounds(b)))


@_named("min")
def minimum(a: Any, b: Any) -> Any:
    return _extreme("min", a, b) if type(a) is Size or type(b) is Size else min(a, b)


@_named("max")
def maximum(a: Any, b: Any) -> Any:
    return _extreme("max", a, b) if type(a) is Size or type(b) is Size else max(a, b)


@_named("select")
def select(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`."""
    is_false = _is_zero(condition)
    if type(is_false) is not Size or equal(a, b) is True:
        return b if is_false is True else a
    (low, high), (other_low, other_high) = _own_bounds(a), _own_bounds(b)
    return _atom("select", (condition, a, b), min(low, other_low), max(high, other_high))


def every(conditions: Iterable[Any]) -> Any:
    """The condition that all of these hold."""
    undecided = [x for x in conditions if type(x) is Size or not x]
    if not undecided:
        return True
    return all(type(x) is Size for x in undecided) and functools.reduce(_both, dict.fromkeys(undecided))


def _both(a: Size, b: Size) -> Size:
    return _atom("min", _in_order(a, b), 0, 1)


def same_shape(a: Sequence[Any], b: Sequence[Any]) -> Any:
    """The condition that two shapes are equal."""
    return len(a) == len(b) and every(map(equal, a, b))


def plainest(sizes: Iterable[Any]) -> Any:
    """Picks one of several sizes that are checked to be equal: a number, or else the oldest that is not a root."""
    return min(sizes, key=lambda x: (1 + (x.kind == "root"), x.serial) if type(x) is Size else (0, 0))


def magnitude(size: Any) -> tuple[int, int]:
    """A key that sorts sizes of which each divides the next."""
    monomial, coefficient = next(iter(_terms_of(size).items()))
    return len(monomial), abs(coefficient)


def implied_by(condition: Any) -> Iterator[tuple[Hashable, int]]:
    """The lower bounds that follow from a true condition, as entries for `Assumptions.least`."""
    if type(condition) is not Size:
        return
    yield condition.key, 1 - condition.terms.get((), 0)
    if _is_kind(opposite := 1 - condition, "is_zero") or _is_kind(opposite, "is_not_negative"):
        yield _key_of(opposite.terms, -1), 0
    if condition.kind == "min":
        for part in condition.operands:
            yield from implied_by(part)
    elif condition.kind in ("is_not_negative", "is_zero"):
        terms = condition.operands[0].terms
        yield _key_of(terms), -terms.get((), 0)
        if condition.kind == "is_zero":
            yield _key_of(terms, -1), terms.get((), 0)


def either(*conditions: Any) -> Any:
    """The condition that any of these holds."""
    return True if any(x is True for x in conditions) else at_least(sum(conditions), 1)


@_named("broadcast")
def broadcast(*sizes: Any) -> Any:
    """What sizes broadcast to, given that they do: any of them that is not 1."""
    parts = dict.fromkeys(x for size in sizes for x in (size.operands if _is_kind(size, "broadcast") else [size]))
    if static := [x for x in parts if type(x) is not Size and x != 1]:
        return static[0]
    # A table that is sliced to a length, such as one of positions, has that length.
    kept = [x for x in parts if type(x) is Size and not any(_is_cut_to(x, other) for other in parts)]
    if len(kept) <= 1:
        return kept[0] if kept else 1
    return _atom("broadcast", _in_order(*kept), min(x.low for x in kept), max(x.high for x in kept))


def _is_cut_to(x: Size, length: Any) -> bool:
    """Whether `x` is `min(whole, length)`. An empty whole would broadcast a length of 1 down to 0."""
    wholes = [operand for operand in x.operands if operand is not length]
    return x.kind == "min" and type(length) is Size and len(wholes) == 1 and _own_bounds(wholes[0])[0] > 0


def _is_kind(x: Any, kind: str) -> bool:
    return type(x) is Size and x.kind == kind


def roots_in(tree: object) -> frozenset[Size]:
    if isinstance(tree, tuple):
        return _NO_ROOTS.union(*[roots_in(item) for item in tree if type(item) is not int])
    return tree.roots if type(tree) is Size else _NO_ROOTS


def bind(numbers: Numbers, shape: Sequence[Any], actual: Sequence[Any]) -> None:
    """Gives each root in `shape` that has no value yet its size in `actual`."""
    for size, number in zip(shape, actual, strict=False):
        if _is_kind(size, "root"):
            numbers.setdefault(size, number)


def substituted(tree: Any, numbers: Numbers) -> Any:
    """Nested tuples, with `numbers` in place of roots. It adds to `numbers` what it works out on the way."""
    if isinstance(tree, tuple):
        items = [substituted(item, numbers) for item in tree]
        return tuple(items) if type(tree) is tuple else (ratio if type(tree) is Ratio else type(tree))(*items)
    if type(tree) is not Size or tree.kind == "root" or tree in numbers:
        return numbers.get(tree, tree) if type(tree) is Size else tree
    if tree.kind == "sum":
        result = sum(n * math.prod(substituted(monomial, numbers)) for monomial, n in tree.terms.items())
    else:
        result = FUNCTIONS[tree.kind](*substituted(tree.operands, numbers))
    numbers[tree] = int(result) if isinstance(result, bool) else result
    return numbers[tree]
