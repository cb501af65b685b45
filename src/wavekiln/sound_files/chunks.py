"""The chunks of WAV and AIFF files: those that describe a recording, and where its sound ends."""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from wavekiln.errors import InputError

FAMILIES = {b"RIFF": "WAV", b"RF64": "WAV", b"BW64": "WAV", b"FORM": "AIFF"}
# These stay true when a model changes the samples, unlike peaks and checksums.
DESCRIPTIVE = {
    "WAV": b"bext,iXML,axml,chna,cart,cue ,plst,LIST,smpl,inst,acid,id3 ,ID3 ,_PMX".split(b","),
    "AIFF": b"MARK,COMT,INST,NAME,AUTH,(c) ,ANNO,ID3 ,CHAN".split(b","),
}
MOST_CHUNKS, LARGEST_CHUNK = 1024, 16 << 20
SLACK_BYTES = 64  # Some programs count the header into the data.
EXTENSIBLE, MASK_OFFSET = b"\xfe\xff", 20  # These are places in the fmt chunk.
WIDE_SIZES = range(20, 44)  # These are the bytes of an RF64 file that hold its sizes.
TIME_REFERENCE, LOUDNESS = slice(338, 346), slice(412, 422)  # These are places in the bext chunk.

# Programs that write to a pipe cannot know the size, and state about 2 or 4 GiB, or the most.
_PLACEHOLDERS = (range(0x7F00_0000, 2**31 + 64), range(2**32 - 2**16, 2**32), range(2**62, 2**64))
_TAGS = (b"TAG", b"ID3", b"APETAGEX")


class Chunk(NamedTuple):
    name: bytes
    content: bytes


class _Place(NamedTuple):
    name: bytes
    start: int
    size: int


@dataclass(frozen=True)
class Outline:
    family: str
    magic: bytes
    chunks: tuple[Chunk, ...]  # only descriptive ones
    channel_mask: int | None
    is_unfinished: bool  # whether the sound goes on to the end, whatever the header says
    length: int  # of the part that a decoder should see


def read_outline(file: BinaryIO) -> Outline | None:
    """None for a file of another kind."""
    file.seek(0)
    magic, end = file.read(4), file.seek(0, os.SEEK_END)
    if not (family := FAMILIES.get(magic)):
        return None
    chunks, mask, is_unfinished, length = [], None, False, end
    for place in _places(file, family):
        if place.name == b"data" and (is_unfinished := _goes_on(file, place, end)):
            break
        if place.name == b"data" and not place.size:
            length = place.start  # FFmpeg would take the chunks that follow for sound.
        if place.start + place.size > end or place.size > LARGEST_CHUNK:
            continue
        file.seek(place.start)
        if place.name == b"fmt " and (content := file.read(place.size)).startswith(EXTENSIBLE):
            mask = int.from_bytes(content[MASK_OFFSET : MASK_OFFSET + 4], "little")
        elif place.name in DESCRIPTIVE[family]:
            chunks.append(Chunk(place.name, file.read(place.size)))
    return Outline(family, magic, tuple(chunks), mask, is_unfinished, length)


def amend(file: BinaryIO, chunks: Sequence[Chunk], channel_mask: int | None) -> None:
    """Appends chunks to a finished file, and sets the channel mask of an extensible WAV."""
    file.seek(0)
    magic = file.read(4)
    family = FAMILIES[magic]
    for place in _places(file, family):
        file.seek(place.start)
        if place.name == b"fmt " and file.read(2) == EXTENSIBLE and channel_mask is not None:
            file.seek(place.start + MASK_OFFSET)
            file.write(struct.pack("<I", channel_mask))
    file.write(bytes(file.seek(0, os.SEEK_END) % 2))
    for name, content in chunks:
        if name == b"bext" and any(content[LOUDNESS]):
            content = content[: LOUDNESS.start] + b"\xff\x7f" * 5 + content[LOUDNESS.stop :]
        file.write(name + _size_field(family).pack(len(content)) + content)
        file.write(bytes(len(content) % 2))
    size, is_wide = file.tell() - 8, magic == b"RF64"
    file.seek(WIDE_SIZES.start if is_wide else 4)
    file.write(struct.pack("<Q", size) if is_wide else _size_field(family).pack(size))


def position_chunk(frames: int) -> Chunk:
    """A BWF chunk that holds nothing but the position on the timeline."""
    content = bytearray(602)
    content[TIME_REFERENCE] = struct.pack("<Q", frames)
    return Chunk(b"bext", bytes(content))


def _places(file: BinaryIO, family: str) -> Iterator[_Place]:
    position, wide_size = 12, None
    for _ in range(MOST_CHUNKS):
        if not (place := _place_at(file, position, family)):
            return
        if place.name == b"ds64":
            wide_size = int.from_bytes(file.read(16)[8:], "little")
        elif place.name == b"data" and wide_size is not None:
            place = place._replace(size=wide_size)
        yield place
        position = _after(file, place)


def _place_at(file: BinaryIO, position: int, family: str) -> _Place | None:
    file.seek(min(position, file.seek(0, os.SEEK_END)))
    header = file.read(8)
    if len(header) < 8 or not re.fullmatch(rb"[\w(][\w() ]{3}", header[:4]):
        return None
    return _Place(header[:4], position + 8, _size_field(family).unpack(header[4:])[0])


def _after(file: BinaryIO, place: _Place) -> int:
    """Chunks of odd sizes are padded with a zero, which some programs forget."""
    end = min(place.start + place.size, file.seek(0, os.SEEK_END))
    file.seek(end)
    return end + (place.size % 2 and not file.read(1).isalpha())


def _goes_on(file: BinaryIO, data: _Place, end: int) -> bool:
    """A recorder that is interrupted leaves a size of zero, or that of its last update."""
    missing = data.start + data.size - end
    if missing > SLACK_BYTES and not any(data.size in sizes for sizes in _PLACEHOLDERS):
        raise InputError(f"it is truncated: its header states {missing:,} more bytes of sound")
    if missing >= 0:
        return missing > 0
    position = _after(file, data)
    following = _place_at(file, position, "WAV")
    if following and following.name in FAMILIES:
        raise InputError("it is several WAV files joined into one; split it")
    if following and following.start + following.size <= end + SLACK_BYTES:
        return False
    file.seek(position)
    is_tag = file.read(8).startswith(_TAGS) or (following and following.name in DESCRIPTIVE["WAV"])
    return not is_tag and (end - position > SLACK_BYTES or not data.size)


def _size_field(family: str) -> struct.Struct:
    return struct.Struct("<I" if family == "WAV" else ">I")
