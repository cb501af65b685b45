"""Chooses each activation's grid from the values that it takes."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from wavekiln.errors import InputError
from wavekiln.ir import Array
from wavekiln.quantize.grids import Grid
from wavekiln.quantize.samples import Arrays

BINS = 2048
SHRINKAGES = np.geomspace(1, 1 / 8, 25)  # of each end; the last leaves a bin per step

Runs = Iterable[tuple[str, Arrays]]
Ranges = dict[str, tuple[float, float]]


def observed_ranges(runs: Runs, names: Sequence[str]) -> Ranges:
    """Returns the range of each named tensor over the runs, widened to include zero."""
    ranges = dict.fromkeys(names, (0.0, 0.0))
    for sample, results in runs:
        for name, (low, high) in ranges.items():
            low, high = (
                float(results[name].min(initial=low)),
                float(results[name].max(initial=high)),
            )
            if not math.isfinite(high - low):
                raise InputError(f"{sample} makes {name!r} NaN or infinite")
            ranges[name] = (low, high)
    return ranges


def least_error_ranges(runs: Runs, ranges: Ranges) -> Ranges:
    """Narrower ranges, where finer steps gain more squared error than clipping costs."""
    counts = {name: np.zeros(BINS) for name, (low, high) in ranges.items() if high > low}
    for _, results in runs:
        for name, total in counts.items():
            values = results[name]
            # Zeros are exact on every grid. Bins of float32 could be too narrow to tell apart.
            total += np.histogram(values[values != 0].astype(np.float64), BINS, ranges[name])[0]
    return ranges | {name: _best_range(total, *ranges[name]) for name, total in counts.items()}


def _best_range(counts: Array, low: float, high: float) -> tuple[float, float]:
    centres = low + (np.arange(BINS) + 0.5) * (high - low) / BINS

    def squared_error(ends: tuple[float, float]) -> float:
        return float(counts @ (Grid.spanning(*ends).rounded(centres) - centres) ** 2)

    lows, highs = (dict.fromkeys((end * SHRINKAGES).tolist()) for end in (low, high))
    return min(((a, b) for a in lows for b in highs), key=squared_error)
