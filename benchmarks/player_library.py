"""The library of `wavekiln player`, against each capture's own bundle and against other engines.

python -m benchmarks.player_library [--engine NAME=COMMAND ...] [--block N] [CAPTURE.nam ...]

Without files it times the common architectures and some unusual ones, with random weights.
An engine is run as `COMMAND MODEL.nam BLOCK`, and must print its nanoseconds per sample.
"""

import argparse
import ctypes
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.amplifiers import (
    ROUNDS,
    SAMPLES,
    named_command,
    nanoseconds,
    per_unit,
    playing,
    run_engine,
)
from benchmarks.measuring import Trial, Work, fastest_call, print_header, print_row, take_turns
from benchmarks.player import Recipe, make_players, noise
from tests.support import nam_models as nam
from tests.support.players import Capture, build_player
from wavekiln.codegen.targets import find_target
from wavekiln.player.kernels import BLOCK

HOST = """#include "amps.h"
void play(amps_t *capture, const float *in, float *out, size_t frames, size_t block) {
    for (size_t done = 0; done + block <= frames; done += block)
        amps_process(capture, in + done, out + done, block);
}
"""
COMMON = {
    "A1 standard": nam.standard,
    "A1 lite": nam.lite,
    "A1 feather": nam.feather,
    "A1 nano": nam.nano,
    "A2 large": nam.a2_large,
    "A2 small": nam.a2_small,
    "LSTM 1x16": nam.lstm,
    "LSTM 2x16": lambda: nam.lstm(16, 2),
}
UNUSUAL = {
    "WaveNet 32, 8": lambda: nam.wavenet((32, 8)),
    "WaveNet 4 x 8, six taps": lambda: nam.wavenet((8,) * 4, dilations=nam.A2_RUN, kernel_size=6),
    "WaveNet 16, 8, gated": lambda: nam.wavenet(gated=True),
    "WaveNet 16, 8, ReLU": lambda: nam.wavenet(activation="ReLU"),
    "WaveNet 3, 2": lambda: nam.wavenet((3, 2)),
    "A2, 5 channels": lambda: nam.a2(5),
    "LSTM 1x3": lambda: nam.lstm(3),
    "LSTM 1x40": lambda: nam.lstm(40),
    "LSTM 3x18": lambda: nam.lstm(18, 3),
    "ConvNet 16": lambda: nam.convnet(16, batchnorm=True),
    "Linear 200": lambda: nam.linear(200),
    "Linear 2,048": lambda: nam.linear(2048),
    "Linear 8,192": lambda: nam.linear(8192),
    "Linear 48,000": lambda: nam.linear(48000),
}
OPENING, PLAYER, BUNDLE = "Opening, ms", "Player", "Own bundle"


def in_blocks(capture: Capture, block: int) -> Work:
    source, result = (np.ctypeslib.as_ctypes(noise(SAMPLES)) for _ in range(2))
    sizes = ctypes.c_size_t(SAMPLES), ctypes.c_size_t(block)
    return lambda: capture.library.play(capture.handle, source, result, *sizes)


def compare(
    library: ctypes.CDLL,
    paths: Mapping[str, Path],
    target: str,
    block: int,
    engines: Mapping[str, str],
) -> None:
    """Only a capture that has its own code in the player is held against its bundle."""
    captures = {name: Capture(library, x.read_bytes(), 1, 1) for name, x in paths.items()}
    compiled = [name for name, capture in captures.items() if capture.info.is_compiled]
    bundles = make_players({name: Recipe(paths[name], block, target) for name in compiled})
    trials: dict[tuple[str, str], Trial] = {}
    for name, path in paths.items():
        trials[name, OPENING] = partial(fastest_call, partial(Capture, library, path.read_bytes()))
        trials[name, PLAYER] = per_unit(in_blocks(captures[name], block), SAMPLES)
        if name in bundles:
            trials[name, BUNDLE] = playing(bundles[name])
        for engine, command in engines.items():
            trials[name, engine] = partial(run_engine, command, path, block)
    seconds = take_turns(trials, ROUNDS)

    def against(name: str, other: str) -> str:
        time = seconds.get((name, other), np.inf)
        ratio = time / seconds[name, PLAYER]
        return f"{nanoseconds(time)} ({ratio:.2f})" if np.isfinite(time) else "-"

    print(f"Nanoseconds per sample for {target} at blocks of {block}, and over the player's\n")
    print_header("Model", "Code", OPENING, PLAYER, BUNDLE, *engines)
    for name in paths:
        code = "compiled" if name in compiled else "general"
        times = f"{seconds[name, OPENING] * 1e3:.1f}", nanoseconds(seconds[name, PLAYER])
        print_row([name, code, *times, *(against(name, other) for other in (BUNDLE, *engines))])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("captures", type=Path, nargs="*")
    parser.add_argument("--target", default="native")
    parser.add_argument("--block", type=int, default=BLOCK, choices=[2**n for n in range(11)])
    parser.add_argument("--engine", type=named_command, action="append", metavar="NAME=COMMAND")
    parser.add_argument("--general", action="store_true", help="leave out all compiled code")
    arguments = parser.parse_args()
    target = find_target(arguments.target).name
    with tempfile.TemporaryDirectory() as folder:
        options = {"targets": [target], "common": not arguments.general, "block": arguments.block}
        library = build_player(Path(folder, "player"), {"host.c": HOST}, **options)
        paths = {path.stem: path for path in arguments.captures} or {
            name: nam.write(make(), Path(folder, f"{name}.nam"))
            for name, make in (COMMON | UNUSUAL).items()
        }
        compare(library, paths, target, arguments.block, dict(arguments.engine or ()))


if __name__ == "__main__":
    main()
