"""Puts the player together: its fixed C, the bundles' runtime, and the generated code."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from wavekiln.bundle.folder import cmake_lists
from wavekiln.bundle.naming import NEUTRAL_NAME, check_name, renamed
from wavekiln.bundle.ownership import CMAKE_LISTS, PLAYER_KEY, write_with_manifest
from wavekiln.codegen import syntax
from wavekiln.codegen.prelude import prelude
from wavekiln.codegen.processors import build_condition
from wavekiln.codegen.sources import c_file
from wavekiln.codegen.tables import braced
from wavekiln.codegen.targets import TARGETS, Target, find_target
from wavekiln.codegen.variants import support_check, target_detection
from wavekiln.compiler.driver import Progress, ignore_progress
from wavekiln.compiler.options import Options, checked_options
from wavekiln.errors import InputError
from wavekiln.frontends.documents import limits
from wavekiln.frontends.nam.activations import DEFAULT_SLOPE
from wavekiln.frontends.nam.envelope import NEWEST_VERSION, OLDEST_VERSION, UNKNOWN_RATE
from wavekiln.ir.printer import format_graph
from wavekiln.player import kernels
from wavekiln.player.architectures import c_array, compiled_files, import_outline
from wavekiln.player.outlines import Outline, common_outlines, outlines_in, weight_count
from wavekiln.player.recipes import Action

PLAYER_NAME = "player"
# The other targets of these processors differ only in their integer instructions.
USUAL_TARGETS = ("avx512", "avx2", "neon", "portable")
# Python's JSON reader has these limits of its own.
JSON_DEPTH, INTEGER_DIGITS = 1000, 4300

_RUNTIME = ("interface.h", "program.h", "floats.h", "denormals.h", "processor.h")
_STREAMING = ("stream.c", "history.c")


def write_player(
    folder: str | os.PathLike[str],
    name: str = PLAYER_NAME,
    *,
    captures: Iterable[str | os.PathLike[str]] = (),
    targets: Sequence[str] = USUAL_TARGETS,
    common: bool = True,
    block: int | None = None,
    progress: Progress | None = None,
) -> list[str]:
    """Writes the library, and returns the names of the architectures that have their own code.

    These are the architectures of `captures`, and the common ones unless `common` is false.
    Their code is made for calls of `block` frames.
    """
    check_name(name)
    chosen = _chosen_targets(targets)
    options = checked_options(block=block)
    wanted = list(common_outlines().items()) if common else []
    wanted += [(Path(x).name, outline) for x in captures for outline in outlines_in(Path(x))]
    sources, names = _sources(wanted, chosen, options, progress or ignore_progress)
    sources = _with_name(sources, name)
    document = {
        PLAYER_KEY: 1,
        "targets": [target.name for target in chosen],
        "architectures": names,
        "sources": sorted(sources),
    }
    texts = sources | {CMAKE_LISTS: cmake_lists(name, sorted(sources), has_threads=False)}
    write_with_manifest(Path(folder), name, document, {x: y.encode() for x, y in texts.items()})
    return names


def _sources(
    wanted: Sequence[tuple[str, Outline]],
    targets: Sequence[Target],
    options: Options,
    report: Progress,
) -> tuple[dict[str, str], list[str]]:
    """The files under their neutral names, and the names of the distinct architectures."""
    runtime = files("wavekiln.runtime").joinpath("bundle")
    paths = [runtime.joinpath(f"model_{x}") for x in _RUNTIME + _STREAMING]
    paths += files("wavekiln.player").joinpath("c").iterdir()
    sources = {path.name: path.read_text("utf-8") for path in paths}
    distinct: dict[str, tuple[str, Outline]] = {}
    for done, (name, outline) in enumerate(wanted):
        report(f"generating C for {name}", done / len(wanted))
        network = import_outline(outline)
        if (graph := format_graph(network.graph)) in distinct:
            continue
        for target in targets:
            tag, own = _tag(len(distinct), target), replace(options, target=target)
            sources |= compiled_files(network, weight_count(outline), own, tag)
        distinct[graph] = name, outline
    for target in targets:
        general = kernels.kernel_set(target, f"player_wk_{_tag('general', target)}")
        guarded = ['#include "player_engine.h"', f"#if {build_condition(target)}", *general]
        sources[f"player_{_tag('general', target)}.c"] = c_file([*guarded, "#endif"])
    sources |= {
        "player_status.h": _status_header(sources["model_interface.h"]),
        "player_constants.h": _constants_header(),
        "player_tables.c": c_file(list(_tables(list(distinct.values()), targets))),
    }
    return sources, [name for name, _ in distinct.values()]


def _chosen_targets(names: Sequence[str]) -> list[Target]:
    """Fastest first."""
    found = {x.name: x for x in map(find_target, [names] if isinstance(names, str) else names)}
    if not found:
        raise InputError("the player needs at least one target")
    return [found[name] for name in TARGETS if name in found]


def _tag(architecture: int | str, target: Target) -> str:
    stem = architecture if isinstance(architecture, str) else f"a{architecture}"
    return f"{stem}_{target.name.replace('-', '_')}"


def _status_header(interface: str) -> str:
    """The types that bundles share, so that a program can have both bundles and players."""
    start = interface.index("#ifndef WK_TYPES_1")
    types = interface[start : interface.index("#endif", start)]
    heading = syntax.comment("The statuses, among the types that all bundles and players share.")
    return c_file([heading, "#include <stddef.h>\n#include <stdint.h>", f"{types}#endif"])


def _constants_header() -> str:
    constants = {
        **{
            f"LIMIT_{name}": getattr(limits, name)
            for name in ("FILE_BYTES", "BRACKETS", "MODELS", "NESTING", "LAYERS", "WIDTH")
        },
        "LIMIT_LOOKBACK": limits.LOOKBACK,
        "LIMIT_HISTORY": limits.HISTORY,
        "LIMIT_JSON_DEPTH": JSON_DEPTH,
        "LIMIT_DIGITS": INTEGER_DIGITS,
        "LOWEST_RATE": limits.SAMPLE_RATES[0],
        "HIGHEST_RATE": limits.SAMPLE_RATES[1],
        "CUSTOMARY_RATE": limits.CUSTOMARY_RATE,
        "UNKNOWN_RATE": f"({UNKNOWN_RATE})",
        "OLDEST_MINOR_VERSION": OLDEST_VERSION[1],
        "NEWEST_MINOR_VERSION": NEWEST_VERSION[1],
        "MOST_DECIBELS": limits.MOST_DECIBELS,
        "DEFAULT_SLOPE": DEFAULT_SLOPE,
        "BLOCK": kernels.BLOCK,
        "MOST_ROWS": kernels.MOST_ROWS,
        "MOST_LSTM_VECTORS": kernels.MOST_LSTM_VECTORS,
        "GATES": len(kernels.GATES),
        "PLAIN_ACTIVATIONS": ", ".join(map(syntax.string, kernels.PLAIN_ACTIVATIONS)),
        "PLAIN_ACTIVATION_COUNT": len(kernels.PLAIN_ACTIVATIONS),
    }
    pointwise = [f"KERNEL_{name.upper()}" for name in (*kernels.POINTWISE, "count")]
    return c_file([
        syntax.comment("What the fixed C and its generator must agree on."),
        "\n".join(f"#define {name} {value}" for name, value in constants.items()),
        f"enum {braced(pointwise)};",
        f"enum {braced([f'RECIPE_{action.name}' for action in Action])};",
    ])  # fmt: skip


def _tables(outlines: Sequence[tuple[str, Outline]], targets: Sequence[Target]) -> Iterator[str]:
    yield '#include "player_engine.h"'
    rows = []
    for number, (name, outline) in enumerate(outlines):
        text = json.dumps(outline, separators=(",", ":")).encode()
        array = c_array(f"static const unsigned char outline{number}", text)
        yield f"{syntax.comment(name)}\n{array}"
        rows.append(braced([f"outline{number}", len(text), weight_count(outline)]))
    yield c_array("const outline player_wk_outlines", [*rows, "{NULL, 0, 0}"])

    yield from target_detection(targets)
    rows = []
    for target in targets:
        guard, general = f"#if {build_condition(target)}", f"player_wk_{_tag('general', target)}"
        codes = [f"player_wk_{_tag(number, target)}" for number in range(len(outlines))]
        listed = _tag("codes", target)
        yield "\n".join([
            guard,
            f"WK_PRIVATE extern const kernel_set {general};",
            *(f"WK_PRIVATE extern const compiled_code {code};" for code in codes),
            c_array(f"static const compiled_code *const {listed}", [*(f"&{x}" for x in codes), 0]),
            "#endif",
        ])  # fmt: skip
        row = braced([syntax.string(target.name), support_check(target), f"&{general}", listed])
        rows += [guard, f"    {row},", "#endif"]
    yield "\n".join(["const target player_wk_targets[] = {", *rows, "    {0, 0, 0, 0}", "};"])

    maths = "\n".join(
        f"double player_wk_{name}(double x) {{ return f64_{name}(x); }}" for name in ("sqrt", "cos")
    )
    yield from (prelude(TARGETS["portable"], maths), maths)


def _with_name(sources: Mapping[str, str], name: str) -> dict[str, str]:
    """The runtime becomes a part of the player first, and then the whole gets the name."""
    core = f"{PLAYER_NAME}_core"
    pattern = re.compile(
        rf'(?<=#include "){PLAYER_NAME}(?=[_.])|/\*.*?\*/|\b{PLAYER_NAME}(?=_)'
        rf"|\b{PLAYER_NAME.upper()}(?=_)",
        re.DOTALL,
    )
    names = {PLAYER_NAME: name, PLAYER_NAME.upper(): name.upper()}
    result = {}
    for file, text in sources.items():
        (own,) = renamed({file: text}, NEUTRAL_NAME, core).values()
        stem = re.sub(f"^{NEUTRAL_NAME}", core, file).removeprefix(PLAYER_NAME)
        result[name + stem] = pattern.sub(lambda match: names.get(match[0], match[0]), own)
    return result
