"""The memory planner's search.

Picture time running along the ground and offsets going up. What has been placed forms a skyline. Take
a valley of it, and lay there the buffer of highest priority whose lifetime fits between the walls; if
none does, fill the valley up to its lower wall. That turns any priorities into a valid plan, in about
n log n. The search changes one priority at a time, and keeps each change that does no harm.
"""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport INT64_MAX, int64_t, uint64_t


cdef struct Buffer:
    int start
    int end
    int64_t size
    double priority
    int64_t offset
    int64_t best_offset

cdef struct Roof:  # a level stretch of the skyline, kept at the index of the time when it begins
    int64_t height
    int previous
    int next

cdef struct Waiting:  # sums up the unplaced buffers under a node of a binary tree
    double priority  # the highest
    int end  # the earliest

cdef enum:
    LONGEST
    LONGEST_IN_TURN  # lays every other link of a chain on the ground, which is the best plan for it
    LARGEST_AREA
    LARGEST
    GUESSES

cdef double NONE = -1  # lower than any priority


cdef class _Planner:
    cdef Buffer *buffers  # sorted by start
    cdef int *first_from  # for each time, the first buffer that starts then or later
    cdef Roof *roofs
    cdef Waiting *tree  # node i has children 2i and 2i + 1; buffer i is node leaves + i
    cdef int count, times, leaves, chosen
    cdef double chosen_priority
    cdef int64_t bound, best_height
    cdef uint64_t seed

    def __cinit__(self, list buffers, int64_t bound):
        self.count, self.times, self.leaves = len(buffers), 0, 1
        self.bound, self.best_height, self.seed = bound, INT64_MAX, 1
        while self.leaves < self.count:
            self.leaves *= 2
        for _, end, _ in buffers:
            self.times = max(self.times, end)
        self.buffers = <Buffer *>PyMem_Calloc(self.count, sizeof(Buffer))
        self.first_from = <int *>PyMem_Calloc(self.times + 1, sizeof(int))
        self.roofs = <Roof *>PyMem_Calloc(self.times + 1, sizeof(Roof))
        self.tree = <Waiting *>PyMem_Calloc(2 * self.leaves, sizeof(Waiting))
        if not (self.buffers and self.first_from and self.roofs and self.tree):
            raise MemoryError
        cdef int i, time
        for i in range(self.count):
            self.buffers[i].start, self.buffers[i].end, self.buffers[i].size = buffers[i]
        i = 0
        for time in range(self.times + 1):
            while i < self.count and self.buffers[i].start < time:
                i += 1
            self.first_from[time] = i

    def __dealloc__(self):
        PyMem_Free(self.buffers)
        PyMem_Free(self.first_from)
        PyMem_Free(self.roofs)
        PyMem_Free(self.tree)

    cdef int random(self, int limit) noexcept nogil:
        self.seed = self.seed * 6364136223846793005ULL + 1442695040888963407ULL
        return ((self.seed >> 32) * <uint64_t>limit) >> 32

    cdef void sum_up(self, int node) noexcept nogil:
        cdef Waiting left = self.tree[2 * node], right = self.tree[2 * node + 1]
        self.tree[node] = Waiting(max(left.priority, right.priority), min(left.end, right.end))

    cdef void choose(self, int node, int low, int width, int first, int end) noexcept nogil:
        """Looks among `width` buffers from `low` on, for a better one from `first` on that ends by `end`."""
        if self.tree[node].priority <= self.chosen_priority or self.tree[node].end > end or low + width <= first:
            return
        if width == 1:
            self.chosen, self.chosen_priority = low, self.tree[node].priority
            return
        width //= 2
        cdef int better = self.tree[2 * node + 1].priority > self.tree[2 * node].priority
        self.choose(2 * node + better, low + better * width, width, first, end)
        self.choose(2 * node + 1 - better, low + (1 - better) * width, width, first, end)

    cdef Buffer *take(self, int start, int end) noexcept nogil:
        """Removes the waiting buffer of highest priority that lives within these times, if there is one."""
        self.chosen_priority = NONE
        self.choose(1, 0, self.leaves, self.first_from[start], end)
        if self.chosen_priority == NONE:
            return NULL
        cdef int node = self.leaves + self.chosen
        self.tree[node] = Waiting(NONE, self.times + 1)
        while node > 1:
            node //= 2
            self.sum_up(node)
        return &self.buffers[self.chosen]

    cdef void split(self, int roof, int time) noexcept nogil:
        cdef int end = self.roofs[roof].next
        if roof < time < end:
            self.roofs[time] = Roof(self.roofs[roof].height, roof, end)
            self.roofs[roof].next = self.roofs[end].previous = time

    cdef int valley(self, int roof) noexcept nogil:
        """Walks downhill from `roof`, joining level roofs, to one that is lower than both its neighbours."""
        cdef Roof *roofs = self.roofs
        cdef int after
        while True:
            after = roofs[roof].next
            if roof and roofs[roofs[roof].previous].height <= roofs[roof].height:
                roof = roofs[roof].previous
            elif roofs[after].height == roofs[roof].height:
                roofs[roof].next = roofs[after].next
                roofs[roofs[after].next].previous = roof
            elif roofs[after].height < roofs[roof].height:
                roof = after
            else:
                return roof

    cdef double place(self) noexcept nogil:
        """Places every buffer by the present priorities. Returns the sum of squared heights above the bound."""
        cdef Roof *roofs = self.roofs
        cdef Buffer *buffer
        cdef int i, roof = 0, left = self.count
        cdef int64_t height = 0
        cdef double above, excess = 0
        for i in range(self.leaves):
            self.tree[self.leaves + i] = Waiting(NONE, self.times + 1)
        for i in range(self.count):
            self.tree[self.leaves + i] = Waiting(self.buffers[i].priority, self.buffers[i].end)
        for i in range(self.leaves - 1, 0, -1):
            self.sum_up(i)
        roofs[0], roofs[self.times] = Roof(0, self.times, self.times), Roof(INT64_MAX, 0, self.times)
        while left:
            roof = self.valley(roof)
            buffer = self.take(roof, roofs[roof].next)
            if buffer == NULL:
                roofs[roof].height = min(roofs[roofs[roof].previous].height, roofs[roofs[roof].next].height)
                continue
            self.split(roof, buffer.end)
            self.split(roof, buffer.start)
            buffer.offset = roofs[roof].height
            roofs[buffer.start].height += buffer.size
            height = max(height, buffer.offset + buffer.size)
            above = max(buffer.offset + buffer.size - self.bound, 0)
            excess += above * above
            left -= 1
        if height < self.best_height:
            self.best_height = height
            for i in range(self.count):
                self.buffers[i].best_offset = self.buffers[i].offset
        return excess

    cdef void guess(self, int kind) noexcept nogil:
        """Sets the priorities by a rule of thumb."""
        cdef int i
        cdef double length, share, earliness
        for i in range(self.count):
            length, share = self.buffers[i].end - self.buffers[i].start, self.buffers[i].size / <double>self.bound
            earliness = 1 - i / <double>self.count
            if kind == LARGEST:
                self.buffers[i].priority = share
            elif kind == LARGEST_AREA:
                self.buffers[i].priority = share * length
            else:
                self.buffers[i].priority = length + (share if kind == LONGEST else earliness)

    cdef Buffer *suspect(self) noexcept nogil:
        """A random buffer, most likely one that is alive with another that sticks out above the bound."""
        cdef Buffer *high = &self.buffers[self.random(self.count)]
        cdef Buffer *other = high
        for _ in range(self.count):
            if high.offset + high.size > self.bound:
                break
            high = &self.buffers[self.random(self.count)]
        for _ in range(self.count):
            other = &self.buffers[self.random(self.count)]
            if other.start <= high.end and high.start <= other.end:
                break
        return other

    cdef void improve(self, int64_t trials) noexcept nogil:
        cdef double excess = self.place(), tried, former, other
        cdef Buffer *buffer
        for _ in range(trials):
            if self.best_height <= self.bound:
                return
            buffer = self.suspect() if self.random(2) else &self.buffers[self.random(self.count)]
            former, other = buffer.priority, self.buffers[self.random(self.count)].priority
            buffer.priority = other * (0.5 + self.random(1024) / 1024.0)
            tried = self.place()
            if tried <= excess:
                excess = tried
            else:
                buffer.priority = former

    cdef void search(self, int64_t trials) noexcept nogil:
        cdef int kind, best = 0
        cdef double excess, least = 0
        for kind in range(GUESSES):
            self.guess(kind)
            excess = self.place()
            if excess == 0:
                return
            if kind == 0 or excess < least:
                best, least = kind, excess
        self.guess(best)
        self.improve(trials)


def search(list buffers, int64_t bound, int64_t trials):
    """Offsets for `(start, end, size)`s. Stops at a plan as low as `bound`, or after `trials` changes.

    There must be a buffer. They come sorted by start, with `0 <= start < end` and `size > 0`.
    """
    cdef _Planner planner = _Planner(buffers, bound)
    with nogil:
        planner.search(trials)
    return [planner.buffers[i].best_offset for i in range(planner.count)]
