"""The tensors that a module sees while it is traced, and what is known of each."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from torch.utils import _pytree as pytree

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.numbers import Number, example_of, size_of
from wavekiln.ir import Array, DType
from wavekiln.operators.complex import TracedComplex
from wavekiln.operators.traced import Traced

Value: TypeAlias = Traced | TracedComplex

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
PLAIN_DTYPES: dict[torch.dtype, DType] = {
    getattr(torch, name): np.dtype(name)
    for name in ("bool", *_INTEGERS, "float16", "float32", "float64")
}
# A complex tensor is traced as two real ones, and a quantised one as the numbers it stands for.
_DTYPES: dict[torch.dtype, DType] = {
    **PLAIN_DTYPES,
    **dict.fromkeys((torch.complex64, torch.quint8, torch.qint8, torch.qint32), np.dtype("f4")),
    torch.complex128: np.dtype("f8"),
}


class Tracked:
    """A tensor's real example, and its traced value once data or an open size decides it.

    A view has no value of its own. It is read and written through its parent, so that every alias
    sees each write.
    """

    def __init__(self, example: torch.Tensor, value: Value | None = None, key: int = 0) -> None:
        self.example = example
        self.own = value
        self.key = key  # This is equal in every run for a static tensor that is made the same way.
        self.is_weight = False  # A static tensor is a weight if trained ones went into it.
        self.is_users = False  # The example is the user's own tensor, and must not be written.
        self.number: tuple[int, Number] | None = None  # Its one element, as of a count of writes.
        self.root, self.writes = self, 0
        self.parent: Tracked | None = None
        self.view: Callable[[Value], Value] | None = None
        self._is_traced_view = False
        self.is_whole_by_chance = False  # It is a slice that cuts nothing off this one example.
        self.cached: tuple[int, Value] | None = None
        self.region: object = None  # This is the loop or branch that made it.
        self.possible_aliases: list[Tracked] = []  # roots, in some runs but not in others
        self.is_stale = False  # One of those was written to, so its content is not known.
        self.heap: object = None  # This tells the tensors of other runs.

    @property
    def is_static(self) -> bool:
        return self.root.own is None and not self._is_traced_view

    def as_view(self, parent: Tracked, view: Callable[[Value], Value]) -> Self:
        self.root, self.parent, self.view = parent.root, parent, view
        if self.own is not None:
            self.cached, self.own = (self.root.writes, self.own), None
            self._is_traced_view = True  # Even a view of a static tensor can have an open size.
        return self


class Proxy(torch.Tensor):
    """It has no storage, so code that goes around the dispatcher fails instead of freezing data."""

    tracked: Tracked
    sizes: tuple[Any, ...]
    is_touched: bool

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(cls, tracked: Tracked, value: Value) -> Self:
        example = tracked.example
        proxy: Self = torch.Tensor._make_wrapper_subclass(
            cls, example.shape, dtype=example.dtype, dispatch_sizes_strides_policy="sizes"
        )
        proxy.become(tracked, value)
        proxy.is_touched = False
        return proxy

    def __init__(self, tracked: Tracked, value: Value) -> None:
        pass

    def become(self, tracked: Tracked, value: Value) -> None:
        self.tracked = tracked
        self.sizes = tuple(map(size_of, value.shape, tracked.example.shape))

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        """A proxy that the module left somewhere outlives the trace as its example."""
        arguments, keywords = pytree.tree_map(plain_example, (arguments, keywords or {}))
        return function(*arguments, **keywords)

    def __repr__(self, **options: Any) -> str:  # type: ignore[override]
        return f"tensor(traced, size={tuple(self.tracked.example.shape)}, dtype={self.dtype})"

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        return self.clone()


def plain_example(value: Any) -> Any:
    return value.tracked.example if isinstance(value, Proxy) else example_of(value)


def numpy_dtype(dtype: torch.dtype) -> DType:
    if dtype not in _DTYPES:
        raise UnsupportedError(f"the element type {type_name(dtype)} is not supported")
    return _DTYPES[dtype]


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def to_array(tensor: torch.Tensor) -> Array:
    """A copy of a real tensor that is not complex."""
    numpy_dtype(tensor.dtype)
    array: Array = tensor.detach().cpu().resolve_neg().numpy().copy()
    return array


def map_parts(function: Callable[[Traced], Traced], value: Value) -> Value:
    if isinstance(value, TracedComplex):
        return TracedComplex(function(value.real), function(value.imag))
    return function(value)
