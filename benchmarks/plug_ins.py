"""What a plug-in's audio call of 64 frames costs: steadily, resampled, and as its size changes.

python -m benchmarks.plug_ins SLIMMABLE.nam ...
"""

import ctypes
import sys
import time
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_char_p, c_double, c_uint32, c_void_p
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import wavekiln as wk
from benchmarks.measuring import print_header, print_row
from wavekiln.export import write_lv2

FRAMES, CALLS, ROUNDS = 64, 500, 20  # A handover ends within these calls.
SOUND = np.random.default_rng(0).normal(0, 0.1, FRAMES).astype(np.float32)
SIZE_PORT = 6


class Descriptor(ctypes.Structure):
    _fields_ = (
        ("uri", c_char_p),
        ("instantiate", CFUNCTYPE(c_void_p, c_void_p, c_double, c_char_p, c_void_p)),
        ("connect_port", CFUNCTYPE(None, c_void_p, c_uint32, c_void_p)),
        ("activate", CFUNCTYPE(None, c_void_p)),
        ("run", CFUNCTYPE(None, c_void_p, c_uint32)),
    )


def call_times(run: Callable[[], object]) -> np.ndarray:
    stamps = [time.perf_counter()]
    for _ in range(CALLS):
        run()
        stamps.append(time.perf_counter())
    return np.diff(stamps)


def plug_in_times(folder: Path, rate: int, changes_size: bool) -> np.ndarray:
    """Each call's least time over the rounds, which leaves out what the system adds."""
    library = ctypes.CDLL(str(folder / "model.so"))
    library.lv2_descriptor.restype = ctypes.POINTER(Descriptor)
    descriptor = library.lv2_descriptor(0)
    plugin = descriptor.contents
    handle = plugin.instantiate(descriptor, rate, bytes(folder), None)
    out, size = np.empty_like(SOUND), np.ones(1, np.float32)
    for port, array in ((0, SOUND), (1, out), (SIZE_PORT, size)):
        plugin.connect_port(handle, port, array.ctypes.data)
    plugin.activate(handle)
    rounds = []
    for _ in range(ROUNDS):
        size[0] = not changes_size
        call_times(partial(plugin.run, handle, FRAMES))
        size[0] = 1
        rounds.append(call_times(partial(plugin.run, handle, FRAMES)))
    return np.min(rounds, 0)


def main() -> None:
    print_header("Model", "Stream, µs", "Plug-in, µs", "At 44.1 kHz, µs", "Worst in a change, µs")
    for path in map(Path, sys.argv[1:]):
        model = wk.compile(path, size=[1, 0])
        process = partial(model.stream().process, SOUND)
        with TemporaryDirectory() as folder:
            write_lv2(model, folder)
            seconds = (
                np.min([call_times(process) for _ in range(ROUNDS)], 0).mean(),
                plug_in_times(Path(folder), 48000, changes_size=False).mean(),
                plug_in_times(Path(folder), 44100, changes_size=False).mean(),
                plug_in_times(Path(folder), 48000, changes_size=True).max(),
            )
        print_row([path.stem, *(f"{x * 1e6:.3g}" for x in seconds)])


if __name__ == "__main__":
    main()
