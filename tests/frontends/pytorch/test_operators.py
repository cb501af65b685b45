"""The operators that are kept whole, at other lengths than the example's."""

import math
import warnings

import numpy as np
import pytest
import torch
from support.torch_modules import (
    Net,
    assert_as_eager,
    caller,
    check,
    check_lengths,
    imported,
    of,
    primitives_of,
    randn,
)
from torch import nn
from torch._higher_order_ops import scan
from torch.nn import functional
from torch.nn.utils import rnn

import wavekiln as wk

WINDOW = torch.hann_window(8)


def spectrum(x, **options):
    return torch.stft(x[0], 8, 2, window=WINDOW, return_complex=True, **options)


def masked(x):
    z = spectrum(x)
    z = z * torch.exp(1j * z.abs()) / (1 + z.conj() * z) + (2 - 1j) * z.sgn() ** 2
    return torch.istft(z, 8, 2, window=WINDOW, length=x.shape[-1])


def folded(x):
    frames = functional.unfold(x[..., None], (4, 1), stride=(2, 1), padding=(1, 0))
    return functional.fold(frames, (x.shape[-1], 1), (4, 1), stride=(2, 1), padding=(1, 0))


def resized(**options):
    return of(lambda x: functional.interpolate(x, **options))


def batch_first(layer):
    return Net(lambda net, x: net.layer(x.mT), layer=layer)


def attending(**options):
    return of(lambda x: functional.scaled_dot_product_attention(*[x.mT[None]] * 3, **options))


