"""Encodes samples and their metadata.

FFmpeg writes FLAC, where it keeps any tag. libsndfile writes the rest, since PyAV has no Vorbis.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile  # type: ignore[import-untyped]
from numpy.typing import NDArray

from wavekiln.errors import InputError
from wavekiln.sound_files.chunks import amend, position_chunk
from wavekiln.sound_files.formats import FLOATING, Format, Samples
from wavekiln.sound_files.metadata import POSITION, SPEAKERS, Metadata

PROBE_BYTES = 1 << 13
FAMILIES = {"WAV": "WAV", "WAVEX": "WAV", "RF64": "WAV", "AIFF": "AIFF"}
# These are the tags that libsndfile writes, by FFmpeg's names.
COMMON_TAGS = {"title": "title", "artist": "artist", "comment": "comment", "copyright": "copyright"}
MUSIC_TAGS = {"album": "album", "date": "date", "genre": "genre", "track": "tracknumber"}
TAGS = {
    **dict.fromkeys(("WAV", "WAVEX", "RF64", "OGG", "CAF"), COMMON_TAGS | MUSIC_TAGS),
    "MP3": {key: x for key, x in (COMMON_TAGS | MUSIC_TAGS).items() if key != "copyright"},
    "AIFF": COMMON_TAGS,
}
# Ogg puts the centre second and the subwoofer last.
OGG_ORDERS = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 4, 5, 3],
    7: [0, 2, 1, 5, 6, 4, 3],
    8: [0, 2, 1, 6, 7, 4, 5, 3],
}


@dataclass(frozen=True)
class Encoding:
    format: Format
    rate: int
    channels: int
    metadata: Metadata


def encode(path: Path, blocks: Iterable[Samples], encoding: Encoding) -> tuple[str, ...]:
    """Clips what the format cannot hold. Returns the names of the metadata that is left out."""
    container, metadata = encoding.format.container, encoding.metadata
    family = FAMILIES.get(container)
    keeps_chunks = family is not None and family == metadata.family
    markers = ("markers",) if metadata.has_markers and not keeps_chunks else ()
    if container == "FLAC":
        _encode_flac(path, blocks, encoding)
        return markers
    tags = {} if keeps_chunks else dict(metadata.tags)
    chunks = list(metadata.chunks) if keeps_chunks else []
    if family == "WAV" and tags.get(POSITION, "").isdecimal() and int(tags[POSITION]) < 2**64:
        chunks.append(position_chunk(int(tags.pop(POSITION))))
    strings = {name: tags.pop(key) for key, name in TAGS.get(container, {}).items() if key in tags}
    _encode_other(path, blocks, encoding, strings)
    if family and path.is_file():
        with path.open("r+b") as file:
            amend(file, chunks, metadata.channel_mask)
    return (*markers, *tags)


def _encode_other(
    path: Path, blocks: Iterable[Samples], encoding: Encoding, strings: dict[str, str]
) -> None:
    chosen, channels = encoding.format, encoding.channels
    has_mask = chosen.container == "WAV" and encoding.metadata.channel_mask is not None
    container = "WAVEX" if has_mask else chosen.container
    order = OGG_ORDERS.get(channels, slice(None)) if container == "OGG" else slice(None)
    # Bytes carry names in any encoding, and an absolute name is never libsndfile's "-".
    name = str(path.absolute()) if os.name == "nt" else os.fsencode(path.absolute())
    try:
        with soundfile.SoundFile(
            name, "w", encoding.rate, channels, chosen.subtype, None, container
        ) as sound:
            for key, text in strings.items():
                if text:
                    setattr(sound, key, text)
            for block in blocks:
                sound.write(_held(block[:, order], chosen))
    except soundfile.LibsndfileError as error:
        _check_room(path)
        cause = str(error.error_string).removeprefix("Error : ").rstrip(".")
        raise _refusal(encoding, cause) from error
    _check_room(path)
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{container} needs at least a frame")


def _encode_flac(path: Path, blocks: Iterable[Samples], encoding: Encoding) -> None:
    import av

    mask, sample_format = (
        encoding.metadata.channel_mask or 0,
        f"s{16 << (encoding.format.bits > 16)}",
    )
    speakers = [name for bit, name in enumerate(SPEAKERS) if mask >> bit & 1]
    layout = "+".join(speakers) if len(speakers) == encoding.channels else f"{encoding.channels}c"
    try:
        with path.open("wb") as file, av.open(file, "w", format="flac") as container:
            container.metadata.update(encoding.metadata.tags)
            stream = container.add_stream(
                "flac", encoding.rate, layout=layout, format=sample_format
            )
            container.start_encoding()
            for block in blocks:
                samples: Any = _held(block, encoding.format).reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(samples, sample_format, layout)
                frame.sample_rate = encoding.rate
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    except (av.FFmpegError, ValueError) as error:
        _check_room(path)
        raise _refusal(encoding, "it takes up to 8 channels, and up to 1,048,575 Hz") from error


def _refusal(encoding: Encoding, cause: str) -> InputError:
    return InputError(
        f"{encoding.format.container} with {encoding.channels} channel(s) at {encoding.rate} Hz "
        f"failed: {cause}"
    )


def _check_room(path: Path) -> None:
    """Raises the OSError of a full disk, which libsndfile ignores while it closes a file."""
    if path.is_file():
        size = path.stat().st_size
        with path.open("ab") as file:
            file.write(bytes(PROBE_BYTES))
        os.truncate(path, size)


def _held(block: Samples, chosen: Format) -> NDArray[np.float32 | np.int16 | np.int32]:
    """Integers are rounded into the top bits of a word, where the encoders take them unchanged."""
    if not chosen.is_integer:
        return block if chosen.subtype in FLOATING else np.clip(block, -1, 1)
    full_scale = 2.0 ** (chosen.bits - 1)
    levels = np.clip(np.rint(block.astype(np.float64) * full_scale), -full_scale, full_scale - 1)
    if chosen.bits <= 16:  # The A-law and mu-law encoders would wrap the lowest int32.
        return levels.astype(np.int16) << (16 - chosen.bits)
    return levels.astype(np.int32) << (32 - chosen.bits)
