"""`wavekiln compile --format`: the flags and messages of plug-ins and pages."""

import enum
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wavekiln.cli import flag_syntax
from wavekiln.cli.model_flags import ModelFlags
from wavekiln.cli.opening import open_bundle
from wavekiln.cli.sound_flags import LevelFlags
from wavekiln.cli.spreading import spread_flags
from wavekiln.cli.text import say, warn
from wavekiln.errors import InputError

if TYPE_CHECKING:
    from wavekiln.export import Knob

KNOB = "NAME=LOW:HIGH:DEFAULT[:LABEL[:UNIT]]"


class Format(enum.StrEnum):
    BUNDLE = "bundle"
    CLAP = "clap"
    VST3 = "vst3"
    LV2 = "lv2"
    WEB = "web"


class System(enum.StrEnum):
    LINUX = "linux"
    WINDOWS = "windows"
    MACOS = "macos"


_HOST_FOLDERS = {
    "linux": "~/.{lower}",
    "windows": r"C:\Program Files\Common Files\{upper}",
    "macos": "~/Library/Audio/Plug-Ins/{upper}",
}

FormatFlag = Annotated[
    Format, typer.Option("--format", help="C sources, a built plug-in, or a web page.")
]


@dataclass(frozen=True)
class ExportFlags(LevelFlags):
    system: Annotated[
        System | None,
        typer.Option("--system", help="Where a plug-in will run; by default, on this machine."),
    ] = None
    title: Annotated[
        str | None,
        typer.Option(
            "--title", metavar="TEXT", help="What hosts call it; by default the file's name."
        ),
    ] = None
    knobs: Annotated[
        list[str] | None,
        typer.Option(
            "--knob",
            metavar="NAME=RANGE",
            help="A knob input's LOW:HIGH:DEFAULT[:LABEL[:UNIT]]; 0:1:0.5 by default.",
        ),
    ] = None

    @property
    def is_given(self) -> bool:
        return replace(self, knobs=self.knobs or None) != ExportFlags()


def export_command(command: Callable[..., None]) -> Callable[..., None]:
    """Spreads a command's `exporting` into one flag each."""
    return spread_flags(command, "exporting", ExportFlags)


def export(
    model: Path,
    flags: ModelFlags,
    exporting: ExportFlags,
    form: Format,
    path: Path,
    name: str,
    is_named: bool,
) -> None:
    from wavekiln.export import targets_for, write_clap, write_lv2, write_vst3, write_web
    from wavekiln.export.libraries import content_uri, named_uri
    from wavekiln.toolchain.systems import find_system

    _check_usage(exporting, form, path)
    files = [model, *(flags.then or ())]
    system = exporting.system.value if exporting.system else None
    levels, warnings = exporting.levels(), list[str]()
    options: dict[str, Any] = {
        "title": exporting.title or " + ".join(x.stem for x in files),
        "knobs": flag_syntax.parse_each("--knob", KNOB, exporting.knobs, _knob),
    }
    if not flags.targets and not model.is_dir():
        flags = replace(flags, targets=["wasm"] if form is Format.WEB else targets_for(system))
    bundle = open_bundle(model, flags)
    source, sizes = flags.source(model), flags.sizes or [flags.active_size]
    options["gains"] = {x: levels.gains(source, warnings.append, size=x) for x in sizes}
    for warning in dict.fromkeys(warnings):
        warn(warning)
    if form is Format.WEB:
        effect = write_web(bundle, path, name, **options)
        say(f"Wrote the page to {path}. To try it, run:")
        say(f"python -m http.server --bind 127.0.0.1 --directory {shlex.quote(str(path))}")
    else:
        content = bundle.weights if model.is_dir() else b"".join(x.read_bytes() for x in files)
        uri = named_uri(name) if is_named else content_uri(name, content)
        write = {Format.CLAP: write_clap, Format.VST3: write_vst3, Format.LV2: write_lv2}[form]
        effect = write(bundle, path, name, uri=uri, system=system, **options)
        folder = _HOST_FOLDERS[find_system(system).name].format(lower=form, upper=form.upper())
        say(f"Wrote the plug-in {uri} for {', '.join(bundle.manifest.targets)} to {path}.")
        say(f"Hosts find it once it is in {folder}.")
    if not effect.sample_rate:
        say("The model's rate is unknown, so it runs at any. Give --sample-rate if it has one.")
    elif form is not Format.WEB:
        say(f"It runs at {effect.sample_rate} Hz, and resamples in a host at another rate.")


def _check_usage(exporting: ExportFlags, form: Format, path: Path) -> None:
    """Wrong usage should not wait for a compile."""
    from wavekiln.export.workstations import check_path

    if form is Format.BUNDLE:
        raise typer.BadParameter(
            "--knob, --title, --system and the levels go with --format clap, vst3, lv2 or web"
        )
    if form is Format.WEB and exporting.system:
        raise typer.BadParameter("a page runs on every system", param_hint="--system")
    if form in (Format.CLAP, Format.VST3):
        try:
            check_path(path, form)
        except InputError as error:
            raise typer.BadParameter(str(error), param_hint="-o") from None


def _knob(text: str) -> "tuple[str, Knob]":
    from wavekiln.export import Knob

    number = "([^:=]+)"
    if not (
        match := re.fullmatch(
            rf"(.*?)={number}:{number}:{number}(?::([^:]*)(?::(.*))?)?", text, re.S
        )
    ):
        raise ValueError(text)
    name, low, high, default, label, unit = match.groups("")
    return name, Knob(float(low), float(high), float(default), label, unit)