LAYERS = {
    "same padding": lambda: nn.Conv1d(4, 6, 4, padding="same", dilation=3, groups=2),
    "reflection": lambda: nn.Conv1d(4, 2, 3, 2, 2, padding_mode="reflect"),
    "circle": lambda: nn.Conv1d(4, 2, 3, padding=1, padding_mode="circular"),
    "transposed": lambda: nn.ConvTranspose1d(4, 2, 5, 3, 2, 1, groups=2),
    "pools": lambda: nn.Sequential(nn.MaxPool1d(3, 2, 1, ceil_mode=True), nn.AvgPool1d(2, 1, 1)),
    "adaptive": lambda: of(lambda x: (nn.AdaptiveAvgPool1d(3)(x), nn.AdaptiveMaxPool1d(4)(x))),
    "norms": lambda: nn.Sequential(nn.GroupNorm(2, 4), nn.InstanceNorm1d(4), nn.BatchNorm1d(4)),
    "norms of frames": lambda: batch_first(nn.Sequential(nn.LayerNorm(4), nn.RMSNorm(4))),
    "lstm": lambda: batch_first(nn.LSTM(4, 5, 2, batch_first=True, bidirectional=True)),
    "projection": lambda: batch_first(nn.LSTM(4, 5, 2, False, True, proj_size=3)),
    "gru": lambda: batch_first(nn.GRU(4, 3, 2, batch_first=True)),
    "rnn": lambda: batch_first(nn.RNN(4, 3, nonlinearity="relu", batch_first=True)),
    "cell": lambda: Net(lambda net, x: net.cell(x[0].T), cell=nn.LSTMCell(4, 3)),
    "transformer": lambda: batch_first(
        nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1)
    ),
    "causal attention": lambda: attending(is_causal=True, scale=0.3),
    "spectra": lambda: of(lambda x: spectrum(x, normalized=True, onesided=False).abs()),
    "masking": lambda: of(masked),
    "whole transform": lambda: of(lambda x: torch.fft.irfft(torch.fft.rfft(x) ** 2, x.shape[-1])),
    "folding": lambda: of(folded),
    "frames": lambda: of(lambda x: x.unfold(-1, 4, 3)),
    "strides": lambda: of(lambda x: x.as_strided((1, 4, x.shape[-1] - 2, 3), (*x.stride(), 1))),
    "nearest": lambda: resized(scale_factor=3),
    "nearest that rounds oddly": lambda: resized(scale_factor=41),
    "nearest down": lambda: resized(scale_factor=0.25),
    "any ratio": lambda: resized(scale_factor=1.7, mode="linear"),
    "linear": lambda: resized(scale_factor=4, mode="linear"),
    "corners": lambda: resized(size=7, mode="linear", align_corners=True),
    "running": lambda: of(lambda x: (x.cumsum(-1), (40 * x).logcumsumexp(-1), *x.cummax(-1))),
    "spread": lambda: of(
        lambda x: (x.std(-1), x.norm(dim=(1, 2)), functional.normalize(x, dim=-1))
    ),
    "repeats": lambda: of(lambda x: x.repeat_interleave(2, -1).tile(2)[..., 1::3].flip(-1).diff()),
    "selection": lambda: of(lambda x: (x[x > 0], x.topk(2)[0], x.sort(-1)[1], x.median(-1)[0])),
    "ramps": lambda: of(lambda x: x * torch.linspace(0, 1, x.shape[-1]) + torch.arange(x.size(2))),
    "window": lambda: of(lambda x: x * torch.hann_window(x.shape[-1])),
    "shuffle": lambda: of(lambda x: functional.pixel_shuffle(x[..., None], 2).movedim(1, -1)),
    "products": lambda: of(lambda x: torch.einsum("bct,bcu->btu", x, x).tril().softmax(-1)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_at_any_length(name):
    torch.manual_seed(0)
    layer = Net(lambda net, x: net.layer(x), layer=LAYERS[name]())
    with warnings.catch_warnings(action="ignore"):
        network = check_lengths(layer, (1, 4, 11), [5, 12, 23])
    assert "Branch" not in primitives_of(network) or name in ("norms", "window")


VALUES = torch.tensor([0.0, -0.0, -1, 1, -7, 3, 120, -120, math.inf])
POINTWISE = {
    "atan2": lambda x: torch.atan2(x[:, None], x),
    "floor division": lambda x: (-(-x[:-1].long() // 3), x[:-1] // 3, x[:-1] % -3, x[:-1].fmod(3)),
    "smooth": lambda x: (functional.logsigmoid(x), functional.softplus(x, 13), x.logaddexp(x * 0)),
    "erfc": lambda x: (torch.erfc(x).log().clamp(min=-60),),
    "promotion": lambda x: (x[:-1].int() / 2, x[:-1].to(torch.int8) * 3 + 300, x.half() > 2.5),
    "bools": lambda x: ((x > 0) + (x < 2), (x > 0).sum(), ~(x > 0) * 2.5, x.bool() ^ (x > 1)),
    "repeats": lambda x: torch.zeros(3).index_add(0, (x[:-1].abs() % 3).long(), x[:-1]),
    "empty rows": lambda x: functional.scaled_dot_product_attention(
        *[x[:6].reshape(1, 3, 2)] * 3, attn_mask=(x > 0).reshape(3, 3)
    ),
}


@pytest.mark.parametrize("name", POINTWISE)
def test_values_that_the_example_does_not_show(name):
    check(of(POINTWISE[name]), (torch.arange(1.0, 10),), (VALUES,))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize("options", [{}, {"total_length": 6, "padding_value": -9.0}])
def test_packed_sequences(kind, options):
    def function(net, x, lengths):
        y, last = net.cell(rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False))
        return rnn.pad_packed_sequence(y, True, **options), last

    module, x = Net(function, cell=kind(3, 4, bidirectional=True)), randn(3, 6, 3)
    others = [(x, torch.tensor(lengths)) for lengths in ([2, 6, 4], [1, 3, 2])]
    check(module, (x, torch.tensor([6, 3, 5])), *others)


CONTROL = {
    "cond": lambda x: torch.cond(x.sum() > 0, lambda y: y.cos(), lambda y: y * x, (x,)),
    "while": lambda x: torch.while_loop(
        lambda n, y: y.abs().sum() < 99,
        lambda n, y: (n + 1, y * 2 + x),
        (torch.tensor(0), x.clone()),
    ),
    "scan": lambda x: scan(lambda h, y: ((h + y).tanh(), h * y), torch.ones(2), x.T),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CONTROL)
def test_higher_order_operators(name):
    with torch.compiler.set_stance("force_eager"):
        check_lengths(of(CONTROL[name]), (2, 5), [1, 2, 3, 9])


def test_noise_has_the_right_distribution():
    module = of(
        lambda x: (torch.randn_like(x) * 2 + 1, torch.rand(len(x)), torch.empty(9999).normal_())
    )
    first, second, third = caller(imported(module, randn(9), shapes={"x": (None,)}))(randn(9999))
    np.testing.assert_allclose(
        [first.mean(), first.std(), second.mean(), third.std()], [1, 2, 0.5, 1], atol=0.06
    )
    assert abs(np.corrcoef(first, third)[0, 1]) < 0.05


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_modules_that_torch_ao_quantised(is_dynamic):
    from torch.ao import quantization

    torch.manual_seed(0)
    x = randn(1, 2, 30)
    layers = nn.Sequential(
        quantization.QuantStub(),
        *(nn.Conv1d(2, 4, 3), nn.ReLU(), nn.MaxPool1d(2), nn.Flatten(), nn.Linear(56, 8)),
        quantization.DeQuantStub(),
    ).eval()
    if is_dynamic:
        layers = quantization.quantize_dynamic(layers)
    else:
        layers.qconfig = quantization.get_default_qconfig("x86")
        quantization.prepare(layers, inplace=True)(x)
        quantization.convert(layers, inplace=True)
    assert_as_eager([wk.compile(layers, example=(x,))(x / 2)], layers, x / 2, tolerance=0.02)
