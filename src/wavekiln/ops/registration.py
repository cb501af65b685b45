"""Makes a traced function into an operator: the bridge calls back here to trace or to compile."""

import inspect
from collections.abc import Callable
from typing import Any

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.ir import DType
from wavekiln.operators.traced import Traced
from wavekiln.ops.definition import Definition
from wavekiln.ops.roles import Role
from wavekiln.runtime import _bridge
from wavekiln.runtime._bridge import Function


class _CompilableDefinition(Definition):
    def compile(self, *examples: Any) -> tuple[Function, DType]:
        """Returns the code for all arguments like these, and the dtype of its result."""
        # An operator that is only traced never needs the compiler.
        from wavekiln.ops.loops import compile_loop
        from wavekiln.ops.programs import compile_program

        try:
            return (compile_loop if self.is_elementwise else compile_program)(self, examples)
        except (TypeError, UnsupportedError) as error:
            raise TypeError(f"{self.__name__}: {error}") from None
        except ModelError as error:
            raise ValueError(f"{self.__name__}: {error}") from None


def elementwise(name: str, function: Callable[..., Traced]) -> Function:
    """Registers an operator whose arguments all broadcast. It gains the parameter `out`."""
    roles = dict.fromkeys(inspect.signature(function).parameters, Role.ARRAY)
    return _registered(_CompilableDefinition(name, function, roles | {"out": Role.OUT}))


def program(
    name: str, function: Callable[..., Any], takes_complex: bool = False, **roles: Role
) -> Function:
    """Registers any other operator. By default it takes an array and then options."""
    first, *others = inspect.signature(function).parameters
    defaults = {first: Role.ARRAY} | dict.fromkeys(others, Role.OPTION)
    return _registered(_CompilableDefinition(name, function, defaults | roles, takes_complex))


def _registered(definition: _CompilableDefinition) -> Function:
    function = _bridge.make_operator(definition)
    _bridge.register_function(f"ops.{definition.__name__}", function, False)
    return function
