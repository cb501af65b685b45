"""Writes through views, and what a module keeps between calls."""

import collections
import dataclasses
import types

import numpy as np
import pytest
import torch
from support.torch_modules import (
    Net,
    assert_as_eager,
    caller,
    check_calls,
    check_lengths,
    imported,
    of,
    primitives_of,
    randn,
)
from torch import nn

import wavekiln as wk


def assign(view, value):
    view[...] = value


WRITES = {
    "diagonal": lambda y: y.diagonal().fill_(3),
    "chunk": lambda y: y.chunk(2, 0)[1].add_(1),
    "data": lambda y: y.data.clamp_(0, 1),
    "transposed": lambda y: assign(y.T[0], 5),
    "a row of a row": lambda y: assign(y[1][:-1], y[0, 1:] * 2),
    "strided": lambda y: assign(y[:, 1::2], y[:1, 1::2].exp()),
    "flat": lambda y: y.view(-1)[1:3].mul_(2),
    "a copy": lambda y: y.T.contiguous().add_(1),
    "a reshaped copy": lambda y: y.T.reshape(-1).add_(1),
    "mask": lambda y: y.__setitem__(y > 0, 0.5),
    "rows": lambda y: y.__setitem__(([3, 0], slice(None)), y[:2] * 2),
    "out": lambda y: torch.mul(y[0], 3, out=y[2]),
    "complex": lambda y: torch.view_as_complex(y[2:].view(-1, 2)).mul_(1j),
    "in-place shape": lambda y: y[:].unsqueeze_(0).transpose_(0, 1).relu_(),
}


@pytest.mark.parametrize("name", WRITES)
def test_every_alias_sees_a_write(name):
    def function(x):
        y = x * 1
        earlier = y[2]
        WRITES[name](y)
        return y, earlier

    check_lengths(of(function), (4, 6), [2, 5, 8])


def test_a_constant_that_data_is_written_into():
    def function(x):
        whole = torch.zeros(3, 2, dtype=torch.complex64)
        row = whole[1]
        whole.real[1:] = x[:2, :2]
        whole[:, 1] *= 2j
        return torch.view_as_real(row) + whole.abs().sum()

    check_lengths(of(function), (3, 4), [2, 5])


def recurrent(net, x):
    y, net.memory = net.cell(x.mT, net.memory)
    return y


def queue(net, x):
    joined = torch.cat([net.past, x], -1)
    net.past = joined[..., -4:]
    return joined[..., 4:] - joined[..., :-4]


def in_place(net, x):
    net.past[..., 1:] = net.past[..., :-1].clone()
    net.past[..., 0] = x.sum(-1)
    return x + net.past.sum()


def oscillator(net, x):
    phase = net.phase + 0.1 * (net.count + torch.arange(x.shape[-1]))
    net.count += x.shape[-1]
    net.phase = net.phase * 0.5 + 1
    return x * phase.sin()


def smoothed(net, x):
    net.level = x.mean() if net.level is None else 0.9 * net.level + 0.1 * x.mean()
    return x - net.level


def alternating(net, x):
    net.is_odd = not net.is_odd
    return x if net.is_odd else -x


def delayed(net, x):
    net.line.append(x.sum(-1))
    net.box.old, net.box.new = net.box.new, x[..., :1]
    return x * net.line[0][..., None] + net.box.old


def lazily(net, x):
    if not hasattr(net, "cache"):
        net.cache = {"sum": torch.zeros(1, 2, 1)}
    net.cache["sum"] += x[..., :1]
    return net.cache["sum"] * x


def constrained(net, x):
    net.gain.data = net.gain.data * 0.5
    return x * net.gain


KEEPERS = {
    "recurrent": lambda: Net(recurrent, cell=nn.LSTM(2, 3, batch_first=True), memory=None),
    "queue": lambda: Net(queue, past=randn(1, 2, 4)),
    "in place": lambda: Net(in_place, past=torch.ones(1, 2, 3)),
    "numbers": lambda: Net(oscillator, count=7, phase=0),
    "another first call": lambda: Net(smoothed, level=None),
    "flag": lambda: Net(alternating, is_odd=False),
    "containers": lambda: Net(
        delayed,
        line=collections.deque([torch.ones(1, 2), torch.zeros(1, 2)], 2),
        box=types.SimpleNamespace(old=torch.zeros(1, 2, 1), new=torch.ones(1, 2, 1)),
    ),
    "new attribute": lambda: Net(lazily),
    "parameter": lambda: Net(constrained, gain=nn.Parameter(torch.ones(2, 1))),
}


