"""ONNX models against ONNX Runtime on one thread, with their compile times.

python -m benchmarks.models MODEL.onnx FEEDS.npz [MODEL.onnx FEEDS.npz ...]

Each model is compiled as published, with its open dims left open.
"""

import sys
from pathlib import Path

import numpy as np

import wavekiln as wk
from benchmarks.compiling import compile_in_new_process, empty_cache
from benchmarks.measuring import onnx_runtime, print_header, print_row, race


def row(path: Path, feeds: dict[str, np.ndarray]) -> list[str]:
    with empty_cache():
        cold, cached = compile_in_new_process(path), compile_in_new_process(path)
        model = wk.compile(path)
    seconds = race({"ours": lambda: model.run(feeds), "peer": onnx_runtime(path, feeds)}, rounds=5)
    return [
        *(f"{time * 1e3:.3g}" if time < 0.1 else f"{time * 1e3:,.0f}" for time in seconds.values()),
        f"{seconds['peer'] / seconds['ours']:.2f}",
        f"{cold.seconds:.1f} s, {cold.megabytes} MB",
        f"{cached.seconds:.2f} s",
    ]


def main() -> None:
    print_header("Model", "Wavekiln, ms", "ONNX Runtime, ms", "Ratio", "Cold compile", "Cached")
    for model, feeds in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        print_row([Path(feeds).stem, *row(Path(model), dict(np.load(feeds)))])


if __name__ == "__main__":
    main()
