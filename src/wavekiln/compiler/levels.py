"""The levels that captures state, and the gains that match them along a chain."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wavekiln.compiler.kinds import is_capture
from wavekiln.errors import InputError, naming_the_file
from wavekiln.frontends.documents.limits import MOST_DECIBELS
from wavekiln.frontends.documents.reading import read_document
from wavekiln.frontends.nam.envelope import metadata_for

GUITAR_BAND = (80, 5000)  # in Hz


def stated_level(file: Path, key: str, size: float) -> float | None:
    with naming_the_file(file):
        for metadata in metadata_for(read_document(file), size) if is_capture(file) else ():
            if (field := metadata[key]).is_given:
                if abs(field.number()) > MOST_DECIBELS:
                    raise field.mismatch(f"between {-MOST_DECIBELS:g} and {MOST_DECIBELS:g} dB")
                return field.number()
    return None


def filter_gain(files: Sequence[Path]) -> float:
    """How many decibels louder impulse responses in series make pink noise in a guitar's band."""
    from wavekiln.frontends.impulse_response import read_response

    # Each of these bands is an equal share of an octave, and so holds an equal share of the noise.
    edges, powers = np.geomspace(*GUITAR_BAND, 145), np.ones((1, 1))
    for file in files:
        with naming_the_file(file):
            taps, rate = read_response(file)
        size = 1 << (2 * max(len(taps), int(rate))).bit_length()
        spectrum = np.abs(np.fft.rfft(taps.astype(np.float64), size, axis=0)) ** 2
        bins = np.minimum(edges * size / rate, len(spectrum) - 1).astype(int)
        bands = [spectrum[low : high + 1].mean(0) for low, high in itertools.pairwise(bins)]
        powers = powers * bands
    if not powers.mean() > 10 ** (-MOST_DECIBELS / 10):
        raise InputError(f"{files[-1]}: it lets no sound through, so it cannot be normalised")
    return float(10 * np.log10(powers.mean()))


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
