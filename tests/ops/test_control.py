import numpy as np
import pytest
from numpy.testing import assert_array_equal

import armrt
from armrt import InputError, ops
from support.building import build, on_each_backend

X = np.float32([1, 2, 3])
on_static_and_dynamic_shapes = pytest.mark.parametrize("shape", [(3,), (None,)])


@on_each_backend
@on_static_and_dynamic_shapes
def test_if_takes_one_branch(shape, backend):
    def choose(flag, x, index):
        doubled = ops.mul(x, 2)
        return ops.if_(flag, lambda i: ops.add(doubled, ops.gather(x, i)), lambda i: doubled, [index])

    model = armrt.compile(build(choose, ((), bool), (shape,), ((), np.int32)), backends=backend, strict=True)
    assert_array_equal(model(True, X, 2), [5, 7, 9])
    assert_array_equal(model(False, X, 99), [2, 4, 6])


@on_each_backend
@on_static_and_dynamic_shapes
def test_while_with_a_branch_inside(shape, backend):
    def collatz(start, x):
        def step(n, total):
            (following,) = ops.if_(
                ops.equal(ops.mod(n, 2), 0), lambda n: ops.div(n, 2), lambda n: ops.linear(n, 3, 1), [n]
            )
            return following, ops.add(total, x)

        return ops.while_(lambda n, _: ops.greater(n, 1), step, [start, np.zeros(3, np.float32)])

    model = armrt.compile(build(collatz, ((), np.int32), (shape,)), backends=backend, strict=True)
    for start, steps in [(6, 8), (1, 0), (27, 111)]:
        last, total = model(start, X)
        assert last == 1
        assert_array_equal(total, X * steps)


def test_on_arrays():
    assert ops.while_(lambda n, _: ops.less(n, 100), lambda n, by: [ops.mul(n, by), by], [1, 3]) == (243, 3)
    assert ops.if_(False, ops.neg, ops.square, [3.0]) == (9,)


def test_a_constant_condition_leaves_one_branch():
    graph = build(lambda x: ops.if_(True, ops.neg, ops.square, [x]), ((3,),))
    assert [node.op.name for node in graph.nodes()] == ["map"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.if_(True, ops.neg, lambda x: [x, x], [X]), "different numbers of results"),
        (lambda: ops.if_(True, ops.neg, lambda x: ops.tile(x, [2]), [X]), "if_ of .*differs in shape"),
        (lambda: ops.if_([True, False], ops.neg, ops.neg, [X]), "not one bool"),
        (lambda: ops.while_(lambda x: ops.less(x, 0), ops.neg, [X]), "while_ of .*one bool"),
        (lambda: ops.while_(lambda n: ops.less(n, 9), lambda n: ops.add(n, 0.5), [1]), "differs in type or rank"),
        (lambda: ops.while_(ops.neg, ops.neg, X), "a list of operands"),
    ],
)
def test_bad_control_flow(call, message):
    with pytest.raises(InputError, match=message):
        call()


@on_each_backend
@on_static_and_dynamic_shapes
def test_a_custom_operator_runs_and_is_placed_by_name(shape, backend):
    def sort_in_place(x):
        x.sort()
        return x, np.int64(x.size)

    def network(x):
        negated = ops.neg(x)
        ordered, size = ops.custom("Sort", sort_in_place, [negated], [((3,), "float32"), ((), "int64")])
        return ops.sub(ordered, negated), size

    model = armrt.compile(build(network, (shape,)), backends=backend, strict=True)
    difference, size = model(X)
    assert (difference.tolist(), size) == ([-2, 0, 2], 3)
    assert "Sort" in [step.op for step in model.placement]


@on_each_backend
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[7], "'Mine' raised IndexError"),
        (lambda x: x[:2], r"'Mine' must return float32\[3\], but returned float32\[2\]"),
        (lambda x: x.astype(np.float64), r"but returned float64\[3\]"),
        (lambda x: (x, x), r"must return 1 array\(s\), not 2"),
        (lambda x: None, "must return arrays, not NoneType"),
    ],
)
def test_a_custom_operator_that_misbehaves(function, message, backend):
    graph = build(lambda x: ops.custom("Mine", function, [x], [((3,), "float32")]), ((3,),))
    with pytest.raises(InputError, match=message):
        armrt.compile(graph, backends=backend)(X)
