"""PyTorch modules whose spelling matters to a stream."""

import math

import pytest
import torch
from streaming.driving import assert_close
from torch._higher_order_ops import scan
from torch.nn import functional

import wavekiln as wk


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up = torch.nn.ConvTranspose1d(2, 1, 640, 320)

    def forward(self, x):
        y = self.up(x)
        return y[..., : y.shape[-1] - 320]


def test_a_fast_signal_is_cropped_by_its_own_length():
    torch.manual_seed(0)
    net, x = Decoder().requires_grad_(False), torch.randn(1, 2, 5)
    assert_close(wk.compile(net, example=(x,), stream={"x": 2})(x.numpy()), net(x).numpy())


def padded_by_remainder(x, n):
    return functional.pad(x, (0, 4 - n % 4)) if n % 4 else x


def padded_by_quotient(x, n):
    return x if n % 4 == 0 else functional.pad(x, (0, (n // 4 + 1) * 4 - n))


def padded_if_needed(x, n):
    missing = math.ceil(n / 4) * 4 - n
    return torch.cat([x, x.new_zeros(1, 1, missing)], -1) if missing > 0 else x


class Framed(torch.nn.Module):
    def __init__(self, pad):
        super().__init__()
        self.pad, self.down = pad, torch.nn.Conv1d(1, 3, 4, 4)
        self.up = torch.nn.ConvTranspose1d(3, 1, 4, 4)

    def forward(self, x):
        n = x.shape[-1]
        y = self.up(self.down(self.pad(x, n)).tanh())
        return y[..., :n] if y.shape[-1] > n else y


@pytest.mark.parametrize("example", [16, 18])
@pytest.mark.parametrize("pad", [padded_by_remainder, padded_by_quotient, padded_if_needed])
def test_padding_and_cropping_only_when_needed(pad, example):
    torch.manual_seed(0)
    net = Framed(pad).requires_grad_(False)
    model = wk.compile(net, example=(torch.randn(1, 1, example),), stream={"x": 2})
    for x in (torch.randn(1, 1, n) for n in (3, 4, 40, 41, 42, 43)):
        assert_close(model(x.numpy()), net(x).numpy())


def test_a_way_that_does_more_than_pad_is_refused():
    net = Framed(lambda x, n: functional.pad(x * 2, (0, 4 - n % 4)) if n % 4 else x)
    with pytest.raises(wk.UnsupportedError, match="chooses by the signal's length"):
        wk.compile(net, example=(torch.randn(1, 1, 18),), stream={"x": 2})


class Decaying(torch.nn.Module):
    def forward(self, x):
        return scan(lambda h, frame: (h / 2 + frame, h / 2 + frame), torch.zeros(3), x)[1]


def test_scan_streams():
    x = torch.randn(20, 3)
    model = wk.compile(Decaying(), example=(x[:6],), stream={"x": 0})
    assert_close(model(x.numpy()), Decaying()(x).numpy())
