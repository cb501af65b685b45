"""Checks callers' arrays, with errors that name the input."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from wavekiln.bundle import TensorInfo
from wavekiln.errors import InputError
from wavekiln.ir import Array

Feeds: TypeAlias = Mapping[str, Any]


class InputSlot:
    def __init__(self, info: TensorInfo) -> None:
        self.info, self.name, self.dtype = info, info.name, np.dtype(info.dtype)
        self.form = (self.name, self.dtype, tuple(info.shape))  # as the bridge checks it

    def dense(self, given: Any) -> Array:
        """`given` as a row-major array of this input's type."""
        array = given if type(given) is np.ndarray else as_array(self.name, given)
        if array.dtype != self.dtype:
            array = converted(self.name, array, self.dtype)
        if array.shape != self.info.shape:
            self._check_shape(array.shape)
        flags = array.flags
        return array if flags.c_contiguous and flags.aligned else array.copy()

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        wanted = self.info.shape
        if len(shape) != len(wanted) or any(
            isinstance(dim, int) and dim != size for dim, size in zip(wanted, shape, strict=True)
        ):
            raise InputError(
                f"the input {self.name!r} needs the shape {describe(wanted)}, not {describe(shape)}"
            )


def as_array(name: str, given: Any) -> Array:
    try:
        if hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray):
            # DLPack does not carry PyTorch's pending negation.
            is_torch = hasattr(given, "resolve_neg")
            return np.from_dlpack(given.detach().resolve_neg() if is_torch else given)
        return np.asarray(given)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise InputError(f"the input {name!r} is not an array: {error}") from None


def converted(name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    """Floats may be rounded; nothing else may be lost."""
    if array.dtype.kind in ("biuf" if dtype.kind == "f" else "biu"):
        with np.errstate(over="ignore"):
            result = array.astype(dtype)
        if dtype.kind == "f" or np.array_equal(result, array):
            return result
    raise InputError(
        f"the input {name!r} needs the type {dtype}, which cannot hold these {array.dtype} values"
    )


def check_names(feeds: Feeds, slots: Sequence[InputSlot], optional: Sequence[str] = ()) -> None:
    names = [slot.name for slot in slots]
    if not isinstance(feeds, Mapping):
        raise InputError(f"expected a dict with the inputs {names}, got {type(feeds).__name__}")
    problems = [
        *(
            f"the input {name!r} is missing"
            for name in names
            if name not in feeds and name not in optional
        ),
        *(f"there is no input {name!r}" for name in feeds if name not in names),
    ]
    if problems:
        raise InputError(f"{', and '.join(problems)}; the model takes {names}")


def with_shapes(
    error: InputError, slots: Sequence[InputSlot], arrays: Sequence[Array | None]
) -> InputError:
    """The compiled code's complaint, and what it was given."""
    given = ", ".join(
        f"{slot.name!r} is {describe(array.shape)}"
        + f" for {describe(slot.info.shape)}" * (array.shape != slot.info.shape)
        for slot, array in zip(slots, arrays, strict=True)
        if array is not None
    )
    is_empty = "wrong shape" in str(error) and any(x is not None and not x.size for x in arrays)
    hint = "; an open dim can be 0 only if shapes gives it a range from 0" * is_empty
    return InputError(f"{error}{hint} ({given})" if given else str(error))


def describe(shape: Sequence[int | str]) -> str:
    return f"[{', '.join(map(str, shape))}]"
