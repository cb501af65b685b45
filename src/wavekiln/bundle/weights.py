"""The weights file: a 64-byte header, then arrays at the offsets that the C has built in."""

import struct
from collections.abc import Iterable

import numpy as np

from wavekiln.files import Content
from wavekiln.ir import Array

MAGIC, VERSION = b"WKWT", 1
# Magic, version, length of the rest, the two sums over its 32-bit words, architecture.
HEADER = struct.Struct("<4sIQQQ16s16x")
ALIGNMENT = 64
HUGE_PAGE, LEAST_HUGE_ROOM = 2 << 20, 1 << 19
WORDS_PER_PASS = 1 << 16


def weights_file(architecture: bytes, size: int, arrays: Iterable[tuple[int, Array]]) -> memoryview:
    """It is made in place, where a model can run on it."""
    whole = aligned_room(HEADER.size + size)
    payload = np.asarray(whole[HEADER.size :])
    for offset, array in arrays:
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        payload[offset : offset + content.size] = content
        del array, content  # before the next one is made
    HEADER.pack_into(whole, 0, MAGIC, VERSION, size, *_sums(payload.view("<u4")), architecture)
    return whole.toreadonly()


def is_intact(content: Content) -> bool:
    """Whether a weights file has the length and the sums that its header states."""
    if len(content) < HEADER.size or len(content) % 4:
        return False
    magic, _, size, *sums, _ = HEADER.unpack_from(content)
    words = np.frombuffer(content, "<u4", offset=HEADER.size)
    return (magic, size, *sums) == (MAGIC, words.nbytes, *_sums(words))


def aligned_room(size: int) -> memoryview:
    """Zeros, with every vector on one cache line.

    Small pages fall unevenly on the sets of the second cache, which then holds less. So a larger
    room takes whole huge pages, for which NumPy asks the system from two of them on.
    """
    alignment = HUGE_PAGE if size >= LEAST_HUGE_ROOM else ALIGNMENT
    room = np.zeros(size + -size % alignment + alignment, np.uint8)
    return room[-room.ctypes.data % alignment :][:size].data


def aligned_weights(content: Content) -> Array:
    """Read-only, with every vector on one cache line. It is a copy only where it must be."""
    array = np.frombuffer(content, np.uint8)
    if array.ctypes.data % ALIGNMENT:
        room = np.asarray(aligned_room(array.size))
        room[:], array = array, room
    array.flags.writeable = False
    return array


def _sums(words: Array) -> tuple[int, int]:
    """Fletcher's: the sum, and the sum of its running values, which notices a change of order."""
    total = total_of_totals = 0
    for start in range(0, words.size, WORDS_PER_PASS):
        running = words[start : start + WORDS_PER_PASS].cumsum(dtype=np.uint64)
        total_of_totals += int(running.sum()) + total * running.size
        total += int(running[-1])
    return total % 2**64, total_of_totals % 2**64
