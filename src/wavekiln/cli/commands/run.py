"""`wavekiln run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wavekiln.cli import units
from wavekiln.cli.arguments import ModelOrBundle, path_argument
from wavekiln.cli.model_flags import ModelFlags, model_command
from wavekiln.cli.opening import blaming_inputs, open_model
from wavekiln.cli.progress import progress_bar
from wavekiln.cli.text import say, warn
from wavekiln.errors import InputError

if TYPE_CHECKING:
    from wavekiln.model import Model


@model_command
def run(
    model: ModelOrBundle,
    source: Annotated[Path, path_argument("IN", "A sound file, an .npy or an .npz.")],
    destination: Annotated[Path, path_argument("OUT", "A sound file or an .npz.")],
    flags: ModelFlags,
) -> None:
    """Run a model on a sound file, or on arrays.

    Sound keeps its rate, channels, sample format, length and timing.
    """
    has_arrays = source.suffix.lower() in (".npy", ".npz")
    if has_arrays != (destination.suffix.lower() == ".npz"):
        raise typer.BadParameter(
            f"cannot make {destination} from {source}: sound gives sound, and arrays give an .npz"
        )
    # A slip of the finger should not wait for a compile.
    source.stat()
    destination.parent.stat()
    (_run_arrays if has_arrays else _run_sound)(open_model(model, flags), source, destination)


def _run_sound(model: "Model", source: Path, destination: Path) -> None:
    from wavekiln.audio import render_file

    if model.channels is None:
        raise InputError(
            "the model does not turn sound into sound; "
            "give it --stream, --stft or --context, or run it on an .npz"
        )
    with progress_bar() as progress:
        rendered = render_file(
            model, source, destination, lambda done, total: progress("running", done / (total or 1))
        )
    seconds = rendered.frames / rendered.rate
    speed = f" at {units.times_real_time(seconds / rendered.seconds)}" if rendered.seconds else ""
    say(f"Wrote {destination}: {seconds:,.2f} s of sound{speed}.")
    if rendered.clipped:
        warn(
            f"{destination}: {units.count(rendered.clipped, 'sample')} clipped; "
            "lower the input's level or use floating-point WAV files"
        )


def _run_arrays(model: "Model", source: Path, destination: Path) -> None:
    from wavekiln.cli.array_files import read_feeds, write_arrays

    feeds = read_feeds(source, model.bundle.manifest)
    with blaming_inputs(source):
        results = model.run(feeds)
    write_arrays(destination, results)
    say(f"Wrote {destination}:")
    for name, array in results.items():
        say(f"  {name}: {array.dtype} {list(array.shape)}")
