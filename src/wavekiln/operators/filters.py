"""Linear filters with feedback."""

from collections.abc import Sequence

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.operators.control import Tensors, branch, scan
from wavekiln.operators.convolution import windows
from wavekiln.operators.dims import require
from wavekiln.operators.precision import as_floats, widened
from wavekiln.operators.products import matmul
from wavekiln.operators.shapes import flip, full, moveaxis, pad_axis
from wavekiln.operators.traced import Traced, lift
from wavekiln.primitives.known import known_value
from wavekiln.symbolic import Dim, dim_max, dim_min

USUAL_ORDERS = (2, 8)


def lfilter(b: Traced, a: Traced, x: Traced, axis: int = -1) -> Traced:
    """As `scipy.signal.lfilter` from rest, with the result in the floats of `x`.

    Poles near the unit circle amplify rounding, so a filter with feedback works in float64.
    """
    b, a = (c.reshape((1,)) if not c.ndim else c for c in (b, a))
    if b.ndim > 1 or a.ndim > 1:
        raise ModelError(f"a filter needs vectors of coefficients, not {b.shape} and {a.shape}")
    require(dim_min(b.size, a.size) - 1, "a filter needs coefficients")
    if known_value(a[0].value) == 0:
        raise ModelError("a filter needs a first coefficient in `a` that is not zero")
    x = as_floats(x)
    signal = moveaxis(widened(x), axis, 0)
    b, a = (c.astype(np.float64) / a[0] for c in (b, a))
    if a.size == 1 and isinstance(taps := b.size, int):
        recent = windows(pad_axis(signal, 0, taps - 1, 0), 0, taps)
        y = matmul(recent, flip(b, 0).astype(signal.dtype))
    else:
        y = _with_feedback(b, a, signal, dim_max(dim_max(b.size, a.size) - 1, 1))
    return moveaxis(y, 0, axis).astype(x.dtype)


def _with_feedback(
    b: Traced, a: Traced, signal: Traced, order: Dim, usual: Sequence[int] = USUAL_ORDERS
) -> Traced:
    """An open order is padded to the next `usual` one, since a fixed state stays in registers."""
    if isinstance(order, int) or not usual:
        return _recursion(b, a, signal, order)
    return branch(
        lift(order) <= usual[0],
        lambda: [_recursion(b, a, signal, usual[0])],
        lambda: [_with_feedback(b, a, signal, order, usual[1:])],
    )[0]


def _recursion(b: Traced, a: Traced, signal: Traced, order: Dim) -> Traced:
    """The transposed direct form II, along the first axis."""
    forward, backward = (pad_axis(c[1:], 0, 0, order - c[1:].size) for c in (b, a))
    # With the output written out in the update, a step waits for only one product and one sum.
    gains = forward - backward * b[0]

    def step(carries: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
        (state,), (x,) = carries, frames
        later = pad_axis(state.narrow(-1, 1, order - 1), -1, 0, 1)
        following = later + gains * x[..., None] - backward * state[..., :1]
        return [following], [b[0] * x + state[..., 0]]

    rest = full((*signal.shape[1:], order), 0, np.dtype(np.float64))
    wide = signal.astype(np.float64)
    _, (result,) = scan(step, [rest], [wide], is_filter=signal.dtype == np.float32)
    return result
