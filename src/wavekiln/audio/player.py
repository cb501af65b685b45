"""Fills a sound card's buffers from a model, and keeps count of how that goes."""

import math
import time
from dataclasses import dataclass

import numpy as np

from wavekiln.audio.chain import Chain, SoundModel
from wavekiln.sound_files.formats import Samples

REHEARSAL_SECONDS = 2


@dataclass
class Tally:
    """A load is the time spent on a buffer over the time that it lasts."""

    frames: int = 0
    dropouts: int = 0  # buffers with a gap before or in them
    clipped: int = 0  # samples
    busy_seconds: float = 0.0
    worst_load: float = 0.0


class Player:
    """Gives as many frames as it gets, late by `latency`, and never beyond full scale."""

    def __init__(self, model: SoundModel, rate: int, buffer: int) -> None:
        assert model.channels
        self.rate, self.buffer, self.tally = rate, buffer, Tally()
        self.inputs, self.outputs = model.channels
        self._chain = Chain(model, rate, *model.channels)
        self.latency = self._chain.early_frames
        if model.sample_rate not in (None, rate):
            self.latency = self._most_owed(Chain(model, rate, *model.channels))
        self._ready: Samples = np.zeros((self.latency, self.outputs), np.float32)

    def fill(self, heard: Samples, played: Samples, had_gap: bool = False) -> None:
        """Both are [frames, channels]. One channel of output goes to all of `played`."""
        start, frames, tally = time.perf_counter(), len(heard), self.tally
        ready = np.concatenate([self._ready, self._chain.process(heard)])
        if (lacking := frames - len(ready)) > 0:
            ready, had_gap = np.pad(ready, ((lacking, 0), (0, 0))), True
            self.latency += lacking
        sound, self._ready = ready[:frames], ready[frames:]
        if not np.abs(sound).max(initial=0) <= 1:
            tally.clipped += int(np.count_nonzero(~(np.abs(sound) <= 1)))
            sound = np.clip(np.nan_to_num(sound), -1, 1)
        played[:] = sound
        seconds = time.perf_counter() - start
        tally.frames += frames
        tally.dropouts += had_gap
        tally.busy_seconds += seconds
        tally.worst_load = max(tally.worst_load, seconds * self.rate / max(frames, 1))

    def _most_owed(self, chain: Chain) -> int:
        """Resamplers answer in bursts. A rehearsal on silence finds the longest wait."""
        silence = np.zeros((self.buffer, self.inputs), np.float32)
        calls = math.ceil(REHEARSAL_SECONDS * self.rate / self.buffer)
        owed = np.cumsum([self.buffer - len(chain.process(silence)) for _ in range(calls)])
        return int(owed.max()) + self.buffer  # the rarest waits are up to one call longer
