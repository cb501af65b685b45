"""The C files that are particular to one model."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from wavekiln.codegen import syntax
from wavekiln.codegen.calls import CallWriter
from wavekiln.codegen.kernels import kernel_body, signature
from wavekiln.codegen.prelude import prelude
from wavekiln.codegen.routines import Call, Routine, share_routines
from wavekiln.codegen.sorting import sort_functions
from wavekiln.codegen.tables import Tables
from wavekiln.codegen.targets import Target
from wavekiln.ir.interface import Entry
from wavekiln.schedule.stages import Schedule
from wavekiln.schedule.steps import Kernel, Loop, SortRows, Step, all_steps
from wavekiln.symbolic import symbols_in

CHARACTERS_PER_FILE = 40_000  # several files compile side by side
_INCLUDE = '#include "model_kernels.h"'


@dataclass(frozen=True)
class Sources:
    files: dict[str, str]
    architecture: bytes  # weights suit this code if they carry the same
    instance_bytes: int
    kernel_names: list[str]  # one per kernel step


def write_sources(entry: Entry, schedule: Schedule, target: Target, is_profiled: bool) -> Sources:
    steps = schedule.program.steps
    kernels = [step for step in all_steps(steps) if isinstance(step, Kernel)]
    calls = share_routines(kernels)
    inlined = _inlined_routines(steps, kernels, calls)
    names = {
        routine: f"kernel{number}" if routine in inlined else f"model_wk_kernel{number}"
        for number, routine in enumerate(dict.fromkeys(call.routine for call in calls))
    }
    shared = [routine for routine in names if routine not in inlined]
    prototypes = [f"WK_SHARED_KERNEL {signature(x, names[x])};" for x in shared]
    definitions = [_definition(x, names[x], "WK_SHARED_KERNEL") for x in shared]

    open_dims = symbols_in(*(dim for port in entry.inputs for dim in port.shape))
    given = list(dict.fromkeys([*entry.given_symbols, *open_dims]))
    writer = CallWriter(schedule, calls, names, given, is_profiled)
    ends = [port.timing.delay + port.timing.length for port in entry.outputs if port.timing]
    sorted_types = dict.fromkeys(x.keys.dtype for x in all_steps(steps) if isinstance(x, SortRows))
    main = [
        *(_definition(x, names[x], "static inline WK_KERNEL") for x in names if x in inlined),
        *map(sort_functions, sorted_types),
        *writer.custom.declarations(),
        *writer.functions(ends),
    ]
    code = "\n".join(definitions + main)
    architecture = hashlib.sha256(code.encode()).digest()[:16]
    tables = Tables(entry, schedule.memory, writer.size_slots)
    main += tables.definitions(architecture, schedule.memory.weight_bytes)

    header = [
        syntax.comment(f"The {target.name} vector layer, and the kernels that are built on it."),
        '#include "model_program.h"',
        prelude(target, code),
        "#define WK_SHARED_KERNEL WK_PRIVATE WK_KERNEL",
        "\n".join(prototypes),
    ]
    files = {"model_kernels.h": _file(header), "model_program.c": _file([_INCLUDE, *main])}
    files |= writer.custom.files()
    for number, group in enumerate(_groups(definitions)):
        files[f"model_kernels{number}.c"] = _file([_INCLUDE, *group])
    return Sources(files, architecture, tables.instance_bytes, [names[x.routine] for x in calls])


def _inlined_routines(
    steps: Sequence[Step], kernels: list[Kernel], calls: list[Call]
) -> set[Routine]:
    """Those in loops, where a call would cost. Mixed types stay apart, as they share an arena."""
    loops = (step for step in all_steps(steps) if isinstance(step, Loop))
    looped = {id(step) for loop in loops for step in all_steps(loop.body)}
    routines = [call.routine for call in calls]
    outside = {
        routine
        for routine, kernel in zip(routines, kernels, strict=True)
        if id(kernel) not in looped
    }
    return {
        x for x in routines if x not in outside and all(p.dtype == "float32" for p in x.pointers)
    }


def _definition(routine: Routine, name: str, qualifiers: str) -> str:
    function = syntax.function(f"{qualifiers} {signature(routine, name)}", kernel_body(routine))
    return (
        f"{syntax.comment(', '.join(routine.origins))}\n{function}" if routine.origins else function
    )


def _groups(definitions: Sequence[str]) -> list[list[str]]:
    """Files of about equal length."""
    groups: list[list[str]] = [
        [] for _ in range(-(-sum(map(len, definitions)) // CHARACTERS_PER_FILE))
    ]
    lengths = [0] * len(groups)
    for definition in definitions:
        shortest = lengths.index(min(lengths))
        groups[shortest].append(definition)
        lengths[shortest] += len(definition)
    return [group for group in groups if group]


def _file(sections: Sequence[str]) -> str:
    return "\n\n".join(section.rstrip() for section in sections if section) + "\n"
