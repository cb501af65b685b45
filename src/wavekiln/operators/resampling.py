"""Resizing, one axis at a time.

`positions` say where in the source each result lies, in samples, as float64. Where they come from
fixed sizes, the indices and weights made from them are computed at compile time.
"""

from collections.abc import Sequence

import numpy as np

from wavekiln.operators.arithmetic import clip, floor, where
from wavekiln.operators.convolution import windows
from wavekiln.operators.interpolation import Kernel
from wavekiln.operators.reductions import reduce
from wavekiln.operators.shapes import expand_dims, merge_axes, moveaxis, pad_axis, stack
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced, apply, constant, lift
from wavekiln.primitives import Gather
from wavekiln.symbolic import Dim, ceil_divide


def resize_nearest(x: Traced, axis: int, positions: Traced) -> Traced:
    """`positions` are whole numbers. The edges repeat."""
    return moveaxis(_samples(x, axis, positions), 0, axis)


def resize(
    x: Traced,
    axis: int,
    positions: Traced,
    kernel: Kernel,
    *,
    stretch: tuple[Dim, Dim] = (1, 1),
    excludes_outside: bool = False,
) -> Traced:
    """`stretch` is the fraction by which the kernel widens, against aliasing.

    The edges repeat, unless `excludes_outside` gives their weight to the samples inside.
    """
    wide, narrow = stretch
    radius = ceil_divide(kernel.radius * wide, narrow)
    places = floor(positions)[:, None] + (iota(2 * radius) + (1 - radius))
    weights = kernel((places - positions[:, None]) * narrow / lift(wide, np.float64))
    if excludes_outside:
        weights = where((places >= 0) & (places < x.shape[axis]), weights, 0)
    if excludes_outside or wide != narrow:
        weights = weights / reduce("add", weights, 1, keepdims=True)
    spread = weights.reshape((*weights.shape, *[1] * (x.ndim - 1)))
    return moveaxis(_weighted_sum(_samples(x, axis, places), spread, 1), 0, axis)


def upsample_nearest(x: Traced, axis: int, shifts: Sequence[int]) -> Traced:
    """Sample i becomes the samples i + shift, for each shift. With no indices, it streams."""
    length, front = x.shape[axis], max(-min(shifts), 0)
    if any(shifts):
        padded = pad_axis(x, axis, front, max(*shifts, 0), "edge")
        phases = stack([padded.narrow(axis, front + shift, length) for shift in shifts], axis + 1)
    else:
        shape = (*x.shape[: axis + 1], len(shifts), *x.shape[axis + 1 :])
        phases = expand_dims(x, axis + 1).broadcast_to(shape)
    return merge_axes(phases, axis)


def upsample(x: Traced, axis: int, offsets: Sequence[float], kernel: Kernel) -> Traced:
    """Sample i becomes the values at i + offset, for each offset: a filter with phases."""
    first = int(np.floor(min(offsets))) + 1 - kernel.radius
    last = int(np.ceil(max(offsets))) - 1 + kernel.radius
    weights = kernel(constant(np.arange(first, last + 1) - np.array(offsets)[:, None]))
    taps = windows(pad_axis(x, axis, -first, last, "edge"), axis, last + 1 - first)
    spread = weights.reshape((len(offsets), *[1] * (x.ndim - 1 - axis), taps.shape[-1]))
    return merge_axes(_weighted_sum(expand_dims(taps, axis + 1), spread, -1), axis)


def _weighted_sum(samples: Traced, weights: Traced, axis: int) -> Traced:
    """A sample without weight is left out, since zero times an infinity would be NaN."""
    weights = weights.astype(samples.dtype)
    return reduce("add", where(weights == 0, 0, samples) * weights, axis)


def _samples(x: Traced, axis: int, places: Traced) -> Traced:
    """Returns the samples at `places`, as [places..., the other axes...]."""
    indices = clip(places, 0, x.shape[axis] - 1).astype(np.int64)
    return apply(Gather(), moveaxis(x, axis, 0), indices)
