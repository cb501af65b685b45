"""Watches for writes through views, which the tracing exporter drops without a word."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakIdKeyDictionary


class AliasWatch(TorchFunctionMode):
    """Notes whether a tensor is read after its memory was written through another tensor."""

    def __init__(self) -> None:
        self.has_stale_read = False
        self._writes = 0
        self._last_write: dict[int, int] = {}  # by address
        # For each tensor, the number of writes when it was made or last written itself.
        self._knows: Any = WeakIdKeyDictionary()

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        operands = _tensors((args, kwargs))
        versions = [x._version for x in operands]
        result = func(*args, **(kwargs or {}))
        written = [x for x, old in zip(operands, versions, strict=True) if x._version != old]
        made = [*_tensors(result), *written]
        if made:  # asking for a shape reads nothing
            # `y[i] += x` writes through a view, but then assigns it, which the exporter sees.
            is_write_back = func is torch.Tensor.__setitem__ and self._was_last_writer(*args[::2])
            self.read(operands[1:] if is_write_back else operands)
        for tensor in written:
            self._writes += 1
            self._last_write[_address(tensor)] = self._writes
        self._knows.update((tensor, self._writes) for tensor in made)
        return result

    def read(self, tree: Any) -> None:
        for tensor in _tensors(tree):
            if self._last_write.get(_address(tensor), 0) > self._knows.get(tensor, 0):
                self.has_stale_read = True

    def _was_last_writer(self, whole: torch.Tensor, part: Any) -> bool:
        return bool(
            isinstance(part, torch.Tensor)
            and part._base is whole
            and self._knows.get(part) == self._last_write.get(_address(whole))
        )


def _tensors(tree: Any) -> list[torch.Tensor]:
    """Those that have memory and count their writes."""
    found = (x for x in pytree.tree_leaves(tree) if isinstance(x, torch.Tensor))
    return [x for x in found if x.layout == torch.strided and x.numel() and not x.is_inference()]


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
