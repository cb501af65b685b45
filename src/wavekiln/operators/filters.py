"""Linear filters with feedback."""

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.operators.control import Tensors, scan
from wavekiln.operators.convolution import windows
from wavekiln.operators.dims import require
from wavekiln.operators.precision import as_floats, widened
from wavekiln.operators.products import matmul
from wavekiln.operators.shapes import flip, full, moveaxis, pad_axis
from wavekiln.operators.traced import Traced
from wavekiln.primitives.known import known_value
from wavekiln.symbolic import dim_max, dim_min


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
        y = _with_feedback(b, a, signal.astype(np.float64))
    return moveaxis(y, 0, axis).astype(x.dtype)


def _with_feedback(b: Traced, a: Traced, signal: Traced) -> Traced:
    """The transposed direct form II, along the first axis."""
    order = dim_max(dim_max(b.size, a.size) - 1, 1)
    forward, backward = (pad_axis(c[1:], 0, 0, order - c[1:].size) for c in (b, a))
    # With the output written out in the update, a step waits for only one product and one sum.
    gains = forward - backward * b[0]

    def step(carries: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
        (state,), (x,) = carries, frames
        later = pad_axis(state.narrow(-1, 1, order - 1), -1, 0, 1)
        following = later + gains * x[..., None] - backward * state[..., :1]
        return [following], [b[0] * x + state[..., 0]]

    _, (result,) = scan(step, [full((*signal.shape[1:], order), 0, signal.dtype)], [signal])
    return result
