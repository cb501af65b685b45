"""Log-mel spectrograms, computed by compiled code."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wavekiln.compiler import compile
from wavekiln.errors import InputError
from wavekiln.model import Model
from wavekiln.operators import arithmetic, fourier
from wavekiln.operators.products import contract
from wavekiln.operators.traced import Traced, parameter
from wavekiln.sound_files.formats import Samples
from wavekiln.wavenet.arrays import checked_integer

FLOOR = 1e-5
BLOCK_SAMPLES = 1 << 15

# Slaney's scale is linear up to the knee and logarithmic above it.
KNEE_HERTZ, KNEE_MELS = 1000.0, 15.0
MELS_PER_LOG = 27 / np.log(6.4)


@dataclass(frozen=True)
class LogMel:
    """The natural logarithm of mel-weighted magnitudes, under a periodic Hann window.

    Frame f is centred on sample f * `hop`, and the signal is mirrored at both ends.
    """

    sample_rate: int = 16000
    size: int = 800
    hop: int = 200
    bands: int = 80
    low: float = 0.0
    high: float | None = None  # in hertz; by default half the sample rate

    def __post_init__(self) -> None:
        limits = {"sample_rate": 768_000, "size": 1 << 14, "hop": self.size, "bands": 1024}
        for name, most in limits.items():
            object.__setattr__(self, name, checked_integer(name, getattr(self, name), 1, most))
        low, high, top = self.low, self._high, self.sample_rate / 2
        if not (isinstance(low, Real) and isinstance(high, Real) and 0 <= low < high <= top):
            raise InputError(f"mel bands lie within 0 to {top:g} Hz, not {low!r} to {high!r}")

    def __call__(self, samples: ArrayLike) -> Samples:
        """[samples] to [bands, frames]."""
        empty = np.empty((self.bands, 0), np.float32)
        return np.concatenate([empty, *self.blocks([samples])], 1)

    def blocks(self, pieces: Iterable[ArrayLike]) -> Iterator[Samples]:
        """The same for a signal that comes in pieces, in constant memory."""
        pending = np.empty(0, np.float32)
        for block in _mirrored(_short_blocks(pieces), self.size // 2):
            pending = np.concatenate([pending, block])
            if len(pending) >= self.size:
                frames = _compiled(self)(pending)
                pending = pending[frames.shape[1] * self.hop :]
                yield frames

    def filters(self) -> NDArray[np.float64]:
        """[bands, bins]: triangles of unit area, evenly spaced on Slaney's scale."""
        edges = _to_hertz(np.linspace(_to_mels(self.low), _to_mels(self._high), self.bands + 2))
        bins = np.fft.rfftfreq(self.size, 1 / self.sample_rate)
        corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
        return np.array([np.interp(bins, x, [0, 2 / (x[2] - x[0]), 0]) for x in corners])

    @property
    def _high(self) -> float:
        return self.sample_rate / 2 if self.high is None else self.high


@lru_cache(maxsize=8)
def _compiled(mel: LogMel) -> Model:
    def log_mel(samples: Traced) -> Traced:
        window = parameter(np.hanning(mel.size + 1)[:-1].astype(np.float32))
        spectrum = fourier.stft(samples, mel.size, mel.hop, window)
        real, imaginary = spectrum[..., 0], spectrum[..., 1]
        magnitudes = arithmetic.sqrt(real * real + imaginary * imaginary)
        filters = parameter(mel.filters().astype(np.float32))
        bands = contract(filters, "mk", magnitudes, "tk", "mt")
        return arithmetic.log(arithmetic.maximum(bands, FLOOR))

    lengths = range(mel.size, 2 * mel.size + BLOCK_SAMPLES + 1)
    example = (np.zeros(mel.size, np.float32),)
    return compile(log_mel, example=example, shapes={"samples": (lengths,)})


def _short_blocks(pieces: Iterable[ArrayLike]) -> Iterator[Samples]:
    for piece in map(np.asarray, pieces):
        if piece.ndim != 1 or piece.dtype.kind != "f":
            raise InputError(f"sound must be floats on one axis, not {piece.dtype} {piece.shape}")
        for start in range(0, len(piece), BLOCK_SAMPLES):
            block = piece[start : start + BLOCK_SAMPLES].astype(np.float32)
            if not np.isfinite(block).all():
                raise InputError("the sound holds NaN or infinity")
            yield block


def _mirrored(blocks: Iterator[Samples], width: int) -> Iterator[Samples]:
    """The signal, between mirror images of its first and last `width` samples."""
    edge = np.empty(0, np.float32)
    while len(edge) <= width and (block := next(blocks, None)) is not None:
        edge = np.concatenate([edge, block])
    if not len(edge):
        return
    yield np.pad(edge, (width, 0), "reflect")
    for block in blocks:
        yield block
        edge = np.concatenate([edge[-width - 1 :], block])
    yield np.pad(edge, (0, width), "reflect")[len(edge) :]


def _to_mels(hertz: float) -> float:
    if hertz < KNEE_HERTZ:
        return hertz * KNEE_MELS / KNEE_HERTZ
    return float(KNEE_MELS + np.log(hertz / KNEE_HERTZ) * MELS_PER_LOG)


def _to_hertz(mels: NDArray[np.float64]) -> NDArray[np.float64]:
    above = KNEE_HERTZ * np.exp((mels - KNEE_MELS) / MELS_PER_LOG)
    return np.where(mels < KNEE_MELS, mels * KNEE_HERTZ / KNEE_MELS, above)
