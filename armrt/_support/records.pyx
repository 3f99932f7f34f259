"""`NamedTuple` as in `typing`, and a base for frozen dataclasses.

The standard ones compile source code for each class, which would be a tenth of a start. These are native because
compiling a model makes and hashes many thousands.
"""

from cpython.object cimport PyObject, PyObject_GenericSetAttr, PyTypeObject

from collections import _tuplegetter
from copyreg import __newobj__ as new_object


cdef extern from "Python.h":
    ctypedef object (*newfunc)(PyTypeObject *, object, PyObject *)
    void *PyType_GetSlot(PyTypeObject *, int)
    const int Py_tp_new


cdef declare_fields(cls):
    """Gives `cls` the fields that it inherits, and then those that it annotates."""
    own = [name for name, annotation in cls.__annotations__.items() if "ClassVar" not in str(annotation)]
    given = vars(cls)
    cls._fields = tuple(dict.fromkeys([*getattr(cls, "_fields", ()), *own]))
    cls._field_defaults = getattr(cls, "_field_defaults", {}) | {name: given[name] for name in own if name in given}


cdef tuple in_order(cls, tuple fields, tuple given, dict named):
    """The arguments of a call of `cls`, as a value for each of its fields. It empties `named`."""
    if len(given) == len(fields) and not named:
        return given
    defaults = cls._field_defaults
    try:
        rest = [named.pop(name) if name in named else defaults[name] for name in fields[len(given):]]
    except KeyError as error:
        raise TypeError(f"{cls.__name__} needs the argument {error}") from None
    if named or len(given) > len(fields):
        raise TypeError(f"{cls.__name__} takes each of {fields} once, and nothing else")
    return given + tuple(rest)


cdef tuple changed(cls, tuple values, dict changes):
    cdef tuple fields = cls._fields
    values = tuple([changes.pop(fields[index], values[index]) for index in range(len(fields))])
    return in_order(cls, fields, values, changes)


cdef described(record, values):
    fields = [f"{name}={value!r}" for name, value in zip(record._fields, values)]
    return f"{type(record).__name__}({', '.join(fields)})"


cdef new_tuple(type cls, tuple values):
    """`tuple.__new__(cls, values)`, without its checks."""
    return (<newfunc>PyType_GetSlot(<PyTypeObject *>tuple, Py_tp_new))(<PyTypeObject *>cls, (values,), NULL)


class Fields(tuple):
    __slots__ = ()

    def __new__(cls, /, *given, **named):
        return new_tuple(cls, in_order(cls, cls._fields, given, named))

    @classmethod
    def _make(cls, values):
        return new_tuple(cls, in_order(cls, cls._fields, tuple(values), {}))

    def _asdict(self):
        return dict(zip(self._fields, self))

    def _replace(self, /, **changes):
        return new_tuple(type(self), changed(type(self), <tuple>self, changes))

    def __getnewargs__(self):
        return tuple(self)

    def __repr__(self):
        return described(self, self)


class TupleMaker(type):
    def __new__(cls, name, bases, namespace):
        made = type(name, (Fields,), namespace | {"__slots__": ()})
        declare_fields(made)
        for index, field in enumerate(made._fields):
            setattr(made, field, _tuplegetter(index, None))
        return made


NamedTuple = type.__new__(TupleMaker, "NamedTuple", (), {})


cdef class DataclassFields:
    """Applies the decorator when a function of `dataclasses` first looks at the class."""

    def __get__(self, instance, owner):
        from dataclasses import dataclass

        # A missing docstring would be made from the signature. A native class has none, which fails on Python 3.11.2.
        owner.__doc__ = owner.__doc__ or owner.__name__
        return dataclass(init=False, eq=False, repr=False)(owner).__dataclass_fields__


cdef class Comparable:
    """Instances of one class are equal if their identities are. An identity never changes once it is set."""

    cdef public tuple _identity
    cdef Py_hash_t hashed

    def __eq__(self, other):
        return type(other) is type(self) and (<Comparable>other)._identity == self._identity

    def __hash__(self):
        if not self.hashed:
            self.hashed = hash((type(self), self._identity))
        return self.hashed


cdef class Attributes(Comparable):
    """Its identity is the values of its fields."""

    def __init__(self, /, *given, **named):
        cdef tuple names = type(self)._fields
        self._identity = in_order(type(self), names, given, named)
        for index in range(len(names)):
            PyObject_GenericSetAttr(self, names[index], self._identity[index])

    def __setstate__(self, state):
        self.__init__(*[state[name] for name in self._fields])


class Frozen(Attributes):
    """Each subclass is a dataclass. With `eq=False`, an instance equals only itself."""

    def __init_subclass__(cls, eq=True):
        declare_fields(cls)
        cls.__dataclass_fields__, cls.__match_args__ = DataclassFields(), cls._fields
        if not eq:
            cls.__eq__, cls.__ne__, cls.__hash__ = object.__eq__, object.__ne__, object.__hash__

    def __setattr__(self, name, value):
        from dataclasses import FrozenInstanceError

        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    def __reduce__(self):
        return new_object, (type(self),), vars(self)

    def __repr__(self):
        return described(self, self._identity)


def replace(Attributes record, /, **changes):
    """As in `dataclasses`."""
    return type(record)(*changed(type(record), record._identity, changes))
