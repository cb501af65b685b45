"""The way from a file's samples to the output's: resample, run the model, resample back."""

import time
from collections.abc import Callable
from typing import Protocol

import numpy as np
import soxr  # type: ignore[import-untyped]

from wavekiln.audio.reading import Samples


class SoundStream(Protocol):
    @property
    def latency(self) -> int: ...

    def process(self, samples: Samples, /) -> Samples: ...


class SoundModel(Protocol):
    @property
    def sample_rate(self) -> float | None: ...

    @property
    def channels(self) -> tuple[int, int] | None: ...

    def stream(self) -> SoundStream: ...


class Chain:
    """Output frame n belongs to input frame n, but may come out of a later call."""

    def __init__(self, model: SoundModel, rate: int, inputs: int, outputs: int) -> None:
        copies = inputs if model.channels == (1, 1) else 1
        self.streams = [model.stream() for _ in range(copies)]
        self.outputs = outputs
        self.early_frames = self.streams[0].latency
        self.to_model = _resampler(rate, model.sample_rate or rate, inputs)
        self.from_model = _resampler(model.sample_rate or rate, rate, outputs)
        self.model_seconds = 0.0

    def process(self, block: Samples) -> Samples:
        """Both are [frames, channels]."""
        block = self.to_model(block)
        if not len(block):
            return np.empty((0, self.outputs), np.float32)
        parts = np.hsplit(block, len(self.streams))
        block = np.column_stack(list(map(self._run, self.streams, parts)))
        dropped = min(self.early_frames, len(block))
        self.early_frames -= dropped
        return self.from_model(block[dropped:])

    def _run(self, stream: SoundStream, part: Samples) -> Samples:
        samples = np.ascontiguousarray(part[:, 0] if part.shape[1] == 1 else part)
        start = time.perf_counter()
        result = stream.process(samples)
        self.model_seconds += time.perf_counter() - start
        return result


def _resampler(old_rate: float, new_rate: float, channels: int) -> Callable[[Samples], Samples]:
    if old_rate == new_rate:
        return lambda block: block
    stream = soxr.ResampleStream(old_rate, new_rate, channels, "float32")
    return lambda block: stream.resample_chunk(block)
