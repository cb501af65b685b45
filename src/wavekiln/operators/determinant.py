"""Determinants, by Gaussian elimination with partial pivoting."""

from wavekiln.errors import ModelError
from wavekiln.operators.arithmetic import where
from wavekiln.operators.control import Tensors, scan
from wavekiln.operators.precision import widened
from wavekiln.operators.reductions import reduce
from wavekiln.operators.shapes import full
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced


def det(x: Traced) -> Traced:
    """Returns the determinants of the square matrices on the last two axes."""
    if x.ndim < 2:
        raise ModelError(f"a determinant needs a matrix, not the shape {x.shape}")
    size = x.shape[-2]
    rows, columns = iota(size)[:, None], iota(size)

    def eliminate(carries: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
        (matrix, result), (step,) = carries, frames
        is_left = rows >= step
        magnitude = where(is_left, abs(_picked(matrix, columns == step, -1)), 0)
        # Not "equal to the largest", so that a NaN is chosen and reaches the result.
        is_best = is_left & ~(magnitude < reduce("max", magnitude, -2, keepdims=True))
        best = reduce("min", where(is_best, rows, size), -2, keepdims=True)
        pivot_row = _picked(matrix, rows == best, -2)
        pivot = _picked(pivot_row, columns == step, -1)
        matrix = where(rows == best, _picked(matrix, rows == step, -2), matrix)
        factors = _picked(matrix, columns == step, -1) / where(pivot == 0, 1, pivot)
        return [matrix - factors * pivot_row, result * where(best == step, pivot, -pivot)], []

    matrix = widened(x.with_dim(x.ndim - 1, size))
    ones = full((*x.shape[:-2], 1, 1), 1, matrix.dtype)
    (_, result), _ = scan(eliminate, [matrix, ones], [iota(size)])
    return result.reshape(x.shape[:-2]).astype(x.dtype)


def _picked(x: Traced, is_chosen: Traced, axis: int) -> Traced:
    return reduce("add", where(is_chosen, x, 0), axis, keepdims=True)
