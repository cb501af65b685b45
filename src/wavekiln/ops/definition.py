"""An operator's traced function, with the roles and the checks of its arguments."""

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavekiln.errors import InputError
from wavekiln.operators.complex import TracedComplex
from wavekiln.operators.traced import Number, Traced, constant, lift
from wavekiln.ops.roles import Role
from wavekiln.symbolic import Expression

_EMPTY = inspect.Parameter.empty


class Definition:
    traced_types = (Traced, TracedComplex, Expression)

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        roles: dict[str, Role],
        takes_complex: bool = False,
    ) -> None:
        self.__name__, self.function = name, function
        self.__doc__ = function.__doc__ or f"See `{name}` in docs/ops.md."
        self.roles, self.takes_complex = roles, takes_complex
        self.is_elementwise = Role.OUT in roles.values()
        own = inspect.signature(function).parameters.values()
        self._keyword_only = {x.name for x in own if x.kind == x.KEYWORD_ONLY}
        self._floats = {x.name for x in own if x.annotation is float}
        self.defaults = {x.name: x.default for x in own if x.default is not _EMPTY}
        self.defaults |= {"out": None} if self.is_elementwise else {}
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(x, kind, default=self.defaults.get(x, _EMPTY)) for x in roles]
        )

    def trace(self, *arguments: Any) -> Any:
        if self.is_elementwise and arguments[-1] is not None:
            raise InputError(f"{self.__name__}: traced values never change, so there is no out")
        try:
            return self.apply(list(map(_traced_argument, self.roles.values(), arguments)))
        except TypeError as error:
            raise TypeError(f"{self.__name__}: {error}") from None

    def apply(self, arguments: Sequence[Any]) -> Any:
        """The function on one traced argument per parameter."""
        named = dict(zip(self.roles, arguments, strict=False))
        named.pop("out", None)
        for name, argument in named.items():
            self._check(name, argument)
        keywords = {name: named.pop(name) for name in self._keyword_only}
        return self.function(*named.values(), **keywords)

    def _check(self, name: str, argument: Any) -> None:
        role, default = self.roles[name], self.defaults.get(name, _EMPTY)
        if isinstance(argument, tuple | list):
            for item in argument:
                self._check(name, item)
        elif isinstance(argument, TracedComplex) and not self.takes_complex:
            raise TypeError(f"expected real numbers for {name!r}, got complex ones")
        elif argument is None and role is not Role.OPTION and default is not None:
            raise TypeError(f"expected a value for {name!r}, got None")
        elif role is Role.OPTION and name != "dtype":
            number = float if name in self._floats else int
            expected = type(default) if isinstance(default, str | float) else number
            if not isinstance(argument, expected | int | np.integer | None):
                raise TypeError(f"expected {expected.__name__} for {name!r}, got {argument!r}")


def _traced_argument(role: Role, argument: Any) -> Any:
    if argument is None or role is Role.OPTION:
        return argument
    if role is Role.SIZES:
        return _traced_sizes(argument)
    if role is Role.ARRAYS:
        return [_traced_argument(Role.ARRAY, item) for item in argument]
    if isinstance(argument, Traced | TracedComplex):
        return argument
    if isinstance(argument, Expression):
        return Number(lift(argument).value, 0)
    if type(argument) in (bool, int, float):
        return Number(constant(argument).value, argument)
    return TracedComplex.of(argument) if np.iscomplexobj(argument) else constant(argument)


def _traced_sizes(sizes: Any) -> Any:
    if isinstance(sizes, tuple | list) or (isinstance(sizes, np.ndarray) and sizes.ndim):
        return tuple(map(_traced_sizes, sizes))
    return sizes if isinstance(sizes, Expression) else operator.index(sizes)
