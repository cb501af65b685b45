"""Full-size EnCodec and Mimi, streamed a frame at a time on one core, beside PyTorch.

python -m benchmarks.audio_codecs [encodec] [mimi]

It needs the transformers package. The weights are random, and the quantisers are left out.
"""

import inspect
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import transformers

import wavekiln as wk
from benchmarks.measuring import print_header, print_row, take_turns

RATE = 24_000
SECONDS = 0.8  # of sound in a round
FILL_SECONDS = 10  # come first, so that attention's window is full


class Half(NamedTuple):
    title: str
    module: torch.nn.Module
    frame: torch.Tensor
    samples: int  # that a frame stands for
    step: Callable[[torch.Tensor], object]  # PyTorch's, with whatever caches the model has


class First(torch.nn.Module):
    def __init__(self, inner: torch.nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.inner(x)[0]


def encodec() -> Iterator[Half]:
    """It has no caches, so PyTorch's frames are not those of the offline result."""
    codec = transformers.EncodecModel(transformers.EncodecConfig()).eval()
    yield Half("EnCodec encoder", codec.encoder, torch.randn(1, 1, 320), 320, codec.encoder)
    yield Half("EnCodec decoder", codec.decoder, torch.randn(1, 128, 1), 320, codec.decoder)


def mimi() -> Iterator[Half]:
    """Its encoder has caches for everything, and its decoder only for attention."""
    codec = transformers.MimiModel(transformers.MimiConfig())
    caches = {}

    def encode(x: torch.Tensor) -> None:
        result = codec.encoder(x, use_streaming=True, **caches)
        caches.update(cache=result.cache, padding_cache=result.padding_cache)

    cache = transformers.DynamicCache(config=codec.config)
    decode = partial(codec.decoder, cache=cache, use_cache=True)
    yield Half("Mimi encoder", First(codec.encoder).eval(), torch.randn(1, 1, 1920), 1920, encode)
    yield Half("Mimi decoder", First(codec.decoder).eval(), torch.randn(1, 512, 1), 1920, decode)


def real_time_factor(step: Callable[[], object], samples: int, seconds: float) -> float:
    frames, start = round(seconds * RATE / samples), time.process_time()
    for _ in range(frames):
        step()
    return (time.process_time() - start) / (frames * samples / RATE)


def measure(half: Half) -> None:
    example = half.frame.repeat(1, 1, 20)
    name = next(iter(inspect.signature(half.module.forward).parameters))
    model = wk.compile(half.module, example=(example,), stream={name: 2}, block=half.frame.shape[2])
    stream, signal = model.stream(), torch.randn_like(example)
    with torch.no_grad():
        want = half.module(signal).numpy()
        got = model(signal.numpy())
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * np.abs(want).max())
        steps = [partial(stream.push, {name: half.frame.numpy()}), partial(half.step, half.frame)]
        for step in steps:
            real_time_factor(step, half.samples, FILL_SECONDS)
        trials = [partial(real_time_factor, step, half.samples, SECONDS) for step in steps]
        factors = take_turns(dict(enumerate(trials)), 5)
    (output,), report = model.outputs.values(), model.report
    print_row([
        half.title,
        f"{1000 * half.samples / RATE:.1f}",
        f"{1000 * output.delay / output.rate * half.samples / RATE:.0f}",
        *(f"{size / 2**20:.1f}" for size in (report.weight_bytes, report.instance_bytes)),
        *(f"{factor:.2f}" for factor in factors.values()),
    ])  # fmt: skip


def main() -> None:
    torch.set_num_threads(1)
    sizes = ("Weights, MiB", "Instance, MiB")
    print_header("Model", "Frame, ms", "Latency, ms", *sizes, "Wavekiln", "PyTorch")
    for codec in (encodec, mimi):
        for half in codec() if codec.__name__ in (sys.argv[1:] or [codec.__name__]) else ():
            measure(half)


if __name__ == "__main__":
    main()
