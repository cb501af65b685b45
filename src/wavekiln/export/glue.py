"""The C between a bundle and a host, and the folder that holds both."""

from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from pathlib import Path

import numpy as np

from wavekiln.bundle import write_bundle
from wavekiln.bundle.naming import NEUTRAL_NAME, renamed
from wavekiln.codegen import syntax
from wavekiln.export.effect import Control, Effect, element_count

_C_TYPES = {"float32": "float", "float64": "double", "bool": "uint8_t"}


def glue_sources(
    effect: Effect, names: Iterable[str], strings: Mapping[str, str]
) -> dict[str, str]:
    """The files of c/ in `names`, with those that every format needs. `strings` become macros."""
    folder = files("wavekiln.export").joinpath("c")
    fixed = {x: folder.joinpath(x).read_text("utf-8") for x in ("model_effect.h", *names)}
    return fixed | {"model_settings.h": "\n".join(_settings(effect, strings)) + "\n"}


def write_folder(
    effect: Effect, folder: Path, glue: Mapping[str, str], products: Mapping[str, bytes]
) -> None:
    """The folder is a bundle too."""
    sources = {n: text.encode() for n, text in renamed(glue, NEUTRAL_NAME, effect.name).items()}
    write_bundle(effect.bundle, folder, effect.name, extras={**sources, **products})


def _settings(effect: Effect, strings: Mapping[str, str]) -> Iterator[str]:
    tensors = dict.fromkeys(control.tensor for control in effect.controls)
    fields = {tensor: f"knob{number}" for number, tensor in enumerate(tensors)}
    yield syntax.comment("What is particular to this effect: its names and its knobs.")
    for macro, text in strings.items():
        yield f"#define {macro} {syntax.string(text)}"
    yield f"#define WK_WEIGHTS_BYTES ((size_t){len(effect.bundle.weights)})"
    yield f"#define WK_CONTROLS {len(effect.controls)}"
    yield "\ntypedef struct {"
    for tensor, field in fields.items():
        kind = _C_TYPES.get(tensor.dtype, f"{tensor.dtype}_t")
        yield f"    {kind} {field}[{element_count(tensor)}];"
    yield "    char end;\n} wk_knobs;\n"
    yield syntax.function(
        "static wk_status wk_bind_knobs(model_t *instance, const wk_knobs *knobs)",
        [
            "wk_status status = WK_OK;",
            "(void)instance, (void)knobs;",
            *(
                f"if (!status) status = model_set_input(instance, {syntax.string(tensor.name)}, "
                f"knobs->{field}, NULL);"
                for tensor, field in fields.items()
            ),
            "return status;",
        ],
    )
    yield ""
    yield syntax.function(
        "static void wk_turn_knobs(wk_knobs *knobs, const float *const *controls)",
        [
            "(void)knobs, (void)controls;",
            *(
                f"knobs->{fields[x.tensor]}[{x.element}] = {_setting(x, f'controls[{number}]')};"
                for number, x in enumerate(effect.controls)
            ),
        ],
    )


def _setting(control: Control, port: str) -> str:
    knob = control.knob
    numbers = ", ".join(f"{float(np.float32(x))!r}f" for x in (knob.low, knob.high, knob.default))
    value = f"wk_setting({port}, {numbers})"
    return {"real": value, "switch": f"{value} > 0", "integer": f"wk_nearest({value})"}[
        control.kind
    ]
