"""Gains around a model, from what a `.nam` file says of its loudness and its levels."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from wavekiln.errors import InputError, naming_the_file
from wavekiln.frontends.documents.limits import MOST_DECIBELS

File: TypeAlias = str | os.PathLike[str]

CUSTOMARY_LOUDNESS = -18.0  # the target of Neural Amp Modeler's plug-in


@dataclass(frozen=True)
class Gains:
    """The gains before and after the model, in decibels."""

    input: float = 0.0
    output: float = 0.0

    def __post_init__(self) -> None:
        for side, decibels in vars(self).items():
            check_decibels(f"the {side} gain", decibels)


@dataclass(frozen=True)
class Levels:
    """The levels that are wanted. Those in dBu are of a sine that peaks at digital full scale."""

    loudness: float | None = None  # in dB, of the output for the trainer's test clip
    input_dbu: float | None = None  # of the interface that records
    output_dbu: float | None = None  # of the interface that plays
    input_gain: float = 0.0  # in dB, on top of the above
    output_gain: float = 0.0

    def __post_init__(self) -> None:
        for name, decibels in vars(self).items():
            if decibels is not None:
                check_decibels(name.replace("_", " "), decibels)
        if self.loudness is not None and self.output_dbu is not None:
            raise InputError("the output can be normalised or calibrated, but not both")

    def gains(
        self,
        model: File | Sequence[File],
        warn: Callable[[str], None] = warnings.warn,
        *,
        size: float = 1.0,
    ) -> Gains:
        """A level that the file does not state is left as it is, with a warning.

        `size` picks the submodel of a container, as it does for `compile`. A chain takes its input
        level from its first model and the others from its last. Its loudness includes the gain of
        the impulse responses after that.
        """
        from wavekiln.compiler.levels import filter_gain, stated_level

        wanted = {
            "loudness": self.loudness,
            "input_level_dbu": self.input_dbu,
            "output_level_dbu": self.output_dbu,
        }
        asked = {key: level for key, level in wanted.items() if level is not None}
        stated = {}
        for key in asked:
            file, responses = _file_that_sets(key, model)
            if (level := stated_level(file, key, size)) is None:
                warn(f"{os.fspath(file)} states no {key}, so that level stays as it is")
            else:
                stated[key] = level + (filter_gain(responses) if key == "loudness" else 0)
        above = dict.fromkeys(wanted, 0.0) | {key: asked[key] - stated[key] for key in stated}
        # A hotter interface records smaller numbers, and needs smaller ones to play as loud.
        return Gains(
            self.input_gain + above["input_level_dbu"],
            self.output_gain + above["loudness"] - above["output_level_dbu"],
        )


def check_decibels(what: str, decibels: float) -> None:
    if not abs(decibels) <= MOST_DECIBELS:
        raise InputError(
            f"{what} must be between {-MOST_DECIBELS:g} and {MOST_DECIBELS:g} dB, not {decibels:g}"
        )


def _file_that_sets(key: str, model: File | Sequence[File]) -> tuple[Path, list[Path]]:
    """And the files after it."""
    from wavekiln.compiler.kinds import is_capture, is_impulse_response, stages_of

    files, models, has_capture = [Path(x) for x in stages_of(model)], [], False
    for place, file in enumerate(files):
        with naming_the_file(file):
            has_capture |= not file.is_dir() and is_capture(file)
            if file.is_dir() or not is_impulse_response(file):
                models.append(place)
    if not has_capture:
        with naming_the_file(files[0] if files else None):
            raise InputError("only a .nam file states its loudness and levels; give gains instead")
    place = models[0 if key == "input_level_dbu" else -1]
    return files[place], files[place + 1 :]
