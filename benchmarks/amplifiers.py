"""Amplifier models, called from Python block by block, against the core's FMA peak.

python -m benchmarks.amplifiers [CAPTURE.nam ...]

Without files it times the common architectures with random weights, which cost the same.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import wavekiln as wk
from benchmarks.measuring import Work, at_peak, print_header, print_row, race
from tests.support import nam_models

BLOCKS = (1, 16, 64, 512)
SAMPLES = 2048
PEAK_MULTIPLY_ADDS = 20_000_000
STEADINESS_BLOCKS, STEADINESS_RUNS = 100_000, 6
ARCHITECTURES = {
    "A1 standard": nam_models.standard,
    "A1 lite": nam_models.lite,
    "A1 feather": nam_models.feather,
    "A1 nano": nam_models.nano,
    "A2 large": nam_models.a2_large,
    "A2 small": nam_models.a2_small,
    "WaveNet, 21 channels": lambda: nam_models.wavenet((21,)),
    "LSTM 1x16": nam_models.lstm,
}


def noise(*shape: int) -> np.ndarray:
    return (np.random.default_rng(0).standard_normal(shape) / 10).astype(np.float32)


def playing(model: wk.Model, block: int) -> Work:
    stream, pieces = model.stream(), list(noise(SAMPLES // block, block))
    return lambda: [stream.process(piece) for piece in pieces]


def print_table(paths: dict[str, Path]) -> None:
    """All models are in one race, so that a busy spell of the machine spoils none of them."""
    contenders, counts = {"peak": at_peak(PEAK_MULTIPLY_ADDS)}, {}
    for name, path in paths.items():
        models = {block: wk.compile(path, block=block) for block in BLOCKS}
        counts[name] = (models[64].report.multiply_adds or 0) // 64
        contenders |= {f"{name} {n}": playing(model, n) for n, model in models.items()}
    seconds = race(contenders, rounds=25)
    peak = PEAK_MULTIPLY_ADDS / seconds["peak"]
    print_header("Model", "Multiply-adds", *(f"ns at {n}" for n in BLOCKS), "Of peak at 64")
    for name, count in counts.items():
        times = {block: seconds[f"{name} {block}"] / SAMPLES for block in BLOCKS}
        cells = (f"{time * 1e9:,.0f}" for time in times.values())
        print_row([name, f"{count:,}", *cells, f"{count / times[64] / peak:.0%}"])
    print(f"\nFMA peak: {peak / 1e9:.1f} G multiply-adds a second")


def steadiness(path: Path) -> float:
    """The slowest block over the median one. Each keeps its best run, which removes interrupts."""
    stream, piece = wk.compile(path).stream(), noise(64)
    times = np.empty((STEADINESS_RUNS, STEADINESS_BLOCKS))
    for run in times:
        stream.reset()
        for place in range(STEADINESS_BLOCKS):
            start = time.perf_counter()
            stream.process(piece)
            run[place] = time.perf_counter() - start
    return float(times.min(0).max() / np.median(times.min(0)))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = {Path(name).stem: Path(name) for name in sys.argv[1:]} or {
            name: nam_models.write(make(), Path(folder, f"{name}.nam"))
            for name, make in ARCHITECTURES.items()
        }
        print_table(paths)
        name, path = next(iter(paths.items()))
        print(f"{name}: the slowest of {STEADINESS_BLOCKS:,} blocks takes ", end="")
        print(f"{steadiness(path):.2f} times the median")


if __name__ == "__main__":
    main()
