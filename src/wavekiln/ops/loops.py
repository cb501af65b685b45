"""Compiles an elementwise operator into one contiguous loop. The bridge sees to shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wavekiln.codegen import syntax
from wavekiln.codegen.functions import kernel_function
from wavekiln.codegen.loops import spelling
from wavekiln.codegen.prelude import prelude
from wavekiln.codegen.routines import share_routines
from wavekiln.codegen.targets import find_target
from wavekiln.errors import ModelError
from wavekiln.ir import DType, Graph, Input, Trace
from wavekiln.operators.traced import Number, Traced, supported_dtype
from wavekiln.ops.libraries import load_function
from wavekiln.runtime._bridge import Function
from wavekiln.schedule.lower.lowering import lower_elementwise
from wavekiln.schedule.program.buffers import Buffer, Role
from wavekiln.schedule.program.formulas import (
    BOOL,
    FLOAT32,
    Access,
    Apply,
    Formula,
    Literal,
    transform,
)
from wavekiln.schedule.program.steps import Kernel
from wavekiln.schedule.tile.tiling import tile
from wavekiln.symbolic import Symbol
from wavekiln.tensor import Pattern

if TYPE_CHECKING:
    from wavekiln.ops.definition import Definition

_COUNT = Symbol("count")
_MEMBERS = {"b": "integer", "i": "integer", "u": "unsigned_integer", "f": "real"}

# The vector layer has only float32. This lets GCC vectorise the rest, as Clang does unasked.
_VECTORISE = """\
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("tree-vectorize", "vect-cost-model=dynamic")
#pragma GCC optimize("no-trapping-math", "fp-contract=off")
#endif"""


def compile_loop(definition: Definition, examples: Sequence[Any]) -> tuple[Function, DType]:
    *operands, out = examples
    with Trace():
        arguments = [None if x is None else _element_of(x) for x in operands]
        inputs = [x for x in arguments if x is not None]
        try:
            result: Traced = definition.apply(arguments)
        except ModelError:
            dtypes = " and ".join(x.dtype.name for x in inputs)
            raise TypeError(f"expected dtypes for which it is defined, got {dtypes}") from None
        if out is not None:
            if not np.can_cast(result.dtype, out.dtype, "same_kind"):
                raise TypeError(f"expected an 'out' that can hold {result.dtype}, got {out.dtype}")
            result = result.astype(out.dtype)
    return load_function({"loop.c": _source(inputs, result)}, "wk_loop"), result.dtype


def _element_of(example: Any) -> Traced:
    value = Input(supported_dtype(np.asarray(example).dtype), ())()
    return Traced(value) if isinstance(example, np.ndarray) else Number(value, example)


def _source(inputs: Sequence[Traced], result: Traced) -> str:
    target = find_target("native")
    *loads, store = (
        Access(Buffer(x.dtype, (), Role.INPUT), Pattern([_COUNT.dim], [int(type(x) is Traced)]))
        for x in (*inputs, Traced(result.value))
    )
    graph = Graph(tuple(x.value for x in inputs), (result.value,))
    formula = transform(lower_elementwise(graph, loads), _branchless_extreme)
    (call,) = share_routines([tile(Kernel(store, formula), target.machine)])

    lines, addresses = [], {}
    for place, access in enumerate((*loads, store), start=1):
        given, kind = f"call->args[{place}].as", spelling.stored_type(access.dtype)
        addresses[access.buffer] = f"({kind} *){given}.pointer"
        if access.pattern.strides == (0,):
            lines.append(f"const {kind} number{place} = {given}.{_MEMBERS[access.dtype.kind]};")
            addresses[access.buffer] = f"&number{place}"
    arguments = [
        *(addresses[access.buffer] for access in call.pointers),
        *(syntax.dim(size, lambda _: "call->args[0].as.integer") for size in call.sizes),
    ]
    lines += [f"kernel({', '.join(arguments)});", "return WK_PACKED_OK;"]
    kernel = kernel_function(call.routine).definition("WK_VECTOR", "kernel")
    entry = syntax.function("WK_PACKED_EXPORT WK_KERNEL int wk_loop(wk_packed_call *call)", lines)
    code = f"{kernel}\n\n{entry}"
    return "\n\n".join([_VECTORISE, '#include "wk_packed.h"', prelude(target, code), code]) + "\n"


def _branchless_extreme(formula: Formula) -> Formula:
    """In a form that GCC vectorises: a NaN in `b` comes through by addition, not by choice."""
    if not isinstance(formula, Apply) or formula.function not in ("max", "min"):
        return formula
    if formula.dtype in (FLOAT32, BOOL):
        return formula
    a, b = formula.operands
    loses = Apply("lt", (a, b) if formula.function == "max" else (b, a), BOOL)
    chosen = Apply("where", (loses, b, a), a.dtype)
    if a.dtype.kind != "f":
        return chosen
    poison = Apply("where", (Apply("eq", (b, b), BOOL), Literal.of(-0.0, a.dtype), b), a.dtype)
    return Apply("add", (chosen, poison), a.dtype)
