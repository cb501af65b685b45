"""The table of TFLite operators. An operator is one decorated function:

    @operator("EXAMPLE", ["float32", "int8"])
    def example(x: Tensor, bias: Tensor | None = None, *, stride_w: int = 1, site: Site) -> Traced:
        '''`bias` must be constant.'''

- Inputs are positional, and None where the file omits one.
- Options are keyword-only, under the schema's names. One that the function lacks is refused, unless
  it has its default.
- A keyword named `site` receives the `Site`, and one named `result` the first output's `Grid`.
- The types are those that the first output may have, or else the input at `typed_input`.
- The result is one value, or a list with one for each output.
- The docstring, if any, states the limits, and appears in docs/tflite.md.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

from wavekiln.errors import ModelError
from wavekiln.frontends.tflite.files import ModelFile, Operation, Subgraph
from wavekiln.frontends.tflite.tensors import CODES, Grid, Handle, Tensor
from wavekiln.frontends.tflite.variables import Variables
from wavekiln.operators.traced import Traced

REAL = ("float32",)
BYTES = (*REAL, "int8", "uint8")
SIGNED = (*REAL, "int8", "int16")
QUANTIZED = (*REAL, *CODES)
PLAIN = (*REAL, "int32", "int64")
NUMBERS = (*QUANTIZED, "int32", "int64")

Item: TypeAlias = Traced | Handle
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Site:
    """Where an operator is used."""

    results: Sequence[Grid]
    intermediates: Sequence[Grid]
    variables: Variables
    file: ModelFile
    call: Callable[[Subgraph, Sequence[Item]], list[Item]]


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    types: Sequence[str] | None  # None for all
    typed_input: int | None

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    def refusal(self, operation: Operation, graph: Subgraph) -> str | None:
        """Why the operation is not supported, as far as that shows without its inputs."""
        for name in operation.chosen:
            if name not in self._options:
                return f"the option {name!r} is not supported"
        typed = operation.outputs if self.typed_input is None else operation.inputs
        for index in typed[self.typed_input or 0 :][:1]:
            if self.types and (kind := graph.tensors[index].type) not in self.types:
                return f"the operator is not supported for {kind}"
        for index in (*operation.inputs, *operation.outputs):
            if index >= 0 and (tensor := graph.tensors[index]).obstacle:
                return f"{tensor.name!r} {tensor.obstacle}"
        return None

    @cached_property
    def _options(self) -> set[str]:
        return {x.name for x in self.parameters.values() if x.kind == x.KEYWORD_ONLY}

    def __call__(
        self, inputs: Sequence[Tensor | Handle | None], options: Mapping[str, Any], site: Site
    ) -> list[Item]:
        keywords = {**options, "site": site, "result": next(iter(site.results), None)}
        try:
            results = self.function(
                *inputs, **{name: x for name, x in keywords.items() if name in self._options}
            )
        except AttributeError as error:
            if error.obj is not None and not isinstance(error.obj, Handle | Tensor):
                raise
            raise ModelError("an input is missing or of the wrong kind") from error
        return results if isinstance(results, list) else [results]


OPERATORS: dict[str, Operator] = {}


def operator(
    name: str, types: Sequence[str] | None = None, typed_input: int | None = None
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        assert name not in OPERATORS, f"{name} is defined twice"
        OPERATORS[name] = Operator(function, types, typed_input)
        return function

    return register
