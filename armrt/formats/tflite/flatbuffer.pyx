"""Reads FlatBuffers from a declaration of their tables, checking every offset and length.

Generated bindings check nothing, and importing them takes longer than loading a model does.
"""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from armrt.errors import ModelError

Record = dict
DAMAGED = "the file is damaged or cut short; download or export it again"


cdef enum:
    MOST_TABLES = 2_000_000
    MOST_FIELDS = 256  # several times what any table has

cdef dict SIZES = {"?": 1, "b": 1, "B": 1, "i": 4, "I": 4, "f": 4, "Q": 8}


cdef union Number:
    int8_t int8
    uint8_t uint8
    uint16_t uint16
    int32_t int32
    uint32_t uint32
    uint64_t uint64
    float float32


def view(data, start, size):
    """That part of `data`, all of which must be there."""
    if start < 0 or size < 0 or start + size > len(data):
        raise ModelError(DAMAGED)
    return data[start : start + size]


cdef class Reader:
    """The bytes of one FlatBuffer.

    Any number of offsets may point at the same bytes, so a small file can describe a vast tree.
    Reading is therefore charged to an allowance in proportion to the size of the file.
    """

    cdef object data
    cdef Py_buffer buffer
    cdef int64_t tables_left, bytes_left

    def __cinit__(self, data):
        PyObject_GetBuffer(data, &self.buffer, PyBUF_SIMPLE)
        self.data = data
        self.tables_left, self.bytes_left = min(self.buffer.len // 4, MOST_TABLES), 4 * <int64_t>self.buffer.len

    def __dealloc__(self):
        PyBuffer_Release(&self.buffer)

    cdef int charge(self, int64_t tables, int64_t nbytes) except -1:
        self.tables_left -= tables
        self.bytes_left -= nbytes
        if self.tables_left < 0 or self.bytes_left < 0:
            raise ModelError(f"the file describes more than its size could hold, or over {MOST_TABLES:,} tables")
        return 0

    cdef const char *at(self, int64_t position, int64_t size) except NULL:
        if position < 0 or position + size > self.buffer.len:
            raise ModelError(DAMAGED)
        return <const char *>self.buffer.buf + position

    cdef Number number(self, int64_t position, size_t size) except *:
        cdef Number found
        memcpy(&found, self.at(position, size), size)
        return found

    cdef int64_t follow(self, int64_t position) except -1:
        """Where the offset that is stored at `position` leads."""
        return position + self.number(position, 4).uint32

    cdef (int64_t, int64_t) vector(self, int64_t position, int64_t itemsize) except *:
        """Where the elements start and end, of the vector that `position` points to."""
        cdef int64_t start = self.follow(position) + 4, size = self.number(start - 4, 4).uint32 * itemsize
        self.at(start, size)
        return start, start + size


cdef class Field:
    cdef readonly object default

    cdef read(self, Reader reader, int64_t position):
        raise NotImplementedError


cdef class Scalar(Field):
    """A number, given by its `struct` code."""

    cdef readonly Py_UCS4 code
    cdef int size

    def __init__(self, str code, default=0):
        self.code, self.size, self.default = code, SIZES[code], bool(default) if code == "?" else default

    cdef read(self, Reader reader, int64_t position):
        cdef Number number = reader.number(position, self.size)
        if self.code == "i":
            return number.int32
        if self.code == "I":
            return number.uint32
        if self.code == "Q":
            return number.uint64
        if self.code == "f":
            return number.float32
        if self.code == "?":
            return number.uint8 != 0
        return <int>number.int8 if self.code == "b" else <int>number.uint8


cdef class Enum(Field):
    """A byte, read as the name of its value. A value from a newer schema reads as "#7" or the like."""

    cdef readonly tuple names

    def __init__(self, *names):
        self.names, self.default = names, names[0]

    cdef read(self, Reader reader, int64_t position):
        cdef int value = reader.number(position, 1).uint8
        return self.names[value] if value < len(self.names) else f"#{value}"


cdef class Bytes(Field):
    """A vector of bytes, as a view of the file."""

    def __init__(self):
        self.default = memoryview(b"")

    cdef read(self, Reader reader, int64_t position):
        start, end = reader.vector(position, 1)
        return reader.data[start:end]


cdef class Text(Field):
    def __init__(self):
        self.default = ""

    cdef read(self, Reader reader, int64_t position):
        start, end = reader.vector(position, 1)
        reader.charge(0, end - start)
        return (<const char *>reader.buffer.buf)[start:end].decode("utf-8", "replace")


cdef class Numbers(Field):
    """A short vector of numbers, as a tuple."""

    cdef Scalar item

    def __init__(self, str code):
        self.item, self.default = Scalar(code), ()

    cdef read(self, Reader reader, int64_t position):
        cdef int64_t index, size = self.item.size
        start, end = reader.vector(position, size)
        reader.charge(0, end - start)
        return tuple([self.item.read(reader, start + index * size) for index in range((end - start) // size)])


cdef class NumberArray(Field):
    """A vector of numbers that may be long, as an array that views the file."""

    def __init__(self, dtype):
        self.default = np.zeros(0, dtype)

    cdef read(self, Reader reader, int64_t position):
        start, end = reader.vector(position, self.default.itemsize)
        return np.frombuffer(reader.data[start:end], self.default.dtype)


cdef class Union(Field):
    """One of several tables. The field before it, which must be declared too, holds the key."""

    cdef readonly dict tables

    def __init__(self, dict tables):
        self.tables = tables


cdef class Table(Field):
    """Fields in the schema's order, read into a dict. One that is declared as None is skipped."""

    cdef readonly dict fields, defaults

    def __init__(self, **fields):
        self.fields = fields
        self.defaults = {name: field.default for name, field in fields.items() if field is not None}

    cdef read(self, Reader reader, int64_t position):
        cdef int64_t start = reader.follow(position), vtable = start - reader.number(start, 4).int32
        cdef int offset, slot = 0, count = max(reader.number(vtable, 2).uint16 // 2 - 2, 0)
        cdef Field field
        reader.charge(1, 0)
        if count > MOST_FIELDS:
            raise ModelError(DAMAGED)
        reader.at(vtable, 4 + 2 * count)
        record, previous = self.defaults.copy(), None
        for name, field in self.fields.items():
            if slot < count and field is not None and (offset := reader.number(vtable + 4 + 2 * slot, 2).uint16):
                field = (<Union>field).tables.get(record[previous]) if isinstance(field, Union) else field
                if field is not None:
                    record[name] = field.read(reader, start + offset)
            slot, previous = slot + 1, name
        if slot < count:
            newer = [slot for slot in range(slot, count) if reader.number(vtable + 4 + 2 * slot, 2).uint16]
            self.note_newer_fields(record, newer)
        return record

    def note_newer_fields(self, record, slots):
        """Sees the numbers of the fields that are there beyond those declared, which by default are ignored."""


cdef class Tables(Field):
    """A vector of tables, as a list."""

    cdef Table table

    def __init__(self, Table table):
        self.table, self.default = table, ()

    cdef read(self, Reader reader, int64_t position):
        cdef int64_t place
        start, end = reader.vector(position, 4)
        return [self.table.read(reader, place) for place in range(start, end, 4)]


def read_root(Table table, data):
    return table.read(Reader(data), 0)
