"""Loads and runs mutated models. Anything but a result or an `armrt.Error` is a finding."""

import argparse
import contextlib
import faulthandler
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings
from collections import Counter, defaultdict
from multiprocessing.connection import wait
from pathlib import Path
from random import Random

import numpy as np

import armrt
from armrt.formats.recognition import identify
from armrt.ir.tensor import fits
from armrt.runtime.source import Source
from support.fuzzing.mutations import mutate, mutate_array
from support.fuzzing.seeds import FOLDER_VARIABLE, Seed

MOST_BYTES = 2_000_000_000
MOST_SECONDS = 10  # of user time, so that a busy machine, or one that is slow to supply pages, finds nothing more
_SECONDS_TO_DEADLOCK = 300
_LARGEST_MADE_INPUT = 1 << 24  # elements
_LARGEST_RESIZED_INPUT = 1 << 16  # two larger ones, convolved, are minutes of honest arithmetic
_OTHER_SIZES = (0, 1, 1, 2, 3, 5, 17, 40)
_PROJECT = Path(__file__).parents[3]
_SEEDING_TESTS = [
    "tests/formats",
    "tests/ops",
    "tests/passes/test_attention.py",
    "tests/quantization/test_dynamic_shapes.py",
    "tests/test_carry.py",
]
_LEFT_OUT = "published or reference or damage or scalar"  # these are slow, or repeat other tests' models
_FORKING = multiprocessing.get_context("fork")
OUTCOMES = RAN, REFUSED, FOUND = range(3)


def gather_seeds(folder, processes, with_node_suite):
    """Runs the tests, which leave their models in `folder`."""
    (draft := folder.with_suffix(".partial")).mkdir(parents=True, exist_ok=True)
    left_out = _LEFT_OUT if with_node_suite else f"{_LEFT_OUT} or node_suite"
    pytest = [sys.executable, "-m", "pytest", "-q", "-n", str(processes), "-p", "support.fuzzing.seeds"]
    command = [*pytest, *_SEEDING_TESTS, "-m", "not gpu", "-k", f"not ({left_out})"]
    subprocess.run(command, cwd=_PROJECT, env=os.environ | {FOLDER_VARIABLE: str(draft.resolve())}, check=True)
    draft.rename(folder)


def read_seeds(folder):
    """The seeds, grouped by format and layers. Groups are drawn evenly, so a layer with many tests gets no more."""
    groups = defaultdict(list)
    for path in sorted(folder.iterdir()):
        seed = Seed.read(path)
        groups[identify(Source(seed.data)), path.name.partition("-")[0]].append(seed)
    return list(groups.values())


def mutant(seeds, number):
    """The same number and seeds always give the same file."""
    random = Random(number)
    data, inputs = random.choice(random.choice(seeds))
    return Seed(mutate(data, random), [mutate_array(x, random) if random.random() < 0.1 else x for x in inputs])


def _input_for(spec, recorded):
    if recorded is not None and recorded.dtype == spec.dtype and fits(spec.shape, recorded.shape):
        return recorded
    shape = [2 if size is None else size for size in spec.shape or ()]
    is_affordable = len(shape) <= 32 and np.prod([max(size, 1) for size in shape], dtype=float) <= _LARGEST_MADE_INPUT
    return np.ones(shape if is_affordable else (), spec.dtype)


def _resized(specs, inputs, random):
    """The inputs with other dynamic sizes. Sizes that were equal stay equal, as the model may need them to."""
    new = defaultdict(lambda: random.choice(_OTHER_SIZES))
    for spec, x in zip(specs, inputs, strict=True):
        sizes = zip(spec.shape or x.shape, x.shape, strict=False)
        shape = [new[size] if declared is None else size for declared, size in sizes]
        yield np.resize(x, shape) if np.prod(shape, dtype=float) <= _LARGEST_RESIZED_INPUT else x


