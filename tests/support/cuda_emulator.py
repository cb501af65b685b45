"""A `Device` that runs the CUDA kernels' own source on the processor."""

import ctypes
import mmap
import platform
import re
import shutil
from pathlib import Path

from support.tools import missing_tool

from wavekiln.cuda import dlpack
from wavekiln.cuda.device import Limits
from wavekiln.toolchain.cache import cached_file, digest
from wavekiln.toolchain.process import run_program

FOLDER = Path(__file__).parents[1] / "cuda" / "emulator"
A100, H100 = Limits(80, 108, 163 * 1024), Limits(90, 132, 227 * 1024)
ORDERS = ("ascending", "descending", "shuffled")
OUTCOMES = ("finished", "deadlock", "overrun of shared memory", "store outside the live cluster")
POISON = 0xFF

_libc = ctypes.CDLL(None)


def build(text, *flags):
    """A shared library from C++."""
    if not (compiler := shutil.which("g++")):
        missing_tool("the CUDA emulator needs g++")
    flags = ["-std=c++17", "-shared", "-fPIC", "-fno-strict-aliasing", f"-I{FOLDER}", *flags]

    def make(output):
        run_program("g++", [compiler, "-xc++", "-", *flags, "-o", str(output)], text.encode())

    key = digest(text, (FOLDER / "hardware.h").read_text(), *flags)
    return cached_file("emulated-cuda", key, ".so", make)


def cuda_headers():
    from cuda.pathfinder import find_nvidia_header_directory

    return find_nvidia_header_directory("cudart") or missing_tool("needs nvidia-cuda-runtime")


def scheduler_library():
    # The fortified longjmp refuses to change stacks.
    flags = ["-O2", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-fno-semantic-interposition"]
    flags += ["-mf16c"] * (platform.machine() == "x86_64")
    return build((FOLDER / "scheduler.cpp").read_text(), *flags)


def kernel_library(source):
    """A misaligned access, which a GPU would refuse, stops the process."""
    names = re.findall(r"(?m)^(?:KERNEL|extern .*__launch_bounds__)\(.*?\) (\w+)\(", source)
    text = "\n".join(['#include "hardware.h"', source, *(f"ENTRY({name})" for name in names)])
    checks = "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"
    return build(text, "-O1", "-w", "-fno-gnu-unique", "-Wl,-Bsymbolic", *checks)


class Emulator:
    """Work is done at once. Fresh memory is all NaN, and ends at a page that cannot be touched."""

    def __init__(self, limits=H100, thread_order="shuffled"):
        self.index, self.limits, self.thread_order = 0, limits, thread_order
        self.memory, self.launches, self.orders, self.sources = {}, [], [], {}
        self._scheduler = ctypes.CDLL(scheduler_library(), ctypes.RTLD_GLOBAL)

    def kernel(self, source, name):
        return source, name

    def capacity(self, kernel, grid):
        fits = grid.shared_bytes <= self.limits.shared_bytes and grid.cluster <= 16
        return fits * (self.limits.multiprocessors // grid.cluster * grid.cluster)

    def launch(self, kernel, grid, words, stream):
        source, name = kernel
        if source not in self.sources:
            self.sources[source] = ctypes.CDLL(kernel_library(source))
        library = self.sources[source]
        assert library[f"words_of_{name}"]() == len(words)
        assert self.capacity(kernel, grid) >= (grid.blocks if grid.is_cooperative else grid.cluster)
        assert grid.blocks > 0 and grid.blocks % grid.cluster == 0
        self.launches.append((name, grid, stream))
        outcome = self._scheduler.run_grid(
            library[f"enter_{name}"],
            (ctypes.c_int64 * len(words))(*words),
            *(grid.blocks, grid.threads, grid.shared_bytes, grid.cluster, grid.is_cooperative),
            ORDERS.index(self.thread_order),
        )
        assert OUTCOMES[outcome] == "finished", OUTCOMES[outcome]

    def allocate(self, size, stream):
        size += -size % 16
        usable = size + -size % mmap.PAGESIZE
        pages = mmap.mmap(-1, usable + mmap.PAGESIZE)
        end = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + usable
        assert _libc.mprotect(ctypes.c_size_t(end), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
        ctypes.memset(end - size, POISON, size)
        self.memory[end - size] = pages
        return end - size

    def free(self, address, stream):
        self.memory.pop(address).close()

    def clear(self, address, size, stream):
        ctypes.memset(address, 0, size)

    def upload(self, address, array, stream):
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def download(self, array, address, stream):
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def order(self, first, then):
        self.orders.append((first, then))

    def synchronize(self, stream):
        self.orders.append((stream, "host"))


class ForeignArray:
    """An array of an unknown library on the emulated GPU."""

    __cuda_array_interface__ = None

    def __init__(self, array, gpu=0):
        self.array, self.shape, self.gpu, self.streams = array, array.shape, gpu, []

    def __len__(self):
        return len(self.array)

    def __getitem__(self, index):
        return ForeignArray(self.array[index])

    def __dlpack_device__(self):
        return dlpack.CUDA, self.gpu

    def __dlpack__(self, *, stream):
        self.streams.append(stream)
        return self.array.__dlpack__()
