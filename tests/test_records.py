"""The quick stand-ins for `typing.NamedTuple` and frozen dataclasses behave as the originals do."""

import copy
import dataclasses
import pickle
from typing import ClassVar

import pytest

from armrt import Quant
from armrt._support.records import Frozen, NamedTuple, replace


class Pair(NamedTuple):
    first: int
    second: int = 2


class Box(Frozen):
    first: int
    second: int = 2


@pytest.mark.parametrize("kind", [Pair, Box])
def test_fields_are_given_in_order_by_name_or_by_default(kind):
    made = kind(1)
    assert made == kind(1, 2) == kind(second=2, first=1) == copy.copy(made) == pickle.loads(pickle.dumps(made))
    assert made != kind(1, 3)
    assert (hash(made), repr(made)) == (hash(kind(first=1)), f"{kind.__name__}(first=1, second=2)")
    with pytest.raises(AttributeError):
        made.first = 0


@pytest.mark.parametrize("kind", [Pair, Box])
@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol_pickles_it(kind, protocol):
    assert pickle.loads(pickle.dumps(kind(1, 3), protocol)) == kind(1, 3)


@pytest.mark.parametrize("kind", [Pair, Box])
@pytest.mark.parametrize(("given", "named"), [((), {}), ((1, 2, 3), {}), ((1,), {"third": 3}), ((1, 2), {"first": 1})])
def test_other_arguments_are_refused(kind, given, named):
    with pytest.raises(TypeError, match=kind.__name__):
        kind(*given, **named)


class Unique(Frozen, eq=False):
    first: int


def test_without_eq_an_instance_equals_only_itself():
    made = Unique(1)
    assert (made == Unique(1), made != Unique(1), [made] == [made], len({made, Unique(1)})) == (False, True, True, 2)


class Crate(Box):
    kind: ClassVar[str] = "crate"
    third: int = 3


def test_a_subclass_is_a_dataclass_of_its_own_whichever_is_asked_first():
    assert [[x.name for x in dataclasses.fields(cls)] for cls in (Box, Crate)] == [
        ["first", "second"],
        ["first", "second", "third"],
    ]
    assert replace(Crate(1), third=5) == Crate(1, 2, 5)
    with pytest.raises(TypeError):
        replace(Crate(1), kind="box")


def test_a_changed_copy():
    assert Pair(1)._replace(second=5)._asdict() == {"first": 1, "second": 5}
    assert dataclasses.asdict(dataclasses.replace(Box(1), second=5)) == {"first": 1, "second": 5}
    with pytest.raises(TypeError):
        Pair(1)._replace(third=3)


def test_a_quantization_compares_copies_and_pickles_by_its_numbers():
    quant = Quant([0.5, 0.25], [1, 2], 0)
    twins = [copy.deepcopy(quant), pickle.loads(pickle.dumps(quant)), Quant([0.5, 0.25], [1, 2], 1)._moved_to(0)]
    assert {quant, *twins} == {quant}
    assert quant != quant._moved_to(1) == Quant([0.5, 0.25], [1, 2], 1)
