"""`wavekiln player`."""

from pathlib import Path
from typing import Annotated

import typer

from wavekiln.cli.progress import progress_bar
from wavekiln.cli.text import say
from wavekiln.errors import InputError


def player(
    folder: Annotated[
        Path, typer.Option("-o", metavar="FOLDER", readable=False, help="Where the library goes.")
    ],
    captures: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[CAPTURE]...",
            readable=False,
            help=".nam files whose architectures get code of their own.",
            show_default=False,
        ),
    ] = None,
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="Starts its files and C symbols.")
    ] = "player",
    targets: Annotated[
        list[str] | None,
        typer.Option(
            "--target",
            metavar="TARGET",
            help="Repeat it for several; by default avx512, avx2, neon and portable.",
            show_default=False,
        ),
    ] = None,
    common: Annotated[
        bool,
        typer.Option("--common/--no-common", help="Hold code for the common architectures."),
    ] = True,
    block: Annotated[
        int | None,
        typer.Option(
            "--block",
            metavar="FRAMES",
            min=1,
            help="The length of call that its compiled code is made for; by default 64.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Write a C library that opens any .nam capture at run time.

    Needs no C compiler.
    """
    from wavekiln.bundle.naming import check_name
    from wavekiln.codegen.targets import find_target
    from wavekiln.player.library import USUAL_TARGETS, write_player

    chosen = targets or list(USUAL_TARGETS)
    for flag, check, words in (("--name", check_name, [name]), ("--target", find_target, chosen)):
        try:
            for word in words:
                check(word)
        except InputError as error:
            raise typer.BadParameter(str(error), param_hint=flag) from None
    with progress_bar() as progress:
        compiled = write_player(
            folder,
            name,
            captures=captures or (),
            targets=chosen,
            common=common,
            block=block,
            progress=progress,
        )
    say(f"Wrote the player {name} for {', '.join(dict.fromkeys(chosen))} to {folder}.")
    if compiled:
        say(f"It has code for {', '.join(compiled)}, and general kernels for other captures.")
    say(f"Include {name}.h and build the .c files.")
