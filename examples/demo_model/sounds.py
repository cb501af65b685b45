"""Sound to train on: strings at many pitches, with noise and sweeps to cover the rest."""

import numpy as np
from numpy.typing import NDArray

from demo_model.circuit import SAMPLE_RATE
from wavekiln.demo import plucked_strings

FRAMES = SAMPLE_RATE // 4


def random_clips(count: int, seed: int) -> NDArray[np.float32]:
    random = np.random.default_rng(seed)
    makers = (_strings, _strings, _strings, _strings, _noise, _sweep)
    clips = np.array([makers[index % len(makers)](random) for index in range(count)])
    peaks = 10 ** (-2.5 * random.random((count, 1)) ** 2)  # mostly loud, some nearly clean
    return np.asarray(clips * peaks / np.abs(clips).max(axis=1, keepdims=True), np.float32)


def _strings(random: np.random.Generator) -> NDArray[np.float64]:
    rate = int(SAMPLE_RATE * 2 ** random.uniform(-1.5, 0.3))  # heard at SAMPLE_RATE, it transposes
    riff = plucked_strings(sample_rate=rate, seed=int(random.integers(1, 2**31)))
    start = random.integers(len(riff) - FRAMES)
    return riff[start : start + FRAMES].astype(np.float64)


def _noise(random: np.random.Generator) -> NDArray[np.float64]:
    hertz = np.fft.rfftfreq(FRAMES, 1 / SAMPLE_RATE)
    spectrum = np.fft.rfft(random.standard_normal(FRAMES))
    return np.fft.irfft(spectrum / (1 + hertz / 10 ** random.uniform(2, 3.5)), FRAMES)


def _sweep(random: np.random.Generator) -> NDArray[np.float64]:
    first, last = 10 ** random.uniform(1.7, 3.7, 2)
    hertz = np.geomspace(first, last, FRAMES)
    return np.asarray(np.sin(2 * np.pi * np.cumsum(hertz) / SAMPLE_RATE))
