"""`wavekiln compile`."""

import re
import unicodedata
import zlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wavekiln.cli import units
from wavekiln.cli.arguments import ModelFile
from wavekiln.cli.exporting import ExportFlags, Format, FormatFlag, export, export_command
from wavekiln.cli.model_flags import ModelFlags, model_command
from wavekiln.cli.opening import open_bundle, require_source
from wavekiln.cli.progress import progress_bar
from wavekiln.cli.text import say
from wavekiln.errors import InputError

if TYPE_CHECKING:
    from wavekiln.bundle import Bundle

LONGEST_DEFAULT_NAME = 48
# A header of the same name would hide C's own from everything that links the bundle.
C_HEADERS = re.compile(
    "assert|complex|ctype|errno|features|fenv|float|inttypes|limits|locale|math|memory|setjmp"
    "|signal|std(arg|bool|def|int|io|lib)|strings?|threads|time"
)


@model_command
@export_command
def compile(
    model: ModelFile,
    flags: ModelFlags,
    exporting: ExportFlags,
    folder: Annotated[
        Path,
        typer.Option(
            "-o", metavar="PATH", readable=False, help="A folder, or a plug-in's own path."
        ),
    ],
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="Starts its files and C symbols; by default the model's."
        ),
    ] = None,
    embed: Annotated[
        bool, typer.Option("--embed", help="Also write the weights as a C array.")
    ] = False,
    profile: Annotated[
        bool, typer.Option("--profile", help="Let the host time each kernel.")
    ] = False,
    code_size: Annotated[
        bool | None,
        typer.Option(
            "--code-size/--no-code-size",
            help="Build the code to measure it; on for Cortex-M where ziglang is installed.",
            show_default=False,
        ),
    ] = None,
    form: FormatFlag = Format.BUNDLE,
) -> None:
    """Write a model as C source and a weights file.

    Needs no C compiler, unless --format asks for a plug-in or a page.
    """
    from wavekiln.bundle import write_bundle
    from wavekiln.bundle.naming import check_name
    from wavekiln.compiler.driver import make_bundle

    is_named, name = name is not None, default_name(model) if name is None else name
    try:
        check_name(name)
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint="--name") from None
    if form is not Format.BUNDLE or exporting.is_given:
        if embed or profile or code_size:
            raise typer.BadParameter("--embed, --profile and --code-size are for a plain bundle")
        export(model, flags, exporting, form, folder, name, is_named)
        return
    if model.is_dir() and (profile or code_size):
        require_source(model, "--profile" if profile else "--code-size")
    if model.is_dir():
        bundle = open_bundle(model, flags)
    else:
        options = replace(flags.options(), is_profiled=profile, code_size=code_size)
        with progress_bar() as progress:
            bundle = make_bundle(flags.source(model), options, progress)
    write_bundle(bundle, folder, name, embed)
    _say_what_was_written(bundle, folder, name, embed)


def _say_what_was_written(bundle: "Bundle", folder: Path, name: str, is_embedded: bool) -> None:
    manifest, report = bundle.manifest, bundle.manifest.report
    variants = f", with {len(manifest.variants)} variants," if manifest.variants else ""
    say(f"Wrote the bundle {name} for {', '.join(manifest.targets)}{variants} to {folder}.")
    weights = units.size(len(bundle.weights))
    if is_embedded:
        say(f"Include {name}.h and {name}_weights.h ({weights}), and build the .c files.")
    else:
        say(f"Include {name}.h, build the .c files and load {name}.weights ({weights}).")
    more = ", and an allocation hook for its open sizes" if report.needs_allocation else ""
    say(f"An instance needs {units.size(report.instance_bytes)}{more}.")
    if report.code_bytes is not None:
        say(
            f"Flash: {report.code_bytes + len(bundle.weights):,} bytes, of which "
            f"{report.code_bytes:,} are code from {report.code_compiler}. "
            f"RAM: {report.instance_bytes:,} bytes, and the stack."
        )


def default_name(model: Path) -> str:
    """The file's stem as a C identifier, and a checksum of the stem if that loses characters."""
    from wavekiln.bundle.naming import NEUTRAL_NAME, check_name

    stem = unicodedata.normalize("NFKD", model.stem)
    words = re.findall(
        "[a-z0-9]+", "".join(x for x in stem if not unicodedata.combining(x)).lower()
    )
    name = "_".join(words)[:LONGEST_DEFAULT_NAME].rstrip("_") or NEUTRAL_NAME
    if name != re.sub("[ _-]", "_", stem.lower()):
        name += f"_{zlib.crc32(stem.encode(errors='surrogatepass')):08x}"
    try:
        check_name(name)
    except InputError:
        return f"{NEUTRAL_NAME}_{name}"
    return f"{NEUTRAL_NAME}_{name}" if C_HEADERS.fullmatch(name) else name
