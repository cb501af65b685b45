"""Strided patterns, the one algebra of views, and the tensors that put them on memory."""

import importlib
from typing import TYPE_CHECKING, Any

from wavekiln.tensor.broadcasting import broadcast_dims, summed_axes
from wavekiln.tensor.pattern import Pattern
from wavekiln.tensor.policies import Policy

if TYPE_CHECKING:
    from wavekiln.tensor.meta import Meta
    from wavekiln.tensor.storage import Storage
    from wavekiln.tensor.tensor import Tensor, from_array

__all__ = [
    "Meta",
    "Pattern",
    "Policy",
    "Storage",
    "Tensor",
    "broadcast_dims",
    "from_array",
    "summed_axes",
]

# Imported on first use: patterns need neither NumPy nor the native bridge.
_HOMES = {"Meta": "meta", "Storage": "storage", "Tensor": "tensor", "from_array": "tensor"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
