"""Forks, threads, exits and lack of memory. Each case has a Python of its own, where a crash or a hang shows."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

_PRELUDE = """
import gc, os, resource, signal, sys, threading, time
import numpy as np
import armrt, armrt.cpu
from armrt import ops
from support.residue import IMAGE, growth_over_calls, growth_over_loads, small_network

armrt.cpu.machine._LEAST_TASK_CYCLES = 8

def new_model(threads=4):
    return armrt.compile(small_network(), threads=threads)

def check(model, x=IMAGE):
    assert (model(x) == 72).all()

def keep_running(action):
    started = threading.Event()
    def loop():
        while True:
            action()
            started.set()
    threading.Thread(target=loop, daemon=True).start()
    started.wait()

def allow_only(nbytes):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + nbytes if nbytes else -1, -1))

def error_of(action):
    try:
        action()
    except armrt.Error as error:
        return error
"""


def run(script, *arguments):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", _PRELUDE + textwrap.dedent(script), *arguments]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr


def test_a_fork_while_other_threads_run_and_compile():
    run("""
        model, inside = new_model(), threading.Event()
        keep_running(lambda: check(model))
        def stall(*arguments):
            inside.set()
            threading.Event().wait()
        armrt.passes.optimize, optimize = stall, armrt.passes.optimize
        shapes = [IMAGE.shape, (1,)]
        threading.Thread(target=model._blueprint.compile, args=[shapes, None], daemon=True).start()
        inside.wait()
        armrt.passes.optimize = optimize
        for _ in range(5):
            if not (child := os.fork()):
                signal.alarm(60)
                check(model)
                check(model, IMAGE.repeat(2, 0))
                model.trace(IMAGE, callback=lambda *_: None)
                assert gc.isenabled()
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
    """)


def test_a_fork_while_another_thread_imports_what_its_model_needs():
    run("""
        import importlib.machinery
        inside, execute = threading.Event(), importlib.machinery.SourceFileLoader.exec_module
        def slowly(loader, module):
            if module.__name__.startswith("armrt.cpu.operators.") and not inside.is_set():
                inside.set()
                time.sleep(0.2)
            execute(loader, module)
        importlib.machinery.SourceFileLoader.exec_module = slowly
        threading.Thread(target=new_model).start()
        assert inside.wait(60)
        if not (child := os.fork()):
            signal.alarm(60)
            check(new_model())
            (thread := threading.Thread(target=__import__, args=["colorsys"])).start()
            thread.join()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_exit_with_live_models_and_running_daemon_threads():
    run("""
        model = new_model()
        for twin in (model, model, model.clone()):
            keep_running(lambda twin=twin: check(twin))
        keep_running(lambda: check(new_model(2)))
    """)


def test_models_are_freed_while_their_clones_and_others_run():
    run("""
        original = new_model()
        for model in (original.clone(), new_model()):
            keep_running(lambda model=model: check(model))
        del original, model
        for _ in range(10):
            check(new_model())
            gc.collect()
    """)


def test_threads_that_cannot_start_are_an_error_and_are_tried_again():
    run("""
        model = new_model(64)
        allow_only(8 << 20)
        assert "would not start 64 threads" in str(error_of(lambda: check(model)))
        allow_only(0)
        check(model)
    """)


def test_running_out_of_memory_is_an_error_and_harms_nothing():
    run("""
        graph, other = armrt.Graph(), armrt.Graph()
        for each in graph, other:  # a second model of one graph would share its weights
            x = each.input("x", (1, 4096))
            each.output(ops.tile(ops.fully_connected(x, np.ones((4096, 4096), np.float32)), [4096, 1]))
        model, x = armrt.compile(graph, threads=1), np.ones((1, 4096), np.float32)
        model(x)
        allow_only(16 << 20)
        for action in (lambda: armrt.compile(other), lambda: model(x), lambda: model.clone()(x)):
            assert isinstance(error_of(action), MemoryError)
        allow_only(0)
        assert (model(x) == 4096).all()
    """)


@pytest.mark.parametrize("growth", ["growth_over_calls(20_000)", "growth_over_loads(50, sys.argv[1])"])
def test_memory_threads_and_files_stay_flat(growth, tmp_path):
    """A leak shows in every round. Python's own tables grow in rare steps, which show in one."""
    script = f"""
        resident, threads, files = zip(*({growth} for _ in range(3)))
        assert min(resident) < 130_000 and not any(threads + files), (resident, threads, files)
    """
    run(script, tmp_path)
