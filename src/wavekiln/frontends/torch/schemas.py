"""What an ATen operator's schema says, and how PyTorch takes the operator apart."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import torch

# These have no twin that is named without the final underscore, or one with other arguments.
_FUNCTIONAL = {"normal_": "normal_functional", "detach_": "alias"}
# These draw random numbers only if the named argument is true or above zero.
_SWITCHES = ("train", "training", "dropout_p")


class Schema:
    def __init__(self, function: Any) -> None:
        self.function = function
        self.name: str = function._schema.name.removeprefix("aten::")
        self._arguments = function._schema.arguments
        self._written = [
            (place, x.name)
            for place, x in enumerate(self._arguments)
            if x.alias_info and x.alias_info.is_write
        ]
        self.outs = frozenset(x.name for x in self._arguments if x.is_out)
        self.changes_shape = torch.Tag.inplace_view in function.tags
        self.is_uninitialised = "empty" in self.name
        self.is_factory = self.name.startswith("new_") or self.name.endswith("_like")

    def filled(self, arguments: Sequence[Any]) -> list[Any]:
        """With the defaults of the positional arguments that were left out."""
        rest = self._arguments[len(arguments) :]
        return [*arguments, *(x.default_value for x in rest if not x.kwarg_only)]

    def written(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[torch.Tensor]:
        given = [
            arguments[place] if place < len(arguments) else keywords.get(name)
            for place, name in self._written
        ]
        tensors = [x for item in given for x in (item if isinstance(item, list) else [item])]
        return [x for x in tensors if isinstance(x, torch.Tensor)]

    def is_random(self, arguments: Sequence[Any]) -> bool:
        if torch.Tag.nondeterministic_seeded not in self.function.tags:
            return False
        pairs = zip(self._arguments, self.filled(arguments), strict=False)
        return all(value for argument, value in pairs if argument.name in _SWITCHES)

    @cached_property
    def functional(self) -> Any:
        """The twin that returns what this one writes, or None."""
        namespace, _, name = self.function._schema.name.partition("::")
        if name.startswith("__i") and name.endswith("__"):
            name = f"__{name[3:]}"
        elif name.endswith("_") and not self.outs:
            name = _FUNCTIONAL.get(name, name[:-1])
        elif not self.outs:
            return None
        return getattr(getattr(torch.ops, namespace), name, None)


@cache
def schema_of(function: Any) -> Schema:
    return Schema(function)


@cache
def decomposition(function: Any) -> Callable[..., Any] | None:
    """A function with the same arguments, in terms of simpler operators."""
    from torch._decomp import decomposition_table

    if function._can_decompose():
        composite: Callable[..., Any] = function.decompose
        return composite
    return decomposition_table.get(function) or getattr(function, "impl_aten", None)
