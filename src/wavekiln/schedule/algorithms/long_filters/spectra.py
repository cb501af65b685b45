"""The transform of a block of real frames, one class of its bins at a time.

The block is padded to twice its length, and bins lie at odd multiples of half the usual spacing.
They then come in conjugate pairs with none left over. Class `k` has every `2 * classes`-th bin from
`k` on: folding the block's rows into one and turning that leaves a transform of just one row.

All transforms of a signal's rows, in both directions, read one matrix, which so stays cached. It is
symmetric because frames count from a quarter, as its bins do. The way back undoes that shift.

Blocks are [..., rows, width], and spectra are [..., classes, 2, width], real parts first.
"""

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from wavekiln.ir import Array, DType
from wavekiln.operators.convolution import windows
from wavekiln.operators.products import contract
from wavekiln.operators.shapes import concatenate, flip, pad_axis
from wavekiln.operators.traced import Traced, constant
from wavekiln.schedule.algorithms.long_filters.plans import Level, Segment
from wavekiln.symbolic import Dim


def complex_product(
    multiply: Callable[[Traced, Traced], Traced], x: Traced, y: Traced, conjugates: bool = False
) -> Traced:
    """`multiply` gets both parts of `x` and one of `y`, which it `conjugates` on request."""
    return _product_by_parts(multiply, x, (y[..., 0, :], y[..., 1, :]), conjugates)


def transform(x: Traced, level: Level, only: Dim | None = None) -> Traced:
    """All classes of a signal's spectrum, or `only` one."""
    matrix = _signal_matrix(level, x.dtype)
    if level.classes == 1:
        parts = [_along_row(x, part)[..., None, :] for part in matrix]
        return concatenate(parts, x.ndim - 1)
    return _product_by_parts(_along_row, _folded(x, level, only, 0), matrix, False)


def untransform(spectra: Traced, level: Level, only: Dim | None = None) -> Traced:
    """Each class's share of the block, for `unfold` to add up."""
    matrix = _signal_matrix(level, spectra.dtype)
    if level.classes == 1:
        # Sliced before the product, the two parts of `spectra` would be summed in two loops.
        real, imaginary = (_along_row(spectra, part) for part in matrix)
        return real[..., :1, :] + imaginary[..., 1:, :]
    return _turned(_product_by_parts(_along_row, spectra, matrix, True), level, only, True)


def unfold(shares: Traced, level: Level, only: Dim | None = None) -> Traced:
    """All rows of the block, or `only` one."""
    if level.classes == 1:
        return shares[..., 0, :]
    folding = _folding(level, np.arange(level.classes)).swapaxes(0, 1) / level.classes
    return _applied(shares, "kpc", _part(constant(folding, shares.dtype), 0, only), "rkp", "rc")


def filter_spectra(taps: Traced, level: Level, segment: Segment) -> Traced:
    """Turns [..., taps] into [..., classes, partitions, 2, width], both oldest lag first."""
    block, lags = level.block, flip(taps, -1).astype(np.float64)
    own = lags[..., segment.nearest * block : segment.farthest * block]
    # Between two blocks, lags reach a block's length to either side of their distance.
    pairs = flip(windows(pad_axis(own, own.ndim - 1, block, block), -1, 2 * block, block), -2)
    rows = pairs.reshape((*pairs.shape[:-1], 2 * level.classes, level.width))
    matrix = [constant(part, rows.dtype) for part in _row_matrix(level, 0)]
    folded = _folded(rows, level, None, -level.classes)
    spectra = _product_by_parts(_along_row, folded, matrix, False)
    return spectra.transpose((*range(taps.ndim - 1), -3, -4, -2, -1)).astype(taps.dtype)


def _applied(x: Traced, last_labels: str, table: Traced, labels: str, result: str) -> Traced:
    leading = range(x.ndim - len(last_labels))
    return contract(x, [*leading, *last_labels], table, labels, [*leading, *result])


def _part(table: Traced, axis: int, only: Dim | None) -> Traced:
    return table if only is None else table.narrow(axis, only, 1)


def _product_by_parts(
    multiply: Callable[[Traced, Traced], Traced], x: Traced, y: Sequence[Traced], conjugates: bool
) -> Traced:
    signs = constant([[-1], [1]] if conjugates else [[1], [-1]], x.dtype)
    # As a difference, both sums share one loop and its loads.
    return multiply(x, y[0]) - signs * multiply(flip(x, -2), y[1])


def _along_row(x: Traced, matrix: Traced) -> Traced:
    return _applied(x, "c", matrix, "cf", "f")


def _folded(x: Traced, level: Level, only: Dim | None, first_row: int) -> Traced:
    """One turned row for each class, or for `only` one."""
    rows = first_row + np.arange(cast(int, x.shape[-2]))
    folding = _part(constant(_folding(level, rows), x.dtype), 0, only)
    return _turned(_applied(x, "rc", folding, "krp", "kpc"), level, only, False)


def _turned(x: Traced, level: Level, only: Dim | None, is_inverse: bool) -> Traced:
    # The row's matrix supplies a quarter of a bin.
    bins = (np.arange(level.classes) + 0.5) / (2 * level.classes) - 0.25
    turns = np.outer(bins, np.arange(level.width)) / level.width
    twiddles = _part(constant(_planes(turns, 1), x.dtype), 0, only)
    return complex_product(lambda a, b: a * b[:, None], x, twiddles, is_inverse)


def _folding(level: Level, rows: Array) -> Array:
    """[class, row, part]"""
    return _planes(np.outer(np.arange(level.classes) + 0.5, rows) / (2 * level.classes), 2)


def _signal_matrix(level: Level, dtype: DType) -> list[Traced]:
    """Each part is a constant of its own, as only equal constants share their memory."""
    return [constant(part / math.sqrt(level.width), dtype) for part in _row_matrix(level, 0.25)]


def _row_matrix(level: Level, first_frame: float) -> Array:
    """[part, column, bin]"""
    columns = np.arange(level.width)
    return _planes(np.outer(columns + first_frame, columns + 0.25) / level.width, 0)


def _planes(turns: Array, axis: int) -> Array:
    """The parts of exp(-2 pi i turns), on a new axis."""
    return np.stack([np.cos(2 * np.pi * turns), -np.sin(2 * np.pi * turns)], axis)
