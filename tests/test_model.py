"""A model's state, its copies, and its life among threads and processes."""

import asyncio
import copy
import multiprocessing
import operator
import pickle
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import armrt
from armrt import ops
from support.building import build, on_each_backend
from support.corpus import corpus_file
from support.models import IMAGE, accumulator, classifier, normal, quantized_relu

ROW = np.float32([[1, 2, 3]])
PATIENCE = 60  # seconds, which only a hang uses up


def pickled(model):
    return pickle.loads(pickle.dumps(model))


@on_each_backend
def test_state_lasts_across_shapes_until_a_reset(backend):
    model = armrt.compile(accumulator((None, 3)), backends=backend)
    for _ in range(2):
        assert [model(np.ones((rows, 3), np.float32))[0] for rows in (1, 1, 4)] == [11, 12, 16]
        model.reset()


def test_a_clone_has_fresh_state_of_its_own():
    model = armrt.compile(accumulator())
    model(ROW)
    assert [x(ROW)[0] for x in (model.clone(), model)] == [11, 12]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickled])
def test_a_copy_goes_on_from_the_current_state(duplicate):
    model = armrt.compile(accumulator())
    model(ROW)
    twin = duplicate(model)
    assert [x(ROW)[0] for x in (twin, twin, model)] == [12, 13, 12]
    twin.reset()
    assert twin(ROW)[0] == 11


def test_a_pickle_keeps_the_options():
    model = armrt.compile(quantized_relu(), backends="reference", threads=3, float_io=True, shapes=[(2,)], strict=True)
    twin = pickled(pickled(model))
    assert (twin.inputs, twin.outputs, twin.placement) == (model.inputs, model.outputs, model.placement)
    assert twin._compiler.options == model._compiler.options
    assert twin([-1, 2]).tolist() == [0, 2]


def test_a_pickle_needs_no_file(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(corpus_file("models/mobilenet_v1_025_fp32.tflite").read_bytes())
    model, image = armrt.load(path), normal(1, 224, 224, 3)
    data = pickle.dumps(model)
    path.unlink()
    twin = pickle.loads(data)
    assert (twin.labels, twin.metadata) == (model.labels, model.metadata)
    assert_array_equal(twin(image), model(image))


def test_a_pickle_carries_custom_functions():
    model = armrt.compile(build(lambda x: ops.custom("flip", np.flip, [x], [((1, 3), "float32")]), ((1, 3),)))
    assert pickled(pickled(model))(ROW).tolist() == [[3, 2, 1]]


def test_a_process_pool():
    model, images = armrt.compile(classifier()), [IMAGE, -IMAGE]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_array_equal(list(pool.map(model, images, timeout=PATIENCE)), list(map(model, images)))


@pytest.mark.parametrize("batches", [(1,), (1, 2, 3)], ids=["one shape", "several"])
def test_threads_on_one_model_get_their_own_answers(batches):
    model = armrt.compile(classifier((None, 8, 8, 3)), threads=2)
    images = [normal(batch, 8, 8, 3, seed=seed) for seed in range(120 // len(batches)) for batch in batches]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model, images))
    assert all(map(np.array_equal, results, map(model, images)))


def test_threads_on_one_model_lose_no_update():
    model = armrt.compile(accumulator())
    with ThreadPoolExecutor(4) as pool:
        assert sorted(map(operator.itemgetter(0), pool.map(model, [ROW] * 500))) == list(range(11, 511))


def test_clones_run_at_the_same_time():
    """Neither run can end until both have begun."""
    barrier = threading.Barrier(2, timeout=PATIENCE)

    def meet(x):
        barrier.wait()
        return x

    model = armrt.compile(build(lambda x: ops.neg(ops.custom("meet", meet, [ops.abs(x)], [((), "f4")])[0]), ((),)))
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(model.clone(), number) for number in (1, 2)]
        assert [run.result() for run in runs] == [-1, -2]


def test_asyncio():
    model, images = armrt.compile(classifier()), [normal(*IMAGE.shape, seed=seed) for seed in range(8)]

    async def score():
        return await asyncio.gather(*(asyncio.to_thread(model, image) for image in images))

    assert_array_equal(asyncio.run(score()), list(map(model, images)))


def run_after_a_threaded_call(program):
    """In a process of its own, where `workers` are the threads that the call started."""
    start = """
        import os, pathlib, signal, sys, time, numpy, armrt
        from support.models import classifier, normal
        signal.alarm(int(sys.argv[1]))
        tasks, image = pathlib.Path("/proc/self/task"), normal(1, 128, 128, 3)
        others = set(tasks.iterdir())
        model = armrt.compile(classifier(image.shape), threads=4)
        expected = model(image)
        workers = set(tasks.iterdir()) - others
        assert len(workers) == 3, workers
    """
    code = textwrap.dedent(start) + textwrap.dedent(program)
    subprocess.run([sys.executable, "-c", code, str(PATIENCE)], cwd=Path(__file__).parent, check=True)


def test_a_forked_child_runs_frees_and_exits():
    run_after_a_threaded_call("""
        if (child := os.fork()) == 0:
            signal.alarm(int(sys.argv[1]))
            assert numpy.array_equal(model(image), expected)
            del model
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        assert numpy.array_equal(model(image), expected)
    """)


def test_idle_workers_sleep_and_stay_asleep():
    """A worker that spun would be in state R, and one that polled would count context switches."""
    run_after_a_threaded_call("""
        def look():
            time.sleep(0.05)
            lines = [line for worker in workers for line in (worker / "status").read_text().splitlines()]
            return [line for line in lines if line.startswith("State") or "ctxt_switches" in line]

        while not (first := look()) == look() or sum("sleeping" in line for line in first) < 3:
            pass
        assert numpy.array_equal(model(image), expected)
    """)