def exercise(case):
    """Running out of memory is a fair outcome, unless a memory limit fails to prevent it."""
    with contextlib.suppress(MemoryError):
        return _use(case, None)
    try:
        return _use(case, MOST_BYTES // 8)
    except armrt.Error as error:
        raise error.__cause__ if isinstance(error.__cause__, MemoryError) else error from None


def _use(case, memory_limit):
    """A repeated call takes a shorter path than the first, and a call with new sizes plans its memory again."""
    with tempfile.TemporaryDirectory() as cache:
        model = armrt.load(case.data, threads=2, memory_limit=memory_limit, cache_dir=cache)
        inputs = [_input_for(spec, dict(enumerate(case.inputs)).get(i)) for i, spec in enumerate(model.inputs)]
        model(*inputs)
        model(*inputs)
        model.reset()
        if any(None in (spec.shape or ()) for spec in model.inputs):
            with contextlib.suppress(armrt.InputError):
                model(*_resized(model.inputs, inputs, Random(case.data)))
            model.reset()
            model(*inputs)
        return model.labels, model.placement


class Worker:
    """Tries cases in a child process, and starts another when one dies."""

    def __init__(self, seeds, numbers, findings):
        self._seeds, self._findings = seeds, findings
        self._current = _FORKING.RawValue("q")
        self.counts = _FORKING.RawArray("q", len(OUTCOMES))
        self._start(numbers)

    def _start(self, numbers):
        self._numbers = numbers
        self.process = _FORKING.Process(target=self._try_each, args=[numbers])
        self.process.start()

    def goes_on(self):
        """Whether there is more to do, now that the process has ended."""
        self.process.join()
        if status := self.process.exitcode:
            number, is_late = self._current.value, -status in (signal.SIGVTALRM, signal.SIGALRM)
            self._record(number, f"over {MOST_SECONDS} s" if is_late else f"exit status {status}")
            self._start(self._numbers[self._numbers.index(number) + 1 :])
        return bool(status)

    def _try_each(self, numbers):
        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
        faulthandler.enable()
        faulthandler.register(signal.SIGVTALRM, chain=True)
        warnings.simplefilter("ignore")
        for number in numbers:
            self._current.value = number
            case = mutant(self._seeds, number)
            signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
            signal.alarm(_SECONDS_TO_DEADLOCK)
            try:
                exercise(case)
                self.counts[RAN] += 1
            except armrt.Error:
                self.counts[REFUSED] += 1
            except Exception as error:
                *_, frame = (x for x in traceback.extract_tb(error.__traceback__) if "site-packages" not in x.filename)
                self._record(number, f"{Path(frame.filename).name}:{frame.lineno} {error!r:.200}")

    def _record(self, number, problem):
        self.counts[FOUND] += 1
        mutant(self._seeds, number).write(self._findings / str(number))
        print(f"{self._findings / str(number)}: {problem}", flush=True)


def fuzz(seeds, numbers, findings, processes):
    """Returns how many cases had each outcome."""
    findings.mkdir(parents=True, exist_ok=True)
    busy = workers = [Worker(seeds, numbers[start::processes], findings) for start in range(processes)]
    while busy:
        ended = wait([worker.process.sentinel for worker in busy])
        busy = [worker for worker in busy if worker.process.sentinel not in ended or worker.goes_on()]
    return Counter({outcome: sum(worker.counts[outcome] for worker in workers) for outcome in OUTCOMES})


def main():
    parser = argparse.ArgumentParser(prog="python -m support.fuzzing", description=__doc__)
    parser.add_argument("--count", type=int, default=5000, help="how many files to try")
    parser.add_argument("--first", type=int, default=0, help="the number of the first, which seeds its mutation")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--folder", type=Path, default=_PROJECT / "build/fuzz", help="for seeds and findings")
    parser.add_argument("--node-suite", action="store_true", help="also gather seeds from ONNX's node tests")
    parser.add_argument("--replay", type=Path, nargs="+", metavar="FINDING", help="run these here, with no caps")
    options = parser.parse_args()
    if options.replay:
        for path in options.replay:
            with contextlib.suppress(armrt.Error):
                exercise(Seed.read(path))
        return 0
    if not (options.folder / "seeds").exists():
        gather_seeds(options.folder / "seeds", options.processes, options.node_suite)
    seeds = read_seeds(options.folder / "seeds")
    numbers = range(options.first, options.first + options.count)
    counts = fuzz(seeds, numbers, options.folder / "findings", options.processes)
    print(f"{counts.total()} files from {sum(map(len, seeds))} seeds: ", end="")
    print(f"{counts[RAN]} ran, {counts[REFUSED]} were refused, {counts[FOUND]} are findings")
    return bool(counts[FOUND])


if __name__ == "__main__":
    sys.exit(main())
