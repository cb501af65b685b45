"""Compiles one architecture for one target, to the same code as its own bundle has."""

import textwrap
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from wavekiln.codegen.processors import build_condition
from wavekiln.codegen.sources import c_file, write_sources
from wavekiln.codegen.tables import struct_lines
from wavekiln.codegen.targets import Target
from wavekiln.compiler.jobs import Job, pooled_parameters
from wavekiln.compiler.limits import check_memory
from wavekiln.compiler.options import Options
from wavekiln.compiler.recipe import WeightPool
from wavekiln.compiler.stages import schedule_network
from wavekiln.errors import UnsupportedError
from wavekiln.frontends.documents.fields import Field
from wavekiln.frontends.nam import import_nam
from wavekiln.ir import Network
from wavekiln.player.outlines import Outline, numbered, weight_count
from wavekiln.player.recipes import translate

MOST_WEIGHTS = 1 << 24  # Up to here, a float32 holds each weight's place exactly.


def import_outline(outline: Outline) -> Network:
    if weight_count(outline) > MOST_WEIGHTS:
        raise UnsupportedError(
            f"only captures of up to {MOST_WEIGHTS:,} weights get their own code"
        )
    return import_nam(Field(numbered(outline)))


def compiled_files(network: Network, weights: int, options: Options, tag: str) -> dict[str, str]:
    """The files that define `player_wk_<tag>`, a `compiled_code`."""
    job, target = Job.of(network, replace(options, sparse=False)), options.target
    parameters, numbers = pooled_parameters([job])
    entry, scheduled = schedule_network(*job)
    check_memory(entry.graph, scheduled)
    pool = WeightPool(numbers)
    offsets = {x: pool.offset(x.weight) for x in scheduled.memory.weights if x.weight}
    scheduled = replace(scheduled, memory=replace(scheduled.memory, weights=offsets))
    sources = write_sources(entry, scheduled, target, False, f"{tag}_")
    places = [x.array.astype(np.int64) for x in parameters]
    recipe = translate(pool.recipe(b""), places, weights)

    fields = {
        "program": f"&{sources.program}",
        "memory_bytes": sources.needs.memory_bytes,
        "arena_bytes": sources.needs.arena_bytes,
        "weights_bytes": pool.size,
        "recipe": "recipe",
        "constants": "constants",
        "value_count": recipe.value_count,
    }
    tables = [
        '#include "player_engine.h"',
        f"#if {build_condition(target)}",
        f"WK_PRIVATE extern const wk_program {sources.program};",
        c_array("static const int32_t recipe", recipe.words),
        c_array("static const double constants", [x.hex() for x in recipe.constants] or [0]),
        struct_lines(f"WK_PRIVATE const compiled_code player_wk_{tag}", fields),
        "#endif",
    ]
    return {
        f"player_{tag}.c": _as_one_file(sources.files, target),
        f"player_{tag}_recipe.c": c_file(tables),
    }


def c_array(declaration: str, items: Iterable[object]) -> str:
    indent = " " * 4
    text = ", ".join(map(str, items))
    lines = textwrap.fill(
        text, 120, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
    return f"{declaration}[] = {{\n{lines}\n}};"


def _as_one_file(files: dict[str, str], target: Target) -> str:
    """A player has dozens of programs, and reading the intrinsics takes long in each file."""
    (header,) = (name for name in files if name.endswith(".h"))
    bodies = [
        x.replace(f'#include "{header}"\n', "") for name, x in files.items() if name != header
    ]
    guard = f"#if {build_condition(target)}"
    return c_file(['#include "model_program.h"', guard, files[header], *bodies, "#endif"])
