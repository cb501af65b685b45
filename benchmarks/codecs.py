"""Full-size EnCodec and Mimi, from sound to codes and back, against eager PyTorch on one thread.

python -m benchmarks.codecs

It needs the transformers package. The weights are random, so nothing is downloaded.
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import torch

import wavekiln as wk
from benchmarks.compiling import empty_cache
from benchmarks.measuring import print_header, print_row, race

SAMPLE_RATE = 24_000


class RoundTrip(torch.nn.Module):
    def __init__(self, name: str) -> None:
        import transformers

        super().__init__()
        configuration = getattr(transformers, f"{name}Config")()
        self.codec = getattr(transformers, f"{name}Model")(configuration).eval()
        # The codebooks start as zeros, which only Wavekiln would skip.
        for label, buffer in self.codec.named_buffers():
            if label.endswith(("embed", "embed_sum")):
                buffer.normal_()

    def forward(self, x: torch.Tensor) -> Any:
        return self.codec(x).audio_values


def measure(name: str) -> list[str]:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    module, start = RoundTrip(name), time.perf_counter()
    model = wk.compile(module, example=(torch.randn(1, 1, 19_200),), shapes={"x": (1, 1, None)})
    model(np.zeros((1, 1, SAMPLE_RATE), np.float32))
    seconds = time.perf_counter() - start
    processes = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    kilobytes = max(resource.getrusage(x).ru_maxrss for x in processes)
    cells = [name, f"{seconds:.0f} s", f"{kilobytes / 1e6:.1f} GB"]
    for duration in (1, 10):
        x = 0.1 * torch.randn(1, 1, duration * SAMPLE_RATE)
        with torch.no_grad():
            want = module(x).numpy()
            # A near tie between two codes may fall either way, which changes a few frames.
            assert np.quantile(abs(model(x) - want), 0.9) < 1e-3 * abs(want).max()
            times = race({"ours": partial(model, x), "eager": partial(module, x)}, rounds=3)
        cells.append(f"{times['ours']:.2f} s, {times['eager'] / times['ours']:.1f} times")
    return cells


def main() -> None:
    print_header("Model", "Cold compile", "Its memory", "1 s of sound", "10 s of sound")
    for name in ("Encodec", "Mimi"):
        with empty_cache(), ProcessPoolExecutor(1, get_context("spawn")) as process:
            print_row(process.submit(measure, name).result())


if __name__ == "__main__":
    main()
