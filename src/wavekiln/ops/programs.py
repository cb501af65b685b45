"""Compiles an operator as an ordinary model in which every dim is open."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from wavekiln.bundle.weights import aligned_weights
from wavekiln.compiler.driver import bundle_network
from wavekiln.compiler.options import Options
from wavekiln.errors import ModelError
from wavekiln.ir import DType, Graph, Input, Network, Trace, Value
from wavekiln.operators.complex import TracedComplex
from wavekiln.operators.sizes import measure
from wavekiln.operators.traced import Number, Traced, supported_dtype
from wavekiln.ops.definition import Definition
from wavekiln.ops.libraries import load_function, runtime_file
from wavekiln.ops.roles import Role
from wavekiln.runtime._bridge import Function
from wavekiln.symbolic import Shape, Symbol

HIGHEST_RANK = 8  # of a wk_shape


def compile_program(definition: Definition, examples: Sequence[Any]) -> tuple[Function, DType]:
    ports = _Ports()
    with Trace() as trace:
        result = definition.apply([
            ports.argument(name, role, example)
            for (name, role), example in zip(definition.roles.items(), examples, strict=True)
        ])  # fmt: skip
        is_complex = isinstance(result, TracedComplex)
        output: Value = (result.pairs() if is_complex else result).value
    if (rank := max(value.rank for value in (*ports.inputs, output))) > HIGHEST_RANK:
        raise ModelError(f"expected at most {HIGHEST_RANK} axes, got {rank}")
    graph = Graph(tuple(ports.inputs), (output,), tuple(trace.effects))
    names = tuple(map(str, range(len(ports.inputs))))
    bundle = bundle_network(Network(graph, names, ("result",)), Options())
    sources = bundle.sources | {
        "eager_entry.c": runtime_file("eager_entry.c"),
        "model_runtime.c": "#define WK_KEEP_DENORMALS\n" + bundle.sources["model_runtime.c"],
    }
    code = load_function(sources, "wk_eager").bind(aligned_weights(bundle.weights), is_complex)
    return code, np.result_type(output.dtype, 1j) if is_complex else output.dtype


class _Ports:
    """The program's inputs, in the order in which native/program.cpp passes them."""

    def __init__(self) -> None:
        self.inputs: list[Value] = []

    def argument(self, name: str, role: Role, example: Any) -> Any:
        if example is None or role is Role.OPTION:
            return example
        if isinstance(example, tuple | list):
            return tuple(self.argument(f"{name}{n}", role, x) for n, x in enumerate(example))
        if role is Role.SIZES:
            return example if example < 0 else measure(self._input(np.dtype(np.int64), ()), 0)
        if not isinstance(example, np.ndarray):
            return Number(self._input(np.asarray(example).dtype, ()).value, example)
        shape = tuple(
            dim
            if (role is Role.FILTERS and axis >= 2) or (role is Role.SQUEEZED and dim == 1)
            else Symbol(f"{name}.{axis}").dim
            for axis, dim in enumerate(example.shape)
        )
        if example.dtype.kind == "c":
            return TracedComplex.from_pairs(self._input(example.real.dtype, (*shape, 2)))
        return self._input(example.dtype, shape)

    def _input(self, dtype: DType, shape: Shape) -> Traced:
        self.inputs.append(Input(supported_dtype(dtype), shape)())
        return Traced(self.inputs[-1])
