"""Writes sound files atomically, in a format that holds their length and their peak."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile  # type: ignore[import-untyped]
from numpy.typing import ArrayLike

from wavekiln.errors import InputError
from wavekiln.files import replace_content
from wavekiln.sound_files.encoding import Encoding, encode
from wavekiln.sound_files.formats import FLOATING, Format, Samples, closest_format, with_room
from wavekiln.sound_files.metadata import Metadata

# The Vorbis encoder takes stack space in proportion to one write.
LONGEST_WRITE = 1 << 14


@dataclass(frozen=True)
class Written:
    clipped: int  # samples
    is_widened: bool  # to floating point, since integers would have clipped
    left_out: tuple[str, ...]  # the metadata that the container cannot hold


def write_sound(path: Path, samples: ArrayLike, rate: int, *, clip: bool = False) -> int:
    """Stores [frames] or [frames, channels] as floats, or as closely as the suffix allows.

    Samples that the format cannot hold are refused, unless `clip` is set. Returns their number.
    """
    path, sound = Path(path), np.asarray(samples, np.float32)
    if sound.ndim not in (1, 2):
        raise InputError(f"sound must be [frames] or [frames, channels], not {sound.shape}")
    sound = sound[:, None] if sound.ndim == 1 else sound
    chosen = closest_format(path, Format("WAV", "FLOAT"))
    encoding = Encoding(chosen, int(rate), sound.shape[1], Metadata())
    return write_blocks(path, [sound], encoding, clip=clip).clipped


def write_blocks(
    path: Path, blocks: Iterable[Samples], encoding: Encoding, *, clip: bool = False
) -> Written:
    """Blocks are [frames, channels]. They wait on the disk until the format can be settled."""
    folder = path.parent if path.is_file() or not path.exists() else None
    with replace_content(path) as temporary, tempfile.TemporaryFile(dir=folder) as waiting:
        samples, beyond, peak = 0, 0, 0.0
        for block in blocks:
            magnitudes = np.abs(block)
            if not np.isfinite(block_peak := magnitudes.max(initial=0)):
                frame = samples // encoding.channels + int(np.isfinite(block).all(1).argmin())
                raise InputError(f"cannot write {path}: frame {frame:,} is NaN or infinite")
            samples, peak = samples + block.size, max(peak, float(block_peak))
            beyond += int(np.count_nonzero(magnitudes > 1))
            waiting.write(np.ascontiguousarray(block, np.float32).data)
        chosen = encoding.format
        is_widened = peak > 1 and chosen.subtype not in FLOATING and not clip
        if is_widened:
            chosen = _floating(path, chosen, peak)
        chunk_bytes = sum(len(chunk.content) + 9 for chunk in encoding.metadata.chunks)
        encoding = replace(encoding, format=with_room(path, chosen, samples, chunk_bytes))
        try:
            left_out = encode(temporary, _read_back(waiting, encoding.channels), encoding)
        except InputError as error:
            raise InputError(f"cannot write {path}: {error}") from error
    return Written(0 if chosen.subtype in FLOATING else beyond, is_widened, left_out)


def _floating(path: Path, chosen: Format, peak: float) -> Format:
    if soundfile.check_format(chosen.container, "FLOAT"):
        return Format(chosen.container, "FLOAT")
    decibels = math.ceil(200 * math.log10(peak)) / 10
    raise InputError(
        f"cannot write {path}: the sound would clip, since {chosen.container} has no floating "
        f"point; change the output gain by {-decibels:.1f} dB, use .wav, or give --clip "
        "(in Python, clip=True)"
    )


def _read_back(file: BinaryIO, channels: int) -> Iterator[Samples]:
    file.seek(0)
    while content := file.read(LONGEST_WRITE * channels * np.dtype(np.float32).itemsize):
        yield np.frombuffer(content, np.float32).reshape(-1, channels)
