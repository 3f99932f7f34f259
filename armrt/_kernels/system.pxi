# What loading a model needs of the system: files, mappings and the heap.

from cpython.buffer cimport PyBuffer_FillInfo
from cpython.exc cimport PyErr_SetFromErrno
from libc.errno cimport EINTR, errno
from posix cimport mman
from posix.unistd cimport close, pread


cdef extern from *:
    """
    #include <unistd.h>
    #ifdef __GLIBC__
    #include <malloc.h>
    #else
    #define malloc_trim(pad) 0
    #endif
    #ifndef MADV_POPULATE_WRITE
    #define MADV_POPULATE_READ 22
    #define MADV_POPULATE_WRITE 23
    #endif
    """
    int getpagesize() nogil
    int malloc_trim(size_t pad) nogil
    const int MREMAP_MAYMOVE, MADV_POPULATE_READ, MADV_POPULATE_WRITE


cdef enum:
    HUGE_PAGE = 2 << 20


cdef class Descriptor:
    """Closes a file descriptor when it is freed. A finalizer in Python would swallow a signal's exception."""

    cdef readonly int number

    def __cinit__(self, int number):
        self.number = number

    def __dealloc__(self):
        close(self.number)


cdef void *map_zeros(size_t size, bint is_lazy) noexcept nogil:
    """A huge page comes as quickly as fifty small ones, and those come more quickly at once than by faults.

    Both are only advice. Linux aligns only a mapping of whole huge pages. The excess is cut off before it is touched,
    since a huge page stays allocated while any part of it is mapped. qemu-arm 7.2 cannot cut it with `mremap`.
    """
    cdef int access = mman.PROT_READ | mman.PROT_WRITE, flags = mman.MAP_PRIVATE | mman.MAP_ANONYMOUS
    if size < HUGE_PAGE and not is_lazy:
        return mman.mmap(NULL, size, access, flags | mman.MAP_POPULATE, -1, 0)
    cdef size_t whole = size if is_lazy else (size + HUGE_PAGE - 1) // HUGE_PAGE * HUGE_PAGE
    cdef size_t page = getpagesize(), kept = (size + page - 1) // page * page
    cdef void *address = mman.mmap(NULL, whole, access, flags, -1, 0)
    if address != mman.MAP_FAILED:
        mman.madvise(address, whole, mman.MADV_HUGEPAGE)
        if not is_lazy:
            mman.munmap(<char *>address + kept, whole - kept)
            mman.madvise(address, size, MADV_POPULATE_WRITE)
    return address


cdef class Pages:
    """A read-only mapping of the start of a file, or a writable one of zeros. Lazy zeros take memory only when used.

    Python's `mmap` is a library of its own to load, and holds a descriptor for as long as it lives.
    """

    cdef void *_address
    cdef Py_ssize_t _size
    cdef bint _is_file

    def __cinit__(self, Py_ssize_t size, int descriptor=-1, bint is_lazy=False):
        cdef void *address
        self._is_file = descriptor >= 0
        with nogil:
            if self._is_file:
                address = mman.mmap(NULL, size, mman.PROT_READ, mman.MAP_SHARED, descriptor, 0)
            else:
                address = map_zeros(size, is_lazy)
        self._take(address, size)

    def __dealloc__(self):
        if self._size:
            mman.munmap(self._address, self._size)

    def __len__(self):
        return self._size

    def __getbuffer__(self, Py_buffer *view, int flags):
        PyBuffer_FillInfo(view, self, self._address, self._size, self._is_file, flags)

    def drop(self):
        """Gives back the memory of what has been read from a file. It comes back by itself when it is needed."""
        if self._is_file:
            mman.madvise(self._address, self._size, mman.MADV_DONTNEED)

    cdef bint fetch(self, size_t start, size_t count) noexcept:
        """Whether these pages are now in memory. They are not if the card is bad, or if Linux is older than 5.14."""
        with nogil:
            return mman.madvise(<char *>self._address + start, count, MADV_POPULATE_READ) == 0

    cdef int resize(self, Py_ssize_t size) except -1:
        """It may move, so there must be no view of it."""
        return self._take(mman.mremap(self._address, self._size, size, MREMAP_MAYMOVE), size)

    cdef int _take(self, void *address, Py_ssize_t size) except -1:
        if address == mman.MAP_FAILED:
            PyErr_SetFromErrno(OSError)
        self._address, self._size = address, size
        return 0


cdef Py_ssize_t read_fully(int descriptor, char *to, Py_ssize_t size, Py_ssize_t start) except -1 nogil:
    """It gives fewer than `size` bytes only at the end of the file."""
    cdef Py_ssize_t count = 1, done = 0
    while count and done < size:
        count = pread(descriptor, to + done, size - done, start + done)
        if count < 0 and errno != EINTR:
            with gil:
                PyErr_SetFromErrno(OSError)
        done += max(count, 0)
    return done


def read_into(Pages pages, int descriptor):
    """Fills new pages from the start of a file, or as much of them as it has bytes for. Gives their number."""
    cdef Py_ssize_t count
    with nogil:
        count = read_fully(descriptor, <char *>pages._address, pages._size, 0)
    return count


def trim_heap():
    """Hands the heap's free pages back to the system, which glibc does not do for those below a live block."""
    with nogil:
        malloc_trim(0)
