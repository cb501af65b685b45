"""`wavekiln compile`."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated

import typer

from wavekiln.cli import units
from wavekiln.cli.arguments import ModelFile
from wavekiln.cli.model_flags import ModelFlags, model_command
from wavekiln.cli.opening import open_bundle
from wavekiln.cli.text import say
from wavekiln.errors import InputError

LONGEST_DEFAULT_NAME = 48
# A header of the same name would hide C's own from everything that links the bundle.
C_HEADERS = re.compile(
    "assert|complex|ctype|errno|features|fenv|float|inttypes|limits|locale|math|memory|setjmp"
    "|signal|std(arg|bool|def|int|io|lib)|strings?|threads|time"
)


@model_command
def compile(
    model: ModelFile,
    flags: ModelFlags,
    folder: Annotated[
        Path, typer.Option("-o", metavar="FOLDER", readable=False, help="Where the bundle goes.")
    ],
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="Starts its files and C symbols; by default the model's."
        ),
    ] = None,
) -> None:
    """Write a model as C source and a weights file.

    Needs no C compiler.
    """
    from wavekiln.bundle import write_bundle
    from wavekiln.bundle.naming import check_name

    name = default_name(model) if name is None else name
    try:
        check_name(name)
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint="--name") from None
    bundle = open_bundle(model, flags)
    write_bundle(bundle, folder, name)
    report = bundle.manifest.report
    say(f"Wrote the bundle {name} for {bundle.manifest.target} to {folder}.")
    say(
        f"Include {name}.h, build the .c files and load {name}.weights "
        f"({units.size(len(bundle.weights))})."
    )
    more = ", and an allocation hook for its open sizes" if report.needs_allocation else ""
    say(f"An instance needs {units.size(report.instance_bytes)}{more}.")


def default_name(model: Path) -> str:
    """The file's stem as a C identifier."""
    from wavekiln.bundle.naming import NEUTRAL_NAME, check_name

    letters = (x for x in unicodedata.normalize("NFKD", model.stem) if not unicodedata.combining(x))
    words = re.findall("[a-z0-9]+", "".join(letters).lower())
    name = "_".join(words)[:LONGEST_DEFAULT_NAME].rstrip("_") or NEUTRAL_NAME
    try:
        check_name(name)
    except InputError:
        return f"{NEUTRAL_NAME}_{name}"
    return f"{NEUTRAL_NAME}_{name}" if C_HEADERS.fullmatch(name) else name
