import numpy as np
import pytest
from support.node_oracle import NodeModel, check_node
from support.traced_runs import noise


@pytest.mark.parametrize(("parts", "onesided", "inverse"), [(1, 0, 0), (1, 1, 0), (2, 0, 1)])
@pytest.mark.parametrize("length", [None, np.int64(4), np.int64(9)])
def test_dft(parts, onesided, inverse, length):
    x, options = noise(2, 6, 5, parts), {"onesided": onesided, "inverse": inverse, "open_axes": [0]}
    check_node("DFT", x, length, opset=17, **options)
    check_node("DFT", x, length, np.int64(2), opset=20, **options)


def test_inverse_of_half_a_spectrum():
    x = noise(2, 5, 2)
    expected = np.fft.irfft(x[..., 0] + 1j * x[..., 1])[..., None]
    NodeModel("DFT", x, onesided=1, inverse=1).check([expected])


@pytest.mark.parametrize("window", [None, noise(16)])
@pytest.mark.parametrize(("parts", "onesided"), [(1, 1), (1, 0), (2, 0)])
def test_stft(window, parts, onesided):
    x = noise(2, 50, parts)
    frames = np.lib.stride_tricks.sliding_window_view(x @ np.complex64([1, 1j])[:parts], 16, 1)
    z = np.fft.fft(frames[:, ::6] * (1 if window is None else window))[..., : 9 if onesided else 16]
    operands = x, np.int64(6), window, np.int64(16)
    model = NodeModel("STFT", *operands, onesided=onesided, open_axes=(0, 1))
    model.check([np.stack([z.real, z.imag], -1)])


@pytest.mark.parametrize("kind", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize(("periodic", "fed"), [(0, 0), (1, 1)])
def test_windows(kind, periodic, fed):
    check_node(kind, np.int64(11), periodic=periodic, fed=fed)


@pytest.mark.parametrize("fed", [0, 5])
def test_mel_weight_matrix(fed):
    check_node("MelWeightMatrix", *np.int64([20, 128, 16000]), *np.float32([50, 7600]), fed=fed)
