"""Streams a Piper voice's decoder, so that speech starts before the sentence is finished.

python examples/speak_early.py VOICE.onnx speech.wav [--phonemes IPA]

The voice's VOICE.onnx.json must lie beside it.
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import wavekiln as wk
from wavekiln.audio import write_sound

# Before the decoder, attention needs the whole sentence; the decoder is only convolutions.
LATENT, SOUND = "/Mul_7_output_0", "/dec/Tanh_output_0"
BLOCK = 8  # latent frames
PANGRAM = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."  # noqa: RUF001


def decoded(decoder: wk.Stream, latent: NDArray[np.float32]) -> Iterator[NDArray[np.float32]]:
    """Each piece of sound as soon as it is final."""
    for start in range(0, latent.shape[2], BLOCK):
        yield decoder.push({LATENT: latent[:, :, start : start + BLOCK]})[SOUND].ravel()
    yield decoder.flush()[SOUND].ravel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("voice", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--phonemes", default=PANGRAM, help="as `espeak-ng --ipa` prints them")
    arguments = parser.parse_args()

    config = json.loads(Path(f"{arguments.voice}.json").read_text("utf-8"))
    codes, rate = config["phoneme_id_map"], config["audio"]["sample_rate"]
    if unknown := set(arguments.phonemes) - set(codes):
        parser.error(f"the voice lacks the phonemes {sorted(unknown)}")
    symbols = "_".join(f"^{arguments.phonemes}$")
    ids = [code for symbol in symbols for code in codes[symbol]]
    scales = [config["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]

    encoder = wk.compile(arguments.voice, outputs=[LATENT], shapes={"input": (1, None)})
    decoder = wk.compile(
        arguments.voice, inputs=[LATENT], outputs=[SOUND], stream={LATENT: 2}, block=BLOCK
    ).stream()

    start = time.perf_counter()
    latent = encoder.run({"input": [ids], "input_lengths": [len(ids)], "scales": scales})[LATENT]
    pieces = [(piece, time.perf_counter() - start) for piece in decoded(decoder, latent)]

    sound = np.concatenate([piece for piece, _ in pieces])
    first = next(seconds for piece, seconds in pieces if piece.size)
    print(f"first sound after {1000 * first:.0f} ms", end="; ")
    print(f"all {len(sound) / rate:.2f} s of speech after {1000 * pieces[-1][1]:.0f} ms")
    write_sound(arguments.output, sound, rate)


if __name__ == "__main__":
    main()
