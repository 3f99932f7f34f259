"""Subgraphs, resource variables, signatures and custom operators."""

import numpy as np
import pytest

import armrt
from support.building import on_each_backend
from support.models import normal
from support.tflite_cases import check, load
from support.tflite_writer import Operator, Subgraph, Tensor, feed, write

X = np.float32([1, -2, 3])


def vector():
    return Tensor("float32", (3,))


def binary(name, operand):
    x, y = vector(), vector()
    return Subgraph(Operator(name, [x, operand], [y]), inputs=[x])


def counting(limit, *others):
    """The condition of a loop whose first operand is a counter."""
    counter = Tensor("int32")
    return Subgraph(Operator("LESS", [counter, limit], [Tensor("bool")]), inputs=[counter, *others])


def loop(inputs, outputs):
    return Operator("WHILE", inputs, outputs, cond_subgraph_index=1, body_subgraph_index=2)


def branch(flag, inputs, outputs):
    return Operator("IF", [flag, *inputs], outputs, then_subgraph_index=1, else_subgraph_index=2)


def handle(name="total"):
    return Operator("VAR_HANDLE", [], [Tensor("resource")], shared_name=name)


def accumulate(resource, amount):
    before, after = vector(), vector()
    return (
        Operator("READ_VARIABLE", [resource], [before]),
        Operator("ADD", [before, amount], [after]),
        Operator("ASSIGN_VARIABLE", [resource, after], []),
    )


def initializer():
    total = handle()
    return Subgraph(total, Operator("ASSIGN_VARIABLE", [*total.outputs, np.float32([10, 20, 30])], []), outputs=[])


@on_each_backend
@pytest.mark.parametrize("flag", [True, False])
def test_if(flag, backend):
    check(branch(feed([flag]), [feed(X)], [vector()]), binary("ADD", 1.0), binary("MUL", 3.0), backend=backend)


@on_each_backend
@pytest.mark.parametrize("flag", [True, False])
def test_branches_may_differ_in_shape(flag, backend):
    main = branch(feed([flag]), [feed(X)], [Tensor("float32", (-1,))])
    check(main, binary("ADD", 1.0), binary("TILE", [2]), backend=backend)


@on_each_backend
@pytest.mark.parametrize("start", [0, 4, 9])
def test_while(start, backend):
    counter, x, following, y = Tensor("int32"), vector(), Tensor("int32"), vector()
    steps = Operator("ADD", [counter, 1], [following]), Operator("MUL", [x, 1.5], [y])
    body = Subgraph(*steps, inputs=[counter, x], outputs=[following, y])
    check(
        loop([feed(np.int32(start)), feed(X)], [Tensor("int32"), vector()]),
        counting(5, vector()),
        body,
        backend=backend,
    )


def growing_loop(limit):
    counter, x, following, y = Tensor("int32"), Tensor("float32", (-1,)), Tensor("int32"), Tensor("float32", (-1,))
    steps = Operator("ADD", [counter, 1], [following]), Operator("CONCATENATION", [x, [7.0]], [y], axis=0)
    body = Subgraph(*steps, inputs=[counter, x], outputs=[following, y])
    main = loop([feed(np.int32(0)), feed(X)], [Tensor("int32"), Tensor("float32", (-1,))])
    return main, counting(limit, Tensor("float32", (-1,))), body


@on_each_backend
def test_a_loop_whose_shapes_change_stays_a_loop(backend):
    assert len(check(*growing_loop(300), backend=backend).placement) < 30


@on_each_backend
def test_a_list_written_by_slices_stays_a_loop(backend):
    counter, following, items, written = Tensor("int32"), Tensor("int32"), Tensor(shape=(40, 2)), Tensor(shape=(40, 2))
    index, after, size, begin = (Tensor("int32") for _ in range(4))
    number, item, head, tail = (Tensor() for _ in range(4))
    body = Subgraph(
        Operator("ADD", [counter, 1], [following]),
        Operator("RESHAPE", [counter, [1]], [index]),
        Operator("CONCATENATION", [index, [-1]], [size], axis=0),
        Operator("SLICE", [items, [0, 0], size], [head]),
        Operator("RESHAPE", [following, [1]], [after]),
        Operator("CONCATENATION", [after, [0]], [begin], axis=0),
        Operator("SLICE", [items, begin, [-1, -1]], [tail]),
        Operator("CAST", [counter], [number]),
        Operator("MUL", [number, [[1.0, -1.0]]], [item]),
        Operator("CONCATENATION", [head, item, tail], [written], axis=0),
        inputs=[counter, items],
        outputs=[following, written],
    )
    main = loop([0, feed(np.ones((40, 2), "float32"))], [Tensor("int32"), Tensor(shape=(40, 2))])
    model = check(main, counting(39, Tensor(shape=(40, 2))), body, backend=backend)
    assert len(model.placement) < 39


@on_each_backend
def test_a_resource_variable_starts_from_call_once(backend):
    total, result = handle(), vector()
    once = Operator("CALL_ONCE", [], [], init_subgraph_index=1)
    main = Subgraph(
        once, total, *accumulate(*total.outputs, feed(X)), Operator("READ_VARIABLE", total.outputs, [result])
    )
    model = check(main, initializer(), backend=backend, calls=3)
    model.reset()
    assert model(X).tolist() == [11, 18, 33]


