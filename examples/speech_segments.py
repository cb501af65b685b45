"""Prints where a recording holds speech, by Silero's voice activity detector.

python examples/speech_segments.py silero_vad.onnx SOUND
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import soundfile  # type: ignore[import-untyped]
import soxr  # type: ignore[import-untyped]

import wavekiln as wk

RATE, HOP, HISTORY = 16_000, 512, 64
STARTS_ABOVE, ENDS_BELOW = 0.5, 0.35
LONGEST_PAUSE = 6  # hops of silence that do not end a segment


def probabilities(model: wk.Model, path: Path) -> Iterator[float]:
    """One per hop, as soon as the sound has been read that far."""
    stream = model.stream()
    with soundfile.SoundFile(path) as sound:
        resampler = soxr.ResampleStream(sound.samplerate, RATE, 1)
        is_last = False
        while not is_last:
            block = sound.read(RATE, "float32", always_2d=True).mean(axis=1)
            is_last = len(block) < RATE
            samples = resampler.resample_chunk(block, is_last)
            yield from stream.push({"input": samples})["output"].flat
    yield from stream.flush()["output"].flat


def segments(speech: Iterable[float]) -> Iterator[tuple[int, int]]:
    """The first hop of each, and the one after its last."""
    start, end = None, 0
    for hop, probability in enumerate(speech):
        if start is None and probability > STARTS_ABOVE:
            start = hop
        if probability >= ENDS_BELOW:
            end = hop + 1
        elif start is not None and hop - end >= LONGEST_PAUSE:
            yield start, end
            start = None
    if start is not None:
        yield start, end


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("sound", type=Path)
    arguments = parser.parse_args()

    model = wk.compile(
        arguments.model,
        values={"sr": RATE},
        state={"stateN": "state"},
        framing=wk.Context(HOP, HISTORY),
    )
    for start, end in segments(probabilities(model, arguments.sound)):
        print(f"{start * HOP / RATE:6.2f} to {end * HOP / RATE:6.2f} s")


if __name__ == "__main__":
    main()
