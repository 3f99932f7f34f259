"""A mistake in lowering must stop when the program is built, before any native code runs."""

from dataclasses import replace

import numpy as np
import pytest

import armrt
from armrt import ops
from support.building import build

X = np.ones(4, np.float32)
INPUT, OUTPUT, ARENA = range(3)


@pytest.fixture
def executable():
    return armrt.compile(build(ops.neg, (X.shape,)))._last_compiled().executable


@pytest.mark.parametrize(
    "fault",
    [
        {"operands": [(INPUT, 0, X.nbytes), (OUTPUT, 1, X.nbytes)]},
        {"operands": [(INPUT, -1, X.nbytes), (OUTPUT, 0, X.nbytes)]},
        {"operands": [(INPUT, 8, -4), (OUTPUT, 0, X.nbytes)]},
        {"scratch": (ARENA, 0, 1 << 20)},
        {"jump": 2},
        {"jump": -1},
    ],
)
def test_a_step_that_leaves_its_buffers_or_the_program_is_refused(executable, fault):
    (step,) = executable.instructions
    with pytest.raises(ValueError, match=r"step 0 \w+ outside"):
        replace(executable, instructions=[step._replace(**fault)]).run([X], [X.copy()])


def test_an_end_of_another_size_is_refused(executable):
    with pytest.raises(ValueError, match="12 bytes in place of 16"):
        executable.clone().run([X], [np.empty(3, np.float32)])
