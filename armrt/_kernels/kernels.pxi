# The table of kernels, and the micro-kernels of each target. A program names both by their indices.

# Cython's dependency file misses a module that is named after `from ... cimport`, which would leave a stale build.
cimport armrt._kernels.loops.attention as attention
cimport armrt._kernels.loops.blockwise as blockwise
cimport armrt._kernels.loops.control as control
cimport armrt._kernels.loops.creation as creation
cimport armrt._kernels.loops.depthwise as depthwise
cimport armrt._kernels.loops.depthwise_i8 as depthwise_i8
cimport armrt._kernels.loops.gather as gather
cimport armrt._kernels.loops.gemm as gemm
cimport armrt._kernels.loops.grid_sample as grid_sample
cimport armrt._kernels.loops.lines as lines
cimport armrt._kernels.loops.map as map
cimport armrt._kernels.loops.matmul_f64 as matmul_f64
cimport armrt._kernels.loops.non_zero as non_zero
cimport armrt._kernels.loops.pool as pool
cimport armrt._kernels.loops.resize as resize
cimport armrt._kernels.loops.rotary as rotary
cimport armrt._kernels.loops.scatter as scatter
cimport armrt._kernels.loops.strided as strided
cimport armrt._kernels.loops.suppress as suppress
cimport armrt._kernels.loops.top_k as top_k
cimport armrt._kernels.loops.winograd as winograd
from libc.string cimport strcmp

from .loops.step cimport TABLE_SIZE, Reshape, Work, micro_kernel, micro_tables


cdef extern from "targets.h":
    bint cpu_can_run(const char *target)


cdef struct Kernel:
    Reshape reshape
    Task task
    Py_ssize_t plan_bytes, settings  # how many there are by name
    Py_ssize_t room  # the words that `reshape` may use after the list, for each setting in the list


cdef Kernel[64] kernels
cdef Py_ssize_t[256] blank
KERNELS = {}
"""By name, each kernel's index, and a dict that has the names and the nesting of its settings."""


