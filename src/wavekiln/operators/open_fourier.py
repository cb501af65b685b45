"""A Fourier transform whose length is known only at run time.

It is Bluestein's convolution with a chirp. The transforms inside have Pease's geometry, which is
the same in every stage, so that one loop serves any power of two. The spectra stay in bit-reversed
order, since they are only multiplied.
"""

import math

import numpy as np

from wavekiln.operators.arithmetic import cos, minimum, sin
from wavekiln.operators.complex import TracedComplex
from wavekiln.operators.control import Tensors, scan
from wavekiln.operators.indexing import take
from wavekiln.operators.reductions import reduce
from wavekiln.operators.shapes import concatenate, pad_axis, stack
from wavekiln.operators.sizes import iota, measure
from wavekiln.operators.traced import Traced, constant, lift
from wavekiln.symbolic import Dim, bounds, product

MOST_STAGES = 33


def open_fft(x: TracedComplex, inverse: bool) -> TracedComplex:
    """Along the last axis, which is not empty, in float64 and without scaling."""
    n, rows = x.shape[-1], product(x.shape[:-1])
    is_short = constant(1 << np.arange(MOST_STAGES - 1)) < lift(n)
    log2_half = reduce("add", is_short.astype(np.int64))
    stages = measure(log2_half + 1, 1, MOST_STAGES)
    half = measure(1 << log2_half, 1, 2 * bounds(n)[1])

    lags = minimum(iota(2 * half), 2 * half - iota(2 * half))
    chirp = _unit(lags * lags % (2 * n), n, 1 if inverse else -1)
    signal = TracedComplex(*(part.reshape(rows, n) for part in (x.real, x.imag)))
    front = TracedComplex(*(part.narrow(0, 0, n) for part in (chirp.real, chirp.imag)))
    signal = signal * front
    real, imag = (
        concatenate([pad_axis(part, 1, 0, 2 * half - n), kernel[None]])
        for part, kernel in ((signal.real, chirp.real), (signal.imag, -chirp.imag))
    )
    twiddles = _unit(iota(half), half, -1)
    spectra = _forward(TracedComplex(real, imag), twiddles, stages)
    signals, kernel = (
        TracedComplex(spectra.real.narrow(0, *span), spectra.imag.narrow(0, *span))
        for span in ((0, rows), (rows, 1))
    )
    cyclic = _backward(signals * kernel, twiddles, stages)
    result = TracedComplex(*(part.narrow(1, 0, n) for part in (cyclic.real, cyclic.imag))) * front
    return TracedComplex(
        *(part.reshape(x.shape) / (2 * half) for part in (result.real, result.imag))
    )


def _unit(steps: Traced, half_turn: Dim, sign: int) -> TracedComplex:
    angles = steps / half_turn * (sign * math.pi)
    return TracedComplex(cos(angles), sin(angles))


def _twiddles_of(stage: Traced, twiddles: TracedComplex) -> TracedComplex:
    places = iota(twiddles.shape[0]) >> stage << stage
    return TracedComplex(take(twiddles.real, places, 0), take(twiddles.imag, places, 0))


def _forward(x: TracedComplex, twiddles: TracedComplex, stages: Dim) -> TracedComplex:
    half = twiddles.shape[0]

    def step(parts: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
        a, b = (TracedComplex(*(p.narrow(1, start, half) for p in parts)) for start in (0, half))
        even, odd = a + b, (a - b) * _twiddles_of(frames[0], twiddles)
        pairs = ((even.real, odd.real), (even.imag, odd.imag))
        return [stack(pair, -1).reshape(x.shape) for pair in pairs], []

    return TracedComplex(*scan(step, [x.real, x.imag], [iota(stages)])[0])


def _backward(x: TracedComplex, twiddles: TracedComplex, stages: Dim) -> TracedComplex:
    paired = (x.shape[0], twiddles.shape[0], 2)

    def step(parts: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
        pairs = TracedComplex(*(part.reshape(paired) for part in parts))
        even, odd = pairs[..., 0], pairs[..., 1] * _twiddles_of(frames[0], twiddles).conj()
        a, b = even + odd, even - odd
        return [concatenate([a.real, b.real], 1), concatenate([a.imag, b.imag], 1)], []

    return TracedComplex(*scan(step, [x.real, x.imag], [stages - 1 - iota(stages)])[0])
