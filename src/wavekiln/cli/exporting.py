"""`wavekiln compile --format`: the flags and messages of plug-ins and pages."""

import enum
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from wavekiln.cli import flag_syntax
from wavekiln.cli.model_flags import ModelFlags
from wavekiln.cli.opening import open_bundle
from wavekiln.cli.text import say

KNOB = "NAME=LOW:HIGH:DEFAULT"


class Format(enum.StrEnum):
    BUNDLE = "bundle"
    LV2 = "lv2"
    WEB = "web"


FormatFlag = Annotated[
    Format, typer.Option("--format", help="C sources, a built LV2 plug-in, or a web page.")
]
KnobFlags = Annotated[
    list[str] | None,
    typer.Option("--knob", metavar=KNOB, help="The range of a knob input; 0:1:0.5 by default."),
]


def export(
    model: Path,
    flags: ModelFlags,
    folder: Path,
    name: str,
    is_named: bool,
    form: Format,
    knobs: list[str] | None,
) -> None:
    from wavekiln.codegen.targets import own_architecture_targets
    from wavekiln.export import Knob, write_lv2, write_web
    from wavekiln.export.lv2 import content_uri, named_uri

    if form is Format.BUNDLE:
        raise typer.BadParameter("it goes with --format lv2 or web", param_hint="--knob")
    ranges = flag_syntax.parse_each("--knob", KNOB, knobs, _knob)
    settings = {tensor: Knob(*numbers) for tensor, numbers in ranges.items()}
    if not flags.targets and not model.is_dir():
        flags = replace(
            flags, targets=["wasm"] if form is Format.WEB else own_architecture_targets()
        )
    bundle = open_bundle(model, flags)
    if form is Format.LV2:
        files = (model, *(flags.then or ()))
        content = bundle.weights if model.is_dir() else b"".join(x.read_bytes() for x in files)
        uri = named_uri(name) if is_named else content_uri(name, content)
        effect = write_lv2(bundle, folder, name, title=model.stem, knobs=settings, uri=uri)
        say(f"Wrote the plug-in {uri} for {', '.join(bundle.manifest.targets)} to {folder}.")
        say("Hosts find it once that folder is in ~/.lv2, or in another folder of LV2_PATH.")
    else:
        effect = write_web(bundle, folder, name, title=model.stem, knobs=settings)
        say(f"Wrote the page to {folder}. To try it, run:")
        say(f"python -m http.server --bind 127.0.0.1 --directory {shlex.quote(str(folder))}")
    if not effect.sample_rate:
        say("The model's rate is unknown, so it runs at any. Give --sample-rate if it has one.")
    elif form is Format.LV2:
        say(f"It runs at {effect.sample_rate} Hz, and resamples in a host at another rate.")


def _knob(text: str) -> tuple[str, tuple[float, float, float]]:
    name, _, numbers = text.rpartition("=")
    low, high, default = map(float, numbers.split(":"))
    return name, (low, high, default)
