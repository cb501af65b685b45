"""PyTorch's Python functions that would lose a size or a value before the dispatcher sees it."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.capture import Capture, paused
from wavekiln.frontends.torch.control import CONTROL
from wavekiln.frontends.torch.numbers import SYMBOLIC
from wavekiln.frontends.torch.stand_ins import hide_symbolic_types
from wavekiln.frontends.torch.tensors import Proxy

aten = torch.ops.aten

# Their schemas take plain integers where authors pass lengths.
TAKING_LENGTHS: dict[Any, Any] = {
    **dict.fromkeys((torch.istft, Tensor.istft), aten.istft.default),
    torch._pad_packed_sequence: aten._pad_packed_sequence.default,
}
# These are the weights of each window's cosines.
COSINE_WINDOWS = {
    torch.hann_window: (0.5, -0.5),
    torch.hamming_window: (0.54, -0.46),
    torch.blackman_window: (0.42, -0.5, 0.08),
}


class Functions(TorchFunctionMode):
    def __init__(self, capture: Capture) -> None:
        self.capture = capture
        self._handlers: dict[Any, Callable[..., Any]] = {
            **dict.fromkeys((Tensor.__getitem__, Tensor.__setitem__), self._index),
            **dict.fromkeys((torch.tensor, torch.as_tensor, torch.asarray), self._tensor),
            **dict.fromkeys((Tensor.numpy, Tensor.__array__, Tensor.__dlpack__), self._array),
            **dict.fromkeys((Tensor.__bool__, Tensor.__int__, Tensor.__float__), self._plain),
            **dict.fromkeys((torch.linspace, torch.logspace), self._spaced),
            **dict.fromkeys(COSINE_WINDOWS, self._window),
            Tensor.__index__: self._plain,
            Tensor.new_tensor: self._new_tensor,
            Tensor.tolist: self._list,
            Tensor.data.__set__: self._assign,  # type: ignore[attr-defined]
            Tensor.data.__get__: lambda _, tensor: tensor.detach(),  # type: ignore[attr-defined]
        }

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if self.capture.conditions.follows_example:
            hide_symbolic_types()
        if isinstance(function, torch._ops.HigherOrderOperator):
            if function.name() not in CONTROL:
                place = self.capture.conditions.locate()
                raise UnsupportedError(f"{place}: {function.name()} is not supported")
            with self:
                return CONTROL[function.name()](self.capture, *arguments, **keywords)
        if function in TAKING_LENGTHS:
            return self._directly(TAKING_LENGTHS[function], arguments, keywords)
        if handler := self._handlers.get(function):
            return handler(function, *arguments, **keywords)
        return function(*arguments, **keywords)

    def _directly(
        self, operator: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any:
        """Past PyTorch's parser, which would make plain integers of the lengths."""
        rest = operator._schema.arguments[len(arguments) :]
        names = ["input" if x.name == "self" else x.name for x in rest]
        given = [
            *arguments,
            *(keywords.get(n, x.default_value) for n, x in zip(names, rest, strict=True)),
        ]
        kinds = (str(x.type) for x in operator._schema.arguments)
        given = [
            x.item() if "Tensor" not in kind and isinstance(x, Tensor) else x
            for x, kind in zip(given, kinds, strict=True)
        ]
        with paused():
            return self.capture.call(operator, given, {})

    def _is_traced(self, value: Any) -> bool:
        if isinstance(value, Tensor):
            with paused():
                return not self.capture.heap.track(value).is_static
        return isinstance(value, SYMBOLIC)

    def _index(self, function: Any, tensor: Tensor, key: Any, *value: Any) -> Any:
        def bound(end: Any) -> Any:
            return end.item() if isinstance(end, Tensor) else end

        def entry(item: Any) -> Any:
            if isinstance(item, slice):
                return slice(bound(item.start), bound(item.stop), bound(item.step))
            if isinstance(item, list) and any(map(self._is_traced, item)):
                return self._tensor(torch.tensor, item)
            return item

        key = tuple(map(entry, key)) if isinstance(key, tuple) else entry(key)
        if value and isinstance(value[0], SYMBOLIC):
            value = (self._tensor(torch.tensor, value[0], dtype=tensor.dtype),)
        conditions = self.capture.conditions
        earlier, conditions.is_indexing = conditions.is_indexing, True
        try:
            return function(tensor, key, *value)
        finally:
            conditions.is_indexing = earlier

    def _tensor(self, function: Any, data: Any, *rest: Any, **keywords: Any) -> Any:
        leaves = pytree.tree_leaves(data) if isinstance(data, list | tuple) else [data]
        if not any(map(self._is_traced, leaves)):
            return function(data, *rest, **keywords)
        dtype = keywords.get("dtype", rest[0] if rest else None)
        if isinstance(data, Tensor):
            return data.to(dtype or data.dtype, copy=function is torch.tensor)
        with paused():
            examples = pytree.tree_map(self.capture.heap.example, _as_lists(data))
            dtype = dtype or torch.tensor(examples).dtype

        def built(item: Any) -> Tensor:
            if isinstance(item, list | tuple):
                return torch.stack([built(x) for x in item])
            is_tensor = isinstance(item, Tensor)
            return (
                item.reshape(()).to(dtype) if is_tensor else torch.scalar_tensor(item, dtype=dtype)
            )

        return built(data)

    def _new_tensor(self, function: Any, tensor: Tensor, data: Any, **keywords: Any) -> Any:
        return self._tensor(torch.tensor, data, dtype=keywords.get("dtype") or tensor.dtype)

    def _spaced(self, function: Any, *arguments: Any, **keywords: Any) -> Any:
        given = dict(zip(("start", "end", "steps", "base"), arguments, strict=False)) | keywords
        if not isinstance(given.get("steps"), torch.SymInt):
            return function(*arguments, **keywords)
        start, end, steps = given["start"], given["end"], given["steps"]
        share = torch.arange(steps, dtype=torch.float64) / torch.sym_max(steps - 1, 1)
        line = start + share * (end - start)
        line = line if function is torch.linspace else given.get("base", 10.0) ** line
        return line.to(given.get("dtype") or torch.get_default_dtype())

    def _window(self, function: Any, *arguments: Any, **keywords: Any) -> Any:
        given = (
            dict(zip(("window_length", "periodic", "alpha"), arguments, strict=False)) | keywords
        )
        length: Any = given.get("window_length")
        if not self._is_traced(length) or given.keys() & {"alpha", "beta"}:
            return function(*arguments, **keywords)
        period = length if given.get("periodic", True) else length - 1
        phase = torch.arange(length, dtype=torch.float64) * 2 * math.pi / period
        wave = sum(x * torch.cos(n * phase) for n, x in enumerate(COSINE_WINDOWS[function]))
        window = torch.where(torch.scalar_tensor(length) == 1, 1, wave)
        return window.to(given.get("dtype") or torch.get_default_dtype())

    def _plain(self, function: Any, tensor: Tensor) -> Any:
        if not self._is_traced(tensor):
            return function(tensor)
        kinds: dict[Any, type] = {Tensor.__bool__: bool, Tensor.__float__: float}
        return kinds.get(function, int)(tensor.item())

    def _list(self, function: Any, tensor: Tensor) -> Any:
        if self._is_traced(tensor):
            return [self._list(function, row) for row in tensor] if tensor.dim() else tensor.item()
        return self._array(function, tensor)

    def _array(self, function: Any, tensor: Tensor, *rest: Any, **keywords: Any) -> Any:
        if self._is_traced(tensor) and not self.capture.conditions.follows_example:
            raise self.capture.conditions.refuse(
                "data leaves PyTorch here, so what happens to it cannot be compiled; "
                "use PyTorch's own operators"
            )
        with paused():
            heap = self.capture.heap
            result = function(heap.example(tensor), *rest, **keywords)
            root = heap.track(tensor).root
        # A write through NumPy would go unseen, or reach the user's own tensor.
        is_guarded = root.is_users or not self.capture.conditions.follows_example
        is_users = any(own is root for _, own in heap.users.values())
        if isinstance(result, np.ndarray) and is_guarded and is_users:
            result.flags.writeable = False
        return result

    def _assign(self, function: Any, tensor: Tensor, value: Tensor) -> None:
        """Setting `data` would change the user's tensor behind the dispatcher's back."""
        if isinstance(tensor, Proxy):
            with paused():
                tensor.become(self.capture.heap.track(value), self.capture.heap.read(value))
        elif (tensor.shape, tensor.dtype) == (value.shape, value.dtype):
            tensor.copy_(value)
        else:
            place = self.capture.conditions.locate()
            raise UnsupportedError(f"{place}: setting .data must keep the shape and the type")


def _as_lists(data: Any) -> Any:
    return [_as_lists(item) for item in data] if isinstance(data, list | tuple) else data
