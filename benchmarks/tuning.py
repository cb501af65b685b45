"""What `tune=True` gains over the cost model's schedules, and an open length over a fixed one.

python -m benchmarks.tuning MODEL.onnx FEEDS.npz ...
python -m benchmarks.tuning --open MODEL.onnx FEEDS.npz ...
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

import wavekiln as wk
from benchmarks.measuring import print_header, print_row
from wavekiln.model.timing import least_times, timed

ROUNDS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="pairs of a model and its feeds")
    parser.add_argument("--open", action="store_true", help="leaves dims open instead of tuning")
    arguments = parser.parse_args()
    print_header("Model", "Default, ms", "Open, ms" if arguments.open else "Tuned, ms", "Ratio")
    for path, feeds_path in zip(arguments.files[::2], arguments.files[1::2], strict=True):
        feeds = dict(np.load(feeds_path))
        shapes = {name: array.shape for name, array in feeds.items()}
        other = {} if arguments.open else {"shapes": shapes, "tune": True}
        models = wk.compile(path, shapes=shapes), wk.compile(path, **other)
        trials = [timed(partial(model.run, feeds)) for model in models]
        times = np.min([least_times(*trials) for _ in range(ROUNDS)], axis=0)
        cells = (f"{seconds * 1e3:.3g}" for seconds in times)
        print_row([feeds_path.stem, *cells, f"{times[1] / times[0]:.2f}"])


if __name__ == "__main__":
    main()
