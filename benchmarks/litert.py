"""TFLite files beside LiteRT with its default delegate, XNNPACK, on one thread.

python -m benchmarks.litert MODEL.tflite ...

Both are called from Python, with their inputs and outputs. They take turns, and each keeps its
least processor time, which other work on the machine disturbs little.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import wavekiln as wk
from benchmarks.measuring import print_header, print_row

TURNS, TURN_SECONDS = 60, 0.005


def calls(path: Path) -> tuple[Callable[[], object], Callable[[], object]]:
    """Wavekiln's and LiteRT's."""
    peer, model = Interpreter(str(path), num_threads=1), wk.compile(path)
    peer.allocate_tensors()
    inputs, random = peer.get_input_details(), np.random.default_rng(0)
    arrays = [
        random.normal(0, 0.1 if x["dtype"] == np.float32 else 30, x["shape"]).astype(x["dtype"])
        for x in inputs
    ]
    feeds = dict(zip(model.inputs, arrays, strict=True))
    given = [(x["index"], array) for x, array in zip(inputs, arrays, strict=True)]
    taken = [x["index"] for x in peer.get_output_details()]

    def invoke() -> object:
        for index, array in given:
            peer.set_tensor(index, array)
        peer.invoke()
        return [peer.get_tensor(index) for index in taken]

    has_state = any(x["op_name"] == "ASSIGN_VARIABLE" for x in peer._get_ops_details())
    run = model.stream().push if has_state else model.run
    return lambda: run(feeds), invoke


def seconds(call: Callable[[], object], count: int) -> float:
    call()
    start = time.thread_time()
    for _ in range(count):
        call()
    return (time.thread_time() - start) / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    print_header("Model", "Wavekiln, µs", "LiteRT, µs", "Times LiteRT's speed")
    for path in parser.parse_args().models:
        both = calls(path)
        count = max(round(TURN_SECONDS / seconds(both[1], 10)), 1)
        ours, theirs = np.min([[seconds(x, count) for x in both] for _ in range(TURNS)], axis=0)
        print_row([path.stem, f"{ours * 1e6:.1f}", f"{theirs * 1e6:.1f}", f"{theirs / ours:.2f}"])


if __name__ == "__main__":
    main()
