"""Moonshine's decoder in CPU time per token, beside ONNX Runtime on one thread.

python -m benchmarks.transcribing FOLDER SPEECH ...

FOLDER is as for examples/transcribe.py.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr

from benchmarks.measuring import print_header, print_row, take_turns
from examples.transcribe import END, MOST_TOKENS, RATE, START, Recogniser

ROUNDS = 3


class Peer:
    def __init__(self, folder: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.encoder, self.decoder = (
            onnxruntime.InferenceSession(folder / f"onnx/{name}.onnx", options)
            for name in ("encoder_model", "decoder_model_merged")
        )

    def decode(self, hidden: np.ndarray) -> tuple[list[int], float]:
        """The tokens, and the time for each but the first, which also makes the fixed caches."""
        past = {
            x.name: np.zeros((1, x.shape[1], 0, x.shape[3]), np.float32)
            for x in self.decoder.get_inputs()
            if x.name.startswith("past")
        }
        fed = [x.name.replace("present", "past_key_values") for x in self.decoder.get_outputs()]
        tokens, times = [START], list[float]()
        while tokens[-1] != END and len(tokens) <= MOST_TOKENS:
            feeds = {
                "input_ids": np.array([tokens[-1:]]),
                "encoder_hidden_states": hidden,
                "use_cache_branch": np.array([bool(times)]),
            }
            logits, *caches = self.decoder.run(None, feeds | past)
            pairs = zip(fed[1:], caches, strict=True)
            past |= {name: x for name, x in pairs if not times or ".decoder." in name}
            tokens.append(int(logits.argmax()))
            times.append(time.process_time())
        return tokens[1:], (times[-1] - times[0]) / max(len(times) - 1, 1)


def per_token(recogniser: Recogniser, heard: dict[str, np.ndarray]) -> float:
    start = time.process_time()
    tokens = recogniser.decode(heard)
    return (time.process_time() - start) / len(tokens)


def compared(recogniser: Recogniser, peer: Peer, speech: Path) -> list[object]:
    samples, rate = soundfile.read(speech, dtype="float32", always_2d=True)
    sound = soxr.resample(samples.mean(axis=1), rate, RATE)
    heard = recogniser.listen(sound)
    hidden = peer.encoder.run(None, {"input_values": sound[None]})[0]
    tokens = recogniser.decode(heard)
    is_same = tokens == peer.decode(hidden)[0]
    trials = {"own": partial(per_token, recogniser, heard), "peer": lambda: peer.decode(hidden)[1]}
    times = [f"{seconds * 1e3:.1f}" for seconds in take_turns(trials, ROUNDS).values()]
    return [speech.stem, len(tokens), "yes" if is_same else "no", *times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("speech", type=Path, nargs="+")
    arguments = parser.parse_args()
    recogniser, peer = Recogniser(arguments.folder), Peer(arguments.folder)
    print_header("Recording", "Tokens", "Same tokens", "Wavekiln, ms", "ONNX Runtime, ms")
    for speech in arguments.speech:
        print_row(compared(recogniser, peer, speech))


if __name__ == "__main__":
    main()
