"""Stand-ins for `int`, `max`, `math.sqrt` and the like, which would lose a number's formula.

Python lets no object answer `int(x)` with anything but a plain integer. So when a function needs
a plain number, its file's globals get stand-ins that hide the built-ins, and the run starts again.
On plain values they do what the originals do, and they are gone when the import ends.
"""

import builtins
import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from types import CodeType, FrameType, ModuleType, SimpleNamespace
from typing import Any, Self

import numpy as np
import torch

from wavekiln.frontends.torch.conditions import Restart
from wavekiln.frontends.torch.locations import OWN_FOLDER, TORCH_FOLDER, frames_within, is_glue

MOST_PROVEN_STEPS = 64
_ABSENT = object()
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


class StandIns:
    """They are in place from `add` until the block ends."""

    def __init__(self) -> None:
        self.outermost: FrameType | None = None  # This is the frame that calls the module.
        self.wanting_bools: set[CodeType] = set()  # Comparisons in these are decided at once.
        self._hidden: dict[tuple[int, str], tuple[dict[str, Any], Any]] = {}

    def add(self, namespace: dict[str, Any], names: Iterable[str]) -> bool:
        """Puts stand-ins for these names in place, and tells whether any was missing."""
        count = len(self._hidden)
        for name in names:
            original = namespace.get(name, getattr(builtins, name, None))
            if (stand_in := _BY_IDENTITY.get(id(original))) is not None:
                self._hidden[id(namespace), name] = namespace, namespace.get(name, _ABSENT)
                namespace[name] = stand_in
        return len(self._hidden) > count

    def add_for(self, frame: FrameType) -> bool:
        # PyTorch's own code tells symbolic numbers from plain ones on purpose.
        is_own = frame.f_code.co_filename.startswith(TORCH_FOLDER)
        names = (x for x in frame.f_code.co_names if not (is_own and x == "isinstance"))
        return not is_glue(frame) and self.add(frame.f_globals, names)

    def add_after(self, error: Exception, frames: Sequence[FrameType]) -> bool:
        """Whether the run that `error` ended may go differently now."""
        count = len(self.wanting_bools)
        # `n > 1 and flag` can give the comparison itself, and PyTorch's bool arguments refuse it.
        if isinstance(error, TypeError) and "SymBool" in str(error):
            self.wanting_bools.update(frame.f_code for frame in frames if not is_glue(frame))
        return sum(map(self.add_for, frames)) > 0 or len(self.wanting_bools) > count

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)
        for (_, name), (namespace, original) in self._hidden.items():
            if original is _ABSENT:
                namespace.pop(name, None)
            else:
                namespace[name] = original


def offer_stand_ins() -> None:
    """Restarts the run if the function that asks for a plain value might do without one."""
    if stand_ins := _current.get():
        frame = next((x for x in frames_within(stand_ins.outermost) if not is_glue(x)), None)
        if frame and stand_ins.add_for(frame):
            raise Restart


def is_plain_bool_wanted(comparing_file: str) -> bool:
    if not (stand_ins := _current.get()) or not stand_ins.wanting_bools:
        return False
    codes = (frame.f_code for frame in frames_within(stand_ins.outermost))
    passed = (__file__, comparing_file, TORCH_FOLDER)
    caller = next((x for x in codes if not x.co_filename.startswith(passed)), None)
    return caller in stand_ins.wanting_bools


def hide_symbolic_types() -> None:
    """Lets a symbolic size pass for an `int` in each file that the module is running through."""
    if stand_ins := _current.get():
        for frame in frames_within(stand_ins.outermost):
            if not frame.f_code.co_filename.startswith((TORCH_FOLDER, OWN_FOLDER)):
                stand_ins.add(frame.f_globals, ["isinstance"])


def _unpacked(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value


class _Conversion(type):
    """Makes a class that passes for `int` or `float`."""

    original: type

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and isinstance(value := _unpacked(arguments[0]), _SYMBOLIC):
            node = value.node
            return (node.sym_int() if cls.original is int else node.sym_float()).to_python()
        return cls.original(*arguments, **keywords)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.original)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, cls.original)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.original

    def __hash__(cls) -> int:
        return hash(cls.original)


def _conversion(original: type) -> type:
    # NumPy takes a class with a `dtype` for that type.
    members = {"original": original, "dtype": torch.empty(0, dtype=original).numpy().dtype}  # type: ignore[call-overload]
    return _Conversion(original.__name__, (original,), members)


