"""The keyed digest of models and of the cache's entries."""

import ctypes
import os
import random

import numpy as np
import pytest

from armrt._kernels.engine import KEY_BYTES, digest_of_bytes, digest_of_file
from support.engines import table_entries


def test_every_bit_and_the_length_change_a_digest():
    key, data = os.urandom(KEY_BYTES), bytearray(4096 + 40)
    digests = {digest_of_bytes(bytes(size), key) for size in (0, 1, len(data), 8192)}
    for at in range(len(data)):
        data[at] = 1 << at % 8
        digests.add(digest_of_bytes(memoryview(data), key))
        data[at] = 0
    assert len(digests) == len(data) + 4


@pytest.mark.parametrize("kernel", [x for _, x in table_entries("sum_blocks")], ids=str)
def test_each_target_gives_the_sums_of_umac(kernel):
    generator = np.random.default_rng(0)
    data, key = (np.frombuffer(generator.bytes(blocks * 4096 + 1), np.uint32, offset=1) for blocks in (3, 2))
    halves = (data.reshape(3, 1, 2, 512) + key.reshape(2, 2, 512)).astype(np.uint64)
    sums = np.zeros((3, 2), np.uint64)
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_size_t] * 4)(kernel.address)
    function(sums.ctypes.data, data.ctypes.data, 3, key.ctypes.data)
    assert (sums == (halves[:, :, 0] * halves[:, :, 1]).sum(-1)).all()


def test_a_digest_is_the_same_from_a_file_or_at_any_address(tmp_path):
    key, data = os.urandom(KEY_BYTES), random.Random(0).randbytes(300_001)
    (tmp_path / "file").write_bytes(data)
    with (tmp_path / "file").open("rb") as file:
        assert digest_of_file(file.fileno(), len(data), key) == digest_of_bytes(memoryview(b"." + data)[1:], key)


@pytest.mark.parametrize("size", [0, 1 << 16, 2 << 20, (2 << 20) + 1])
def test_a_file_may_end_where_a_read_does(tmp_path, size):
    key, data = os.urandom(KEY_BYTES), random.Random(0).randbytes(size)
    (tmp_path / "file").write_bytes(data)
    with (tmp_path / "file").open("rb") as file:
        assert digest_of_file(file.fileno(), size, key) == digest_of_bytes(data, key)


def test_a_digest_covers_every_byte_of_wider_items():
    key, numbers = os.urandom(KEY_BYTES), np.arange(100, dtype=np.float32).reshape(4, 25)
    assert digest_of_bytes(numbers.data, key) == digest_of_bytes(numbers.tobytes(), key)


def test_a_failed_read_is_an_error(tmp_path):
    folder = os.open(tmp_path, os.O_RDONLY)
    with pytest.raises(IsADirectoryError):
        digest_of_file(folder, 10, bytes(KEY_BYTES))
    os.close(folder)
