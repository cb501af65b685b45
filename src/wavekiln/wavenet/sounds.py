"""A sound file as one channel at a vocoder's rate."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soxr  # type: ignore[import-untyped]

from wavekiln.audio.render import BLOCK_SAMPLES, LARGEST_RATE_RATIO
from wavekiln.errors import InputError
from wavekiln.sound_files.formats import Samples
from wavekiln.sound_files.reading import open_sound


def mono_blocks(path: Path, rate: int) -> Iterator[Samples]:
    with open_sound(path) as sound:
        ratio = rate / sound.rate
        if max(ratio, 1 / ratio) > LARGEST_RATE_RATIO:
            raise InputError(f"cannot resample {path} from {sound.rate} Hz to {rate} Hz")
        frames = max(1, int(BLOCK_SAMPLES / max(ratio, 1)))
        blocks = (block.mean(1) for block in sound.blocks(frames))
        if ratio == 1:
            yield from blocks
            return
        resampler = soxr.ResampleStream(sound.rate, rate, 1, "float32")
        yield from map(resampler.resample_chunk, blocks)
        yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def stated_samples(path: Path, rate: int) -> int:
    """Zero if that is unknown, as for a pipe, which can be opened only once."""
    if path.is_fifo():
        return 0
    with open_sound(path) as sound:
        return sound.frames * rate // sound.rate
