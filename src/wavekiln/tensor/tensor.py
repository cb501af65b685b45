"""A meta on a storage, and its exchange with other array libraries."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wavekiln.errors import InputError
from wavekiln.runtime._bridge import BufferExporter
from wavekiln.tensor.arguments import position, sizes
from wavekiln.tensor.foreign import pattern_of, shared_array
from wavekiln.tensor.meta import Meta, checked_dtype
from wavekiln.tensor.pattern import Pattern
from wavekiln.tensor.policies import Policy
from wavekiln.tensor.storage import Storage

DLPACK_CPU = (1, 0)


class Tensor(BufferExporter):
    """With a policy, a tensor on a new storage; with a storage, a view of that."""

    def __init__(
        self, meta: Meta, source: Policy | Storage = "normalized", *, zeroed: bool = False
    ) -> None:
        if not isinstance(meta, Meta):
            raise InputError(f"a tensor needs a Meta, got {type(meta).__name__}")
        if not isinstance(source, Storage):
            meta = Meta(meta.pattern.apply(source), meta.dtype, meta.device)
            size = max(meta.pattern.highest + 1, 1)
            source = Storage(size, meta.dtype, meta.device, zeroed=zeroed)
        elif zeroed:
            raise InputError("zeroed needs a policy: an existing storage keeps its contents")
        source.check_holds(meta)
        self._meta, self._storage = meta, source

    @property
    def meta(self) -> Meta:
        return self._meta

    @property
    def storage(self) -> Storage:
        return self._storage

    @property
    def pattern(self) -> Pattern:
        return self._meta.pattern

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pattern.concrete.dims

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._meta.dtype

    @property
    def device(self) -> str:
        return self._meta.device

    @property
    def writable(self) -> bool:
        return self._storage.writable and not self.pattern.has_repeats

    @property
    def is_whole(self) -> bool:
        """Whether the tensor covers all of its storage."""
        return Pattern.dense([self._storage.nbytes]).is_subset(self._meta.byte_pattern())

    def overlaps(self, other: Tensor) -> bool:
        """Whether the two share a byte, even through two imports of the same memory."""
        if not isinstance(other, Tensor):
            raise InputError(f"expected a Tensor, got {type(other).__name__}")
        if self._storage is other.storage:
            return self._meta.byte_pattern().overlaps(other.meta.byte_pattern())
        own, others = self._storage.address, other.storage.address
        if own is None or others is None:
            return False
        return self._meta.byte_pattern(own).overlaps(other.meta.byte_pattern(others))

    def waive_zeroing(self) -> None:
        """Promises that this view is written before it is read; the rest is still zeroed."""
        self._storage.waive_zeroing(self._meta)

    def __repr__(self) -> str:
        return f"Tensor({self.pattern}, '{self.dtype}', {self._storage})"

    # Views

    def transpose(self, first: int, second: int) -> Tensor:
        return self._viewed(self.pattern.transpose(first, second))

    def permute(self, order: Sequence[int]) -> Tensor:
        rank = self.pattern.rank
        axes = [position(axis, rank, "axis") for axis in order] if np.iterable(order) else None
        if axes is None or sorted(axes) != list(range(rank)):
            raise InputError(f"an order must name each of the {rank} axes once, got {order!r}")
        return self._viewed(self.pattern.permute(axes))

    def slice(self, axis: int, start: int, end: int, step: int = 1) -> Tensor:
        return self._viewed(self.pattern.slice(axis, start, end, step))

    def select(self, axis: int, index: int) -> Tensor:
        return self._viewed(self.pattern.select(axis, index))

    def unsqueeze(self, axis: int) -> Tensor:
        return self._viewed(self.pattern.unsqueeze(axis))

    def squeeze(self, axis: int) -> Tensor:
        return self._viewed(self.pattern.squeeze(axis))

    def broadcast_to(self, dims: Sequence[int]) -> Tensor:
        return self._viewed(self.pattern.broadcast_to(dims))

    def reshape(self, dims: Sequence[int]) -> Tensor:
        """Never copies, and so fails where no strides give the new dims."""
        dims = sizes(dims)
        pattern = self.pattern.reshape(dims)
        if pattern is None:
            raise InputError(f"reshaping {self.pattern} to {dims} needs a copy")
        return self._viewed(pattern)

    def _viewed(self, pattern: Pattern) -> Tensor:
        return Tensor(Meta(pattern, self.dtype, self.device), self._storage)

    # Exchange; the base class builds the buffer protocol on `__array__`

    def numpy(self) -> NDArray[Any]:
        """An array on the same memory, which it keeps alive."""
        return self._storage.array(self._meta)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        array = self.numpy()
        # PyTorch aborts the process on a negative stride, and DLPack does not say who is asking.
        caller = sys._getframe().f_back
        is_pytorch = caller and caller.f_globals.get("__name__") == "torch.utils.dlpack"
        if is_pytorch and min(array.strides, default=0) < 0:
            raise InputError(f"PyTorch needs strides of 0 or more, got {self.pattern.strides}")
        return array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU


def from_array(source: object) -> Tensor:
    """A tensor on the memory of a NumPy array, a DLPack object or a buffer. Never copies."""
    if isinstance(source, Tensor):
        return source
    array = shared_array(source)
    dtype = checked_dtype(array.dtype)
    dims, strides, _ = spanned = pattern_of(array).concrete
    if spanned.is_empty:  # no memory to share, yet a storage has a size
        memory = np.zeros(1, dtype)
        memory.flags.writeable = array.flags.writeable
        return Tensor(Meta(Pattern(dims, strides), dtype), Storage.wrap(memory))
    storage = Storage.from_address(
        array.ctypes.data + spanned.lowest * dtype.itemsize,
        spanned.highest - spanned.lowest + 1,
        dtype,
        writable=array.flags.writeable,
        owner=array,
    )
    return Tensor(Meta(Pattern(dims, strides, -spanned.lowest), dtype), storage)
