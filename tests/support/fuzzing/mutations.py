"""Damages a file. Most changes keep it readable, since one that fails to parse tests only the parser."""

import io
import json
import math
import struct

import numpy as np
import onnx

from armrt.formats.recognition import identify
from armrt.formats.saved.container import ALIGNMENT, Container, Writer
from armrt.runtime.source import Source

_EDGES = [0, 1, 2, 3, 4, 5, 7, 8, 16, 31, 64, 127, 128, 255, 256, 1000, 65535, 65536, 1 << 20, 1 << 24, 1 << 30]
_EDGES += [(1 << 31) - 1, -1, -1, -2, -3, -128, -(1 << 31)]
_WIDE_EDGES = [*_EDGES, 1 << 31, 1 << 32, 1 << 40, 1 << 62, (1 << 63) - 1, -(1 << 63)]
_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 1e-45, 1e-20, 1e9, 3e38, -3e38, math.inf, -math.inf, math.nan]
_OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas()})


def mutate(data, random):
    kind = identify(Source(data))
    if random.random() < 0.1:
        return _corrupt(data, random)
    return {"tflite": _mutate_words, "onnx": _mutate_fields, "saved": _mutate_description}[kind](data, random)


def mutate_array(array, random):
    """A copy with one element at an edge, as a run-time shape, index or scale might be."""
    array = array.copy()
    if array.size and array.dtype.kind in "fiu":
        number = np.array(random.choice(_FLOATS if array.dtype.kind == "f" else _WIDE_EDGES))
        with np.errstate(over="ignore"):
            array.flat[random.randrange(array.size)] = number.astype(array.dtype)
    return array


def _changes(random):
    return range(random.choice([1, 1, 1, 2, 2, 4]))


def _integer_near(old, random, edges):
    new = old + random.choice([-2, -1, 1, 2]) if random.random() < 0.35 else random.choice(edges)
    return min(max(new, min(edges)), max(edges))


def _corrupt(data, random):
    """What a failing card or a broken download does."""
    start = random.randrange(len(data))
    end = start + random.choice([1, 1, 4, 32])
    head, middle, tail = data[:start], data[start:end], data[end:]
    flipped = bytes([middle[0] ^ 1 << random.randrange(8)]) + middle[1:]
    replacement = random.choice([flipped, flipped, bytes(len(middle)), random.randbytes(len(middle)), b"", None])
    return head if replacement is None else head + replacement + tail


def _mutate_words(data, random):
    """A flatbuffer's sizes, indices and options are small aligned words, and its enums the bytes among them."""
    words = np.frombuffer(data[: len(data) // 4 * 4], "<i4").copy()
    unlike_offsets = np.flatnonzero((words >= -4) & (words < 16) & ((words % 4 != 0) | (words == 0)))
    for _ in _changes(random):
        way = random.random()
        if way < 0.65 and unlike_offsets.size:
            place = random.choice(unlike_offsets)
            words[place] = _integer_near(int(words[place]), random, _EDGES)
        elif way < 0.75:
            words[random.randrange(words.size)] = random.choice(_EDGES)
        elif way < 0.85:
            words.view("<f4")[random.randrange(words.size)] = random.choice(_FLOATS)
        else:
            words.view(np.uint8)[random.randrange(words.nbytes)] = random.randrange(random.choice([20, 256]))
    return words.tobytes() + data[words.nbytes :]


def _fields(message):
    """Each field that is set, as its message, its description and its place if it is repeated."""
    for field, value in message.ListFields():
        places = range(len(value)) if field.is_repeated else [None]
        yield from ((message, field, place) for place in places[:8])
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from _fields(inner)


def _other_value(field, old, texts, random):
    if isinstance(old, float):
        return random.choice(_FLOATS)
    if field.enum_type:
        return random.choice(list(field.enum_type.values_by_number))
    if isinstance(old, int):
        new = _integer_near(old, random, _WIDE_EDGES if field.type == field.TYPE_INT64 else _EDGES)
        return abs(new) if field.type == field.TYPE_UINT64 else new
    if isinstance(old, str):
        return random.choice(_OPERATORS if field.name == "op_type" else texts)
    if len(old) < 8 or field.name != "raw_data":
        return random.randbytes(len(old))
    start = random.randrange(len(old) // 8) * 8
    number = random.choice([struct.pack("<q", random.choice(_WIDE_EDGES)), struct.pack("<f", random.choice(_FLOATS))])
    return old[:start] + number + old[start + len(number) :]


def _loosen(graph, random):
    """Makes some dimensions dynamic, and the last initializer an input, so that sizes come from each call."""
    if graph.initializer and random.random() < 0.3:
        fed = graph.initializer.pop()
        graph.input.append(onnx.helper.make_tensor_value_info(fed.name, fed.data_type, fed.dims))
    for dimension in (x for declared in graph.input for x in declared.type.tensor_type.shape.dim):
        if random.random() < 0.6:
            dimension.Clear()


def _mutate_fields(data, random):
    model = onnx.ModelProto.FromString(data)
    if random.random() < 0.3:
        _loosen(model.graph, random)
        if random.random() < 0.3:
            return model.SerializeToString()
    for _ in _changes(random):
        fields = list(_fields(model))
        texts = ["", *(name for node in model.graph.node for name in (*node.input, *node.output))]
        weights = [0.15 if field.message_type or field.name == "name" else 1 for _, field, _ in fields]
        ((message, field, place),) = random.choices(fields, weights)
        value = getattr(message, field.name)
        if place is None and field.message_type:
            message.ClearField(field.name)
        elif place is None:
            setattr(message, field.name, _other_value(field, value, texts, random))
        elif not field.message_type and random.random() < 0.8:
            value[place] = _other_value(field, value[place], texts, random)
        elif random.random() < 0.5:
            value.append(value[place])
        else:
            del value[place]
    return model.SerializeToString()


def _entries(tree):
    """Each part of a JSON document, as its container and its key."""
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from _entries(tree[key])


def _mutate_description(data, random):
    container = Container(Source(data))
    description = container.description()
    if random.random() < 0.2:
        for declared in (x for x in description["graph"]["inputs"] if x["open"] and x["shape"]):
            declared["shape"] = [None if random.random() < 0.6 else size for size in declared["shape"]]
        if random.random() < 0.5:
            return _sealed(container, description)
    for _ in _changes(random):
        entries = list(_entries(description))
        ((parent, key),) = random.choices(entries, [3 if type(x[key]) in (int, float) else 1 for x, key in entries])
        old, way = parent[key], random.random()
        if way < 0.08:
            del parent[key]
        elif way < 0.85 and type(old) is int:
            parent[key] = _integer_near(old, random, _WIDE_EDGES)
        elif way < 0.85 and type(old) is float:
            parent[key] = random.choice(list(filter(math.isfinite, _FLOATS)))
        else:
            others = [x[key] for x, key in entries if type(x[key]) is type(old) or way > 0.85]
            parent[key] = json.loads(json.dumps(random.choice([*others, None, True, 0.5])))
    return _sealed(container, description)


def _sealed(container, description):
    """The checksum is made right again, or nothing would get past it."""
    file = io.BytesIO()
    writer = Writer(file)
    writer.add(np.frombuffer(container._blocks[ALIGNMENT:], np.uint8))
    writer.finish(description)
    return file.getvalue()
