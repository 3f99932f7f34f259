"""The memory planner."""

import csv

import numpy as np
import pytest

import armrt
from armrt.memory import pack, plan
from support.corpus import corpus_file


def height(buffers, offsets):
    """The top of a plan, having checked that no two buffers share a byte at any time."""
    start, end, size = np.array(buffers).T
    low = np.array(offsets)
    solid = (start < end) & (size > 0)
    meets = (start[:, None] < end) & (low[:, None] < low + size) & solid
    assert low.min() >= 0
    assert (meets & meets.T).sum() == solid.sum()
    return (low + size).max()


def random_buffers(seed, count):
    random = np.random.default_rng(seed)
    starts, lengths, sizes = (random.integers(0, limit, count).tolist() for limit in (count, 12, 900))
    return [(start, start + length, size) for start, length, size in zip(starts, lengths, sizes, strict=True)]


def test_a_buffer_takes_the_place_of_one_that_ends_as_it_starts():
    assert armrt.memory.plan([(0, 1, 8), (1, 2, 8)]) == [0, 0]


def test_nothing_and_empty_buffers():
    assert plan([]) == []
    assert plan([(0, 5, 0), (3, 3, 9), (0, 5, 4)]) == [0, 0, 0]
    assert pack([]) == ([], 0, 0)


def test_takes_arrays_and_any_times():
    buffers = np.array([(-(2**40), 2**40, 2**40), (-7, 0, 3)])
    assert height(buffers, plan(buffers)) == 2**40 + 3


@pytest.mark.parametrize("count", [1, 2, 3, 7, 33, 200])
def test_random_buffers_get_aligned_places_of_their_own_and_the_same_each_time(count):
    for seed in range(10):
        buffers = random_buffers(seed, count)
        offsets, arena, bound = pack(buffers)
        assert all(offset % 64 == 0 for offset in offsets)
        assert max(bound, height(buffers, offsets)) <= arena
        assert pack(buffers)[0] == offsets


def test_beats_placing_the_largest_first():
    buffers = [(0, 2, 5), (1, 3, 3), (2, 4, 3), (3, 5, 5)]  # that puts both fives at 0, and needs 11
    assert height(buffers, plan(buffers)) == 8


def test_a_long_chain_and_a_crowd_reach_the_bound():
    sizes = np.random.default_rng(0).integers(1, 50, 10_000).tolist()
    for buffers in ([(i, i + 2, size * 64) for i, size in enumerate(sizes)], [(0, 1, size) for size in sizes]):
        _, arena, bound = pack(buffers)
        assert arena <= 1.03 * bound


def test_a_hard_instance_comes_close():
    with corpus_file("planner/A.csv").open() as rows:
        buffers = [(int(row["lower"]), int(row["upper"]), int(row["size"])) for row in csv.DictReader(rows)]
    assert height(buffers, plan(buffers)) <= 1.1 * 2**20


@pytest.mark.parametrize(
    ("buffers", "message"),
    [
        (None, "list of"),
        ([(0, 1)], "list of"),
        ([(0, 1, 2.5)], "integers"),
        ([(0, 1, 1), (2, 1, 1)], "buffer 1 ends at 1"),
        ([(0, 1, -1)], "negative size"),
        ([(0, 1, 2**62)], "total less than"),
    ],
)
def test_bad_buffers_are_refused(buffers, message):
    with pytest.raises(armrt.InputError, match=message):
        plan(buffers)
