"""An open OpenCL device: its context, its traits, and the programs built for it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache as memoized

import numpy as np
import pyopencl as cl

from armrt._support.locks import new_lock
from armrt._support.log import warn
from armrt.errors import DeviceError
from armrt.gpu import driver
from armrt.gpu.cache import DeviceCache, short_name
from armrt.gpu.code import Kernel, program_source
from armrt.gpu.expressions import PREFERS_VECTORS, ROUNDS_CORRECTLY
from armrt.gpu.traits import KHRONOS_DOT_PRODUCT, Traits

_LARGEST_BUFFER = 2**31 - 64  # kernels index with ints
_THREADS_PER_GPU_CORE = 256
_WIDEST_ACCESS = 64  # bytes
_CORRECT_ROUNDING = ("-cl-fp32-correctly-rounded-divide-sqrt", f"-D{ROUNDS_CORRECTLY}")
_EMPTY_PROBE = "kernel void probe(global int *answer) { *answer = 1; }"


def _largest_image(device: cl.Device) -> int:
    """Only an integrated GPU is given images. On NVIDIA's cards they add more to a launch than a small layer saves."""
    has_images = device.image_support and device.host_unified_memory
    return min(device.image2d_max_width, device.image2d_max_height) if has_images else 0


class Device:
    """All models on a device share one, and so compile no kernel twice."""

    def __init__(self, device: cl.Device) -> None:
        self.handle = device
        self._process = os.getpid()
        self._programs: dict[str, cl.Program] = {}
        self._homes: dict[str, str] = {}
        """The key of the program that holds each kernel."""
        self._lock = new_lock()
        with self.errors("opening the device"):
            self.context = cl.Context([device])
            self.identity = "|".join([device.platform.version, device.name, device.version, device.driver_version])
            self.extensions = device.extensions.split()
            if KHRONOS_DOT_PRODUCT in self.extensions and driver.emulates_dot_product(device):
                self.extensions.remove(KHRONOS_DOT_PRODUCT)  # the kernels' own arithmetic is twice as fast
            self.alignment = max(_WIDEST_ACCESS, device.global_mem_cacheline_size)
            """Of memory that is used in place."""
            is_cpu = bool(device.type & cl.device_type.CPU and not device.type & cl.device_type.GPU)
            self.traits = Traits(
                largest_group=device.max_work_group_size,
                largest_extents=tuple(device.max_work_item_sizes),
                largest_buffer=min(device.max_mem_alloc_size, _LARGEST_BUFFER),
                busy_threads=device.max_compute_units * (1 if is_cpu else _THREADS_PER_GPU_CORE),
                lanes=8 if device.preferred_vector_width_float >= 8 else 4,
                shares_memory=bool(device.host_unified_memory),
                keeps_denormals=bool(device.single_fp_config & cl.device_fp_config.DENORM),
                has_long=device.profile == "FULL_PROFILE" or "cles_khr_int64" in self.extensions,
                largest_image=0 if is_cpu else _largest_image(device),
            )
            prefers_vectors = device.preferred_vector_width_float > 1
            divides_exactly = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        self._options = ["-w", *(_CORRECT_ROUNDING if divides_exactly else [])]
        self._options += [f"-D{PREFERS_VECTORS}"] * prefers_vectors

    @contextmanager
    def errors(self, doing: str) -> Iterator[None]:
        """Every call into the driver is made inside this."""
        if os.getpid() != self._process:
            raise DeviceError("OpenCL does not survive a fork; start processes with 'spawn', or load after forking")
        try:
            yield
        except cl.Error as error:
            raise DeviceError(f"{doing} failed on {self.handle.name}: {error}") from None

    def passes(self, probe: str, cache: DeviceCache) -> bool:
        """Whether a kernel `probe` builds, and turns an int 0 into 1. A driver's list of extensions can mislead."""
        key = f"verdict {probe}"
        verdict: bool | None = cache.note(key)
        if verdict is None:
            try:
                verdict = self._try(probe)
            except cl.Error as error:  # such as a lack of memory, which says nothing of the probe
                warn(f"a GPU feature could not be tried, so this load goes without it: {error}")
                return False
            cache.add_notes({key: verdict})
        return verdict

    def _try(self, probe: str) -> bool:
        try:
            program = self._build(cl.Program(self.context, probe))
        except cl.Error as error:
            if error.code != cl.status_code.BUILD_PROGRAM_FAILURE:
                raise
            self._build(cl.Program(self.context, _EMPTY_PROBE))  # raises if the compiler is at fault
            return False
        answer = np.zeros(1, np.int32)
        kernel, queue = cl.Kernel(program, "probe"), cl.CommandQueue(self.context)
        buffer = cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=answer)
        kernel.set_arg(0, buffer)
        cl.enqueue_nd_range_kernel(queue, kernel, (1,), None)
        cl.enqueue_copy(queue, answer, buffer)
        return bool(answer[0] == 1)

    def prepare(self, kernels: Sequence[Kernel], cache: DeviceCache | None) -> None:
        """Builds, as one program, those kernels that are neither in memory nor in `cache`. All are then in both."""
        names = dict.fromkeys(kernel.name for kernel in kernels)
        with self._lock:
            for name in names:
                if cache and name not in self._homes and (home := cache.note(self._home_note(name))):
                    self._recall(name, home, cache)
            built = None
            if missing := [kernel for kernel in kernels if kernel.name not in self._homes]:
                source = program_source(missing)
                built = short_name(f"{self._options} {source}")
                self._programs[built] = self._build(cl.Program(self.context, source))
                self._homes.update({kernel.name: built for kernel in missing})
            if cache:
                self._store({name: self._homes[name] for name in names}, built, cache)

    def instance(self, kernel: Kernel) -> cl.Kernel:
        """A prepared kernel, with arguments of its own to set."""
        return cl.Kernel(self._programs[self._homes[kernel.name]], kernel.name)

    def _home_note(self, name: str) -> str:
        return f"home {self._options} {name}"

    def _recall(self, name: str, key: str, cache: DeviceCache) -> None:
        if key not in self._programs and (binary := cache.read(key)):
            with suppress(cl.Error):  # a driver may change and keep its version
                self._programs[key] = self._build(cl.Program(self.context, [self.handle], [binary]))
        if key in self._programs:
            self._homes[name] = key

    def _store(self, homes: dict[str, str], built: str | None, cache: DeviceCache) -> None:
        """The cache holds each program's binary by its key, and for each kernel a note of its program's key."""
        for key in set(homes.values()):
            if cache.is_writable and (key == built or not cache.read(key)):
                cache.write(key, self._programs[key].get_info(cl.program_info.BINARIES)[0])  # type: ignore[index]
        cache.add_notes({self._home_note(name): key for name, key in homes.items()})

    def _build(self, program: cl.Program) -> cl.Program:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # some drivers log even a clean build
            program.build(self._options, cache_dir=False)  # type: ignore[arg-type]
        return program


open_device = memoized(Device)
