"""Attention over a sliding window: a stream early and late, and whole clips of growing length.

python -m benchmarks.bands
"""

import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

import wavekiln as wk
from benchmarks.measuring import print_header, print_row, take_turns

FRAME_RATE, BLOCK = 50, 10
WIDTH, HEADS, WINDOW = 64, 4, 100
LENGTHS = (200, 2_000, 20_000, 200_000)
TIMED_BLOCKS = FRAME_RATE // BLOCK
ROUNDS = 40


class Windowed(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = torch.nn.Linear(WIDTH, 3 * WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        frames = torch.arange(x.shape[0])
        age = frames[:, None] - frames
        queries, keys, values = self.project(x).unflatten(1, (3, HEADS, -1)).permute(1, 2, 0, 3)
        allowed = (age >= 0) & (age < WINDOW)
        mixed = torch.nn.functional.scaled_dot_product_attention(queries, keys, values, allowed)
        return mixed.transpose(0, 1).flatten(1)


def frames(count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((count, WIDTH), np.float32)


def resident_mib() -> float:
    """Of this process, on Linux."""
    status = Path("/proc/self/status").read_text("utf-8")
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def streams(module: Windowed) -> None:
    model = wk.compile(module, example=(torch.zeros(BLOCK, WIDTH),), stream={"x": 0}, block=BLOCK)
    block, young, old = {"x": frames(BLOCK)}, model.stream(), model.stream()

    def per_block(stream: wk.Stream, blocks: int = TIMED_BLOCKS) -> float:
        start = time.process_time()
        for _ in range(blocks):
            stream.push(block)
        return (time.process_time() - start) / blocks

    def second_second() -> float:
        young.reset()
        per_block(young)
        return per_block(young)

    per_block(old)
    memory = {"1 second": resident_mib()}
    per_block(old, 3599 * TIMED_BLOCKS)
    memory["1 hour"] = resident_mib()
    seconds = take_turns({"1 second": second_second, "1 hour": partial(per_block, old)}, ROUNDS)
    instance = f"{model.report.instance_bytes / 1024:.0f}"
    print_header("Stream after", "Microseconds per block", "Instance, KiB", "Process, MiB")
    for age, each in seconds.items():
        print_row([age, f"{each * 1e6:.1f}", instance, f"{memory[age]:.1f}"])


def clips(module: Windowed) -> None:
    model = wk.compile(module, example=(torch.zeros(BLOCK, WIDTH),), shapes={"x": (None, WIDTH)})

    def per_clip(x: np.ndarray) -> float:
        start = time.process_time()
        model(x)
        return time.process_time() - start

    seconds = take_turns({length: partial(per_clip, frames(length)) for length in LENGTHS}, 7)
    print_header("Frames offline", "Milliseconds", "Times the row before")
    for length, each in seconds.items():
        ratio = f"{each / seconds[length // 10]:.1f}" if length // 10 in seconds else ""
        print_row([f"{length:,}", f"{each * 1e3:.2f}", ratio])


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    module = Windowed()
    streams(module)
    print()
    clips(module)


if __name__ == "__main__":
    main()
