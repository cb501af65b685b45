"""Fourier transforms along one axis, as those of `numpy.fft`, and PyTorch's short-time ones."""

from wavekiln.errors import InputError
from wavekiln.operators import fourier
from wavekiln.operators.arithmetic import where
from wavekiln.operators.complex import TracedComplex
from wavekiln.operators.dims import normalize_axis, require
from wavekiln.operators.open_fourier import open_fft
from wavekiln.operators.padding import pad_reflect
from wavekiln.operators.precision import as_floats, widened
from wavekiln.operators.shapes import moveaxis, pad_axis
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced
from wavekiln.symbolic import Dim


def fft(a: Traced | TracedComplex, n: Dim | None = None, axis: int = -1) -> TracedComplex:
    return _moved(_transform(_signal(a, axis), n, inverse=False), -1, axis)


def ifft(a: Traced | TracedComplex, n: Dim | None = None, axis: int = -1) -> TracedComplex:
    return _moved(_transform(_signal(a, axis), n, inverse=True), -1, axis)


def rfft(a: Traced, n: Dim | None = None, axis: int = -1) -> TracedComplex:
    x = _signal(a, axis)
    n = _length(x.shape[-1] if n is None else n)
    if isinstance(n, int):
        return _moved(TracedComplex.from_pairs(fourier.rfft(x.real, n)), -1, axis)
    return _moved(_resized(_transform(x, n, inverse=False), n // 2 + 1), -1, axis)


def irfft(a: Traced | TracedComplex, n: Dim | None = None, axis: int = -1) -> Traced:
    x = _signal(a, axis)
    n = _length(2 * (x.shape[-1] - 1) if n is None else n)
    if isinstance(n, int):
        return moveaxis(fourier.irfft(x.pairs(), n), -1, axis)
    # Twice the real part of a bin's term stands for that bin and its mirror image.
    bins = iota(n // 2 + 1)
    copies = where((bins == 0) | (2 * bins == n), 1, 2).astype(x.real.dtype)
    return moveaxis(_transform(_resized(x, bins.size) * copies, n, inverse=True).real, -1, axis)


def stft(
    x: Traced,
    n_fft: int,
    hop_length: int | None = None,
    window: Traced | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
) -> TracedComplex:
    """[..., samples] to [..., n_fft // 2 + 1, frames], as `torch.stft`."""
    if pad_mode not in ("reflect", "constant"):
        raise InputError(f"pad_mode must be 'reflect' or 'constant', not {pad_mode!r}")
    x = widened(as_floats(x))
    if center:
        pad = pad_reflect if pad_mode == "reflect" else pad_axis
        x = pad(x, normalize_axis(-1, x.ndim), n_fft // 2, n_fft // 2)
    require(x.shape[-1] - n_fft, f"the signal is shorter than one frame of {n_fft} samples")
    window = fourier.centred_window(window, n_fft, x.dtype)
    spectra = fourier.stft(x, n_fft, _hop(n_fft, hop_length), window)
    return _moved(TracedComplex.from_pairs(spectra), -1, -2)


def istft(
    x: Traced | TracedComplex,
    n_fft: int,
    hop_length: int | None = None,
    window: Traced | None = None,
    center: bool = True,
    length: Dim | None = None,
) -> Traced:
    """[..., n_fft // 2 + 1, frames] to [..., samples], as `torch.istft`."""
    if isinstance(window, TracedComplex):
        raise TypeError("expected real numbers for 'window', got complex ones")
    spectra = _signal(x, -2).pairs().with_dim(-2 % (x.ndim + 1), n_fft // 2 + 1)
    return fourier.istft(spectra, n_fft, _hop(n_fft, hop_length), window, center, length)


def _hop(n_fft: int, hop_length: int | None) -> int:
    return n_fft // 4 if hop_length is None else hop_length


def _transform(x: TracedComplex, n: Dim | None, inverse: bool) -> TracedComplex:
    n = _length(x.shape[-1] if n is None else n)
    if isinstance(n, int):
        return TracedComplex.from_pairs(fourier.fft(x.pairs(), n, inverse))
    result = open_fft(_resized(x, n), inverse)
    parts = (part / n if inverse else part for part in (result.real, result.imag))
    return TracedComplex(*(part.astype(x.real.dtype) for part in parts))


def _signal(a: Traced | TracedComplex, axis: int) -> TracedComplex:
    """In floats of at least 32 bits, with `axis` last."""
    x = TracedComplex.of(a)
    x = TracedComplex(widened(as_floats(x.real)), widened(as_floats(x.imag)))
    return _moved(x, normalize_axis(axis, x.ndim), -1)


def _moved(x: TracedComplex, source: int, destination: int) -> TracedComplex:
    return TracedComplex(*(moveaxis(part, source, destination) for part in (x.real, x.imag)))


def _resized(x: TracedComplex, length: Dim) -> TracedComplex:
    return TracedComplex(*(pad_axis(p, -1, 0, length - x.shape[-1]) for p in (x.real, x.imag)))


def _length(n: Dim) -> Dim:
    require(n - 1, "expected a Fourier transform of at least one point")
    return n
