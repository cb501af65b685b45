"""Changes a signal's sample rate by a rational factor, with a polyphase filter."""

import math
from fractions import Fraction

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.ir import Array
from wavekiln.operators.convolution import windows
from wavekiln.operators.precision import as_floats, widened
from wavekiln.operators.products import contract
from wavekiln.operators.shapes import merge_axes, moveaxis, pad_axis
from wavekiln.operators.traced import Traced, constant
from wavekiln.symbolic import ceil_divide

FILTER_RADIUS = 32  # in frames of the lower rate
CUTOFF = 0.95  # of half that rate
KAISER_BETA = 9.0
MOST_WEIGHTS = 1 << 22
GROUP_PHASES = 16  # Neighbouring phases share a window, so that they can fill a vector.


def lowpass(distances: Array) -> Array:
    """The filter's weights, at distances from its centre in frames of the lower rate.

    This is the whole design: a sinc with its cutoff at `CUTOFF`, under a Kaiser window that ends
    at `FILTER_RADIUS`. The weights that make one output are then divided by their sum.
    """
    inside = np.maximum(1 - (distances / FILTER_RADIUS) ** 2, 0)
    window = np.i0(KAISER_BETA * np.sqrt(inside)) / np.i0(KAISER_BETA)
    return np.where(inside > 0, CUTOFF * np.sinc(CUTOFF * distances) * window, 0)


def resample(x: Traced, in_rate: float, out_rate: float, axis: int = -1) -> Traced:
    """`x` at another rate: `ceil(n * out_rate / in_rate)` frames, with frame 0 at the same time.

    The filter is a Kaiser-windowed sinc with linear phase, which reaches 32 frames of the lower
    rate to each side. Silence surrounds the signal. A stream reports the wait as its latency.
    """
    return resample_delayed(x, in_rate, out_rate, axis, 0)[0]


def resample_delayed(
    x: Traced, in_rate: float, out_rate: float, axis: int, delay: int
) -> tuple[Traced, int]:
    """`resample` for a signal that is `delay` frames late in a stream, and the result's delay.

    The samples do not depend on `delay`. It lets each hop use the newest frames that have come.
    """
    ratio = _exact(out_rate) / _exact(in_rate)
    up, down = ratio.numerator, ratio.denominator
    x = as_floats(x)
    signal = moveaxis(widened(x), axis, -1)
    if up == down:
        return x, delay
    # Each hop takes `down` frames, of `up` ticks each, and gives `up` frames of `down` ticks.
    reach = FILTER_RADIUS * max(up, down)
    whole_hops, delay = divmod(delay, down)
    lag = -(-(delay * up + reach) // down) - 1
    group = min(GROUP_PHASES * math.ceil(max(up / down, math.sqrt(up) / GROUP_PHASES)), up)
    groups, step = -(-up // group), max(group * down // up, 1)
    spare = groups * group - up
    newest = down - 1 - delay
    oldest = (-(lag + spare) * down - reach) // up + 1
    taps = newest - oldest + 1 - (groups - 1) * step
    if groups * group * taps > MOST_WEIGHTS:
        raise UnsupportedError(
            f"resampling from {in_rate:g} to {out_rate:g} Hz needs too large a filter, since their "
            f"ratio is {up:,} to {down:,}; round one of the rates"
        )
    sources = oldest + step * np.arange(groups)[:, None, None] + np.arange(taps)[:, None]
    results = np.arange(groups * group).reshape(groups, 1, group) - spare - lag
    weights = lowpass((sources * up - results * down) / max(up, down))
    weights /= weights.sum(1, keepdims=True)

    length = signal.shape[-1]
    # A fixed padding that suits the worst length lets the signal stream.
    signal = pad_axis(signal, -1, -oldest, newest + ceil_divide((lag + 1) * down, up) + 1)
    hops = windows(windows(signal, -1, newest - oldest + 1, down), -1, taps, step)
    leading = [f"axis {n}" for n in range(signal.ndim)]
    y = contract(
        hops,
        [*leading, "group", "tap"],
        constant(weights.astype(signal.dtype)),
        ["group", "tap", "phase"],
        [*leading, "group", "phase"],
    )
    y = merge_axes(merge_axes(y, signal.ndim).narrow(-1, spare, up), signal.ndim - 1)
    y = y.narrow(-1, lag, ceil_divide(length * up, down))
    return moveaxis(y, -1, axis).astype(x.dtype), lag + whole_hops * up


def _exact(rate: float) -> Fraction:
    if rate is None or not 0 < rate < math.inf:
        raise ModelError(f"a sample rate must be a positive number, not {rate}")
    return Fraction(str(float(rate)))
