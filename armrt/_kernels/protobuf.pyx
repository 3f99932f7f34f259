"""Decodes protobuf's wire format from a declaration of the messages, checking every length.

Google's library takes longer to import than most models do to read, and it would copy their weights.
"""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy


cdef enum:  # wire types
    VARINT = 0
    FIXED_64 = 1
    DELIMITED = 2
    FIXED_32 = 5

cdef enum:
    DEEPEST = 128
    MOST_MESSAGES = 2_000_000

cdef dict WIRE_TYPES = {"int32": VARINT, "int64": VARINT, "float": FIXED_32, "double": FIXED_64}
cdef dict DEFAULTS = {"int32": 0, "int64": 0, "float": 0.0, "string": "", "bytes": b"", "view": b""}


cdef class Field:
    cdef str name, kind
    cdef object message_class
    cdef int wire_type
    cdef bint is_list, is_array

    cdef bint takes(self, int wire_type) noexcept:
        """Repeated numbers may come one by one, or packed."""
        return wire_type == self.wire_type or (wire_type == DELIMITED and (self.is_list or self.is_array))


def message_classes(declarations):
    """A class for each message, whose attributes are the defaults of its fields. An instance has those that are there.

    A field is declared as "number type". A trailing * makes it a list, and [] a buffer of the numbers as C holds them.
    The type "view" is bytes that are left where they lie.
    """
    cdef Field field
    classes = {name: type(name, (), {"fields": {}}) for name in declarations}
    for name, owner in classes.items():
        for field_name, declaration in declarations[name].items():
            number, kind = declaration.split()
            owner.fields[int(number)] = field = Field()
            field.name, field.kind = field_name, kind.rstrip("*[]")
            field.is_list, field.is_array = kind.endswith("*"), kind.endswith("[]")
            field.message_class, field.wire_type = classes.get(kind.rstrip("*")), WIRE_TYPES.get(field.kind, DELIMITED)
            default = b"" if field.is_array else () if field.is_list else DEFAULTS.get(kind)
            setattr(owner, field_name, field.message_class() if default is None else default)
    return classes


cdef class Decoder:
    cdef object view
    cdef const uint8_t *data
    cdef Py_ssize_t position, messages

    cdef uint64_t varint(self, Py_ssize_t end) except? 0:
        cdef uint64_t number = 0
        cdef int shift
        for shift in range(0, 70, 7):
            number |= <uint64_t>(self.data[self.take(1, end)] & 0x7F) << shift
            if self.data[self.position - 1] < 0x80:
                return number
        raise ValueError("a number has no end")

    cdef Py_ssize_t take(self, uint64_t count, Py_ssize_t end) except -1:
        """Passes over that many bytes, and gives where they start."""
        if count > <uint64_t>(end - self.position):
            raise ValueError("a field overruns its message")
        self.position += count
        return self.position - count

    cdef Py_ssize_t payload(self, int wire_type, Py_ssize_t end) except -1:
        """Passes over the value of a field, and gives where it starts."""
        cdef Py_ssize_t start = self.position
        if wire_type == VARINT:
            self.varint(end)
            return start
        if wire_type not in (FIXED_32, FIXED_64, DELIMITED):
            raise ValueError("a field is of no known wire type")
        return self.take(4 if wire_type == FIXED_32 else 8 if wire_type == FIXED_64 else self.varint(end), end)

    cdef fill(self, message, Py_ssize_t end, int depth):
        """A field that comes again is appended to, merged or replaced. One of an unexpected wire type is skipped."""
        cdef dict fields = message.fields, present = message.__dict__
        cdef Field field
        cdef Py_ssize_t start, after
        self.messages += 1
        if depth > DEEPEST or self.messages > MOST_MESSAGES:
            raise OverflowError(f"has over {MOST_MESSAGES:,} parts, or nests them over {DEEPEST} deep")
        while self.position < end:
            tag = self.varint(end)
            if tag < 8:
                raise ValueError("a field has the number 0")
            start, field = self.payload(tag & 7, end), fields.get(tag >> 3)
            if field is None or not field.takes(tag & 7):
                continue
            after, self.position = self.position, start
            if field.is_array:
                self.extend_array(present, field, after)
            elif not field.is_list:
                present[field.name] = self.value(field, present.get(field.name), after, depth)
            else:
                items = present.setdefault(field.name, [])
                if field.wire_type == DELIMITED:
                    items.append(self.value(field, None, after, depth))
                while self.position < after:
                    items.append(self.value(field, None, after, depth))
            self.position = after
        return message

    cdef value(self, Field field, earlier, Py_ssize_t end, int depth):
        cdef float number
        if field.message_class is not None:
            return self.fill(field.message_class() if earlier is None else earlier, end, depth + 1)
        if field.wire_type == VARINT:
            return <int32_t>self.varint(end) if field.kind == "int32" else <int64_t>self.varint(end)
        if field.wire_type == FIXED_32:
            memcpy(&number, self.data + self.take(4, end), 4)
            return number
        cdef Py_ssize_t start = self.take(end - self.position, end)
        if field.kind == "view":
            return self.view[start:end]
        if field.kind == "string":  # escapes keep names in another encoding distinct
            return self.data[start:end].decode("utf-8", "backslashreplace")
        return self.data[start:end]

    cdef extend_array(self, dict present, Field field, Py_ssize_t end):
        """Packed floats stay where they lie, unless they come in several pieces."""
        if field.wire_type == VARINT:
            piece = self.integers(4 if field.kind == "int32" else 8, end)
        else:
            piece = self.view[self.position:end]
        if field.name not in present:
            present[field.name] = piece
            return
        if not isinstance(present[field.name], bytearray):
            present[field.name] = bytearray(present[field.name])
        present[field.name] += piece

    cdef bytearray integers(self, size_t itemsize, Py_ssize_t end):
        cdef Py_ssize_t index, count = 0
        cdef uint64_t number
        for index in range(self.position, end):
            count += self.data[index] < 0x80
        cdef bytearray result = bytearray(count * itemsize)
        cdef char *to = result
        while self.position < end:
            number = self.varint(end)
            memcpy(to, &number, itemsize)
            to += itemsize
        return result


def decode(message_class, data):
    """Raises `ValueError` if the bytes are no such message, and `OverflowError` if it is too large."""
    cdef Py_buffer view
    cdef Decoder decoder = Decoder()
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    try:
        decoder.view, decoder.data = data, <const uint8_t *>view.buf
        return decoder.fill(message_class(), view.len, 0)
    finally:
        PyBuffer_Release(&view)
