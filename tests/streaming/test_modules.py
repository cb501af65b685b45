"""PyTorch modules whose spelling matters to a stream."""

import math

import pytest
import torch
from streaming.driving import assert_close, streamed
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


class Masked(torch.nn.Module):
    """Attention as in nanoGPT, with a table of positions and a mask that are cut to length."""

    def __init__(self, mask, hide):
        super().__init__()
        self.hide, self.project = hide, torch.nn.Linear(4, 12)
        self.places = torch.nn.Parameter(torch.randn(1, 24, 4))
        self.register_buffer("mask", mask[None, None])

    def forward(self, x):
        n = x.shape[1]
        q, k, v = self.project(x + self.places[:, :n])[:, None].split(4, -1)
        return (self.hide(q @ k.mT, self.mask[:, :, :n, :n]).softmax(-1) @ v)[:, 0]


def hidden_at_zero(scores, mask):
    return scores.masked_fill(mask == 0, -math.inf)


ONES = torch.ones(24, 24)


@pytest.mark.parametrize(
    ("mask", "hide", "latency"),
    [
        (ONES.tril().bool(), lambda scores, mask: scores.masked_fill(~mask, -math.inf), 0),
        (ONES.tril(), hidden_at_zero, 0),
        (ONES.tril(2).triu(-3), hidden_at_zero, 2),
        ((ONES * -math.inf).triu(1), torch.add, 0),
    ],
)
def test_a_mask_in_a_buffer_streams_as_far_as_it_reaches(mask, hide, latency):
    torch.manual_seed(0)
    net, x = Masked(mask, hide).requires_grad_(False), torch.randn(1, 25, 4)
    model = wk.compile(net, example=(x[:, :9],), stream={"x": 1}, block=4)
    assert model.latency == {"output": latency}
    for part in (x[:, :1], x[:, :13], x[:, :24]):
        assert_close(streamed(model, {"x": part.numpy()})["output"], net(part).numpy())
    with pytest.raises(wk.InputError, match="out of range"):
        streamed(model, {"x": x.numpy()})


@pytest.mark.parametrize("mask", [ONES, ONES.tril() * torch.arange(1, 25)])
def test_a_buffer_that_proves_no_band_is_refused(mask):
    with pytest.raises(wk.UnsupportedError, match=r"test_modules.py:\d+.*later ones; hide them"):
        wk.compile(Masked(mask, hidden_at_zero), example=(torch.randn(1, 9, 4),), stream={"x": 1})


class Cached(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.places = torch.nn.Parameter(torch.randn(1, 3, 4))

    def forward(self, x, past):
        present = torch.cat([past, x + self.places[:, past.shape[1] : past.shape[1] + 1]], 1)
        return present.sum(1), present


def test_a_cache_reads_a_table_of_positions_to_its_end():
    torch.manual_seed(0)
    net, x = Cached().requires_grad_(False), torch.randn(1, 1, 4)
    options = {"shapes": {"past": (1, None, 4)}, "state": {"output_1": "past"}}
    stream = wk.compile(net, example=(x, x.clone()), **options).stream()
    for want in (x + net.places).cumsum(1).unbind(1):
        assert_close(stream.push({"x": x.numpy()})["output_0"], want.numpy())
    with pytest.raises(wk.InputError, match="a table of 3 rows"):
        stream.push({"x": x.numpy()})


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        layer = torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.layers = torch.nn.TransformerEncoder(layer, 1)

    def forward(self, x):
        return self.layers(x, torch.nn.Transformer.generate_square_subsequent_mask(x.shape[1]))


def test_pytorchs_own_encoder_streams_without_a_hint():
    torch.manual_seed(0)
    net, x = Encoder().eval().requires_grad_(False), torch.randn(1, 20, 4)
    model = wk.compile(net, example=(x,), stream={"x": 1})
    assert_close(streamed(model, {"x": x.numpy()})["output"], net(x).numpy())