@on_each_backend
@pytest.mark.parametrize("flag", [True, False])
def test_a_branch_assigns_a_variable_that_the_other_leaves(flag, backend):
    total, inner, x, y = handle(), handle(), vector(), vector()
    then = Subgraph(inner, *accumulate(*inner.outputs, x), Operator("NEG", [x], [y]), inputs=[x])
    once, chosen, result = Operator("CALL_ONCE", [], [], init_subgraph_index=3), vector(), vector()
    steps = once, total, branch(feed([flag]), [feed(X)], [chosen]), Operator("READ_VARIABLE", total.outputs, [result])
    main = Subgraph(*steps, outputs=[chosen, result])
    check(main, then, binary("MUL", 3.0), initializer(), backend=backend, calls=3)


@on_each_backend
def test_a_handle_passes_through_a_loop(backend):
    counter, following, resource = Tensor("int32"), Tensor("int32"), Tensor("resource")
    steps = Operator("ADD", [counter, 1], [following]), *accumulate(resource, X)
    body = Subgraph(*steps, inputs=[counter, resource], outputs=[following, resource])
    once, total, passed = Operator("CALL_ONCE", [], [], init_subgraph_index=3), handle(), Tensor("resource")
    repeat = loop([feed(np.int32(1)), *total.outputs], [Tensor("int32"), passed])
    main = Subgraph(once, total, repeat, Operator("READ_VARIABLE", [passed], [vector()]))
    model = load(write(main, counting(4, Tensor("resource")), body, initializer()), backend)
    assert [model(np.int32(1)).tolist() for _ in range(2)] == [[13, 14, 39], [16, 8, 48]]


@on_each_backend
def test_a_composite_runs_its_decomposition(backend):
    composite = Operator("STABLEHLO_COMPOSITE", [feed(X)], [vector()], decomposition_subgraph_index=1)
    assert load(write(composite, binary("MUL", 3.0)), backend)(X).tolist() == [3, -6, 9]


def test_a_subgraph_that_calls_itself_is_refused():
    again = Operator("STABLEHLO_COMPOSITE", [feed(X)], [vector()], decomposition_subgraph_index=0)
    with pytest.raises(armrt.UnsupportedError, match="subgraphs recur"):
        load(write(again))


def test_signatures_are_chosen_by_key_and_lend_their_names():
    graphs = binary("ADD", 1.0), binary("MUL", 3.0)
    keys = {
        key: (i, {"x": graphs[i].inputs[0]}, {key: graphs[i].outputs[0]}) for i, key in enumerate(["more", "thrice"])
    }
    file = write(*graphs, signatures=keys)
    assert load(file).run({"t0": X})["t2"].tolist() == [2, -1, 4]
    assert load(file, signature="thrice").run({"x": X})["thrice"].tolist() == [3, -6, 9]
    assert load(file).metadata["signatures"] == ["more", "thrice"]
    with pytest.raises(armrt.InputError, match=r"no signature 'less'.*'more', 'thrice'"):
        load(file, signature="less")


@pytest.mark.parametrize("loads", ["uncached", "cold", "warm"])
def test_signatures_share_their_weights(loads, tmp_path):
    """As a language model's do, for a prompt and for one token."""
    weights, inputs = normal(96, 128), {"prefill": normal(16, 128), "decode": normal(1, 128)}
    products = [Operator("FULLY_CONNECTED", [feed(x), weights], [Tensor()]) for x in inputs.values()]
    graphs = list(map(Subgraph, products))
    keys = {key: (i, {"x": graphs[i].inputs[0]}, {"y": graphs[i].outputs[0]}) for i, key in enumerate(inputs)}
    file, folder = write(*graphs, signatures=keys), loads != "uncached" and tmp_path
    for _ in range(2 if loads == "warm" else 1):
        models = None
        models = [armrt.load(file, signature=key, cache_dir=folder) for key in inputs]
    for model, x in zip(models, inputs.values(), strict=True):
        np.testing.assert_allclose(model(x), x @ weights.T, atol=1e-4)
    first, second = (max(model._blueprint.variants[0].weights, key=len) for model in models)
    assert first.nbytes >= weights.nbytes
    assert np.shares_memory(first, second)


@pytest.mark.parametrize("shape", [(3,), (-1,), ()])
@pytest.mark.parametrize("name", ["Rotate", "UNIQUE", "NEG"])
def test_a_custom_function_stands_in_for_any_operator(name, shape):
    between = Tensor("float32", shape)
    file = write(Subgraph(Operator(name, [feed(X), 1], [between]), Operator("ABS", [between], [Tensor()])))
    model = load(file, custom_ops={name: np.roll})
    assert model(X).tolist() == [3, 1, 2]
    assert name in [step.op for step in model.placement]


def test_a_custom_function_follows_an_overridden_batch():
    file = write(Subgraph(Operator("Magic", [feed(X[None])], [Tensor("float32", (1, 3))])))
    batch = np.stack([X, 2 * X])
    np.testing.assert_array_equal(load(file, custom_ops={"Magic": np.negative}, shapes=[(2, 3)])(batch), -batch)
