"""Fast Fourier transforms of any fixed length. A complex number is a last axis of 2.

Inside, the parts are planes instead, [..., parts, length], so that loops run along the signal.
Real data has one plane.
"""

import functools
import math

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.ir import Array, DType
from wavekiln.operators.convolution import windows
from wavekiln.operators.dims import require
from wavekiln.operators.precision import widened
from wavekiln.operators.products import contract
from wavekiln.operators.shapes import full, moveaxis, pad_axis, stack
from wavekiln.operators.traced import Traced, constant
from wavekiln.operators.transposed_convolution import overlap_add
from wavekiln.primitives.known import known_value
from wavekiln.symbolic import Dim, dim_min

LARGEST_RADIX = 32
LARGEST_PRIME_RADIX = 127  # up to here a matrix takes less work than Bluestein's two transforms
STAGE_COST = 32  # of one more pass over the data, in units of radix
LEAST_ENVELOPE = 1e-11  # as in PyTorch


def fft(x: Traced, n: Dim | None = None, inverse: bool = False) -> Traced:
    """[..., length, 2] to [..., n, 2], as NumPy's `fft` or `ifft`. A last axis of 1 is real."""
    planes = _planes(x)
    n = _fixed(planes.shape[-1] if n is None else n)
    return _pairs(_transform(planes, n, inverse, outputs=n, parts=2)).astype(x.dtype)


