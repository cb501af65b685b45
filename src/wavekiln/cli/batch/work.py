"""Does one task, on a thread here or on a worker elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import wavekiln
from wavekiln.cli.batch.ledger import file_digest, keep_if_changed, receipt
from wavekiln.cli.batch.planning import Task, holds_arrays
from wavekiln.cli.failures import describe_failure
from wavekiln.cli.file_runs import Outcome, run_arrays, run_sound
from wavekiln.cli.model_flags import ModelFlags
from wavekiln.cli.sound_flags import SoundFlags
from wavekiln.compiler.driver import make_model
from wavekiln.errors import Error
from wavekiln.model import Model, load
from wavekiln.toolchain.cache import digest

KEPT_MODELS = 4  # tasks come in the order of their models


@dataclass(frozen=True)
class Job:
    """What all tasks share. The marker's name tells one run from another."""

    marker: Path
    flags: ModelFlags = field(compare=False)
    sound: SoundFlags = field(compare=False)
    clip: bool = field(compare=False)


@dataclass(frozen=True)
class Order:
    task: Task
    earlier_receipt: str | None


def perform(job: Job, order: Order, progress: Callable[[float], None]) -> Outcome:
    """Any failure becomes an outcome. `progress` may raise to give up."""
    try:
        progress(0)
        return _perform(job, order, progress)
    except Exception as error:
        message = describe_failure(error)
        if not any(str(path) in message for path in vars(order.task).values()):
            message = f"{order.task.model} on {order.task.source}: {message}"
        return Outcome("failed", message)


def _perform(job: Job, order: Order, progress: Callable[[float], None]) -> Outcome:
    task, destination = order.task, order.task.destination
    model, identity = _opened(job, task.model)
    notes: list[str] = []
    controlled, settings = None, ""
    if not holds_arrays(task.source):
        try:
            controlled = job.sound.controlled(model, task.model, job.flags, notes.append)
        except Error as error:
            if str(task.model) in str(error):
                raise
            raise Error(f"{task.model}: {error}") from error
        knobs = sorted((name, value.tobytes()) for name, value in controlled.knobs.items())
        settings = repr((controlled.gains, knobs, job.clip))
    recipe = digest(identity, settings, file_digest(task.source))
    could_be_finished = (order.earlier_receipt or "").startswith(recipe) and destination.is_file()
    if could_be_finished and receipt(recipe, destination) == order.earlier_receipt:
        return Outcome("skipped", warnings=notes)
    earlier = order.earlier_receipt
    if earlier is not None and (copy := keep_if_changed(destination, earlier, job.marker.parent)):
        notes.append(f"{destination} was not as a run had left it, so it is kept as {copy}")
    destination.parent.mkdir(parents=True, exist_ok=True)
    if controlled:
        outcome = run_sound(controlled, task.source, destination, progress, job.clip)
    else:
        outcome = run_arrays(model, task.source, destination)
    outcome.warnings += notes
    outcome.receipt = receipt(recipe, destination)
    return outcome


@lru_cache(maxsize=KEPT_MODELS)
def _opened(job: Job, path: Path) -> tuple[Model, str]:
    """With a digest of its C and weights, which covers the flags and any files beside it."""
    flags = job.flags
    model = load(path) if path.is_dir() else make_model(flags.source(path), flags.options())
    bundle = model.bundle
    sources = (text for _, text in sorted(bundle.sources.items()))
    return model, digest(wavekiln.__version__, repr(bundle.manifest), bundle.weights, *sources)
