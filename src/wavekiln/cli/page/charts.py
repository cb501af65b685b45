"""The geometry of the memory chart, and the pictures of sparse layers."""

import base64
import io
import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from wavekiln.ir import Array

MOST_TICKS = 8
MOST_PIXELS = 256
KEPT, REMOVED = np.array([31, 78, 121]), np.array([238, 241, 245])


@dataclass(frozen=True)
class MemoryAxes:
    """Steps run to the right, and addresses upwards."""

    steps: int
    top: int  # the highest address

    @property
    def address_ticks(self) -> range:
        return range(0, self.top + 1, 1 << (self.top // MOST_TICKS).bit_length())

    @property
    def step_ticks(self) -> range:
        strides = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
        return range(0, self.steps, next(x for x in strides if self.steps <= 2 * MOST_TICKS * x))


def block_picture(mask: Array) -> str:
    """Returns a data URL. A pixel is a block, or in a large layer the kept share of several."""
    shares = mask.astype(np.float32)
    for axis, length in enumerate(mask.shape):
        starts = np.arange(0, length, math.ceil(length / MOST_PIXELS))
        counts = np.expand_dims(np.diff(starts, append=length), 1 - axis)
        shares = np.add.reduceat(shares, starts, axis) / counts
    pixels = np.rint(REMOVED + shares[..., None] * (KEPT - REMOVED)).astype(np.uint8)
    png = io.BytesIO()
    Image.fromarray(pixels).save(png, "png")
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