def rfft(x: Traced, n: Dim | None = None) -> Traced:
    """[..., length] to [..., n // 2 + 1, 2]."""
    planes = _planes(x[..., None])
    n = _fixed(planes.shape[-1] if n is None else n)
    spectrum = _pairs(_transform(planes, n, False, outputs=n // 2 + 1, parts=2))
    return spectrum.astype(np.result_type(x.dtype, np.float16))


def irfft(x: Traced, n: Dim | None = None) -> Traced:
    """[..., bins, 2] to [..., n]; by default n is 2 * (bins - 1)."""
    planes = _planes(x)
    n = _fixed(2 * (planes.shape[-1] - 1) if n is None else n)
    bins = np.arange(n // 2 + 1)
    # Twice the real part of a bin's term stands for that bin and its mirror image.
    copies = np.where((bins == 0) | (2 * bins == n), 1, 2)
    planes = _resized(planes, len(bins)) * constant(copies, planes.dtype)
    return _transform(planes, n, True, outputs=n, parts=1)[..., 0, :].astype(x.dtype)


def stft(x: Traced, size: int, hop: int, window: Traced | None = None) -> Traced:
    """[..., samples] to [..., frames, size // 2 + 1, 2], for every whole frame."""
    return rfft(frames(x, -1, size, hop, window))


def frames(x: Traced, axis: int, size: int, hop: int, window: Traced | None = None) -> Traced:
    """The frames along `axis`, times `window`, with their samples on a new last axis."""
    result = windows(x, axis, size, hop)
    return result if window is None else result * window.reshape((size,))


def istft(
    spectra: Traced,
    size: int,
    hop: int,
    window: Traced | None = None,
    center: bool = True,
    length: Dim | None = None,
) -> Traced:
    """[..., frames, bins, 2] to [..., samples], as `torch.istft`. See `join_frames`."""
    return join_frames(irfft(spectra, size), hop, window, center, length)


def join_frames(
    x: Traced, hop: int, window: Traced | None, center: bool, length: Dim | None
) -> Traced:
    """Overlap-adds [..., count, size] times `window`, and divides by the sum of its squares.

    With `center`, half a frame comes off both ends. With `length`, the end is instead cut, or
    padded with zeros, to give that many samples.
    """
    count, size = x.shape[-2], _fixed(x.shape[-1])
    require(count - 1, "an inverse STFT needs at least one frame")
    window = centred_window(window, size, x.dtype)
    signal = overlap_add(x * window, hop)
    envelope = overlap_add((window * window).broadcast_to((count, size)), hop)
    start = size // 2 if center else 0
    available = signal.shape[-1] - start
    length = available - start if length is None else length
    kept = dim_min(length, available)
    _check_envelope(window, hop, start, kept)
    signal = signal.narrow(-1, start, kept) / envelope.narrow(0, start, kept)
    return pad_axis(signal, -1, 0, length - kept)


def centred_window(window: Traced | None, size: int, dtype: DType) -> Traced:
    """A window of `size` taps: all ones for None, and a shorter one between zeros."""
    if window is None:
        return full((size,), 1, dtype)
    if window.ndim != 1:
        raise ModelError(f"a window needs one axis, but its shape is {window.shape}")
    spare = size - window.shape[0]
    require(spare, f"the window is longer than the frame of {size} samples")
    return pad_axis(window.astype(dtype), 0, spare // 2, spare - spare // 2)


def _check_envelope(window: Traced, hop: int, start: int, kept: Dim) -> None:
    """Refuses a known window that leaves a sample uncovered, however many frames follow."""
    if (taps := known_value(window.value)) is None:
        return
    squares = np.pad(taps.astype(np.float64) ** 2, (0, -len(taps) % hop + hop))
    envelope = squares.reshape(-1, hop).cumsum(0).ravel()[start:]
    if envelope[: kept if isinstance(kept, int) else None].min(initial=1) < LEAST_ENVELOPE:
        raise ModelError(
            f"windows that are {hop} apart leave samples uncovered, so the signal cannot be "
            "restored; use a shorter hop, center=True, or a window that does not start at zero"
        )


def _fixed(n: Dim) -> int:
    if not isinstance(n, int):
        raise UnsupportedError(f"a Fourier transform needs a fixed length, not {n}")
    if n < 1:
        raise ModelError(f"a Fourier transform cannot have the length {n}")
    return n


def _planes(x: Traced) -> Traced:
    if x.ndim < 2 or x.shape[-1] not in (1, 2):
        raise ModelError(f"the shape {x.shape} does not end in a signal and its 1 or 2 parts")
    return moveaxis(widened(x), -1, -2)


def _pairs(planes: Traced) -> Traced:
    return moveaxis(planes, -2, -1)


def _resized(x: Traced, length: int) -> Traced:
    return pad_axis(x, -1, 0, length - x.shape[-1])


def _transform(x: Traced, n: int, inverse: bool, outputs: int, parts: int) -> Traced:
    """The first `outputs` bins, or with one part their real parts, of `x` padded or cut to `n`."""
    length = min(x.shape[-1], n) if isinstance(x.shape[-1], int) else n
    radices = _radices(n)
    if max(radices) > LARGEST_PRIME_RADIX:
        return _bluestein(_resized(x, length), length, n, inverse, outputs, parts)
    return _cooley_tukey(x, length, radices, inverse, outputs, parts)


@functools.cache
def _radices(n: int) -> tuple[int, ...]:
    """The cheapest way to write `n` as a product of small numbers and primes."""
    divisors = [d for d in range(2, math.isqrt(n) + 1) if n % d == 0]
    small = [d for d in divisors if d <= LARGEST_RADIX] or divisors[:1]
    plans = [(radix, *_radices(n // radix)) for radix in small]
    if n <= LARGEST_RADIX or not plans:
        plans.append((n,))
    return min(plans, key=lambda plan: sum(plan) + STAGE_COST * len(plan))


def _cooley_tukey(
    x: Traced, length: int, radices: tuple[int, ...], inverse: bool, outputs: int, parts: int
) -> Traced:
    """Each stage turns the top digit of the time index into the next digit of the frequency.

    The first stage skips the zeros from `length` on, and the last the bins that nobody wants.
    """
    leading, sign = x.shape[:-2], 1 if inverse else -1
    rest, done = math.prod(radices), 1
    for radix in radices:
        rest //= radix
        digits = max(-(-length // (rest * done)), 1)
        bins, planes = (radix, 2) if rest > 1 else (-(-outputs // done), parts)
        matrix = _roots(np.outer(range(digits), range(bins)), radix, sign)
        matrix = matrix / radix if inverse else matrix
        blocks = np.array([[matrix.real, matrix.imag], [-matrix.imag, matrix.real]])
        x = _resized(x, digits * rest * done)
        x = contract(
            x.reshape((*x.shape[:-1], digits, rest, done)),
            [*range(len(leading)), "part", "digit", "rest", "done"],
            constant(blocks, x.dtype)[: x.shape[-2], :planes],
            ["part", "plane", "digit", "bin"],
            [*range(len(leading)), "plane", "rest", "bin", "done"],
        )
        if rest > 1:
            twiddles = _roots(np.outer(range(rest), range(radix)), rest * radix, sign)
            x = _times(x, twiddles[..., None], planes)
        done *= bins
        length = rest * done
        x = x.reshape((*leading, planes, length))
    return x.narrow(-1, 0, outputs)


def _bluestein(x: Traced, length: int, n: int, inverse: bool, outputs: int, parts: int) -> Traced:
    """As a convolution with a chirp, done by two transforms whose length is a power of two."""
    size = 1 << (length + outputs - 2).bit_length()
    chirp = _roots(np.arange(n) ** 2, 2 * n, 1 if inverse else -1)
    lags = np.arange(1 - length, outputs)
    kernel = np.zeros(size, complex)
    kernel[lags] = chirp[abs(lags)].conj() / (n if inverse else 1)
    spectrum = _transform(_times(x, chirp[:length], 2), size, False, size, 2)
    convolved = _transform(_times(spectrum, np.fft.fft(kernel), 2), size, True, outputs, 2)
    return _times(convolved, chirp[:outputs], parts)


def _roots(powers: Array, order: int, sign: int) -> Array:
    """Powers of a root of unity, exact where they lie on an axis."""
    roots: Array = np.exp(sign * 2j * np.pi * (powers % order) / order)
    return np.where(4 * powers % order == 0, roots.round(), roots)


def _times(x: Traced, factors: Array, parts: int) -> Traced:
    """The complex product; the planes of `x` are on the axis before those of `factors`."""
    axis = -1 - factors.ndim
    cosine, sine = constant(factors.real, x.dtype), constant(factors.imag, x.dtype)
    planes = moveaxis(x, axis, 0)
    result = [planes[0] * cosine, planes[0] * sine]
    if planes.shape[0] == 2:
        result = [result[0] - planes[1] * sine, result[1] + planes[1] * cosine]
    return stack(result[:parts], axis)
