"""Arithmetic on tensors of one element, followed as numbers, since authors compute lengths so."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from wavekiln.frontends.torch.numbers import Number

_BINARY: dict[str, Callable[[Number, Number], Number]] = {
    **{name: getattr(Number, name) for name in ("add", "sub", "mul", "eq", "ne", "lt", "le")},
    "gt": Number.gt,
    "ge": Number.ge,
    "div": Number.truediv,
    "remainder": Number.mod,
    "maximum": Number.sym_max,
    "clamp_min": Number.sym_max,
    "minimum": Number.sym_min,
    "clamp_max": Number.sym_min,
    "rsub": lambda a, b: b.sub(a),
    "floor_divide": lambda a, b: a.truediv(b).floor() if a.is_float() else a.floordiv(b),
}
_UNARY: dict[str, Callable[[Number], Number]] = {
    **{name: getattr(Number, name) for name in ("neg", "abs", "floor", "ceil", "trunc", "round")},
    **dict.fromkeys(("to", "_to_copy", "clone", "detach", "alias", "lift_fresh"), Number.clone),
    **dict.fromkeys(("view", "reshape", "squeeze", "unsqueeze", "select"), Number.clone),
    "scalar_tensor": Number.clone,
}
NAMES = frozenset({*_BINARY, *_UNARY, "clamp"})


def scalar_result(
    name: str,
    operands: Sequence[Any],
    keywords: Mapping[str, Any],
    result: torch.Tensor,
    number_of: Callable[[Any], Number | None],
) -> Number | None:
    """The result's one element, if it has a formula."""
    if result.dtype not in (torch.int32, torch.int64, torch.float32, torch.float64, torch.bool):
        return None
    if name == "clamp":
        names = [
            x
            for x, end in zip(("maximum", "minimum"), operands[1:], strict=True)
            if end is not None
        ]
        numbers = [number_of(x) for x in operands if x is not None]
    else:
        names, numbers = [name], [number_of(x) for x in operands[: 1 + (name in _BINARY)]]
    scale = keywords.get("alpha", operands[2] if name in _BINARY and operands[2:] else 1)
    known = [x for x in numbers if x is not None and x.form is not None]
    if len(known) < len(numbers) or scale != 1 or keywords.get("decimals"):
        return None
    if name in _BINARY and any(x.is_bool() for x in known):
        return None
    if name == "div" or any(x.is_float() for x in known):
        known = [_as_float(x, result.dtype) for x in known]
    first, *others = known
    for step, other in zip(names, others, strict=False):
        first = _BINARY[step](first, other)
    if name in _UNARY:
        first = _UNARY[name](first)
    if mode := keywords.get("rounding_mode"):
        first = first.floor() if mode == "floor" else first.trunc()
    if result.dtype == torch.bool:
        return first if first.is_bool() and first.form is not None else None
    first = _as_float(first, result.dtype) if result.is_floating_point() else first.sym_int()
    return None if first.form is None else first


def _as_float(number: Number, dtype: torch.dtype) -> Number:
    number = number.sym_float()
    if dtype == torch.float64:
        return number
    if number.is_constant():
        return Number.of(torch.tensor(number.example, dtype=torch.float32).item())
    return Number(number.example, number.form, number.traced, digits=24)
