"""The memory that weights are packed into, and the copy that packs them."""

import numpy as np
import pytest

from armrt._kernels.engine import Pages, copy_densely
from armrt.ir.tensor import BFLOAT16

VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.transpose(2, 0, 3, 1),
    "in short runs": lambda x: x[..., :2].swapaxes(0, 2),
    "reversed": lambda x: x[::-1, :, ::-2, ::-1],
    "broadcast": lambda x: np.broadcast_to(x[:1, :, :1, :1], x.shape),
    "one element": lambda x: x[1, 2, 3, 4, ...],
    "empty": lambda x: x[:, :0].T,
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", [np.uint8, BFLOAT16, np.float32, np.int64])
def test_any_view_is_copied_in_order(view, dtype):
    source = VIEWS[view](np.arange(120).reshape(2, 3, 4, 5).astype(dtype))
    target = np.zeros(source.nbytes, np.uint8)
    copy_densely(target, source)
    assert target.tobytes() == source.tobytes()


def test_a_target_of_another_size_is_refused():
    with pytest.raises(ValueError, match="8 bytes do not fill 7"):
        copy_densely(bytearray(7), np.zeros(2, np.float32))


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("size", [1, 600_001, 2 << 20, (2 << 20) + 1])
def test_pages_are_writable_zeros_to_their_end(size, is_lazy):
    array = np.frombuffer(Pages(size, is_lazy=is_lazy), np.uint8)
    array += 1
    assert array.sum() == len(array) == size
