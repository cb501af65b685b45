"""Memory that belongs to someone else."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavekiln.errors import InputError
from wavekiln.tensor.pattern import Pattern


class ForeignMemory:
    """Bytes at an address. Every array on them keeps this object, and so `owner`, alive."""

    def __init__(
        self,
        address: int,
        nbytes: int,
        writable: bool,
        owner: object,
        on_release: Callable[[], object] | None,
    ) -> None:
        self._owner, self._on_release = owner, on_release
        self.__array_interface__ = {
            "version": 3,
            "data": (address, not writable),
            "shape": (nbytes,),
            "typestr": "|u1",
        }

    def __del__(self) -> None:
        if self._on_release is not None:
            self._on_release()


def shared_array(source: Any) -> NDArray[Any]:
    """An array on the memory of a NumPy array, a DLPack object or a buffer."""
    if isinstance(source, np.ndarray):
        return source.view(np.ndarray)
    if hasattr(source, "is_neg") and source.is_neg():  # DLPack would drop PyTorch's pending sign
        raise InputError("expected a tensor whose memory holds its values; call resolve_neg()")
    try:
        if hasattr(source, "__dlpack__"):
            return np.from_dlpack(source)
        return np.asarray(memoryview(source))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            "expected a NumPy array, or a DLPack or buffer object that can share CPU memory, "
            f"got {type(source).__name__}: {error}"
        ) from error


def pattern_of(array: NDArray[Any]) -> Pattern:
    """Returns the array's pattern, with its first element at index 0."""
    if array.size == 0:
        return Pattern.dense(array.shape)
    byte_strides = Pattern(array.shape, array.strides).concrete.strides
    if any(stride % array.itemsize for stride in byte_strides):
        raise InputError(
            f"strides must be whole elements of {array.itemsize} bytes, got {array.strides} bytes"
        )
    return Pattern(array.shape, (stride // array.itemsize for stride in byte_strides))
