"""Fourier transforms."""

from collections.abc import Callable, Sequence
from typing import Any

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.operators.shapes import pad
from wavekiln.frontends.torch.registry import Function, Site, operator
from wavekiln.operators import fourier
from wavekiln.operators.arithmetic import sqrt, where
from wavekiln.operators.complex import TracedComplex
from wavekiln.operators.open_fourier import open_fft
from wavekiln.operators.shapes import full, moveaxis, pad_axis
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced, lift
from wavekiln.symbolic import Dim

Value = Traced | TracedComplex
# This is the power of the length by which each of PyTorch's norms scales a forward transform.
FORWARD_POWERS = {None: 0.0, "backward": 0.0, "ortho": -0.5, "forward": -1.0}


def _both(*names: str) -> Callable[[Function], Function]:
    """Registers a function for real and for complex operands."""
    return lambda function: operator(*names)(operator(*names, is_complex=True)(function))


def _each(x: Any, function: Any) -> Any:
    is_complex = isinstance(x, TracedComplex)
    return TracedComplex(function(x.real), function(x.imag)) if is_complex else function(x)


def _scaled(x: Any, n: Dim, power: float) -> Any:
    def scale(part: Traced) -> Traced:
        length = lift(n, part.dtype)
        factor = sqrt(length) if abs(power) == 0.5 else length
        return part * (factor if power > 0 else 1 / factor)

    return _each(x, scale) if power else x


def _along(transform: Any, x: Value, dim: int, n: Dim, power: float) -> Any:
    """`transform` works on the last axis, and scales as NumPy does by default."""
    result = transform(_each(x, lambda part: moveaxis(part, dim, -1)), n)
    return _each(_scaled(result, n, power), lambda part: moveaxis(part, -1, dim))


def _open(x: Value, n: Dim, inverse: bool) -> TracedComplex:
    x = TracedComplex.of(x)
    result = open_fft(_each(x, lambda part: pad_axis(part, -1, 0, n - part.shape[-1])), inverse)
    narrow: TracedComplex = _each(
        _scaled(result, n, -inverse), lambda part: part.astype(x.real.dtype)
    )
    return narrow


def _complex(x: Value, n: Dim, inverse: bool = False) -> TracedComplex:
    if not isinstance(n, int):
        return _open(x, n, inverse)
    pairs = x.pairs() if isinstance(x, TracedComplex) else x[..., None]
    return TracedComplex.from_pairs(fourier.fft(pairs, n, inverse))


def _inverse(x: Value, n: Dim) -> TracedComplex:
    return _complex(x, n, inverse=True)


def _from_real(x: Traced, n: Dim) -> TracedComplex:
    if isinstance(n, int):
        return TracedComplex.from_pairs(fourier.rfft(x, n))
    half: TracedComplex = _each(_open(x, n, False), lambda part: part.narrow(-1, 0, n // 2 + 1))
    return half


def _to_real(x: Value, n: Dim) -> Traced:
    x = TracedComplex.of(x)
    if isinstance(n, int):
        return fourier.irfft(x.pairs(), n)
    # Twice the real part of a bin's term stands for that bin and its mirror image.
    bins = iota(n // 2 + 1)
    copies = where((bins == 0) | (2 * bins == n), 1, 2).astype(x.real.dtype)
    half = _each(x, lambda part: pad_axis(part, -1, 0, n // 2 + 1 - part.shape[-1]) * copies)
    return _open(half, n, True).real


def _register(name: str, transform: Any, sign: int) -> None:
    def function(x: Value, n: Dim | None, dim: int, norm: str | None, *, site: Site) -> Any:
        x = x.astype(site.dtype) if isinstance(x, Traced) else x
        natural = 2 * (x.shape[dim] - 1) if transform is _to_real else x.shape[dim]
        return _along(transform, x, dim, natural if n is None else n, sign * FORWARD_POWERS[norm])

    _both(name)(function)


_register("fft_fft", _complex, 1)
_register("fft_ifft", _inverse, -1)
_register("fft_rfft", _from_real, 1)
_register("fft_irfft", _to_real, -1)


@operator("_fft_c2c", is_complex=True)
def complex_to_complex(x: Value, dims: Sequence[int], norm: int, is_forward: bool) -> Value:
    for dim in dims:
        transform, power = (_complex, 0) if is_forward else (_inverse, 1)
        x = _along(transform, x, dim, x.shape[dim], power - norm / 2)
    return x


@operator("_fft_r2c")
def real_to_complex(x: Traced, dims: Sequence[int], norm: int, is_halved: bool) -> Value:
    last = _along(_from_real if is_halved else _complex, x, dims[-1], x.shape[dims[-1]], -norm / 2)
    return complex_to_complex(last, dims[:-1], norm, True)


@operator("_fft_c2r", is_complex=True)
def complex_to_real(x: Value, dims: Sequence[int], norm: int, n: Dim) -> Any:
    return _along(
        _to_real, complex_to_complex(x, dims[:-1], norm, False), dims[-1], n, 1 - norm / 2
    )


@_both("stft.default")
def stft(
    x: Value,
    size: int,
    hop: int | None,
    window_length: int | None,
    window: Value | None,
    is_normalized: bool,
    is_halved: bool | None,
    is_complex: bool | None,
    aligns_to_window: bool | None = None,
    *,
    site: Site,
) -> Value:
    if aligns_to_window:
        spare = size - (window_length or size)
        x = _each(x, lambda part: pad_axis(part, -1, spare // 2, spare // 2))
    site.conditions.require(x.shape[-1] - size, f"the signal is shorter than a frame of {size}")
    taps = _window(window, window_length, size, site)
    cut = _each(x, lambda part: fourier.frames(part, -1, size, hop or size // 4))
    frames = taps * cut if isinstance(taps, TracedComplex) else cut * taps
    is_halved = isinstance(frames, Traced) if is_halved is None else is_halved
    spectra = _along(_from_real if is_halved else _complex, frames, -1, size, -0.5 * is_normalized)
    result: TracedComplex = _each(spectra, lambda part: part.swapaxes(-1, -2))
    return result if site.result.is_complex() else result.pairs()


@_both("stft.center")
def centred_stft(
    x: Value,
    size: int,
    hop: int | None,
    window_length: int | None,
    window: Value | None,
    is_centred: bool,
    mode: str,
    *options: Any,
    site: Site,
) -> Any:
    if is_centred:
        x = _each(x, lambda part: pad(part, [size // 2] * 2, mode, site=site))
    return stft(x, size, hop, window_length, window, *options, site=site)


@operator("istft", is_complex=True)
def istft(
    spectra: TracedComplex,
    size: int,
    hop: int | None,
    window_length: int | None,
    window: Value | None,
    is_centred: bool,
    is_normalized: bool,
    is_halved: bool | None,
    length: Dim | None,
    is_complex: bool,
    *,
    site: Site,
) -> Any:
    """The window must be real."""
    spectra = _each(spectra, lambda part: part.swapaxes(-1, -2))
    taps = _window(window, window_length, size, site)
    if isinstance(taps, TracedComplex):
        raise UnsupportedError("the window must be real")
    frames = _along(_inverse if is_complex else _to_real, spectra, -1, size, 0.5 * is_normalized)
    return _each(
        frames, lambda x: fourier.join_frames(x, hop or size // 4, taps, is_centred, length)
    )


def _window(window: Value | None, length: int | None, size: int, site: Site) -> Any:
    window = full((length or size,), 1, site.dtype) if window is None else window
    return _each(window, lambda part: fourier.centred_window(part, size, site.dtype))
