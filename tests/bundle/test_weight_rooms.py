"""Weights start on a cache line, and larger ones on a huge page."""

import numpy as np
import pytest

from wavekiln.bundle.weights import aligned_room


@pytest.mark.parametrize("size, alignment", [(100, 64), (1 << 19, 2 << 20), (5_000_001, 2 << 20)])
def test_a_room_is_aligned_and_empty(size, alignment):
    room = np.asarray(aligned_room(size))
    assert (room.size, room.ctypes.data % alignment, room.any()) == (size, 0, False)
