"""The transform of a block of real frames, one class of its bins at a time.

The block is padded to twice its length, and bins lie at odd multiples of half the usual spacing.
They then come in conjugate pairs with none left over. Class `k` has every `2 * classes`-th bin from
`k` on: folding the block's rows into one and turning that leaves a transform of just one row.

Blocks are [..., rows, width], and spectra are [..., classes, 2, width], real parts first.
"""

from collections.abc import Callable
from typing import cast

import numpy as np

from wavekiln.ir import Array
from wavekiln.operators.convolution import windows
from wavekiln.operators.products import contract
from wavekiln.operators.shapes import flip, pad_axis
from wavekiln.operators.traced import Traced, constant
from wavekiln.schedule.algorithms.long_filters.plans import Level, Segment
from wavekiln.symbolic import Dim


def complex_product(
    multiply: Callable[[Traced, Traced], Traced], x: Traced, y: Traced, conjugates: bool = False
) -> Traced:
    """`multiply` gets both parts of `x` and one of `y`, which it `conjugates` on request."""
    signs = constant([[-1], [1]] if conjugates else [[1], [-1]], x.dtype)
    # As a difference, both sums share one loop and its loads.
    return multiply(x, y[..., 0, :]) - signs * multiply(flip(x, -2), y[..., 1, :])


def transform(x: Traced, level: Level, only: Dim | None = None, first_row: int = 0) -> Traced:
    """All classes of the spectrum, or `only` one."""
    rows = first_row + np.arange(cast(int, x.shape[-2]))
    if level.classes == 1:
        return _applied(x, "rc", constant(_whole(level, rows), x.dtype), "rckpf", "kpf")
    folding = _part(constant(_folding(level, rows), x.dtype), 0, only)
    folded = _applied(x, "rc", folding, "krp", "kpc")
    return _along_row(_turned(folded, level, only, False), level, False)


def untransform(spectra: Traced, level: Level, only: Dim | None = None) -> Traced:
    """Each class's share of the block, for `unfold` to add up."""
    if level.classes == 1:
        matrix = constant(_whole(level, np.arange(1)) / level.width, spectra.dtype)
        return _applied(spectra, "kpf", matrix, "rckpf", "rc")[..., None, :]
    return _turned(_along_row(spectra, level, True), level, only, True)


def unfold(shares: Traced, level: Level, only: Dim | None = None) -> Traced:
    """All rows of the block, or `only` one."""
    if level.classes == 1:
        return shares[..., 0, :]
    folding = _folding(level, np.arange(level.classes)).swapaxes(0, 1) / level.block
    return _applied(shares, "kpc", _part(constant(folding, shares.dtype), 0, only), "rkp", "rc")


def filter_spectra(taps: Traced, level: Level, segment: Segment) -> Traced:
    """Turns [..., taps] into [..., classes, partitions, 2, width], both oldest lag first."""
    block, lags = level.block, flip(taps, -1).astype(np.float64)
    own = lags[..., segment.nearest * block : segment.farthest * block]
    # Between two blocks, lags reach a block's length to either side of their distance.
    pairs = flip(windows(pad_axis(own, own.ndim - 1, block, block), -1, 2 * block, block), -2)
    rows = pairs.reshape((*pairs.shape[:-1], 2 * level.classes, level.width))
    spectra = transform(rows, level, first_row=-level.classes)
    return spectra.transpose((*range(taps.ndim - 1), -3, -4, -2, -1)).astype(taps.dtype)


def _applied(x: Traced, last_labels: str, table: Traced, labels: str, result: str) -> Traced:
    leading = range(x.ndim - len(last_labels))
    return contract(x, [*leading, *last_labels], table, labels, [*leading, *result])


def _part(table: Traced, axis: int, only: Dim | None) -> Traced:
    return table if only is None else table.narrow(axis, only, 1)


def _along_row(x: Traced, level: Level, is_inverse: bool) -> Traced:
    columns = np.arange(level.width)
    matrix = constant(_planes(np.outer(columns, columns) / level.width, 1), x.dtype)
    return complex_product(lambda a, b: _applied(a, "c", b, "cf", "f"), x, matrix, is_inverse)


def _turned(x: Traced, level: Level, only: Dim | None, is_inverse: bool) -> Traced:
    turns = np.outer(np.arange(level.classes) + 0.5, np.arange(level.width)) / (2 * level.block)
    twiddles = _part(constant(_planes(turns, 1), x.dtype), 0, only)
    return complex_product(lambda a, b: a * b[:, None], x, twiddles, is_inverse)


def _folding(level: Level, rows: Array) -> Array:
    """[class, row, part]"""
    return _planes(np.outer(np.arange(level.classes) + 0.5, rows) / (2 * level.classes), 2)


def _whole(level: Level, rows: Array) -> Array:
    """With a single class, one matrix is the whole transform: [row, column, 1, part, bin]."""
    columns = np.arange(level.width)
    frames = rows[:, None] * level.width + columns
    return _planes(frames[..., None, None] * (columns + 0.25) / level.width, 3)


def _planes(turns: Array, axis: int) -> Array:
    """The parts of exp(-2 pi i turns), on a new axis."""
    return np.stack([np.cos(2 * np.pi * turns), -np.sin(2 * np.pi * turns)], axis)
