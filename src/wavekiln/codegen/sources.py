"""The C files that are particular to one variant of a model."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wavekiln.codegen import syntax
from wavekiln.codegen.calls import CallWriter
from wavekiln.codegen.functions import Function, kernel_function
from wavekiln.codegen.prelude import prelude
from wavekiln.codegen.recurrences import (
    Recurrence,
    as_recurrence,
    for_single_pass,
    is_single_pass,
    vector_terms,
)
from wavekiln.codegen.routines import Call, Routine, share_routines
from wavekiln.codegen.sorting import sort_functions
from wavekiln.codegen.tables import Needs, Tables
from wavekiln.codegen.targets import Target
from wavekiln.ir.interface import Entry
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.steps import Kernel, Loop, Program, SortRows, Step, all_steps
from wavekiln.schedule.stages import Schedule
from wavekiln.symbolic import symbols_in

CHARACTERS_PER_FILE = 40_000  # Several files compile side by side.
LONGEST_KERNEL_NAME = 200


@dataclass(frozen=True)
class Sources:
    files: dict[str, str]
    program: str  # This is the symbol of its `wk_program`.
    digest: bytes  # It covers all the code that reads weights.
    needs: Needs
    kernel_names: list[str]  # Each kernel step has one.


class _Functions:
    """The C functions that a program's kernels become, and their names."""

    def __init__(self, steps: Sequence[Step], target: Target, tag: str, is_profiled: bool) -> None:
        # A profile times each kernel, so it needs them apart.
        self.recurrences = {} if is_profiled else _recurrences(steps, target, tag)
        owners = {id(x): name for loop, (name, _) in self.recurrences.items() for x in loop.body}
        self.kernels = [step for step in all_steps(steps) if isinstance(step, Kernel)]
        called = [kernel for kernel in self.kernels if id(kernel) not in owners]
        if is_single_pass(steps, target.machine):
            self.calls = share_routines(for_single_pass(x, target.machine) for x in called)
            inlined = {call.routine for call in self.calls}
        else:
            self.calls = share_routines(called)
            inlined = _inlined_routines(steps, called, self.calls, target.machine)
        self.names = {
            routine: f"kernel{number}" if routine in inlined else f"model_wk_{tag}kernel{number}"
            for number, routine in enumerate(dict.fromkeys(call.routine for call in self.calls))
        }
        owners |= {id(x): self.names[y.routine] for x, y in zip(called, self.calls, strict=True)}
        self.kernel_names = [owners[id(x)].removeprefix("model_wk_") for x in self.kernels]

        self.inlined: list[str] = []
        shared = {}
        for routine, name in self.names.items():
            function = kernel_function(routine), routine.origins
            if routine in inlined:
                self.inlined.append(_definition(*function, name, "static inline WK_KERNEL"))
            else:
                shared[name] = function
        shared |= {name: (x.function, x.origins) for name, x in self.recurrences.values()}
        self.shared = [_definition(*x, name, "WK_SHARED_KERNEL") for name, x in shared.items()]
        self.prototypes = [
            f"WK_SHARED_KERNEL {function.signature(name)};"
            for name, (function, _) in shared.items()
        ]


