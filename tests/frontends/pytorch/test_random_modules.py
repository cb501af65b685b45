"""Random modules with an open length, against eager PyTorch on other values and lengths."""

import math
import random

import pytest
import torch
from support.torch_modules import Net, assert_as_eager, caller, imported, of, randn
from torch import nn
from torch.nn import functional

import wavekiln as wk

CHANNELS = 4


def whole_frames(stride, draw):
    def by_ceiling(x):
        return functional.pad(x, (0, math.ceil(x.shape[-1] / stride) * stride - x.shape[-1]))

    def by_choice(x):
        rest = x.shape[-1] % stride
        return functional.pad(x, (0, stride - rest), "replicate") if rest else x

    def by_tensors(x):
        frames = torch.ceil(x.shape[-1] / torch.tensor(stride)).to(torch.int64)
        return functional.pad(x, (0, frames * stride - x.shape[-1]))

    return of(draw.choice([by_ceiling, by_choice, by_tensors]))


def down_and_up(draw):
    stride = draw.choice([2, 3, 4])
    layers = nn.Sequential(
        whole_frames(stride, draw),
        nn.Conv1d(CHANNELS, CHANNELS, stride, stride),
        layer(draw, is_nested=True),
        nn.ConvTranspose1d(CHANNELS, CHANNELS, 2 * stride, stride),
    )
    return Net(lambda net, x: x + net.layers(x)[..., : x.shape[-1]], layers=layers)


def shifted_in_place(x):
    y = x.clone()
    y[:, :2, 1:] -= 0.9 * x[:, 2:, :-1]
    return y


def spectral(x):
    options = {"n_fft": 4, "hop_length": 2, "window": torch.hamming_window(4)}
    z = torch.stft(x[0], pad_mode="constant", return_complex=True, **options)
    return torch.istft(z * torch.sigmoid(z.real), length=x.shape[-1], **options)[None]


def layer(draw, is_nested=False):
    """Each keeps the length, unless it is free to change it."""
    taps, dilation, ratio = draw.randint(1, 4), draw.randint(1, 3), draw.choice([0.5, 0.7, 1.5, 2])
    keeping = [
        lambda: nn.Conv1d(
            CHANNELS, CHANNELS, 2 * taps - 1, 1, "same", dilation, draw.choice([1, 2])
        ),
        lambda: Net(
            lambda net, x: net.cell(x.mT)[0].mT, cell=nn.GRU(CHANNELS, CHANNELS, 1, True, True)
        ),
        lambda: draw.choice([nn.GroupNorm(1, CHANNELS), nn.PReLU(CHANNELS), nn.ELU(), nn.GELU()]),
        lambda: of(lambda x: x.cumsum(-1) / torch.arange(1, x.shape[-1] + 1)),
        lambda: of(lambda x: x.roll(taps, -1) if x.shape[-1] > 3 * dilation else x.flip(-1)),
        lambda: of(
            lambda x: functional.scaled_dot_product_attention(*[x.mT] * 3, is_causal=True).mT
        ),
        lambda: of(shifted_in_place),
        lambda: of(spectral),
    ]
    changing = [
        lambda: down_and_up(draw),
        lambda: down_and_up(draw),
        lambda: nn.Conv1d(CHANNELS, CHANNELS, taps, dilation),
        lambda: nn.MaxPool1d(2, ceil_mode=True),
        lambda: nn.Upsample(scale_factor=ratio, mode=draw.choice(["nearest", "linear"])),
        lambda: of(lambda x: x[..., : max(int(x.shape[-1] * ratio), 1)]),
        lambda: of(lambda x: x[..., taps - 1 :: dilation]),
    ]
    return draw.choice(keeping if is_nested else keeping + changing)()


def drawn(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    layers = nn.Sequential(*(layer(draw) for _ in range(draw.randint(2, 4))))
    return Net(lambda net, x: net.layers(x), layers=layers), randn(
        1, CHANNELS, draw.randint(60, 99)
    )


def lengths_that_pytorch_takes(module):
    for length in (1, 2, 3, 4, 5, 12, 24, 37, 48, 144):
        x = randn(1, CHANNELS, length, seed=1)
        try:
            module(x)
        except (RuntimeError, ValueError):
            continue
        yield x


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(40))
def test_imported_graphs(seed):
    module, example = drawn(seed)
    call = caller(imported(module, example, shapes={"x": (1, CHANNELS, None)}))
    for x in lengths_that_pytorch_takes(module):
        assert_as_eager(call(x), module, x, tolerance=1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "seed", [100, 101, *(pytest.param(x, marks=pytest.mark.slow) for x in range(102, 112))]
)
def test_compiled_code(seed):
    module, example = drawn(seed)
    model = wk.compile(module, example=(example,), shapes={"x": (1, CHANNELS, None)})
    for x in lengths_that_pytorch_takes(module):
        assert_as_eager([model(x)], module, x, tolerance=1e-4)
