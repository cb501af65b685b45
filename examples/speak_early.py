"""Streams a Piper voice's decoder, so that speech starts before the sentence is finished.

python examples/speak_early.py VOICE.onnx speech.wav [--phonemes IPA]

The voice's VOICE.onnx.json must lie beside it.
"""

import time
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from piper_voice import read_command_line

import wavekiln as wk
from wavekiln.audio import write_sound

# Before the decoder, attention needs the whole sentence; the decoder is only convolutions.
LATENT, SOUND = "/Mul_7_output_0", "/dec/Tanh_output_0"
BLOCK = 8  # latent frames


def decoded(decoder: wk.Stream, latent: NDArray[np.float32]) -> Iterator[NDArray[np.float32]]:
    """Each piece of sound as soon as it is final."""
    for start in range(0, latent.shape[2], BLOCK):
        yield decoder.push({LATENT: latent[:, :, start : start + BLOCK]})[SOUND].ravel()
    yield decoder.flush()[SOUND].ravel()


def main() -> None:
    utterance = read_command_line(__doc__)
    voice, rate = utterance.voice, utterance.sample_rate
    encoder = wk.compile(voice, outputs=[LATENT], shapes={"input": (1, None)})
    decoder = wk.compile(
        voice, inputs=[LATENT], outputs=[SOUND], stream={LATENT: 2}, block=BLOCK
    ).stream()

    start = time.perf_counter()
    latent = encoder.run(utterance.feeds)[LATENT]
    pieces = [(piece, time.perf_counter() - start) for piece in decoded(decoder, latent)]

    sound = np.concatenate([piece for piece, _ in pieces])
    first = next(seconds for piece, seconds in pieces if piece.size)
    print(f"first sound after {1000 * first:.0f} ms", end="; ")
    print(f"all {len(sound) / rate:.2f} s of speech after {1000 * pieces[-1][1]:.0f} ms")
    write_sound(utterance.output, sound, rate)


if __name__ == "__main__":
    main()
