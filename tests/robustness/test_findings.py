"""The smallest case of each kind of fault that the fuzzer has found."""

import numpy as np
import pytest

import armrt
from armrt import layers, ops
from armrt.errors import OutOfMemoryError
from support.building import build

VAST = (1 << 31) - 1

TABLES = {
    "range": (lambda x: ops.arange(0, 1 << 40), (1,)),
    "one hot": (lambda x: layers.one_hot(ops.cast(x, np.int32), 1 << 62), (1,)),
    "mirrored pad": (lambda x: ops.pad(x, [(0, VAST - 9)], "reflect"), (2,)),
    "resize": (lambda x: ops.resize(x, (1, VAST)), (1, 1, 1, 1)),
    "pool": (lambda x: ops.max_pool2d(x, (1, 2)), (1, 1, VAST, 1)),
    "fourier": (lambda x: layers.rfft(x, [1 << 30]), (4,)),
}


@pytest.mark.parametrize(("layer", "shape"), TABLES.values(), ids=TABLES)
def test_a_table_whose_size_a_file_chooses_is_refused_before_it_is_built(layer, shape):
    with pytest.raises(armrt.Error, match="the limit of") as caught:
        armrt.compile(build(layer, (shape,)))
    assert not isinstance(caught.value, OutOfMemoryError)
