"""Times long impulse responses and recursive filters: `python -m benchmarks.filters`."""

import time
from functools import partial

import numpy as np

import wavekiln as wk
from benchmarks.measuring import one_call, print_header, print_row
from wavekiln.ir import Array

BLOCK, FRAMES, ROUNDS = 64, 1 << 18, 9


def models(b: Array, a: Array, sound: Array) -> tuple[wk.Model, wk.Model]:
    """The filter as a stream, and for a whole signal of any length."""

    def filtered(x: object) -> object:
        return wk.ops.lfilter(b, a, x)

    build = partial(wk.compile, filtered, example=(sound,))
    return build(stream={"x": 0}, block=BLOCK), build(shapes={"x": (None,)})


def block_seconds(model: wk.Model, sound: Array) -> Array:
    """Each block's best time over several passes, as other load only adds time."""
    stream, blocks = model.stream(), list(sound.reshape(-1, BLOCK))
    seconds = np.empty((ROUNDS, len(blocks)))
    for row in seconds:
        stream.reset()
        for place, block in enumerate(blocks):
            start = time.perf_counter()
            stream.process(block)
            row[place] = time.perf_counter() - start
    return np.asarray(seconds.min(0))


def main() -> None:
    random = np.random.default_rng(0)
    sound = random.normal(size=FRAMES).astype(np.float32)
    filters = {
        f"{taps:,} taps": (random.normal(size=taps).astype(np.float32), np.ones(1))
        for taps in (512, 2048, 24_000, 144_000)
    }
    filters |= {f"Order {n}": (np.ones(n + 1), np.poly([0.5] * n)) for n in (1, 2, 4, 8)}
    print_header("Filter", "Median block, µs", "Slowest block, µs", "Offline, ns per sample")
    for name, (b, a) in filters.items():
        streamed, offline = models(b, a, sound)
        blocks = block_seconds(streamed, sound) * 1e6
        whole = min(one_call(partial(offline, sound)) for _ in range(ROUNDS))
        figures = np.median(blocks), blocks.max(), whole / FRAMES * 1e9
        print_row([name, *(f"{x:.2f}" for x in figures)])


if __name__ == "__main__":
    main()
