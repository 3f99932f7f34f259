"""Parses a model, and leaves its weights where they lie.

protobuf copies all that it parses, which would double the memory that a load needs. So each large
tensor's data is first cut out, and replaced by a `left_at` field that gives its range in the file.
"""

from __future__ import annotations

from typing import Any

from armrt.errors import ModelError
from armrt.formats.onnx.schema import Message, message_classes

_LARGE_BYTES = 1024
_RAW_FIELDS = ("raw_data", "float_data")  # packed floats have the same bytes as raw ones
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def parse(data: memoryview) -> Message:
    from google.protobuf.message import DecodeError  # noqa: PLC0415

    model = message_classes()["Model"]
    try:
        return model.FromString(_without_weights(data, 0, len(data), model.DESCRIPTOR))
    except (DecodeError, IndexError, KeyError, RecursionError):
        raise ModelError("this ONNX file is cut short or damaged; download or export it again") from None


def _without_weights(data: memoryview, start: int, end: int, message: Any) -> bytes:
    """The message that `data[start:end]` encodes, less the data of the large tensors in it."""
    pieces: list[bytes | memoryview] = []
    position = copied = start
    while position < end:
        field_start = position
        tag, position = _read_varint(data, position)
        if tag & 7 == _VARINT:
            _, position = _read_varint(data, position)
        elif tag & 7 != _DELIMITED:
            position += _FIXED_BYTES[tag & 7]
        else:
            length, payload = _read_varint(data, position)
            position = payload + length
            if length > _LARGE_BYTES and (field := message.fields_by_number.get(tag >> 3)):
                if field.message_type is not None:
                    inner = _without_weights(data, payload, position, field.message_type)
                    pieces += data[copied:field_start], _varint(tag), _varint(len(inner)), inner
                    copied = position
                elif field.name in _RAW_FIELDS:
                    note = message_classes()["Tensor"](left_at=[payload, position])
                    pieces += data[copied:field_start], note.SerializeToString()
                    copied = position
    if position != end or end > len(data):
        raise IndexError("a field overruns its message")
    return b"".join([*pieces, data[copied:end]])


def _read_varint(data: memoryview, position: int) -> tuple[int, int]:
    """The number at `position`, and the position after it."""
    number = 0
    for shift in range(0, 70, 7):
        byte = data[position]
        position += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, position
    raise IndexError("a number has no end")


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