@pytest.mark.parametrize("name", KEEPERS)
@pytest.mark.parametrize("lengths", [None, [3, 1, 6, 2]])
def test_what_a_module_keeps_is_the_state(name, lengths):
    module = KEEPERS[name]()
    check_calls(module, (1, 2, 5), lengths)
    check_calls(module, (1, 2, 5), lengths, twin=_with_weights_of(module, KEEPERS[name]()))


def _with_weights_of(module, fresh):
    """The import above must have left the module as new."""
    if hasattr(module, "cell"):
        fresh.cell = module.cell
    return fresh


def test_state_that_starts_as_none_needs_no_second_copy_of_the_model():
    assert "Branch" not in primitives_of(check_calls(KEEPERS["recurrent"](), (1, 2, 5)))


def test_what_is_only_stored_is_no_state():
    def function(net, x):
        net.last, net.calls, net.window = x, net.calls + 1, torch.ones(3)
        return x * 2

    module = Net(function, calls=0)
    assert not check_lengths(module, (5,), [3]).keeps_state


def test_state_that_grows_allows_one_call():
    def function(net, x):
        net.past = torch.cat([net.past, x])
        return net.past.sum(0, keepdim=True)

    call = caller(imported(Net(function, past=torch.ones(2)), torch.ones(3)))
    assert call(torch.ones(3))[0] == 5
    with pytest.raises(
        wk.InputError, match="only once, since the attribute 'past' needs one shape"
    ):
        call(torch.ones(3))


def test_a_run_is_a_first_call_and_each_push_the_next():
    model = wk.compile(KEEPERS["queue"](), example=(randn(1, 2, 5),))
    stream = model.stream()
    for _ in range(2):
        twin = KEEPERS["queue"]()
        for x in (randn(1, 2, 5, seed=seed) for seed in range(3)):
            assert_as_eager([stream.push({"x": x})["output"]], twin, x)
            assert_as_eager([model(x)], KEEPERS["queue"](), x)
        stream.reset()


def test_framing_and_named_state_carry_it_too():
    def function(net, x, total):
        net.last, before = x, net.last
        return x + before + total, total + 1

    module, example = Net(function, last=torch.ones(4)), (torch.zeros(4), torch.zeros(1))
    options = {"state": {"output_1": "others_0"}, "framing": wk.Context(4, 0)}
    got = wk.compile(module, example=example, **options)(np.arange(12, dtype=np.float32))
    assert got.tolist() == [1, 2, 3, 4, 5, 7, 9, 11, 14, 16, 18, 20]


def test_a_table_that_is_made_on_first_use_is_no_state():
    def project(net, x):
        if net.table is None:
            net.table = net.weight / net.weight.sum()
        return x @ net.table

    module = Net(project, weight=nn.Parameter(torch.rand(4, 4)), table=None)
    assert len(check_calls(module, (2, 4)).graph.inputs) == 1


@dataclasses.dataclass(slots=True)
class Level:
    value: object


def test_state_in_slots_and_numpy_scalars_is_carried():
    def follow(net, x):
        net.level.value = net.level.value * 0.5 + x
        net.phase += 0.5
        return net.level.value * np.cos(net.phase)

    module = Net(follow, level=Level(torch.zeros(2)), phase=np.float64(0))
    check_calls(module, (2,))
    assert type(module.level.value) is torch.Tensor
    assert module.phase == 0


def test_state_in_an_array_is_restored_and_allows_one_call():
    def advance(net, x):
        net.phase += 0.5
        return x * float(net.phase[0])

    module = Net(advance, phase=np.zeros(1))
    call = caller(imported(module, torch.zeros(2)))
    assert module.phase == 0
    assert call(torch.ones(2))[0].tolist() == [0.5, 0.5]
    with pytest.raises(wk.InputError, match="only once"):
        call(torch.ones(2))


def test_a_write_to_a_buffer_through_numpy_is_refused():
    def advance(net, x):
        net.count.numpy()[0] += 1
        return x * net.count

    with pytest.raises(wk.Error, match="read-only"):
        imported(Net(advance, count=torch.zeros(1)), torch.zeros(2))
