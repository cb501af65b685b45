"""Turns phonemes into a WAV file with a Piper voice.

python examples/speak.py VOICE.onnx speech.wav [--phonemes IPA]
"""

import sys
import time

from piper_voice import read_command_line

import wavekiln as wk
from wavekiln.audio import write_sound


def show_progress(stage: str, share: float) -> None:
    print(f"\r{stage:<14}{share:4.0%}", end="\n" * (share == 1), file=sys.stderr)


def main() -> None:
    utterance = read_command_line(__doc__)
    model = wk.compile(utterance.voice, progress=show_progress)
    start = time.perf_counter()
    sound = model.run(utterance.feeds)["output"].ravel()
    seconds = time.perf_counter() - start
    write_sound(utterance.output, sound, utterance.sample_rate)
    print(f"{len(sound) / utterance.sample_rate:.2f} s of speech in {seconds:.2f} s")


if __name__ == "__main__":
    main()
