"""The levels that captures state, and the gains that match them along a chain."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wavekiln.compiler.kinds import is_capture
from wavekiln.errors import InputError, naming_the_file
from wavekiln.frontends.documents.limits import MOST_DECIBELS
from wavekiln.frontends.documents.reading import read_document
from wavekiln.frontends.nam.envelope import metadata_for


def stated_level(file: Path, key: str, size: float) -> float | None:
    with naming_the_file(file):
        for metadata in metadata_for(read_document(file), size) if is_capture(file) else ():
            if (field := metadata[key]).is_given:
                if abs(field.number()) > MOST_DECIBELS:
                    raise field.mismatch(f"between {-MOST_DECIBELS:g} and {MOST_DECIBELS:g} dB")
                return field.number()
    return None


def matching_gains(sources: Sequence[Any], size: float) -> dict[int, float]:
    """The factor before each capture but the first, by its stage's number.

    With it, a capture gets the voltage that the device before it would have given.
    """

    def level(file: Any, key: str) -> float:
        if (found := stated_level(Path(file), key, size)) is None:
            raise InputError(f"{file}: it states no {key}, so its level cannot be matched")
        return found

    captures = [(number, x) for number, x in enumerate(sources, 1) if is_capture(x)]
    return {
        number: 10 ** ((level(before, "output_level_dbu") - level(after, "input_level_dbu")) / 20)
        for (_, before), (number, after) in itertools.pairwise(captures)
    }
