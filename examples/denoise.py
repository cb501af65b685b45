"""Mixes speech with noise, cleans it with GTCRN, and prints the gain in SI-SDR.

python examples/denoise.py gtcrn.onnx SPEECH NOISE [--snr DB] [--output clean.wav]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import soundfile  # type: ignore[import-untyped]
import soxr  # type: ignore[import-untyped]
from numpy.typing import NDArray

import wavekiln as wk
from wavekiln.audio import write_sound

RATE = 16_000
RUMBLE_HZ = 50
CACHES = ("conv_cache", "tra_cache", "inter_cache")


def read(path: Path) -> NDArray[np.float32]:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return np.asarray(soxr.resample(samples.mean(axis=1), rate, RATE))


def without_rumble(noise: NDArray[np.float32]) -> NDArray[np.float32]:
    """Inaudible rumble can hold most of a recording's power, and GTCRN lets it through."""
    spectrum = np.fft.rfft(noise)
    spectrum[np.fft.rfftfreq(len(noise), 1 / RATE) < RUMBLE_HZ] = 0
    return np.fft.irfft(spectrum, len(noise)).astype(np.float32)


def si_sdr(estimate: NDArray[np.float32], speech: NDArray[np.float32]) -> float:
    """The scale-invariant ratio of signal to distortion, in dB."""
    target = speech * (estimate @ speech) / (speech @ speech)
    return float(10 * np.log10(np.square(target).sum() / np.square(estimate - target).sum()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("model", "speech", "noise"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--snr", type=float, default=0, help="of the mixture, in dB")
    parser.add_argument("--output", type=Path)
    arguments = parser.parse_args()

    speech = read(arguments.speech)
    noise = np.resize(without_rumble(read(arguments.noise)), len(speech))
    noisy = speech + noise * (speech.std() / noise.std() * 10 ** (-arguments.snr / 20))

    model = wk.compile(
        arguments.model,
        state={f"{name}_out": name for name in CACHES},
        framing=wk.Stft(512, 256, "sqrt_hann"),
        sample_rate=RATE,
    )
    stream = model.stream()
    start = time.perf_counter()
    clean = stream.process(np.pad(noisy, (0, stream.latency)))[stream.latency :]
    seconds = time.perf_counter() - start

    before, after = si_sdr(noisy, speech), si_sdr(clean, speech)
    print(f"SI-SDR {before:.1f} dB -> {after:.1f} dB: a gain of {after - before:.1f} dB")
    print(f"{len(speech) / RATE / seconds:.0f} times real time", end=", ")
    print(f"{1000 * stream.latency / RATE:.0f} ms of latency")
    if arguments.output:
        write_sound(arguments.output, clean, RATE)


if __name__ == "__main__":
    main()
