"""Seeded inputs for a model whose user gave none."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from wavekiln.bundle import Manifest, TensorInfo
from wavekiln.ir import Array

LEVEL = 0.25  # the standard deviation, which keeps most of a sound between -1 and 1
OPEN_SIZE = 64
MOST_FRAMES, MOST_HOPS, MOST_MULTIPLY_ADDS = 8192, 512, 10**9
_BOUNDS = re.compile(r".* \((\d+) to (\d+)\)", re.DOTALL)


def noise_feeds(
    manifest: Manifest,
    length: int | None = None,
    seed: int = 0,
    batch: int = 1,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> dict[str, Array]:
    """`batch` sizes an open first axis, and `length` time and the other open dims, within bounds.

    Time is one block by default, and `shapes` overrules all of that. Integers are 0 or 1, which
    suits most indices and masks.
    """
    random = np.random.default_rng(seed)
    sizes: dict[str, int] = {}

    def shape(info: TensorInfo) -> list[int]:
        if shapes and info.name in shapes:
            return list(shapes[info.name])
        dims = []
        for axis, dim in enumerate(info.shape):
            if axis == info.time_axis:
                dim = length or manifest.block or 1
            elif isinstance(dim, str):
                is_batch = axis == 0 and len(info.shape) > 1
                dim = sizes.setdefault(
                    dim, _within(dim, batch if is_batch else length or OPEN_SIZE)
                )
            dims.append(dim)
        return dims

    inputs = manifest.of_variant(0).inputs
    return {x.name: _noise(random, shape(x), np.dtype(x.dtype)) for x in inputs}


def signal_length(manifest: Manifest) -> int:
    """Frames that pass the latency and many blocks, yet leave the reference little work."""
    block, hop = manifest.block or 1, manifest.hop or 1
    affordable = block * MOST_MULTIPLY_ADDS // (manifest.report.multiply_adds or 1)
    wanted = MOST_FRAMES if manifest.channels else min(MOST_HOPS * hop, MOST_FRAMES)
    frames = max(min(wanted, affordable), 3 * block)
    late_hops = max(math.ceil((x.delay or 0) / (x.rate or 1)) for x in manifest.outputs)
    return hop * (math.ceil(frames / hop) + 2 * late_hops)


def _within(dim: str, size: int) -> int:
    bounds = _BOUNDS.fullmatch(dim)
    return min(max(size, int(bounds[1])), int(bounds[2])) if bounds else size


def _noise(random: np.random.Generator, shape: list[int], dtype: np.dtype[np.generic]) -> Array:
    values = random.normal(0, LEVEL, shape) if dtype.kind == "f" else random.integers(0, 2, shape)
    return np.asarray(values, dtype)
