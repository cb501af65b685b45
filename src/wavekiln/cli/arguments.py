"""Arguments that several commands declare alike."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer


def path_argument(name: str, meaning: str) -> Any:
    # A file that cannot be read is a failure with its own message, not wrong usage.
    return typer.Argument(metavar=name, help=meaning, readable=False, show_default=False)


def amount_option(name: str, form: str, meaning: str) -> Any:
    def checked(amount: float) -> float:
        if not 0 <= amount < math.inf:
            raise typer.BadParameter(f"expected a number from 0 up, got {amount}")
        return amount

    return typer.Option(name, metavar=form, help=meaning, callback=checked)


ModelFile = Annotated[Path, path_argument("MODEL", "A model's file, or an impulse response.")]
ModelOrBundle = Annotated[Path, path_argument("MODEL", "A model's file, or a bundle's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
KernelCount = Annotated[
    int, typer.Option("--kernels", metavar="COUNT", min=0, help="The most kernels to list.")
]
InputsFile = Annotated[
    Path | None,
    typer.Option(
        "--inputs", metavar="FILE", readable=False, help="An .npz or .npy in place of noise."
    ),
]
Length = Annotated[
    int | None,
    typer.Option("--length", metavar="SIZE", min=1, help="The noise's size on open dims."),
]
