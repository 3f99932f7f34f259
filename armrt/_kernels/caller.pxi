# The quick way through `Model.__call__`, for arrays that the program last used can take as they are.

from armrt._support.limits import out_of_memory
from armrt._support.locks import new_lock


cdef class Caller:
    """The base of `Model`, which supplies `_call` for everything that the quick way does not cover.

    The program takes the inputs and then the state, and gives the outputs and then the next state. The two lists
    of state swap after a run. The lock guards all three attributes.
    """

    cdef readonly object _lock
    cdef public list _state, _next_state
    cdef public Program _program
    cdef object _acquire, _release

    def __init__(self):
        self._lock = new_lock()
        self._acquire, self._release = self._lock.acquire, self._lock.release

    def __call__(self, *arrays, out=None):
        outputs = self._call_quickly(arrays, out)
        if outputs is None:
            outputs = self._call(arrays, out)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    cpdef list _call_quickly(self, tuple arrays, object out):
        if not self._acquire(False):
            return None
        try:
            return self._run_program(arrays, out)
        except MemoryError as error:
            raise out_of_memory(error)
        finally:
            self._release()

    cdef list _run_program(self, tuple arrays, object out):
        cdef Program program = self._program
        cdef Py_ssize_t index, states = len(self._state), count = len(arrays)
        if program is None or count + states != program._input_count:
            return None
        for index in range(count):
            if type(arrays[index]) is not ndarray or not program.take_input(index, arrays[index]):
                return None
        for index in range(states):
            if not program.take_input(count + index, self._state[index]):
                return None

        count = program._output_count - states
        cdef list given = [None] * count if out is None else list(out) if type(out) in (list, tuple) else [out]
        if len(given) != count:
            return None
        for index in range(0 if out is None else count):
            if not program.can_write(index, given[index]):
                return None
        cdef list outputs = program.execute(given + self._next_state if states else given, NULL)
        if outputs is None or not states:
            return outputs
        self._state, self._next_state = self._next_state, self._state
        return outputs[:count]
