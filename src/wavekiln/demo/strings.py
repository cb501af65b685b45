"""A guitar riff, synthesised by the Karplus-Strong method."""

import itertools

import numpy as np
from numpy.typing import NDArray

EIGHTH_SECONDS = 0.25
STRUM_SECONDS = 0.008  # from one string of a chord to the next
RELEASE_SECONDS = 0.04
RING_SECONDS = 4.0  # for a fundamental to fall by 60 dB
PICK_POSITION = 0.17  # along the string
PICK_CUTOFF = 1500.0  # Hz
PEAK = 0.5

E5, G5, A5, D5 = ((root, root + 7, root + 12) for root in (40, 43, 45, 38))
# MIDI notes, and their length in eighths.
RIFF = (
    *((E5, 2), ((52,), 1), ((55,), 1), (G5, 2), (A5, 2)),
    *(((64,), 1), ((62,), 1), ((59,), 1), ((57,), 1), ((55,), 1), ((57,), 1), (D5, 2)),
    ((40, 47, 52, 59, 64), 8),
)


def plucked_strings(
    seconds: float = 6.0, sample_rate: int = 48000, seed: int = 0
) -> NDArray[np.float32]:
    """The riff lasts six seconds and then repeats. `seed` varies the picking, not the notes."""
    random = np.random.default_rng(seed)
    sound = np.zeros(round(seconds * sample_rate))
    time = 0.0
    for notes, eighths in itertools.cycle(RIFF):
        if time >= seconds:
            break
        end = time + eighths * EIGHTH_SECONDS + RELEASE_SECONDS
        for string, note in enumerate(notes):
            start = time + string * STRUM_SECONDS
            span = sound[round(start * sample_rate) : round(end * sample_rate)]
            strength = random.uniform(0.8, 1) / len(notes) ** 0.5
            span += strength * _pluck(note, len(span), sample_rate, random)
        time += eighths * EIGHTH_SECONDS
    peak = np.abs(sound).max(initial=0)
    return (sound * (PEAK / peak) if peak else sound).astype(np.float32)


def _pluck(
    note: int, frames: int, sample_rate: int, random: np.random.Generator
) -> NDArray[np.float64]:
    frequency = 440 * 2 ** ((note - 69) / 12)
    # The loop smooths (a delay of one frame) and interpolates, which keeps the note in tune.
    whole, fraction = divmod(sample_rate / frequency - 1, 1)
    loss = 10 ** (-3 / (RING_SECONDS * frequency))
    loop = loss * np.convolve([0.25, 0.5, 0.25], [1 - fraction, fraction])
    delay = int(whole)
    reach = delay + len(loop) - 1

    wave = np.zeros(reach + frames + delay)
    wave[:reach] = _pick(reach, frequency, random)
    for start in range(reach, frames, delay):
        wave[start : start + delay] = np.convolve(wave[start - reach : start], loop, "valid")
    release = np.arange(frames)[::-1] / (RELEASE_SECONDS * sample_rate)
    return wave[:frames] * np.minimum(release, 1)


def _pick(frames: int, frequency: float, random: np.random.Generator) -> NDArray[np.float64]:
    """One period, with the harmonics of a string pulled aside and some of the pick's noise."""
    harmonics = np.arange(1, frames // 2 + 1)
    levels = np.sin(np.pi * PICK_POSITION * harmonics) / harmonics**0.7
    levels /= 1 + (harmonics * frequency / PICK_CUTOFF) ** 2
    phases = np.exp(2j * np.pi * random.random(len(harmonics)))
    period = np.fft.irfft(np.concatenate([[0], levels * phases]), frames)
    return np.asarray(period / period.std())
