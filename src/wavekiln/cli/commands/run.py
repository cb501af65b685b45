"""`wavekiln run`."""

import enum
import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from wavekiln.cli import units
from wavekiln.cli.arguments import AsJson, path_argument
from wavekiln.cli.batch.planning import (
    MODEL_SUFFIXES,
    Task,
    holds_arrays,
    models_in,
    output_suffix,
    plan_tasks,
)
from wavekiln.cli.failures import FAILURE
from wavekiln.cli.file_runs import Outcome, run_arrays, run_sound
from wavekiln.cli.model_flags import ModelFlags, model_command
from wavekiln.cli.opening import open_bundle, open_model
from wavekiln.cli.progress import progress_bar
from wavekiln.cli.protection import check_outputs
from wavekiln.cli.sound_flags import SoundFlags, sound_command
from wavekiln.cli.surroundings import blaming_surroundings
from wavekiln.cli.text import harmless, say, say_json, warn
from wavekiln.errors import InputError
from wavekiln.files import replace_file


class Container(enum.StrEnum):
    WAV = "wav"
    FLAC = "flac"
    AIFF = "aiff"
    OGG = "ogg"
    MP3 = "mp3"


@model_command
@sound_command
def run(
    model: Annotated[Path, path_argument("MODEL", "A model, a bundle, or a folder of models.")],
    source: Annotated[Path, path_argument("IN", "A sound file, an .npy, an .npz or a folder.")],
    out: Annotated[str, path_argument("OUT", "A sound file, an .npz or a folder.")],
    flags: ModelFlags,
    sound: SoundFlags,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            readable=False,
            help="Draw the sound before and after: .png, .svg, .pdf.",
        ),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(
            "--jobs", "-j", metavar="COUNT", min=1, help="Files at a time; by default one per core."
        ),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Spread a folder over this Dask cluster.")
    ] = None,
    container: Annotated[
        Container | None,
        typer.Option(
            "--format", case_sensitive=False, help="Of a folder's outputs; by default the inputs'."
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Write a folder's outputs, whatever is there.")
    ] = False,
    clip: Annotated[
        bool, typer.Option("--clip", help="Clip samples that the output's format cannot hold.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a model on a sound file or on arrays, or on folders of them.

    Sound keeps its rate, channels, sample format, length and timing. If MODEL or IN is a folder,
    OUT is one too, and outputs that are up to date are skipped.
    """
    start, destination = time.perf_counter(), Path(out)
    source.stat()  # a slip of the finger should not wait for a compile
    if source.suffix.lower() in MODEL_SUFFIXES and not source.is_dir():
        raise InputError(f"{source} is a model, not a sound file; check the order of the arguments")
    is_batch = source.is_dir() or bool(models_in(model))
    if is_batch:
        _refuse(plot, "--plot draws one file, not a folder")
        _refuse(jobs and scheduler, "give --jobs or --scheduler, not both")
        tasks = plan_tasks(model, source, destination, f".{container}" if container else None)
    else:
        _refuse(scheduler or container, "--scheduler and --format need a folder as MODEL or IN")
        if out.endswith(("/", os.sep)) or destination.is_dir():
            destination /= source.with_suffix(output_suffix(source)).name
            destination.parent.mkdir(parents=True, exist_ok=True)
        check_outputs(destination, *([plot] if plot else []))
        tasks = [Task(model, source, destination)]
    if holds_arrays(tasks[0].source):
        _refuse(sound.is_given or plot, "knobs, levels and --plot are for sound, not for arrays")
    else:
        sound.check()

    if is_batch:
        from wavekiln.cli.batch.running import Batch

        _check_model(model, flags, is_built_here=scheduler is None)
        outcomes = Batch(tasks, destination, flags, sound, force, clip).run(jobs, scheduler)
    else:
        outcomes = [_run_one(tasks[0], flags, sound, plot, clip)]
    report = _report(tasks, outcomes, time.perf_counter() - start)
    if as_json:
        say_json(report)
    elif is_batch:
        _print_summary(report, destination)
    else:
        _print_one(destination, outcomes[0].details, plot)
    if report["failed"]:
        raise typer.Exit(FAILURE)


def _refuse(condition: object, reason: str) -> None:
    if condition:
        raise typer.BadParameter(reason)


def _check_model(model: Path, flags: ModelFlags, is_built_here: bool) -> None:
    """What would fail every file should fail once, before anything is written."""
    if models_in(model):
        flags.options()
        for stage in flags.then or ():
            stage.stat()
    else:
        (open_model if is_built_here else open_bundle)(model, flags)


def _run_one(
    task: Task, flags: ModelFlags, sound: SoundFlags, plot: Path | None, clip: bool
) -> Outcome:
    source, destination = task.source, task.destination
    _refuse(
        holds_arrays(source) != (destination.suffix.lower() == ".npz"),
        f"cannot make {destination} from {source}: sound gives sound, and arrays give an .npz",
    )
    destination.parent.stat()
    if holds_arrays(source):
        return run_arrays(open_model(task.model, flags), source, destination)
    with ExitStack() as stack:
        comparison = None
        if plot:
            from wavekiln.audio.plot import Comparison
            from wavekiln.pictures import picture_format

            with blaming_surroundings():
                file_format, comparison = picture_format(plot), Comparison()
            picture = stack.enter_context(replace_file(plot))
        model = sound.controlled(open_model(task.model, flags), task.model, flags, warn)
        bar = stack.enter_context(progress_bar())
        outcome = run_sound(
            model, source, destination, lambda x: bar("running", x), clip, comparison
        )
        if comparison:
            titles = (harmless(source.name), harmless(destination.name))
            picture.write_bytes(comparison.draw(titles, file_format))
    for message in outcome.warnings:
        warn(message)
    return outcome


def _report(tasks: Sequence[Task], outcomes: Sequence[Outcome], seconds: float) -> dict[str, Any]:
    counts = Counter(outcome.status for outcome in outcomes)
    files = [
        {name: str(path) for name, path in vars(task).items()}
        | {"status": x.status, "error": x.error, "warnings": x.warnings, **x.details}
        for task, x in zip(tasks, outcomes, strict=True)
    ]
    totals = {status: counts[status] for status in ("written", "skipped", "failed")}
    return {**totals, "seconds": seconds, "files": files}


def _print_one(destination: Path, details: dict[str, Any], plot: Path | None) -> None:
    if "arrays" in details:
        say(f"Wrote {destination}:")
        for name, array in details["arrays"].items():
            say(f"  {name}: {array['dtype']} {array['shape']}")
        return
    seconds, spent = details["sound_seconds"], details["model_seconds"]
    speed = f" at {units.times_real_time(seconds / spent)}" if spent else ""
    say(f"Wrote {destination}: {seconds:,.2f} s of sound{speed}.")
    if not details["model_rate"]:
        say("The model's rate is unknown, so it ran at the file's. --sample-rate sets it.")
    if details["input_gain"] or details["output_gain"]:
        say(f"Gains: {details['input_gain']:+.1f} dB in, {details['output_gain']:+.1f} dB out.")
    if plot:
        say(f"Drew {plot}.")


def _print_summary(report: dict[str, Any], folder: Path) -> None:
    if any(file.get("model_rate", 1) is None for file in report["files"]):
        say("A model's rate is unknown, so it ran at each file's. --sample-rate sets it.")
    heard = sum(file.get("sound_seconds", 0) for file in report["files"])
    amount = f", {heard:,.1f} s of sound," if heard else ""
    say(
        f"Wrote {units.count(report['written'], 'file')}{amount} to {folder} "
        f"in {units.duration(report['seconds'])}; "
        f"{report['skipped']:,} up to date, {report['failed']:,} failed."
    )
