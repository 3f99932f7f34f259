"""Files that are damaged, from the future, or made to mislead."""

import copy
import json
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import armrt

KEPT = Path(__file__).with_name("version_1")
SMALL = (KEPT / "open_tflite.armrt").read_bytes()
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    3,
    64,
    2**31,
    2**70,
    1.5,
    "",
    "x",
    [],
    [0],
    [[1]],
    {},
    {"float": "nan"},
    {"input": 9},
]


def parts(name):
    data = (KEPT / f"{name}.armrt").read_bytes()
    (start,) = struct.unpack_from("<Q", data, 16)
    return data[64:start], json.loads(data[start:])


def sealed(blocks, description, version=1):
    """A file with a good checksum, made by the specification alone."""
    body = blocks + (description if isinstance(description, bytes) else json.dumps(description).encode())
    return (
        b"\x89ARMRT\r\n" + struct.pack("<IIQQ32x", version, zlib.crc32(body), 64 + len(blocks), 64 + len(body)) + body
    )


def test_a_flipped_bit_anywhere_is_found():
    for place in range(len(SMALL)):
        damaged = bytearray(SMALL)
        damaged[place] ^= 1 << place % 8
        with pytest.raises(armrt.ModelError):
            armrt.load(damaged)


@pytest.mark.parametrize("size", [8, 63, 64, len(SMALL) - 1])
def test_half_a_download(size):
    with pytest.raises(armrt.ModelError, match="cut short"):
        armrt.load(SMALL[:size])


def test_a_newer_version_says_so():
    with pytest.raises(armrt.ModelError, match=r"format version 2.*upgrade"):
        armrt.load(sealed(b"", b"anything", version=2))


@pytest.mark.parametrize(("name", "key", "word"), [("fixed", "op", "warp"), ("open", "call", "os.system")])
def test_an_unknown_name_is_refused_and_never_looked_for(name, key, word):
    blocks, description = parts(name)
    next(node for node in description["graph"]["nodes"] if key in node)[key] = word
    with pytest.raises(armrt.UnsupportedError, match=f"'{word}'.*newer armrt"):
        armrt.load(sealed(blocks, description))


@pytest.mark.parametrize("text", [b"", b"\xff", b"[]", b"{}", b"[" * 100_000], ids=lambda text: repr(text[:2]))
def test_a_description_that_is_none(text):
    with pytest.raises(armrt.ModelError, match="not valid"):
        armrt.load(sealed(b"", text))


@pytest.mark.parametrize("change", [{"offset": 0}, {"offset": 65}, {"offset": 1 << 20}, {"shape": [1 << 20]}])
def test_a_tensor_outside_the_blocks(change):
    blocks, description = parts("open_tflite")
    description["graph"]["constants"][0] |= change
    with pytest.raises(armrt.ModelError, match="not valid"):
        armrt.load(sealed(blocks, description))


def places(tree):
    for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(item, dict | list):
            yield from places(item)


@pytest.mark.parametrize(("name", "trials"), [("fixed", 60), ("open", 150), ("open_tflite", 150), ("open_onnx", 150)])
def test_any_change_to_the_description_runs_or_is_refused(name, trials):
    (blocks, original), chooser, refused = parts(name), random.Random(name), 0
    with np.load(KEPT / f"{name}.npz") as arrays:
        inputs = [arrays[key] for key in arrays if key.startswith("0 in")]
    for _ in range(trials):
        description = copy.deepcopy(original)
        owner, key = chooser.choice(list(places(description)))
        owner[key] = chooser.choice(ODD_VALUES)
        try:
            armrt.load(sealed(blocks, description), threads=1)(*inputs)
        except armrt.Error:
            refused += 1
    assert trials / 2 < refused < trials


@pytest.mark.parametrize(
    ("part", "change"), [("inputs", {"shape": [True]}), ("nodes", {"call": "onnx.Max", "arguments": [0.5]})]
)
def test_other_things_in_place_of_a_size_or_a_value(part, change):
    blocks, description = parts("open_tflite")
    description["graph"][part][0] |= change | ({"options": {}} if part == "nodes" else {})
    with pytest.raises(armrt.ModelError, match="not valid"):
        armrt.load(sealed(blocks, description))


@pytest.mark.parametrize(("call", "option"), [("LayerNormalization", "epsilon"), ("RandomUniformLike", "seed")])
def test_an_option_that_a_converter_only_stores_must_be_a_number(call, option):
    blocks, description = parts("open_onnx")
    node = description["graph"]["nodes"][0]
    node |= {"call": f"onnx.{call}", "options": {option: [2]}}
    with pytest.raises(armrt.ModelError, match=f"{option} is no number"):
        armrt.load(sealed(blocks, description))
