"""One model on one file, of sound or of arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from wavekiln.cli import units
from wavekiln.cli.opening import blaming_inputs

if TYPE_CHECKING:
    from wavekiln.audio import Controlled
    from wavekiln.audio.render import Listener
    from wavekiln.model import Model


@dataclass
class Outcome:
    status: Literal["written", "skipped", "failed"]
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # of the sound or the arrays written
    receipt: str | None = None  # for the ledger


def run_sound(
    model: "Controlled",
    source: Path,
    destination: Path,
    progress: Callable[[float], None],
    clip: bool,
    listener: "Listener | None" = None,
) -> Outcome:
    from wavekiln.audio import render_file

    def report(done: int, total: int) -> None:
        progress(done / (total or 1))

    rendered = render_file(model, source, destination, report, listener, clip=clip)
    details = {
        "sound_seconds": rendered.frames / rendered.rate,
        "model_seconds": rendered.seconds,
        "model_rate": model.sample_rate,
        "clipped": rendered.clipped,
        "input_gain": model.gains.input,
        "output_gain": model.gains.output,
    }
    outcome = Outcome("written", details=details)
    if rendered.clipped:
        outcome.warnings.append(f"{destination}: {units.count(rendered.clipped, 'sample')} clipped")
    if rendered.is_widened:
        outcome.warnings.append(
            f"{destination} is in floating point, since the sound passes full scale; "
            "lower --output-gain to keep the input's format"
        )
    if rendered.left_out:
        outcome.warnings.append(f"{destination} has no place for {', '.join(rendered.left_out)}")
    return outcome


def run_arrays(model: "Model", source: Path, destination: Path) -> Outcome:
    from wavekiln.cli.array_files import read_feeds, write_arrays

    feeds = read_feeds(source, model.bundle.manifest)
    with blaming_inputs(source):
        results = model.run(feeds)
    write_arrays(destination, results)
    arrays = {name: {"dtype": str(x.dtype), "shape": list(x.shape)} for name, x in results.items()}
    return Outcome("written", details={"arrays": arrays})
