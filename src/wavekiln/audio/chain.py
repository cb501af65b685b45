"""The way from a file's samples to the output's: resample, run the model, resample back."""

import time
from collections.abc import Callable
from typing import Protocol

import numpy as np
import soxr  # type: ignore[import-untyped]

from wavekiln.errors import ModelError
from wavekiln.sound_files.formats import Samples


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

    def __init__(
        self, model: SoundModel, rate: int, inputs: int, outputs: int, refuses_nan: bool = False
    ) -> None:
        copies = inputs if model.channels and model.channels[0] == 1 else 1
        self.streams = [model.stream() for _ in range(copies)]
        self.outputs = outputs
        self.early_frames = self.streams[0].latency
        self.to_model = _resampler(rate, model.sample_rate or rate, inputs)
        self.from_model = _resampler(model.sample_rate or rate, rate, outputs)
        self.model_seconds = 0.0
        self.refuses_nan, self.own_frames = refuses_nan, 0
        self.frames_per_own_frame = rate / (model.sample_rate or rate)

    def process(self, block: Samples) -> Samples:
        """Takes and returns a block of [frames, channels]."""
        block = self.to_model(block)
        if not len(block):
            return np.empty((0, self.outputs), np.float32)
        parts = np.hsplit(block, len(self.streams))
        block = np.column_stack(list(map(self._run, self.streams, parts)))
        if block.shape[1] > self.outputs:
            # A model that widens mono gives each side from the copy that heard that side.
            block = np.ascontiguousarray(block[:, :: self.outputs + 1])
        dropped = min(self.early_frames, len(block))
        self.early_frames -= dropped
        block = block[dropped:]
        # This comes before the resampler, which would spread NaN to earlier frames.
        if self.refuses_nan and not np.isfinite(block).all():
            own_frame = self.own_frames + int(np.isfinite(block).all(axis=1).argmin())
            frame = round(own_frame * self.frames_per_own_frame)
            raise ModelError(f"the model's output is NaN or infinite, first at frame {frame:,}")
        self.own_frames += len(block)
        return self.from_model(block)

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
