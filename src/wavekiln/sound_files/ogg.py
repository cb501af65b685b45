"""Finds the links of a chained Ogg file. FFmpeg gets their lengths wrong when it joins them."""

import os
import struct
from typing import BinaryIO, NamedTuple

from wavekiln.errors import InputError

MAGIC = b"OggS"
# A page starts with the magic, a version, flags, a position, a stream's number and a table's size.
_PAGE = struct.Struct("<4sxBqI8xB")
_IS_FIRST_PAGE = 2


class Link(NamedTuple):
    start: int
    end: int
    frames: int | None  # None where several streams run side by side, as in a video


def read_links(file: BinaryIO) -> list[Link]:
    """Empty for a file of another kind."""
    links: list[Link] = []
    end, position, has_sound = file.seek(0, os.SEEK_END), file.seek(0), True
    while (header := file.read(_PAGE.size)).startswith(MAGIC):
        _, flags, frames, _, table_size = _PAGE.unpack(header.ljust(_PAGE.size))
        following = position + _PAGE.size + table_size + sum(file.read(table_size))
        if following > end:
            raise InputError("it is truncated in the middle of a page")
        if not links or (flags & _IS_FIRST_PAGE and has_sound):
            links.append(Link(position, end, 0))
            links[-2:-1] = [link._replace(end=position) for link in links[-2:-1]]
        elif flags & _IS_FIRST_PAGE:
            links[-1] = links[-1]._replace(frames=None)
        elif frames > 0 and links[-1].frames is not None:
            links[-1] = links[-1]._replace(frames=frames)
        has_sound, position = not flags & _IS_FIRST_PAGE, file.seek(following)
    if links and MAGIC in header + file.read(1 << 17):
        raise InputError(f"it is damaged at byte {position:,}")
    return links
