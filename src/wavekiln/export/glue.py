"""The C between a bundle and a host, and the folder that holds both."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from pathlib import Path

import numpy as np

from wavekiln.bundle import Bundle, write_bundle
from wavekiln.bundle.naming import NEUTRAL_NAME, renamed
from wavekiln.codegen import syntax
from wavekiln.codegen.processors import processor_checks
from wavekiln.codegen.targets import find_target
from wavekiln.export.effect import Effect, Parameter, element_count
from wavekiln.operators.rates import FILTER_RADIUS, lowpass

_C_TYPES = {"float32": "float", "float64": "double", "bool": "uint8_t"}
_CORE = tuple(f"model_{x}.h" for x in ("effect", "memory", "parameters", "resampler", "voice"))
_FILTER_DENSITY = 32  # entries per frame; a cubic through them is as exact as float32
_ENDLESS = 2**32 - 1


def glue_sources(effect: Effect, names: Iterable[str], macros: Mapping[str, str]) -> dict[str, str]:
    """The files of c/ in `names`, with those that every format needs."""
    folder = files("wavekiln.export").joinpath("c")
    sources = {x: folder.joinpath(x).read_text("utf-8") for x in (*_CORE, *names)}
    if "model_floats.h" not in effect.bundle.sources:
        sources["model_floats.h"] = _runtime_header("model_floats.h")
    return sources | {
        "model_settings.h": "\n".join(_settings(effect, macros)) + "\n",
        "model_lowpass.h": _lowpass_table(),
        "model_support.h": _processor_check(effect.bundle),
    }


def write_folder(
    effect: Effect, folder: Path, glue: Mapping[str, str], products: Mapping[str, bytes]
) -> None:
    """The folder is a bundle too."""
    sources = {n: text.encode() for n, text in renamed(glue, NEUTRAL_NAME, effect.name).items()}
    write_bundle(effect.bundle, folder, effect.name, extras={**sources, **products})


def _settings(effect: Effect, macros: Mapping[str, str]) -> Iterator[str]:
    field = effect.bundle.manifest.receptive_field
    has_steps = len(effect.sizes) > 1 or any(x.kind != "real" for x in effect.controls)
    defined = {
        **macros,
        "WK_WEIGHTS_FILE": syntax.string(f"{effect.name}.weights"),
        "WK_WEIGHTS_BYTES": f"((size_t){len(effect.bundle.weights)})",
        "WK_RECEPTIVE_FIELD": f"{_ENDLESS if field is None or field >= 2**31 else field}u",
        "WK_CONTROLS": len(effect.controls),
        "WK_PARAMETERS": len(effect.parameters),
        "WK_SIZES": len(effect.sizes),
        "WK_VOICES": 2 if has_steps else 1,
    }
    yield syntax.comment("What is particular to this effect: its names, sizes and knobs.")
    yield from (f"#define {macro} {value}" for macro, value in defined.items())
    yield "\nstatic const wk_parameter WK_PARAMETER[] = {"
    for identity, x in zip(_identities(effect.parameters), effect.parameters, strict=True):
        names = f"{syntax.string(x.label)}, {syntax.string(x.knob.unit)}"
        numbers = _floats([x.knob.low, x.knob.high, x.knob.default])
        yield f"    {{{identity}, {names}, WK_{x.kind.upper()}, {numbers}}},"
    yield "};\n\nstatic const wk_size WK_SIZE_OF[] = {"
    for size in effect.sizes:
        gains = (10 ** (size.gains.input / 20), 10 ** (size.gains.output / 20))
        yield f"    {{{syntax.string(size.label)}, {_floats([size.value, *gains])}}},"
    yield "};\n"
    yield from _knob_functions(effect)


def _identities(parameters: Iterable[Parameter]) -> list[int]:
    """Saved projects hold these, so they must never change. VST3 keeps the top bit for hosts."""
    taken: list[int] = []
    for parameter in parameters:
        identity = zlib.crc32(parameter.key.encode(errors="surrogatepass")) % 2**31
        while identity in taken:
            identity = (identity + 1) % 2**31
        taken.append(identity)
    return taken


def _knob_functions(effect: Effect) -> Iterator[str]:
    tensors = dict.fromkeys(control.tensor for control in effect.controls)
    fields = {tensor: f"knob{number}" for number, tensor in enumerate(tensors)}
    yield "typedef struct {"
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
        "static void wk_turn_knobs(wk_knobs *knobs, const float *values)",
        [
            "(void)knobs, (void)values;",
            *(
                f"knobs->{fields[x.tensor]}[{x.element}] = values[{number}];"
                for number, x in enumerate(effect.controls)
            ),
        ],
    )


def _lowpass_table() -> str:
    weights = lowpass(np.arange(-1, FILTER_RADIUS * _FILTER_DENSITY + 2) / _FILTER_DENSITY)
    rows = ",\n    ".join(_floats(weights[at : at + 6]) for at in range(0, len(weights), 6))
    return f"""/* The filter of `wk.ops.resample`, from one entry before its centre. */
enum {{ WK_FILTER_RADIUS = {FILTER_RADIUS} }}; /* in frames of the lower rate */
enum {{ WK_FILTER_DENSITY = {_FILTER_DENSITY} }}; /* entries per frame */

static const float WK_LOWPASS[] = {{
    {rows}
}};
"""


def _processor_check(bundle: Bundle) -> str:
    """A bundle with one target trusts its user, but a plug-in must not kill an older host."""
    checks = (
        [] if bundle.manifest.targets[1:] else processor_checks(find_target(bundle.manifest.target))
    )
    header = _runtime_header("model_processor.h") if checks else ""
    return f"{header}\n#define WK_IS_SUPPORTED ({' && '.join(checks) or 1})\n"


def _runtime_header(name: str) -> str:
    return files("wavekiln.runtime").joinpath(f"bundle/{name}").read_text("utf-8")


def _floats(numbers: Iterable[float]) -> str:
    return ", ".join(f"{np.float32(x)!s}f" for x in numbers)