def write_sources(
    entry: Entry,
    schedule: Schedule,
    target: Target,
    is_profiled: bool,
    tag: str = "",
    condition: str = "1",
) -> Sources:
    """`tag` sets a variant's files and symbols apart, and builds omit it unless `condition`."""
    steps = schedule.program.steps
    functions = _Functions(steps, target, tag, is_profiled)
    kernels, kernel_names = functions.kernels, functions.kernel_names
    open_dims = symbols_in(*(dim for port in entry.inputs for dim in port.shape))
    given = list(dict.fromkeys([*entry.given_symbols, *open_dims]))
    writer = CallWriter(
        schedule, functions.calls, functions.names, functions.recurrences, given, is_profiled
    )
    ends = [port.timing.delay + port.timing.length for port in entry.outputs if port.timing]
    ranks = [len(port.shape) if port.rank is None else port.rank for port in entry.outputs]
    sorted_types = dict.fromkeys(x.keys.dtype for x in all_steps(steps) if isinstance(x, SortRows))
    main = [
        *functions.inlined,
        *map(sort_functions, sorted_types),
        *writer.custom.declarations(),
        *writer.functions(ranks, ends),
    ]
    code = "\n".join(functions.shared + main)
    tables, program = Tables(entry, schedule.memory, writer.size_slots), f"model_wk_{tag}program"
    main += tables.definitions(
        program, list(map(_profile_name, kernel_names, kernels)) if is_profiled else None
    )

    header = [
        syntax.comment(f"The {target.name} vector layer, and the kernels that are built on it."),
        '#include "model_program.h"',
        prelude(target, code),
        "#define WK_SHARED_KERNEL WK_PRIVATE WK_KERNEL",
        "\n".join(functions.prototypes),
    ]
    bodies = {f"kernels{number}": group for number, group in enumerate(_groups(functions.shared))}
    include = f'#include "model_{tag}kernels.h"'
    files = {
        f"model_{tag}{name}.c": _guarded(condition, [include, *body])
        for name, body in {"program": main, **bodies}.items()
    }
    custom_files, aliases = _tagged_operators(writer.custom.files(), tag)
    files |= custom_files | {f"model_{tag}kernels.h": c_file([*header, aliases])}
    digest = hashlib.sha256(code.encode()).digest()
    return Sources(files, program, digest, tables.needs(len(kernels)), kernel_names)


def format_loops(program: Program, target: Target) -> str:
    """The functions of a tiled program, without the code that calls them."""
    functions = _Functions(program.steps, target, "", is_profiled=False)
    return "\n\n".join(functions.shared + functions.inlined)


def _profile_name(function: str, kernel: Kernel) -> str:
    return f"{function}: {', '.join(kernel.origins)}".removesuffix(": ")[:LONGEST_KERNEL_NAME]


def _guarded(condition: str, sections: Sequence[str]) -> str:
    if condition == "1":
        return c_file(sections)
    # C forbids an empty file.
    return c_file(['#include "model_program.h"', f"#if {condition}", *sections, "#endif"])


def _tagged_operators(files: Mapping[str, str], tag: str) -> tuple[dict[str, str], str]:
    """The files of custom operators, and the macros that give their entries the tag."""
    tagged, aliases = {}, ""
    for name, text in files.items():
        if tag and name.endswith(".c"):
            stem = name.removeprefix("model_").removesuffix(".c")
            alias = f"#define model_wk_{stem} model_wk_{tag}{stem}\n"
            name, text, aliases = f"model_{tag}{stem}.c", alias + text, aliases + alias
        tagged[name] = text
    return tagged, aliases


def _inlined_routines(
    steps: Sequence[Step], kernels: list[Kernel], calls: list[Call], machine: Machine
) -> set[Routine]:
    """Finds the short routines that only loops call.

    In a long one, its neighbours' constants would push sums out of their registers. Mixed types
    stay apart too, as they share an arena.
    """
    loops = (step for step in all_steps(steps) if isinstance(step, Loop))
    looped = {id(step) for loop in loops for step in all_steps(loop.body)}
    routines = [call.routine for call in calls]
    outside = {
        routine
        for routine, kernel in zip(routines, kernels, strict=True)
        if id(kernel) not in looped or vector_terms(kernel) > machine.inlined_terms
    }
    return {
        x for x in routines if x not in outside and all(p.dtype == "float32" for p in x.pointers)
    }


def _definition(function: Function, origins: Sequence[str], name: str, qualifiers: str) -> str:
    text = function.definition(qualifiers, name)
    return f"{syntax.comment(', '.join(origins))}\n{text}" if origins else text


def _recurrences(
    steps: Sequence[Step], target: Target, tag: str
) -> dict[Loop, tuple[str, Recurrence]]:
    """Finds the loops that become one function, and names it. Equal code gets one name."""
    names: dict[str, str] = {}
    found = {}
    for loop in (step for step in all_steps(steps) if isinstance(step, Loop)):
        if recurrence := as_recurrence(loop, target.machine):
            text = recurrence.function.definition("", "")
            found[loop] = names.setdefault(text, f"model_wk_{tag}loop{len(names)}"), recurrence
    return found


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


def c_file(sections: Sequence[str]) -> str:
    return "\n\n".join(section.rstrip() for section in sections if section) + "\n"
