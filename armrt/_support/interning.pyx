"""A table of objects by their keys, which keeps none of them alive.

The standard weak tables run Python code when a value dies. Python drops any exception that is raised there, and so
would drop a Ctrl-C that arrived at that moment. Here an object holds its own key, so a dead entry holds nothing, and
can wait to be swept away.
"""

from _weakref import ref


cdef enum:
    LEAST_SWEPT = 1024


cdef list alive(list references):
    return [reference for reference in references if reference() is not None]


cdef class Interned:
    cdef dict by_hash
    cdef Py_ssize_t sweep_at

    def __init__(self):
        self.by_hash, self.sweep_at = {}, LEAST_SWEPT

    def item(self, key, make, *arguments):
        """The item of this key. If none is alive, `make(*arguments)` gives a new one, which gets the key."""
        code = hash(key)
        for reference in self.by_hash.get(code, ()):
            if (found := reference()) is not None and found.key == key:
                return found
        made = make(*arguments)
        made.key = key
        references = self.by_hash.get(code)
        self.by_hash[code] = [ref(made)] if references is None else [*alive(references), ref(made)]
        if len(self.by_hash) > self.sweep_at:
            self.sweep()
        return made

    cdef sweep(self):
        for code, references in list(self.by_hash.items()):
            if not alive(references):
                self.by_hash.pop(code, None)
        self.sweep_at = max(2 * len(self.by_hash), LEAST_SWEPT)
