import math

import numpy as np
import pytest
from support.traced_runs import noise, run_traced, trace

import wavekiln as wk
from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.operators.fourier import fft, irfft, istft, rfft, stft
from wavekiln.operators.traced import constant
from wavekiln.primitives import Contract

LENGTHS = [1, 2, 3, 10, 33, 64, 127, 131, 320, 400, 512, 37 * 41, 2 * 257, 4096, 10007]


def pairs(z):
    return np.stack([z.real, z.imag], -1)


def assert_close(have, want, error=1e-12):
    np.testing.assert_allclose(have, want, rtol=0, atol=error * np.abs(want).max())


@pytest.mark.parametrize("n", LENGTHS)
def test_matches_numpy(n):
    x = noise(3, n, 2, dtype=np.float64)
    z = x[..., 0] + 1j * x[..., 1]
    assert_close(run_traced(fft, x, open_axes=[0]), pairs(np.fft.fft(z)))
    assert_close(run_traced(lambda x: fft(x, inverse=True), x), pairs(np.fft.ifft(z)))
    assert_close(run_traced(rfft, x[..., 0], open_axes=[0]), pairs(np.fft.rfft(z.real)))
    assert_close(run_traced(lambda x: irfft(x, n), x), np.fft.irfft(z, n))


@pytest.mark.parametrize("n", [7, 48, 131, 600])
@pytest.mark.parametrize("open_axes", [(), (0,)])
def test_pads_or_cuts_the_signal(n, open_axes):
    x = noise(50, dtype=np.float64)
    y = run_traced(lambda x: rfft(x, n), x, open_axes=open_axes)
    assert_close(y, pairs(np.fft.rfft(x, n)))


@pytest.mark.parametrize("n", [512, 10007])
def test_float32_keeps_its_accuracy(n):
    x = noise(n)
    y = run_traced(rfft, x)
    assert y.dtype == np.float32
    assert_close(y, pairs(np.fft.rfft(x.astype(np.float64))), 1e-6)


@pytest.mark.parametrize("n", [2**16, 3**9, 65537])
def test_work_grows_as_n_log_n(n):
    products = [x for x in trace(fft, noise(n, 2)).nodes if isinstance(x.primitive, Contract)]
    extents = [x.primitive.extents(*(value.shape for value in x.inputs)) for x in products]
    assert sum(math.prod(extent.values()) for extent in extents) < 200 * n * math.log2(n)


def test_stft():
    x, window = noise(2, 300), np.hanning(64).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(x, 64, -1)[:, ::24]
    y = run_traced(lambda x, window: stft(x, 64, 24, window), x, window, open_axes=(0, 1))
    assert_close(y, pairs(np.fft.rfft(frames * window)), 1e-6)


def test_refuses_an_open_length():
    with pytest.raises(UnsupportedError, match="fixed length"):
        trace(rfft, noise(8), open_axes=[0])


@pytest.mark.filterwarnings("ignore:The length of signal")
@pytest.mark.parametrize("size, hop, taps", [(16, 4, 16), (15, 4, 15), (16, 3, 11), (8, 8, 8)])
@pytest.mark.parametrize("center, length", [(True, None), (True, 17), (False, None), (False, 99)])
@pytest.mark.parametrize("open_axes", [(), (1,)])
def test_istft_matches_pytorch(size, hop, taps, center, length, open_axes):
    torch = pytest.importorskip("torch")
    x, window = (
        noise(2, 7, size // 2 + 1, 2, dtype=np.float64),
        np.hamming(taps if center else size),
    )
    spectra = torch.view_as_complex(torch.tensor(x)).mT
    want = torch.istft(spectra, size, hop, len(window), torch.tensor(window), center, length=length)
    have = run_traced(
        lambda x: istft(x, size, hop, constant(window), center, length), x, open_axes=open_axes
    )
    assert_close(have, want.numpy())


@pytest.mark.parametrize("hop, center", [(4, False), (16, True), (20, True)])
def test_istft_refuses_windows_that_leave_gaps(hop, center):
    with pytest.raises(ModelError, match="uncovered"):
        trace(lambda x: istft(x, 16, hop, constant(np.hanning(16)), center), noise(5, 9, 2))


def test_istft_undoes_stft_on_arrays():
    x, window = noise(2, 101), np.hanning(14)
    spectra = wk.ops.stft(x, 16, window=window)
    assert spectra.shape == (2, 9, 26)
    assert_close(wk.ops.istft(spectra, 16, window=window, length=101), x, 1e-5)
