"""Walks over graphs and over nested data. A compile makes thousands, so they are native."""

from libc.math cimport INFINITY


cdef extern from "Python.h":
    int Py_EnterRecursiveCall(const char *where) except *
    void Py_LeaveRecursiveCall()


cdef class Symbol:
    """The base of `armrt.ir.sizes.Size`, by which these walks know one."""


cpdef bint is_dynamic(tree) except -1:
    """Whether there is a `Size` in these nested tuples."""
    if not isinstance(tree, tuple):
        return isinstance(tree, Symbol)
    Py_EnterRecursiveCall("")
    try:
        for item in <tuple>tree:
            if type(item) is not int and is_dynamic(item):
                return True
        return False
    finally:
        Py_LeaveRecursiveCall()


cpdef typical(tree):
    """Nested tuples, with each size at its typical value."""
    if type(tree) is not tuple:
        return tree.typical if isinstance(tree, Symbol) else tree
    Py_EnterRecursiveCall("")
    try:
        return tuple([typical(item) for item in <tuple>tree])
    finally:
        Py_LeaveRecursiveCall()


cpdef replace_leaves(tree, change, kind=object):
    """Copies nested lists, tuples and dicts, with `change(leaf)` for each leaf that is an instance of `kind`."""
    if type(tree) is not list and type(tree) is not tuple and type(tree) is not dict:
        return change(tree) if isinstance(tree, kind) else tree
    Py_EnterRecursiveCall("")
    try:
        if type(tree) is dict:
            return {key: replace_leaves(item, change, kind) for key, item in (<dict>tree).items()}
        items = [replace_leaves(item, change, kind) for item in tree]
        return items if type(tree) is list else tuple(items)
    finally:
        Py_LeaveRecursiveCall()


def numbers_like(tree, pattern):
    """The leaves of nested dicts and lists as integers or sizes, in the order that `pattern` has for its own."""
    cdef list found = []
    add_numbers(tree, pattern, found)
    return found


cdef add_numbers(tree, pattern, list found):
    if type(pattern) is int:
        found.append(tree if type(tree) is int or isinstance(tree, Symbol) else int(tree))
        return
    if len(tree) != len(pattern):
        raise ValueError(f"{tree} is not laid out like {pattern}")
    for key in pattern if type(pattern) is dict else range(len(pattern)):
        add_numbers(tree[key], pattern[key], found)


def plain_count(shape):
    """The elements of a shape, or infinity unless every size is a positive integer."""
    cdef double count = 1
    for size in shape:
        count *= size if type(size) is int and 0 < size < 0x7FFFFFFF else INFINITY
    return count


def nodes_between(inputs, outputs, effects=()):
    """The nodes that lead from `inputs` to each effect and then to `outputs`, in a depth-first topological order."""
    cdef set given = set(inputs), seen = set()
    cdef list order = [], pending = [*effects, *outputs]
    cdef Py_ssize_t index
    pending.reverse()
    # A value stands for a visit to its node. A node under a None is one whose sources have all been visited.
    while pending:
        item = pending.pop()
        if item is None:
            order.append(pending.pop())
            continue
        node = getattr(item, "node", item)
        if node is None or node in seen or item in given:
            continue
        seen.add(node)
        pending.append(node)
        pending.append(None)
        sources = <tuple?>node.inputs
        for index in range(len(sources) - 1, -1, -1):
            pending.append(sources[index])
    return order
