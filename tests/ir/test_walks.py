"""The native walks over graphs and nested data."""

import numpy as np
import pytest

from armrt.ir.graph import Node, Value
from armrt.ir.primitives import Concat
from armrt.ir.sizes import new_root
from armrt.ir.tensor import TensorType
from armrt.ir.walks import is_dynamic, nodes_between, numbers_like, plain_count, replace_leaves, typical

TENSOR = TensorType((1,))
SIZE = new_root("n", 0, 100, 7)


def result_of(*inputs):
    return Node(Concat(0), inputs, [TENSOR]).outputs[0]


def test_effects_come_first_and_each_branch_is_finished_before_the_next():
    given = result_of(Value(TENSOR))
    shared, checked = result_of(given), result_of(given)
    left, right = result_of(shared), result_of(checked, shared)
    effect, joined = Node(Concat(0), [checked], []), result_of(left, right)
    expected = [checked.node, effect, shared.node, left.node, right.node, joined.node]
    assert nodes_between([given], [joined, left], [effect, effect]) == expected


def test_a_long_chain_needs_no_recursion():
    value = Value(TENSOR)
    for _ in range(50_000):
        value = result_of(value)
    assert len(nodes_between([], [value])) == 50_000


def test_sizes_are_found_in_nested_tuples_and_records():
    assert is_dynamic((1, (2, TensorType((SIZE,)))))
    assert not is_dynamic((1, (2, TENSOR), "text", None))
    assert typical((1, (SIZE + 1, None))) == (1, (8, None))


def test_only_leaves_of_the_kind_are_replaced():
    assert replace_leaves({"a": [1, ("b", 2)]}, str, int) == {"a": ["1", ("b", "2")]}


def test_a_list_that_holds_itself_is_an_error_and_no_crash():
    (endless := []).append(endless)
    with pytest.raises(RecursionError):
        replace_leaves(endless, str)


@pytest.mark.parametrize("walk", [is_dynamic, typical])
def test_nesting_that_would_overflow_the_stack_is_an_error(walk):
    nested = ()
    for _ in range(500_000):
        nested = (nested,)
    with pytest.raises(RecursionError):
        walk(nested)


def test_numbers_come_in_the_order_of_the_pattern():
    pattern = {"a": 0, "b": {"c": [0, 0], "d": 0}}
    found = numbers_like({"b": {"d": SIZE, "c": (True, np.int8(3))}, "a": 4}, pattern)
    assert found == [4, 1, 3, SIZE]
    assert {type(x) for x in found[:3]} == {int}
    with pytest.raises(ValueError, match="is not laid out like"):
        numbers_like({"a": 4}, pattern)


@pytest.mark.parametrize("size", [0, -1, SIZE, 1 << 2000, np.int64(3)], ids=type)
def test_only_positive_integers_have_a_plain_count(size):
    assert (plain_count((2, 3)), plain_count((2, size))) == (6, np.inf)
