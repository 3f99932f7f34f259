"""The wire format, on bytes that are written out by hand."""

import struct

import pytest

from armrt._kernels.protobuf import decode, message_classes

TREE = message_classes(
    {
        "Tree": {
            "small": "1 int32",
            "numbers": "2 int64*",
            "words": "3 int32[]",
            "floats": "4 float[]",
            "names": "5 string*",
            "child": "6 Tree",
            "children": "7 Tree*",
            "raw": "8 view",
            "ratios": "9 float*",
        }
    }
)["Tree"]
MINUS_ONE = b"\xff" * 9 + b"\x01"


def decoded(data):
    return decode(TREE, memoryview(data))


def test_absent_fields_have_defaults():
    tree = decoded(b"")
    assert (vars(tree), tree.small, tree.names, tree.child.child.raw) == ({}, 0, (), b"")


def test_names_in_another_encoding_stay_distinct():
    assert decoded(b"\x2a\x02a\xff\x2a\x02a\xfe").names == [r"a\xff", r"a\xfe"]


def test_repeated_numbers_may_be_packed_or_not_or_both():
    one, two = struct.pack("<f", 1), struct.pack("<f", 2)
    tree = decoded(
        b"\x10\x05\x12\x0c\xac\x02" + MINUS_ONE + b"\x1a\x01\x07\x18" + MINUS_ONE + b"\x22\x04" + one + b"\x25" + two
    )
    assert (tree.numbers, tree.words, tree.floats) == ([5, 300, -1], struct.pack("<2i", 7, -1), one + two)
    assert decoded(b"\x4d" + one + b"\x4a\x08" + two + one + b"\x4a\x00").ratios == [1, 2, 1]


def test_a_field_that_comes_again_is_replaced_or_merged():
    tree = decoded(b"\x08\x01\x32\x02\x08\x02\x08" + MINUS_ONE + b"\x32\x04\x2a\x02\xc3\xa9\x3a\x00\x3a\x00\x2a\x00")
    assert (tree.small, vars(tree.child), len(tree.children)) == (-1, {"small": 2, "names": ["é"]}, 2)
    assert tree.names == [""]


def test_unknown_fields_and_wire_types_that_do_not_fit_are_skipped():
    assert vars(decoded(b"\x78\x01\x79" + bytes(8) + b"\x7a\x01x\x7d" + bytes(4) + b"\x0a\x01x\x28\x01")) == {}


def test_weights_are_not_copied():
    data = b"\x42\x02ab\x22\x04cdef"
    tree = decoded(data)
    assert (tree.raw, tree.raw.obj is data, tree.floats.obj is data) == (b"ab", True, True)


@pytest.mark.parametrize(
    "data",
    [
        *(b"\x08", b"\x08\x80", b"\x08" + b"\x80" * 10 + b"\x01", b"\x00\x00", b"\x0b", b"\x0f", b"\x25abc"),
        *(b"\x2a\x02a", b"\x2a" + MINUS_ONE, b"\x32\x01\x08\x01", b"\x1a\x01\x80", b"\x4a\x03abc"),
    ],
)
def test_damage_is_refused(data):
    with pytest.raises(ValueError, match=r"field|number"):
        decoded(data)


def test_deep_or_countless_messages_are_refused():
    deep = b""
    for _ in range(200):
        deep = bytes([0x32, len(deep) & 0x7F | 0x80, len(deep) >> 7]) + deep
    for data in deep, b"\x32\x00" * 2_000_000:
        with pytest.raises(OverflowError, match="over 2,000,000 parts, or nests them over 128 deep"):
            decoded(data)
