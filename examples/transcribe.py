"""Transcribes a recording with Moonshine, whose decoder keeps its growing caches inside.

python examples/transcribe.py FOLDER SPEECH

FOLDER is a copy of onnx-community/moonshine-tiny-ONNX: tokenizer.json, and in onnx/ the files
encoder_model.onnx and decoder_model_merged.onnx.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import onnx
import soundfile  # type: ignore[import-untyped]
import soxr  # type: ignore[import-untyped]
from numpy.typing import NDArray

import wavekiln as wk

RATE = 16_000
START, END = 1, 2
MOST_TOKENS = 192


class Recogniser:
    def __init__(self, folder: Path) -> None:
        self.encoder = wk.compile(
            folder / "onnx/encoder_model.onnx", shapes={"input_values": (1, None)}
        )
        path = folder / "onnx/decoder_model_merged.onnx"
        graph = onnx.load(path).graph
        fed = {x.name: x.name.replace("present", "past_key_values") for x in graph.output[1:]}
        state = {name: past for name, past in fed.items() if ".decoder." in name}
        self.fixed = {name: past for name, past in fed.items() if name not in state}
        # The file holds two graphs, each of which ignores some inputs. The one for a first call
        # makes the recording's keys and values.
        blanks = {
            x.name: np.zeros([dim.dim_value or 1 for dim in x.type.tensor_type.shape.dim], int)
            for x in graph.input
        }
        hidden = blanks.pop("encoder_hidden_states")
        self.listener = wk.compile(path, values=blanks, outputs=list(self.fixed))
        self.decoder = wk.compile(
            path,
            shapes={"input_ids": (1, 1)},
            values={"use_cache_branch": [True], "encoder_hidden_states": hidden},
            outputs=["logits", *state],
            state=state,
            max_frames=MOST_TOKENS,
        )

    def listen(self, sound: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        """What the decoder attends to."""
        heard = self.listener.run({"encoder_hidden_states": self.encoder(sound[None])})
        return {past: heard[name] for name, past in self.fixed.items()}

    def decode(self, heard: dict[str, NDArray[np.float32]]) -> list[int]:
        stream, tokens = self.decoder.stream(), [START]
        while tokens[-1] != END and len(tokens) <= MOST_TOKENS:
            logits = stream.push({"input_ids": np.array([tokens[-1:]]), **heard})["logits"]
            tokens.append(int(logits.argmax()))
        return tokens[1:]


def spelled(tokens: list[int], tokenizer: Path) -> str:
    vocabulary = json.loads(tokenizer.read_text("utf-8"))["model"]["vocab"]
    pieces = {number: piece for piece, number in vocabulary.items()}
    text = b"".join(
        bytes([int(piece[3:5], 16)]) if piece.startswith("<0x") else piece.encode()
        for piece in (pieces.get(token, "") for token in tokens if token != END)
    )
    return text.decode(errors="replace").replace("\u2581", " ").strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("speech", type=Path)
    arguments = parser.parse_args()

    samples, rate = soundfile.read(arguments.speech, dtype="float32", always_2d=True)
    recogniser = Recogniser(arguments.folder)
    heard = recogniser.listen(soxr.resample(samples.mean(axis=1), rate, RATE))
    start = time.perf_counter()
    tokens = recogniser.decode(heard)
    seconds = time.perf_counter() - start
    print(spelled(tokens, arguments.folder / "tokenizer.json"))
    print(f"{len(tokens)} tokens, {1000 * seconds / len(tokens):.1f} ms each")


if __name__ == "__main__":
    main()
