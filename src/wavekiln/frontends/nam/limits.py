"""Bounds far above any published model, which keep a broken file from exhausting the machine."""

from wavekiln.errors import UnsupportedError

FILE_BYTES = 64 << 20
MODELS = 64  # in one file, with submodels and condition models
NESTING = 4
LAYERS = 512  # in one model
WIDTH = 1024
LOOKBACK = 1 << 20  # frames
HISTORY = 1 << 26  # past numbers that one model's convolutions keep
SAMPLE_RATES = (1_000, 768_000)


def check_limit(subject: str, amount: int, unit: str, limit: int) -> None:
    if amount > limit:
        raise UnsupportedError(f"{subject} {amount:,} {unit}; the limit is {limit:,}")
