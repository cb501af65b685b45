"""Tells what kind of source is given, without importing it."""

import os
from pathlib import Path
from typing import Any

from wavekiln.errors import ModelError
from wavekiln.impostors import OPENING_BYTES, SOUND, impostor
from wavekiln.sound_files.suffixes import SOUND_SUFFIXES

CAPTURE_SUFFIXES = (".nam", ".aidax", ".json")
GRAPH_SUFFIXES = (".onnx", ".tflite", ".pt2")


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def is_chain(source: Any) -> bool:
    return isinstance(source, list | tuple)


def stages_of(source: Any) -> list[Any]:
    """The models of a chain, or else the one that `source` is."""
    return list(source) if is_chain(source) else [source]


def is_sound_model(source: Any) -> bool:
    """Whether the kind of source itself says that the model takes a signal."""
    return is_chain(source) or is_capture(source) or is_impulse_response(source)


def is_capture(source: Any) -> bool:
    """By the suffix, or else by the first character, which no ONNX file shares with JSON."""
    if not is_path(source) or _suffix(source) in GRAPH_SUFFIXES:
        return False
    if _suffix(source) in CAPTURE_SUFFIXES:
        return True
    return _opening(source).lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n").startswith(b"{")


def is_impulse_response(source: Any) -> bool:
    if not is_path(source) or _suffix(source) in GRAPH_SUFFIXES or is_capture(source):
        return False
    return _suffix(source) in SOUND_SUFFIXES or impostor(_opening(source)) == SOUND


def is_tflite(source: Any) -> bool:
    return is_path(source) and (_suffix(source) == ".tflite" or _opening(source)[4:8] == b"TFL3")


def _suffix(source: str | os.PathLike[str]) -> str:
    return Path(source).suffix.lower()


def _opening(source: str | os.PathLike[str]) -> bytes:
    try:
        with Path(source).open("rb") as file:
            return file.read(OPENING_BYTES)
    except OSError as error:
        raise ModelError(f"cannot read the file: {error.strerror}") from None
