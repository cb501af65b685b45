"""The shift that Transformer-XL and conformers apply to scores by distance."""

import pytest
import torch
from streaming.driving import assert_close, streamed
from torch.nn import functional

import wavekiln as wk


def sinusoids(distances):
    angles = distances[:, None] * torch.tensor([1.0, 0.3])
    return torch.cat([angles.sin(), angles.cos()], 1)


def backward_only(module, n):
    return sinusoids(torch.arange(n - 1, -1, -1))


def both_ways(module, n):
    return sinusoids(torch.arange(n - 1, -n, -1))


def joined(module, n):
    distances = torch.arange(n, dtype=torch.float32)
    return torch.cat([sinusoids(distances).flip(0), sinusoids(-distances)[1:]])


def stored(module, n):
    return module.table[100 - n : 99 + n]


class Attention(torch.nn.Module):
    def __init__(self, table_of, past, ahead):
        super().__init__()
        torch.manual_seed(0)
        self.table_of, self.past, self.ahead = table_of, past, ahead
        self.project, self.place = torch.nn.Linear(4, 12), torch.nn.Linear(4, 4)
        self.register_buffer("table", torch.randn(199, 4))
        self.requires_grad_(False)

    def forward(self, x):
        n = x.shape[1]
        q, k, v = self.project(x).chunk(3, -1)
        by_distance = q @ self.place(self.table_of(self, n)).T
        shifted = functional.pad(by_distance, (1, 0)).view(2, -1, n)[:, 1:].view(2, n, -1)
        distance = torch.arange(n)[:, None] - torch.arange(n)
        is_hidden = (distance > self.past) | (distance < -self.ahead)
        scores = (q @ k.mT + shifted[..., :n]) / 2
        return scores.masked_fill(is_hidden, -torch.inf).softmax(-1) @ v


@pytest.mark.parametrize(
    "table_of, ahead",
    [
        (backward_only, 0),
        (stored, 2),
        pytest.param(both_ways, 3, marks=pytest.mark.slow),
        pytest.param(joined, 1, marks=pytest.mark.slow),
    ],
)
def test_a_shift_under_a_band_streams(table_of, ahead):
    net = Attention(table_of, 5, ahead)
    model = wk.compile(net, example=(torch.randn(2, 9, 4),), stream={"x": 1})
    assert model.latency == {"output": ahead} and not model.report.needs_allocation
    for x in (torch.randn(2, n, 4) for n in (1, 2, 5, 7, 100)):
        assert_close(streamed(model, {"x": x.numpy()})["output"], net(x).numpy())


def test_a_shift_offline_costs_what_its_band_does():
    net = Attention(both_ways, 5, 2)
    model = wk.compile(net, example=(torch.randn(2, 9, 4),), shapes={"x": (2, range(1, 9000), 4)})
    assert model.report.arena_bytes < 9000 * 2000
    for x in (torch.randn(2, n, 4) for n in (1, 3, 90)):
        assert_close(model(x.numpy()), net(x).numpy())


def test_lookahead_that_reads_the_next_row_is_refused():
    """Past the diagonal, the shift of a one-sided table holds scores of the next query."""
    with pytest.raises(wk.UnsupportedError, match="cannot stream"):
        wk.compile(Attention(backward_only, 5, 2), example=(torch.randn(2, 9, 4),), stream={"x": 1})


class Window(torch.nn.Module):
    def __init__(self, cut):
        super().__init__()
        self.cut = cut
        self.register_buffer("table", torch.randn(100))

    def forward(self, x):
        return x + self.cut(self.table, x.shape[0])[: x.shape[0]]


@pytest.mark.parametrize(
    "cut", [lambda x, n: x[50 - n : 50 + n], lambda x, n: x[50 - n : 2 * n + 50]]
)
def test_a_table_whose_first_row_follows_the_length_is_refused(cut):
    with pytest.raises(wk.UnsupportedError):
        wk.compile(Window(cut), example=(torch.randn(9),), stream={"x": 0})


def extended_on_demand(module, n):
    if 2 * n - 1 > len(module.table):
        module.table = both_ways(module, n)
    centre = len(module.table) // 2
    return module.table[centre - n + 1 : centre + n]


def test_a_table_that_grows_on_demand_serves_within_max_frames():
    net, x = Attention(extended_on_demand, 5, 2), torch.randn(2, 100, 4)
    model = wk.compile(net, example=(x[:, :9],), stream={"x": 1}, max_frames=100)
    assert_close(streamed(model, {"x": x.numpy()})["output"], net(x).numpy())


def test_outgrowing_a_long_table_is_refused_before_it_fills_memory():
    net = Attention(extended_on_demand, 5, 2)
    net.table = torch.randn(99_999, 4)
    with pytest.raises(wk.UnsupportedError, match=r"test_relative_shift.py:\d+: .*max_frames"):
        wk.compile(net, example=(torch.randn(2, 9, 4),), stream={"x": 1})
