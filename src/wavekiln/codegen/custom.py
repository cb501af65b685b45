"""The C that calls custom operators, and the files that carry theirs into a bundle."""

import re
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from wavekiln.codegen import syntax
from wavekiln.codegen.loops import spelling
from wavekiln.primitives.calling import Implementation, Slot
from wavekiln.schedule.program.formulas import Access, Literal
from wavekiln.schedule.program.steps import Invoke, Step, all_steps
from wavekiln.symbolic import Dim, product

_FAMILIES = {"i": "INT", "u": "UINT", "f": "FLOAT", "b": "BOOL"}
_PACKED_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]wk_packed\.h[">].*', re.MULTILINE)


class CustomCalls:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._used = [x.call.implementation for x in all_steps(steps) if isinstance(x, Invoke)]
        linked = dict.fromkeys(x for x in self._used if x.source is not None)
        self._entries = {x: f"model_wk_custom{number}" for number, x in enumerate(linked)}

    def declarations(self) -> list[str]:
        prototypes = (f"int {entry}(wk_packed_call *call);" for entry in self._entries.values())
        return ["\n".join(['#include "model_call.h"', *prototypes])] if self._used else []

    def files(self) -> dict[str, str]:
        if not self._used:
            return {}
        runtime = files("wavekiln.runtime")
        return {
            "model_packed.h": runtime.joinpath("include/wk_packed.h").read_text("utf-8"),
            "model_call.h": runtime.joinpath("model_call.h").read_text("utf-8"),
            **{
                f"model_custom{number}.c": _linked_source(implementation, entry)
                for number, (implementation, entry) in enumerate(self._entries.items())
            },
        }

    def write(
        self,
        step: Invoke,
        code: syntax.Code,
        pointer: Callable[[Access], str],
        dim: Callable[[Dim], str],
    ) -> None:
        def array(dims: Sequence[Dim]) -> str:
            return f"(const int64_t[]){{{', '.join(map(dim, dims or [0]))}}}"

        implementation, items = step.call.implementation, step.call.arguments.items
        with code.block(syntax.comment(implementation.name)):
            for place, access in enumerate((*step.operands, *step.results)):
                assert access.buffer
                dims, dtype = access.buffer.shape, access.dtype
                fields = [
                    f"(void *){pointer(access)}",
                    array(dims),
                    array([product(dims[axis + 1 :]) for axis in range(len(dims))]),
                    str(len(dims)),
                    f"{{WK_FAMILY_{_FAMILIES[dtype.kind]}, {8 * dtype.itemsize}}}",
                    str(int(place >= len(step.operands))),
                ]
                code.add(f"const wk_packed_tensor tensor{place} = {{{', '.join(fields)}}};")
            arguments = [
                "run",
                syntax.string(implementation.name),
                self._entries.get(implementation, "NULL"),
                _values(items),
                str(len(items)),
                f"(char *){pointer(step.message)}",
            ]
            code.add(f"WK_TRY(wk_call_operator({', '.join(arguments)}));")


def _values(items: Sequence[Any]) -> str:
    return f"(const wk_packed_value[]){{{', '.join(map(_value, items))}}}" if items else "NULL"


def _value(item: Any) -> str:
    match item:
        case Slot(place):
            return f"wk_pack_tensor(&tensor{place})"
        case bool():
            return f"wk_pack_bool({int(item)})"
        case int():
            return f"wk_pack_int({syntax.integer(item)})"
        case float():
            return f"wk_pack_float({spelling.literal(Literal.of(item, np.dtype(np.float64)))})"
        case str():
            return f"wk_pack_string({syntax.string(item)})"
        case tuple():
            fields = f"{_values(item)}, {len(item)}, WK_CONTAINER_TUPLE"
            return f"wk_pack_container(&(const wk_packed_container){{{fields}}})"
    return "wk_pack_null()"


def _linked_source(implementation: Implementation, entry: str) -> str:
    """The user's functions become static, so that two bundles can hold the same ones."""
    assert implementation.source is not None
    return f"""\
{syntax.comment(f"The custom operator {implementation.name}.")}
#include "model_packed.h"

#undef WK_PACKED_EXPORT
#ifdef __GNUC__
#define WK_PACKED_EXPORT static __attribute__((unused))
#else
#define WK_PACKED_EXPORT static
#endif

static int {implementation.symbol}(wk_packed_call *call);
int {entry}(wk_packed_call *call) {{ return {implementation.symbol}(call); }}

{_PACKED_INCLUDE.sub("", implementation.source).strip()}
"""
