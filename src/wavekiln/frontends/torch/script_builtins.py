"""TorchScript's operators on numbers and lists, and its calls of those on tensors."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cache, reduce
from typing import Any

import torch

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.locations import stored_location
from wavekiln.frontends.torch.numbers import SYMBOLIC, Number

# TorchScript numbers the element types in this order.
DTYPES = (
    *(torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.float16),
    *(torch.float32, torch.float64, torch.complex32, torch.complex64, torch.complex128, torch.bool),
    *(torch.qint8, torch.quint8, torch.qint32, torch.bfloat16),
)


class Rows:
    """A list of tensors. Once its length is open, it is held as one tensor that stacks them."""

    def __init__(
        self, items: Iterable[torch.Tensor] = (), whole: torch.Tensor | None = None
    ) -> None:
        self._items, self.whole = list(items), whole
        self.appended: list[torch.Tensor] | None = None  # A loop's body collects here.

    def items(self) -> list[torch.Tensor]:
        if self.appended:
            raise UnsupportedError(
                f"{stored_location.get()}: a loop reads a list that it appends to"
            )
        if self.whole is not None:
            self._items, self.whole = list(self.whole.unbind()), None
        return self._items

    def stacked(self) -> torch.Tensor:
        return torch.stack(self.items()) if self.whole is None or self.appended else self.whole

    def length(self) -> Any:
        return len(self.items()) if self.whole is None or self.appended else self.whole.shape[0]

    def at(self, index: Any) -> torch.Tensor:
        if self.appended is not None and isinstance(index, int) and index < 0:
            raise UnsupportedError(f"{stored_location.get()}: a loop reads the end of a list")
        is_plain = self.whole is None and isinstance(index, int)
        return self.items()[index] if is_plain else self.stacked().select(0, index)

    def extend(self, others: Any) -> Rows:
        others = others.items() if isinstance(others, Rows) else others
        if self.appended is not None:
            self.appended += others
        elif self.whole is not None:
            self.extend_by(torch.stack(others))
        else:
            self._items += others
        return self

    def extend_by(self, whole: torch.Tensor) -> None:
        is_empty = self.whole is None and not self._items
        self.whole = whole if is_empty else torch.cat([self.stacked(), whole])


def _number(method: str) -> Callable[[Any], Any]:
    def function(value: Any) -> Any:
        value = value.item() if isinstance(value, torch.Tensor) else value
        number = Number.of(float(value) if isinstance(value, str) else value)
        return getattr(number, method)().to_python()

    return function


def _length(value: Any) -> Any:
    if isinstance(value, Rows):
        return value.length()
    return value.shape[0] if isinstance(value, torch.Tensor) else len(value)


def _extended(items: Any, others: Any) -> Any:
    if not isinstance(items, list | Rows):
        return items + others
    items.extend(others)
    return items


def _cat(rows: Rows, dim: int) -> torch.Tensor:
    if rows.whole is None:
        return torch.cat(rows.items(), dim)
    dim %= rows.whole.dim() - 1
    return rows.whole.movedim(0, dim).flatten(dim, dim + 1)


def _tensor(data: Any, dtype: int | None, *placement: Any) -> torch.Tensor:
    return torch.tensor(data, dtype=None if dtype is None else DTYPES[dtype])


def _extreme(pick: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *values: reduce(pick, values if values[1:] else values[0])


# These serve whatever their operands are.
ALWAYS: dict[str, Callable[..., Any]] = {
    "size": lambda x, *axis: x.size(*axis) if axis else list(x.shape),
    "dim": lambda x: x.dim(),
    "numel": lambda x: x.numel(),
    "len": _length,
    "dtype": lambda x: DTYPES.index(x.dtype),
    "device": lambda x: torch.device("cpu"),
    "data": lambda x: x.detach(),
    **dict.fromkeys(("is_cuda", "is_nested", "requires_grad", "is_grad_enabled"), lambda *x: False),
    **dict.fromkeys(("Int", "IntImplicit"), _number("sym_int")),
    **dict.fromkeys(("Float", "FloatImplicit"), _number("sym_float")),
    **dict.fromkeys(("item", "ScalarImplicit"), lambda x: x.item()),
    "Bool": _number("truth"),
    "NumToTensor": lambda x: torch.tensor(
        x, dtype=torch.float64 if Number.of(x).is_float() else None
    ),
    **dict.fromkeys(("tensor", "as_tensor"), _tensor),
    **dict.fromkeys(
        ("unchecked_cast", "unchecked_unwrap_optional", "_unwrap_optional"), lambda x: x
    ),
    **dict.fromkeys(
        ("Uninitialized", "Print", "warn", "Enter", "Exit", "set_grad_enabled"), lambda *x: None
    ),
    "TupleConstruct": lambda *items: items,
    "DictConstruct": lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
    **dict.fromkeys(
        ("TupleIndex", "__getitem__"), lambda x, at: x.at(at) if isinstance(x, Rows) else x[at]
    ),
    "append": lambda items, item: _extended(items, [item]),
    "extend": _extended,
    "__is__": operator.is_,
    "__isnot__": operator.is_not,
    "__not__": torch.sym_not,
    "format": lambda text, *values: text,
    "unbind": lambda x, dim: Rows(whole=x.movedim(dim, 0)),
    "stack": lambda rows, dim: (
        rows.stacked().movedim(0, dim) if rows.whole is not None else torch.stack(rows.items(), dim)
    ),
    "cat": _cat,
    "__range_length": lambda start, end, step: torch.sym_max(-((start - end) // step), 0),
    "__derive_index": lambda index, start, step: start + index * step,
}
# These serve where no operand is a tensor.
WITHOUT_TENSORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "pow", "floordiv")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "abs")},
    "div": operator.truediv,
    "remainder": operator.mod,
    "add_": _extended,
    "__and__": operator.and_,
    "__or__": operator.or_,
    "ceil": math.ceil,
    "floor": math.floor,
    "round": lambda x: torch.sym_float(round(x)),
    **{name: _number(f"sym_{name}") for name in ("sqrt", "log", "exp")},
    "max": _extreme(torch.sym_max),
    "min": _extreme(torch.sym_min),
    "list": list,
    "slice": lambda items, *bounds: items[slice(*bounds)],
}
# These change a list or a dict in place.
CHANGING: dict[str, Callable[..., Any]] = {
    "_set_item": operator.setitem,
    **{name: getattr(list, name) for name in ("insert", "reverse")},
    "pop": lambda items, *key: items.pop(*key),
    "clear": lambda items: items.clear(),
}


def call_operator(node: Any, operands: Sequence[Any]) -> Any:
    name = node.kind().partition("::")[2]
    if name == "ListConstruct":
        is_rows = node.output().type().getElementType().kind() == "TensorType"
        return Rows(operands) if is_rows else list(operands)
    if name in ("stack", "cat") and isinstance(operands[0], list):
        operands = [Rows(operands[0]), *operands[1:]]
    if name in ALWAYS:
        return ALWAYS[name](*operands)
    if name == "add_" and isinstance(operands[0], Rows):
        return _extended(*operands)
    if name in CHANGING and isinstance(operands[0], Rows) and operands[0].appended is not None:
        raise UnsupportedError(f"{stored_location.get()}: a loop may only append to a list")
    operands = [x.items() if isinstance(x, Rows) else x for x in operands]
    has_tensors = any(isinstance(x, torch.Tensor) for x in operands)
    if name in CHANGING:
        result = CHANGING[name](*operands)
    elif (
        name in WITHOUT_TENSORS
        and not has_tensors
        and len(operands) <= (4 if name == "slice" else 2)
    ):
        result = WITHOUT_TENSORS[name](*operands)
    elif name == "isinstance":
        result = any(_is_of(operands[0], kind) for kind in node.tys("types"))
    else:
        function, keywords = _operator(node.kind(), node.schema())
        count = len(operands) - len(keywords)
        result = function(*operands[:count], **dict(zip(keywords, operands[count:], strict=True)))
    is_rows = isinstance(result, list) and bool(result) and isinstance(result[0], torch.Tensor)
    return Rows(result) if is_rows else result


def _is_of(value: Any, kind: Any) -> bool:
    kinds = {"Tensor": torch.Tensor, "Int": int, "Float": float, "List": list, "Tuple": tuple}
    value = value.node.example if isinstance(value, SYMBOLIC) else value
    return isinstance(value, kinds.get(kind.kind().removesuffix("Type"), ()))


@cache
def _operator(kind: str, signature: str) -> tuple[Any, list[str]]:
    """With the names of the arguments that it takes only by keyword."""
    if signature == "(no schema)":
        raise UnsupportedError(f"{stored_location.get()}: TorchScript's {kind} is not supported")
    schema = torch._C.parse_schema(signature)
    namespace, _, name = schema.name.partition("::")
    function = getattr(
        getattr(getattr(torch.ops, namespace), name), schema.overload_name or "default"
    )
    return function, [argument.name for argument in schema.arguments if argument.kwarg_only]