cdef add(str name, Reshape reshape, Task task, size_t plan_bytes, size_t settings_bytes, dict settings, int room=0):
    kernels[len(KERNELS)] = Kernel(reshape, task, plan_bytes, settings_bytes // sizeof(Py_ssize_t), room)
    KERNELS[name] = len(KERNELS), settings


add(
    "attention", attention.reshape, attention.task,
    sizeof(attention.Plan), sizeof(attention.Settings), (<attention.Settings *>blank)[0],
)
add(
    "block_gather", blockwise.reshape_gather, blockwise.gather,
    sizeof(blockwise.Plan), sizeof(blockwise.Settings), (<blockwise.Settings *>blank)[0],
)
add(
    "block_product", blockwise.reshape_product, blockwise.product,
    sizeof(blockwise.Plan), sizeof(blockwise.Settings), (<blockwise.Settings *>blank)[0],
)
add(
    "block_quantize", blockwise.reshape_quantize, blockwise.quantize,
    sizeof(blockwise.Plan), sizeof(blockwise.Settings), (<blockwise.Settings *>blank)[0],
)
add(
    "rotary", rotary.reshape, rotary.task,
    sizeof(rotary.Plan), sizeof(rotary.Settings), (<rotary.Settings *>blank)[0],
)
add(
    "depthwise", depthwise.reshape, depthwise.task,
    sizeof(depthwise.Plan), sizeof(depthwise.Settings), (<depthwise.Settings *>blank)[0],
)
add(
    "depthwise_i8", depthwise_i8.reshape, depthwise_i8.task,
    sizeof(depthwise_i8.Plan), sizeof(depthwise_i8.Settings), (<depthwise_i8.Settings *>blank)[0],
)
add("gather", gather.reshape, gather.task, sizeof(gather.Plan), sizeof(gather.Picks), (<gather.Picks *>blank)[0])
add("gemm", gemm.reshape, gemm.task, sizeof(gemm.Plan), sizeof(gemm.Settings), (<gemm.Settings *>blank)[0])
add(
    "grid_sample", grid_sample.reshape, grid_sample.task,
    sizeof(grid_sample.Plan), sizeof(grid_sample.Settings), (<grid_sample.Settings *>blank)[0],
)
add("lines", lines.reshape, lines.task, sizeof(lines.Plan), sizeof(lines.Settings), (<lines.Settings *>blank)[0])
add("map", map.reshape, map.task, sizeof(map.Plan), sizeof(map.Settings), (<map.Settings *>blank)[0], map.ROOM)
add(
    "matmul_f64", matmul_f64.reshape, matmul_f64.task,
    sizeof(matmul_f64.Plan), sizeof(matmul_f64.Settings), (<matmul_f64.Settings *>blank)[0],
)
add("pool", pool.reshape, pool.task, sizeof(pool.Plan), sizeof(pool.Settings), (<pool.Settings *>blank)[0])
add("resize", resize.reshape, resize.task, sizeof(resize.Plan), sizeof(resize.Settings), (<resize.Settings *>blank)[0])
add(
    "strided", strided.reshape, strided.task,
    sizeof(strided.Plan), sizeof(strided.Settings), (<strided.Settings *>blank)[0], strided.ROOM,
)
add(
    "suppress", suppress.reshape, suppress.task,
    sizeof(suppress.Plan), sizeof(suppress.Settings), (<suppress.Settings *>blank)[0],
)
add("top_k", top_k.reshape, top_k.task, sizeof(top_k.Plan), sizeof(top_k.Settings), (<top_k.Settings *>blank)[0])
add(
    "winograd", winograd.reshape, winograd.task,
    sizeof(winograd.Plan), sizeof(winograd.Settings), (<winograd.Settings *>blank)[0],
)
add("copy", control.one_task, control.copy, sizeof(control.Copy), sizeof(control.Copy), (<control.Copy *>blank)[0])
add("jump", control.one_task, control.jump, sizeof(control.Jump), sizeof(control.Jump), (<control.Jump *>blank)[0])
add(
    "count_up", control.one_task, creation.count_up,
    sizeof(creation.Count), sizeof(creation.Count), (<creation.Count *>blank)[0],
)
add(
    "write_list", control.one_task, creation.write_list,
    sizeof(creation.Count), sizeof(creation.Count), (<creation.Count *>blank)[0],
)
add(
    "draw", control.one_task, creation.draw,
    sizeof(creation.Random), sizeof(creation.RandomSettings), (<creation.RandomSettings *>blank)[0],
)
add(
    "non_zero", control.one_task, non_zero.task,
    sizeof(non_zero.Settings), sizeof(non_zero.Settings), (<non_zero.Settings *>blank)[0],
)
add(
    "scatter", control.one_task, scatter.task,
    sizeof(scatter.Settings), sizeof(scatter.Settings), (<scatter.Settings *>blank)[0],
)
add(
    "list_nearest", control.one_task, resize.list_nearest,
    sizeof(resize.Sampling), sizeof(resize.Sampling), (<resize.Sampling *>blank)[0],
)


cdef Py_ssize_t bytes_of_plan(const Kernel *kernel, Py_ssize_t settings) noexcept:
    return kernel.plan_bytes + (settings - kernel.settings) * (1 + kernel.room) * sizeof(Py_ssize_t)


cdef inline Py_ssize_t *setting_in(const Kernel *kernel, const void *plan, Py_ssize_t index) noexcept nogil:
    if index < kernel.settings:
        return <Py_ssize_t *>plan + index
    return <Py_ssize_t *>(<char *>plan + kernel.plan_bytes) + index - kernel.settings


def work_of(int index, list settings, Machine machine):
    """The tasks and each thread's bytes of scratch, for a kernel with these settings. Its output is not empty."""
    cdef const Kernel *kernel = &kernels[index]
    cdef bytearray plan = bytearray(bytes_of_plan(kernel, len(settings)))
    for index in range(len(settings)):
        setting_in(kernel, <char *>plan, index)[0] = settings[index]
    cdef Work work = kernel.reshape(<char *>plan, &machine)
    return work.tasks, work.scratch_bytes


def micro_kernels():
    """(target, name, index, address, rows, columns, depth) for every micro-kernel, the plainest target first."""
    cdef const micro_kernel *kernel
    cdef Py_ssize_t table = 0
    found = []
    while micro_tables[table].target:
        target, kernel = micro_tables[table].target.decode(), micro_tables[table].kernels
        while kernel.name:
            index = table * TABLE_SIZE + (kernel - micro_tables[table].kernels)
            geometry = kernel.rows, kernel.columns, kernel.depth
            found.append((target, kernel.name.decode(), index, <uintptr_t>kernel.function, *geometry))
            kernel += 1
        table += 1
    return found


cdef list targets_on_offer():
    cdef Py_ssize_t table = 0
    found = {}
    while micro_tables[table].target:
        found[micro_tables[table].target] = None
        table += 1
    return [target for target in found if cpu_can_run(target)]


cdef list runnable = targets_on_offer()  # found once, since a virtual machine traps CPUID


cdef void *best_function(bytes name) except? NULL:
    """The micro-kernel of this name, which is the first of its file, for the best target that has it."""
    cdef Py_ssize_t table = 0
    cdef void *found = NULL
    while micro_tables[table].target:
        if micro_tables[table].kernels.name and strcmp(micro_tables[table].kernels.name, name) == 0:
            if micro_tables[table].target in runnable:
                found = micro_tables[table].kernels.function
        table += 1
    return found


def runnable_targets():
    """Those that this build has and this CPU can run, the best last."""
    return [target.decode() for target in runnable]


def can_run(str target):
    return cpu_can_run(target.encode())
