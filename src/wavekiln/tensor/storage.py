"""The memory behind tensors: shared, and taken only when first needed."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wavekiln.errors import InputError, UnsupportedError
from wavekiln.tensor.arguments import LARGEST_INDEX, integer
from wavekiln.tensor.foreign import ForeignMemory, shared_array
from wavekiln.tensor.meta import Meta, checked_device, checked_dtype
from wavekiln.tensor.pattern import Pattern

ALIGNMENT = 64  # bytes: the widest vector
MOST_ZEROED_REGIONS = 64  # beyond this, zeroing a little too much is cheaper than keeping track

Bytes: TypeAlias = NDArray[np.uint8]

# Reentrant, since a release callback can run at any garbage collection.
_allocation_lock = threading.RLock()


class Storage:
    """`size` elements of `dtype`. Tensors of other dtypes may view the same bytes."""

    def __init__(
        self, size: int, dtype: DTypeLike = "uint8", device: str = "cpu", *, zeroed: bool = False
    ) -> None:
        self._size, self._dtype = integer(size, "a storage's size"), checked_dtype(dtype)
        if not 0 < self.nbytes <= LARGEST_INDEX - ALIGNMENT:
            raise InputError(f"a storage's size must be positive and fit 64 bits, got {size}")
        self._device = checked_device(device)
        if device != "cpu":
            raise UnsupportedError(f"a storage must be on the device 'cpu', got {device!r}")
        self._memory: Bytes | None = None
        self._to_zero = [self._all_bytes] if zeroed else []
        self._writable = True
        self._has_callback = False

    @staticmethod
    def wrap(source: object, on_release: Callable[[], object] | None = None) -> Storage:
        """The memory of a contiguous array, DLPack object or buffer, which is kept alive."""
        array = shared_array(source)
        if not (array.flags.c_contiguous or array.flags.f_contiguous):
            raise InputError("a storage needs contiguous memory; from_array takes any strides")
        return Storage.from_address(
            array.ctypes.data,
            array.size,
            array.dtype,
            writable=array.flags.writeable,
            owner=array,
            on_release=on_release,
        )

    @staticmethod
    def from_address(
        address: int,
        size: int,
        dtype: DTypeLike = "uint8",
        *,
        writable: bool = True,
        owner: object = None,
        on_release: Callable[[], object] | None = None,
    ) -> Storage:
        """Memory that the caller vouches for. When its last user is gone, `on_release` runs."""
        storage = Storage(size, dtype)
        address = integer(address, "an address")
        if not 0 < address <= np.iinfo(np.uintp).max - storage.nbytes:
            raise InputError(f"an address must be a pointer other than null, got {address}")
        if on_release is not None and not callable(on_release):
            raise InputError(f"on_release must be a function or None, got {on_release!r}")
        memory = ForeignMemory(address, storage.nbytes, writable, owner, on_release)
        storage._memory = np.asarray(memory)
        storage._writable, storage._has_callback = bool(writable), on_release is not None
        return storage

    @property
    def size(self) -> int:
        return self._size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def nbytes(self) -> int:
        return self._size * self._dtype.itemsize

    @property
    def device(self) -> str:
        return self._device

    @property
    def writable(self) -> bool:
        return self._writable

    @property
    def allocated(self) -> bool:
        return self._memory is not None

    @property
    def address(self) -> int | None:
        """Where the memory starts, or None before it is allocated."""
        memory = self._memory
        return None if memory is None else int(memory.ctypes.data)

    def release(self) -> None:
        """Gives the memory up; the next access finds zeros. Exported arrays keep the old one."""
        if self._has_callback:
            raise InputError("a storage with a release callback is freed only by its last user")
        with _allocation_lock:
            self._memory, self._to_zero = None, [self._all_bytes]

    def waive_zeroing(self, meta: Meta) -> None:
        """Promises that these elements are written before they are read."""
        self.check_holds(meta)
        waived = meta.byte_pattern()
        with _allocation_lock:
            remaining: list[Pattern] = []
            for region in self._to_zero:
                rest = region.difference(waived)
                remaining += [region] if rest is None else rest
            if len(remaining) <= MOST_ZEROED_REGIONS:
                self._to_zero = remaining

    def check_holds(self, meta: Meta) -> None:
        """Raises unless every element of `meta` lies in this storage."""
        if meta.device != self.device:
            raise InputError(f"expected a meta on {self.device!r}, got one on {meta.device!r}")
        pattern, capacity = meta.pattern.concrete, self.nbytes // meta.dtype.itemsize
        if not pattern.is_empty and not 0 <= pattern.lowest <= pattern.highest < capacity:
            raise InputError(
                f"the storage holds {capacity} elements of {meta.dtype}, but the pattern "
                f"addresses indexes from {pattern.lowest} to {pattern.highest}"
            )

    def array(self, meta: Meta) -> NDArray[Any]:
        """A NumPy view of the elements of `meta`. This is the access that allocates."""
        self.check_holds(meta)
        with _allocation_lock:
            if self._memory is None:
                self._memory, self._to_zero = self._allocate(), []
            memory = self._memory
        array = _view(memory, meta.pattern, meta.dtype)
        if meta.pattern.has_repeats:
            array.flags.writeable = False
        return array

    def __repr__(self) -> str:
        return f"Storage({self.size}, '{self.dtype}', allocated={self.allocated})"

    @property
    def _all_bytes(self) -> Pattern:
        return Pattern.dense([self.nbytes])

    def _allocate(self) -> Bytes:
        is_all_zero = self._to_zero == [self._all_bytes]  # the system's fresh pages cost nothing
        try:
            block = (np.zeros if is_all_zero else np.empty)(self.nbytes + ALIGNMENT, np.uint8)
        except MemoryError:
            raise InputError(f"there is no memory for a storage of {self.nbytes} bytes") from None
        memory: Bytes = block[-block.ctypes.data % ALIGNMENT :][: self.nbytes]
        for region in () if is_all_zero else self._to_zero:
            _view(memory, region, memory.dtype).fill(0)
        memory.flags.writeable = self._writable
        return memory


def _view(memory: Bytes, pattern: Pattern, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Unlike `as_strided`, this constructor refuses to reach outside `memory`."""
    dims, strides, offset = pattern.concrete
    if 0 in dims:
        return np.ndarray(dims, dtype, memory)
    width = dtype.itemsize
    return np.ndarray(dims, dtype, memory, offset * width, [stride * width for stride in strides])
