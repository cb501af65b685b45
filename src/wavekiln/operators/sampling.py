"""Operators that read an image, [batch, channels, ...], at positions which come from data."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.operators.arithmetic import clip, floor, rint, where
from wavekiln.operators.convolution import fixed_weight_shape, per_axis
from wavekiln.operators.indexing import gather
from wavekiln.operators.interpolation import Kernel, Linear
from wavekiln.operators.precision import widened
from wavekiln.operators.products import contract
from wavekiln.operators.reductions import reduce
from wavekiln.operators.shapes import expand_dims, moveaxis
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced, lift
from wavekiln.symbolic import Dim, dim_max

Border: TypeAlias = Literal["zeros", "border", "reflection"]


def weighted_neighbours(
    x: Traced,
    images: Traced,
    positions: Sequence[Traced],
    kernel: Kernel | None,
    border: Border = "zeros",
    aligns_corners: bool = False,
) -> Traced:
    """The terms of interpolation, as [points..., taps of each axis..., channels].

    `images` picks from the batch and `positions` are in pixels; all broadcast to the points.
    Without a kernel the nearest pixel is the one term.
    """
    rank = len(positions)
    indices, weights, masks = [expand_dims(images, range(-rank, 0))], [], []
    for axis, (position, length) in enumerate(zip(positions, x.shape[2:], strict=True)):
        position = expand_dims(position, range(-rank, 0))
        if kernel is None:
            places = rint(_folded(position, length, border, aligns_corners))
        else:
            taps = np.arange(1 - kernel.radius, 1 + kernel.radius, dtype=position.dtype)
            places = floor(position) + taps.reshape(-1, *[1] * (rank - 1 - axis))
            weights.append(kernel(places - position))
            places = _folded(places, length, border, aligns_corners)
        masks.append((places >= 0) & (places < length))
        indices.append(where(masks[-1], places, 0).astype(np.int64))
    terms = gather(moveaxis(x, 1, -1), indices)
    if weights:
        terms = terms * functools.reduce(operator.mul, weights)[..., None]
    return where(functools.reduce(operator.and_, masks)[..., None], terms, 0)


def interpolate(terms: Traced, rank: int) -> Traced:
    """The sum of `weighted_neighbours` over `rank` axes of taps."""
    return reduce("add", terms, range(-1 - rank, -1))


def grid_sample(
    x: Traced, grid: Traced, kernel: Kernel | None, border: Border, aligns_corners: bool
) -> Traced:
    """`grid` is [batch, points..., axes]: positions from -1 to 1, the innermost axis first."""
    rank = x.ndim - 2
    if rank < 1 or grid.ndim != x.ndim:
        raise ModelError(f"cannot sample the shape {x.shape} on a grid of {grid.shape}")
    grid = widened(grid).with_dim(0, x.shape[0]).with_dim(rank + 1, rank)
    positions = []
    for axis, length in enumerate(x.shape[2:]):
        share = (grid[..., rank - 1 - axis] + 1) / 2
        positions.append(share * (length - 1) if aligns_corners else share * length - 0.5)
    images = expand_dims(iota(x.shape[0]), range(-rank, 0))
    source = x if kernel is None else widened(x)
    terms = weighted_neighbours(source, images, positions, kernel, border, aligns_corners)
    return moveaxis(interpolate(terms, rank), -1, 1).astype(x.dtype)


def affine_grid(theta: Traced, space: Sequence[Dim], aligns_corners: bool) -> Traced:
    """The grid that `theta`, [batch, axes, axes + 1], makes of the centres of the pixels."""
    rank = len(space)
    if theta.ndim != 3:
        raise ModelError(f"the shape {theta.shape} is not that of a batch of matrices")
    matrices = widened(theta).with_dim(1, rank).with_dim(2, rank + 1)
    matrices = expand_dims(matrices, range(1, 1 + rank))
    grid = matrices[..., rank]
    for axis, length in enumerate(space):
        places = expand_dims(iota(length), range(axis - rank, 0)).astype(grid.dtype)
        if aligns_corners:
            centres = 2 * places / dim_max(length - 1, 1) - 1
        else:
            centres = (2 * places + 1) / length - 1
        grid = grid + centres * matrices[..., rank - 1 - axis]
    return grid.astype(theta.dtype)


def deform_conv(
    x: Traced,
    weight: Traced,
    offset: Traced,
    bias: Traced | None = None,
    mask: Traced | None = None,
    *,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[tuple[Dim, Dim]] | None = None,
    groups: int = 1,
    offset_groups: int = 1,
) -> Traced:
    """A convolution whose taps move by `offset` and are scaled by `mask`.

    The channels of `offset` are [offset groups, taps, axes], and those of `mask` lack the axes.
    """
    outputs, inputs, *taps = fixed_weight_shape(x, weight, groups)
    if offset_groups < 1 or inputs * groups % offset_groups:
        raise ModelError(f"{offset_groups} offset groups do not divide {inputs * groups} channels")
    rank, count, batch = len(taps), math.prod(taps), x.shape[0]
    strides, dilations, pads = per_axis(rank, strides, dilations, pads)
    space = [
        (length + sum(pads[axis]) - (taps[axis] - 1) * dilations[axis] - 1) // strides[axis] + 1
        for axis, length in enumerate(x.shape[2:])
    ]
    images = batch * offset_groups
    shifts = widened(offset).broadcast_to((batch, offset_groups * count * rank, *space))
    shifts = shifts.reshape((images, count, rank, *space))
    positions = []
    for axis, tap in enumerate(np.indices(taps)):
        starts = iota(space[axis]) * strides[axis] - pads[axis][0]
        regular = starts.reshape((space[axis], *[1] * (rank - 1 - axis)))
        regular = regular + tap.reshape(-1, *[1] * rank) * dilations[axis]
        positions.append(shifts[:, :, axis] + lift(regular, shifts.dtype))
    source = widened(x).reshape((images, inputs * groups // offset_groups, *x.shape[2:]))
    chosen = expand_dims(iota(images), range(-1 - rank, 0))
    samples = interpolate(weighted_neighbours(source, chosen, positions, Linear()), rank)
    if mask is not None:
        samples = samples * mask.reshape((images, count, *space, 1))
    y = contract(
        moveaxis(samples, -1, 1).reshape((batch, groups, inputs * count, *space)),
        ["batch", "group", "input", *range(rank)],
        weight.reshape((groups, outputs // groups, inputs * count)),
        ["group", "output", "input"],
        ["batch", "group", "output", *range(rank)],
    ).reshape((batch, outputs, *space))
    return (y if bias is None else y + bias.reshape((outputs, *[1] * rank))).astype(x.dtype)


def _folded(position: Traced, length: Dim, border: Border, aligns_corners: bool) -> Traced:
    """Moved inside the image, unless there are zeros around it."""
    if border == "zeros":
        return position
    if border == "reflection":
        margin = 0.0 if aligns_corners else 0.5
        extent = lift(length, position.dtype) - (1 - 2 * margin)
        mirrored = extent - abs((position + margin) % (2 * extent) - extent) - margin
        position = where(extent == 0, 0, mirrored)
    return clip(position, 0, length - 1)
