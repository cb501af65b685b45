"""A player library that is built and called through ctypes."""

import ctypes
import json
import weakref
from pathlib import Path

import numpy as np

from wavekiln.player import write_player
from wavekiln.toolchain.build import build_library

OUT_OF_RANGE, NOT_SUPPORTED, DAMAGED = 4, 7, 8


class Options(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_double),
        ("most_channels", ctypes.c_int32),
        ("target", ctypes.c_char_p),
    )


class Level(ctypes.Structure):
    _fields_ = (("is_stated", ctypes.c_int32), ("decibels", ctypes.c_double))


class Info(ctypes.Structure):
    _fields_ = (
        ("sample_rate", ctypes.c_double),
        ("channels", ctypes.c_int32),
        ("output_channels", ctypes.c_int32),
        *((name, Level) for name in ("loudness", "input_level_dbu", "output_level_dbu")),
        ("target", ctypes.c_char_p),
        ("is_compiled", ctypes.c_int32),
    )


class RefusedError(Exception):
    def __init__(self, status, problem):
        super().__init__(problem)
        self.status = status


def build_player(folder, extra_sources=None, **options):
    """Writes a player called `amps` to the folder, and loads it."""
    write_player(folder, "amps", **options)
    sources = {path.name: path.read_text() for path in Path(folder).glob("*.[ch]")}
    library = ctypes.CDLL(str(build_library(sources | (extra_sources or {}))))
    library.amps_info.restype = ctypes.POINTER(Info)
    return library


class Capture:
    def __init__(self, library, model, size=1.0, most_channels=1024, target=None):
        """`model` is a file's bytes, or its JSON as a dict."""
        content = model if isinstance(model, bytes) else json.dumps(model).encode()
        self.library, self.handle = library, ctypes.c_void_p()
        options = Options(size, most_channels, target and target.encode())
        problem = ctypes.create_string_buffer(256)
        arguments = (content, ctypes.c_size_t(len(content)), ctypes.byref(options), problem)
        if status := library.amps_open_with(ctypes.byref(self.handle), *arguments):
            assert not self.handle
            raise RefusedError(status, problem.value.decode("ascii"))
        weakref.finalize(self, library.amps_close, self.handle)
        self.info = Info.from_buffer_copy(library.amps_info(self.handle).contents)

    def process(self, sound):
        """Sound is [frames] for one channel, and otherwise [frames, channels]."""
        sound, channels = np.ascontiguousarray(sound, np.float32), self.info.output_channels
        result = np.empty((len(sound), channels) if channels > 1 else len(sound), np.float32)
        pointers = (ctypes.c_void_p(x.ctypes.data) for x in (sound, result))
        self.library.amps_process(self.handle, *pointers, ctypes.c_size_t(len(sound)))
        return result

    def reset(self):
        self.library.amps_reset(self.handle)
