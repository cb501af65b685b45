"""Bounds far above any published model, which keep a broken file from exhausting the machine."""

import numpy as np

from wavekiln.errors import UnsupportedError

FILE_BYTES = 64 << 20
BRACKETS = 1 << 21  # lists and objects
MODELS = 64  # in one file, with submodels and condition models
NESTING = 4
LAYERS = 512  # in one model
WIDTH = 1024
KNOBS = 16
LOOKBACK = 1 << 20  # frames
HISTORY = 1 << 26  # past numbers that one model's convolutions keep
SAMPLE_RATES = (1_000, 768_000)
MOST_DECIBELS = 200.0  # of a level or a gain, either way
CUSTOMARY_RATE = 48_000.0  # of a .nam model that states none
LARGEST_FLOAT = float(np.finfo(np.float32).max)


def check_limit(subject: str, amount: int, unit: str, limit: int) -> None:
    if amount > limit:
        raise UnsupportedError(f"{subject} {amount:,} {unit}; the limit is {limit:,}")


def check_history(subject: str, lookback: int, history: int) -> None:
    check_limit(subject, lookback, "past frames", LOOKBACK)
    check_limit(subject, history, "numbers of history", HISTORY)