class _Counting(type):
    """Makes a class that passes for `range`, whose items may be sizes if their count is plain."""

    def __call__(cls, *arguments: Any) -> Any:
        if not any(isinstance(x, torch.SymInt) for x in map(_unpacked, arguments)):
            return range(*arguments)
        numbers = [0, *arguments] if len(arguments) == 1 else arguments
        start, stop, step = map(_unpacked, (*numbers, 1)[:3])
        if step < 0:
            return [-x for x in cls(-start, -stop, -step)]
        # A step that follows the length, as in range(0, n, n), hides the count from a division.
        count = 0
        while count < MOST_PROVEN_STEPS and _is_proven(start + count * step < stop):
            count += 1
        if not _is_proven(start + count * step >= stop):
            count = operator.index(torch.sym_max((stop - start + step - 1) // step, 0))
        return [start + place * step for place in range(count)]

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, range)


def _is_proven(test: Any) -> bool:
    return bool(test.node.statically_known_true() if isinstance(test, torch.SymBool) else test)


def _isinstance(value: Any, kinds: Any) -> bool:
    return isinstance(value, kinds) or (
        isinstance(value, _SYMBOLIC) and isinstance(value.node.example, kinds)
    )


def _len(value: Any) -> Any:
    return value.shape[0] if isinstance(value, torch.Tensor) and value.dim() else len(value)


def _divmod(dividend: Any, divisor: Any) -> Any:
    if isinstance(dividend, _SYMBOLIC) or isinstance(divisor, _SYMBOLIC):
        return dividend // divisor, dividend % divisor
    return divmod(dividend, divisor)


def _extreme(original: Callable[..., Any], symbolic: Callable[..., Any]) -> Callable[..., Any]:
    def pick(first: Any, second: Any) -> Any:
        if isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor):
            return getattr(torch, f"{original.__name__}imum")(first, second)
        if not isinstance(first, torch.Tensor) and not isinstance(second, torch.Tensor):
            return symbolic(first, second)
        tensor, bound = (first, second) if isinstance(first, torch.Tensor) else (second, first)
        return (tensor.clamp_min if original is max else tensor.clamp_max)(bound)

    def extreme(*arguments: Any, **keywords: Any) -> Any:
        if keywords or not arguments:
            return original(*arguments, **keywords)
        values = list(arguments[0] if len(arguments) == 1 else arguments)
        is_traced = any(isinstance(x, _SYMBOLIC) or hasattr(x, "tracked") for x in values)
        return functools.reduce(pick, values) if is_traced else original(values)

    return extreme


def _real_function(name: str) -> Callable[..., Any]:
    def function(value: Any, *rest: Any) -> Any:
        if not isinstance(number := _unpacked(value), _SYMBOLIC):
            return getattr(math, name)(value, *rest)
        if name in ("ceil", "floor", "trunc"):
            return getattr(math, name)(number)
        if name == "pow":
            return torch.sym_float(number) ** float(*rest)
        result = number.node.apply(name).to_python()
        return result / math.log(*rest) if rest else result

    return function


_MATH = {
    name: _real_function(name)
    for name in (
        "sqrt",
        "exp",
        "log",
        "log2",
        "log10",
        "sin",
        "cos",
        "pow",
        "ceil",
        "floor",
        "trunc",
    )
}


def _of_numpy(name: str) -> Callable[..., Any]:
    def function(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and isinstance(arguments[0], _SYMBOLIC) and not keywords:
            return torch.sym_float(_MATH[name](arguments[0]))
        return getattr(np, name)(*arguments, **keywords)

    return function


_NUMPY = ModuleType(np.__name__)
vars(_NUMPY).update(
    {name: _of_numpy(name) for name in _MATH}, __getattr__=functools.partial(getattr, np)
)
_PAIRS = [
    (np, _NUMPY),
    (int, _conversion(int)),
    (float, _conversion(float)),
    (range, _Counting("range", (), {})),
    (isinstance, _isinstance),
    (len, _len),
    (divmod, _divmod),
    (max, _extreme(max, torch.sym_max)),
    (min, _extreme(min, torch.sym_min)),
    (math, SimpleNamespace(**vars(math) | _MATH)),
    *((getattr(math, name), function) for name, function in _MATH.items()),
]
_BY_IDENTITY = {id(original): stand_in for original, stand_in in _PAIRS}
_current: ContextVar[StandIns | None] = ContextVar("stand-ins", default=None)
