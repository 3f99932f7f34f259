"""`NamedTuple` as in `typing`, and a base for frozen dataclasses.

The standard ones compile source code for each class, which would be a tenth of a start. These are native because
compiling a model makes and hashes many thousands.
"""

from cpython.object cimport PyObject_GenericSetAttr

from collections import _tuplegetter
from copyreg import __newobj__ as new_object


cdef declare_fields(cls):
    """Gives `cls` the fields that it inherits, and then those that it annotates."""
    own = [name for name, annotation in cls.__annotations__.items() if "ClassVar" not in str(annotation)]
    given = vars(cls)
    cls._fields = tuple(dict.fromkeys([*getattr(cls, "_fields", ()), *own]))
    cls._field_defaults = getattr(cls, "_field_defaults", {}) | {name: given[name] for name in own if name in given}


cdef tuple in_order(cls, tuple given, dict named):
    """The arguments of a call of `cls`, as a value for each of its fields. It empties `named`."""
    cdef tuple fields = cls._fields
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


cdef described(record, values):
    fields = [f"{name}={value!r}" for name, value in zip(record._fields, values)]
    return f"{type(record).__name__}({', '.join(fields)})"


cdef object new_tuple = tuple.__new__


class Fields(tuple):
    __slots__ = ()

    def __new__(cls, /, *given, **named):
        return new_tuple(cls, in_order(cls, given, named))

    @classmethod
    def _make(cls, values):
        return cls(*values)

    def _asdict(self):
        return dict(zip(self._fields, self))

    def _replace(self, /, **changes):
        values = tuple(map(changes.pop, self._fields, self))
        return new_tuple(type(self), in_order(type(self), values, changes))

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


cdef class Attributes:
    def __init__(self, /, *given, **named):
        cdef tuple names = type(self)._fields, values = in_order(type(self), given, named)
        for index in range(len(names)):
            PyObject_GenericSetAttr(self, names[index], values[index])

    def __eq__(self, other):
        return type(other) is type(self) and other.__dict__ == self.__dict__

    def __hash__(self):
        return hash((type(self), tuple(self.__dict__.values())))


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
        return described(self, vars(self).values())


def replace(record, /, **changes):
    """As in `dataclasses`."""
    own = vars(record)
    return type(record)(*[changes.pop(name, own[name]) for name in record._fields], **changes)
