"""A quantized model takes every shape that its source does, also once it is saved."""

import pickle

import numpy as np
import pytest

import armrt
from support.float_models import classifier, on_images, onnx_bytes, samples_of, sentences, transformer

ANY_IMAGE = ("n", 4, "h", "w")


def images(*shapes):
    return [x for seed, shape in enumerate(shapes) for x in samples_of(shape, 12, seed)]


def upsampling():
    nodes = """b = Relu(a) c = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(b, w1) d = HardSwish(c)
        e = MaxPool<kernel_shape = [2, 2]>(d) size = Shape(b) f = Resize<mode = "linear">(e, , , size)
        g = Concat<axis = 1>(f, b) y = Conv(g, w2)"""
    return on_images(nodes, shape=ANY_IMAGE, w1=(16, 16, 3, 3), w2=(8, 32, 1, 1))


def check(source, samples, unseen, tmp_path, **options):
    whole, small = armrt.load(source), armrt.quantize(source, samples, **options)
    small.save(tmp_path / "small.armrt")
    for model in (small, armrt.load(tmp_path / "small.armrt", **options), pickle.loads(pickle.dumps(small))):
        assert model.inputs == whole.inputs
        for x in unseen:
            got, want = model(x), whole(x)
            assert got.shape == want.shape
            assert np.std(got - want) < 0.08 * want.std()
    return model


def test_any_batch_and_image_size(tmp_path):
    samples, unseen = images((1, 4, 12, 12), (2, 4, 9, 14)), images((3, 4, 11, 10))[:2]
    model = check(classifier(ANY_IMAGE), samples, unseen, tmp_path)
    assert model.outputs[0].shape == (None, 100)


@pytest.mark.parametrize("backend", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_padding_and_resizing_that_follow_the_size(backend, tmp_path):
    samples, unseen = images((1, 4, 12, 12), (1, 4, 9, 14)), images((2, 4, 15, 10))[:1]
    model = check(upsampling(), samples, unseen, tmp_path, backends=backend)
    with pytest.raises(armrt.InputError):
        model(np.zeros((1, 4, 1, 1), np.float32))


@pytest.mark.parametrize("samples", [None, sentences(40, (5, 9, 14))], ids=["alone", "with samples"])
def test_any_length(samples, tmp_path):
    check(transformer("length"), samples, sentences(3, (1, 7, 30), seed=2), tmp_path)


def test_a_count_that_depends_on_the_data(tmp_path):
    text = """(float[n, 32] x) => (float[?, 32] y) { a = MatMul(x, w) first = Gather<axis = 1>(x, index)
        wanted = Greater(first, zero) b = Compress<axis = 0>(a, wanted) c = Relu(b) y = MatMul(c, v) }"""
    source = onnx_bytes(text, w=(32, 32), v=(32, 32), index=np.int64(0), zero=np.float32(0))
    check(source, samples_of((9, 32), 30), samples_of((20, 32), 2, seed=2), tmp_path)


def test_a_branch_with_checks_of_its_own(tmp_path):
    nodes = """m = ReduceMax<keepdims = 0>(x) c = Greater(m, zero) y = If(c) <
        then_branch = t () => (float[?, ?, ?, ?] p) { p = Conv(a, w1) },
        else_branch = e () => (float[?, ?, ?, ?] q) { q = Conv(a, w2) }>"""
    source = on_images(nodes, shape=ANY_IMAGE, w1=(8, 16, 3, 3), w2=(8, 16, 3, 3), zero=np.float32(0))
    check(source, images((1, 4, 12, 12), (1, 4, 9, 14)), images((2, 4, 15, 10))[:1], tmp_path)


def test_trials_leave_out_the_suppression_after_the_network(monkeypatch):
    nodes = """b = Relu(a) c = Conv(b, w1) d = Sigmoid(c) flat = Reshape(d, vector) best = Greater(flat, half)
        y = Compress(flat, best)"""
    source = on_images(nodes, "float[?] y", w1=(8, 16, 1, 1), vector=np.int64([-1]), half=np.float32(0.5))
    counted, compile_graph = [], armrt.loading.compile

    def counting(graph, **options):
        counted.append(any(node.op.new_roots for node in graph.effects))
        return compile_graph(graph, **options)

    monkeypatch.setattr("armrt.loading.compile", counting)
    model = armrt.quantize(source, samples_of())
    assert counted == [True, False, False, False]
    (x,) = samples_of(count=1, seed=2)
    assert model(x).size == pytest.approx(armrt.load(source)(x).size, rel=0.05)
