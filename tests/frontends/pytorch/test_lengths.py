"""Lengths as authors compute them, and the conditions that modules put on them."""

import math
from math import ceil

import numpy as np
import pytest
import torch
from support.torch_modules import (
    Net,
    caller,
    check,
    check_lengths,
    imported,
    of,
    primitives_of,
    randn,
)
from torch import nn
from torch.nn import functional

import wavekiln as wk
from wavekiln.frontends.torch.numbers import Number
from wavekiln.symbolic import Symbol, evaluate

LENGTHS = (1, 2, 7, 10, 16, 30, 90)
FORMULAS = {
    "ceil": lambda n: math.ceil(n / 4) * 4,
    "imported ceil": lambda n: ceil((n - 3) / 4 + 1) + 1,
    "numpy": lambda n: int(np.ceil(n / 3)),
    "ratio": lambda n: int(n * 1.5),
    "tenth": lambda n: int(n * 0.1),
    "rates": lambda n: math.ceil(44100 * n / 48000),
    "round": lambda n: round(n / 2) + round(n / 3),
    "remainder": lambda n: -n % 16,
    "extremes": lambda n: max(n - 8, 3) + min(n, 5),
    "divmod": lambda n: sum(divmod(n, 3)),
    "float": lambda n: int(float(n) / 2.5),
    "bits": lambda n: (n >> 1) + (n & 3),
    "tensor": lambda n: (torch.ceil((n - torch.tensor(3)) / torch.tensor(4) + 1).long() + 1) * 4,
    "as a tensor": lambda n: int(torch.div(torch.tensor(n), 3, rounding_mode="floor")),
    "clamped tensor": lambda n: torch.clamp(torch.tensor(9) - n, min=0),
}
MEASURED = {
    "a float that falls short": lambda n: int(n * 0.7),
    "two ratios": lambda n: int(n / 7 * 21),
    "root": lambda n: int(math.sqrt(n)),
    "power of two": lambda n: 2 ** math.ceil(math.log2(n)),
}


@pytest.mark.parametrize("name", FORMULAS | MEASURED)
def test_formulas_become_dims(name):
    formula = (FORMULAS | MEASURED)[name]
    module = of(lambda x: functional.pad(x, (0, formula(x.shape[-1]))))
    network = check_lengths(module, (2, 13), LENGTHS)
    assert not primitives_of(network) & {"Branch", *(["Measure"] if name in FORMULAS else [])}


@pytest.mark.parametrize(
    "factor", [0.1, 0.3, 0.7, 1 / 3, 2 / 3, 1.1, 0.91875, 160 / 147, -0.35, 1e-3]
)
def test_a_dim_rounds_as_pythons_floats_do(factor):
    symbol = Symbol("n")
    length = Number(5, symbol.dim).sym_float()
    for scaled, plain in (
        (length.mul(Number.of(factor)), lambda n: n * factor),
        (length.truediv(Number.of(factor)), lambda n: n / factor),
        (length.mul(Number.of(factor)).add(Number.of(2.0)), lambda n: n * factor + 2),
    ):
        for rounding in ("floor", "ceil", "trunc"):
            if (dim := getattr(scaled, rounding)().form) is not None:
                for n in (*range(300), *range(1000, 3000, 10), 147 * 160 * 999):
                    assert evaluate(dim, {symbol: n}) == getattr(math, rounding)(plain(n)), n


def ragged(x):
    if x.shape[-1] % 16:
        x = functional.pad(x, (0, 16 - x.shape[-1] % 16))
    return x.reshape(2, -1, 16).sum(1)


CHOICES = {
    "padding": ragged,
    "threshold": lambda x: x * 2 if x.shape[-1] > 8 else -x,
    "two": lambda x: (x if x.shape[-1] % 2 else -x) + (1 if x.shape[-1] > 8 else 2),
    "cases": lambda x: x + sum(range(x.shape[-1] % 3 + 1)),
    "a crop that may be zero": lambda x: x[..., : -(x.shape[-1] % 5)],
    "squeeze": lambda x: x.squeeze(-1).sum(-1, keepdim=True).sum(),
    "type": lambda x: x * 2 if isinstance(x.shape[-1], int) else -x,
    "table": lambda x: x + torch.arange(99.0)[: x.shape[-1]],
    "scale": lambda x: x / math.sqrt(x.size(-1)) + x.shape[-1] ** -0.5,
    "roll": lambda x: x.roll(4, -1),
    "chunks": lambda x: torch.cat([x, x], -1).chunk(2, -1)[1],
}


@pytest.mark.parametrize("name", CHOICES)
@pytest.mark.parametrize("length", [1, 13, 32])
def test_each_way_is_compiled_whatever_the_example(name, length):
    check_lengths(of(CHOICES[name]), (2, length), LENGTHS)


def test_a_way_that_cannot_be_compiled_fails_in_the_run():
    network = check_lengths(of(lambda x: x if len(x) > 4 else torch.erfinv(x)), (6,), [5, 9])
    with pytest.raises(wk.InputError, match=r"test_lengths\.py:\d+: .* goes a way .* x\.0 >= 5"):
        caller(network)(randn(4))


def asserting(x):
    assert x.shape[-1] % 2 == 0
    if x.shape[-1] > 5000:
        raise ValueError("too long")
    assert x.abs().max() < 100
    return x * 2


def test_assertions_are_checked_in_the_run():
    call = caller(check_lengths(of(asserting), (6,), [2, 10]))
    for x, cause in (
        (randn(3), "assertion.*sizes"),
        (randn(6000), "5000"),
        (1e3 * randn(4), "data"),
    ):
        with pytest.raises(wk.InputError, match=cause):
            call(x)


def test_assertions_do_not_stop_a_stream():
    stream = wk.compile(of(asserting), example=(randn(6),), stream={"x": 0}).stream()
    np.testing.assert_array_equal(stream.process(randn(7).numpy()), 2 * randn(7))


def test_a_stream_refuses_a_choice_that_it_cannot_make():
    module = of(lambda x: x if len(x) % 2 else -x)
    with pytest.raises(
        wk.UnsupportedError, match=r"test_lengths\.py:\d+: this chooses by the signal's"
    ):
        imported(module, randn(6), stream={"x": 0})


def test_a_stream_takes_the_way_of_long_signals():
    module = of(lambda x: x * 2 if len(x) > 1000 else -x)
    model = wk.compile(module, example=(randn(6),), stream={"x": 0})
    np.testing.assert_array_equal(model(randn(2000)), 2 * randn(2000))


def test_choices_by_data_are_compiled_both_ways():
    def function(net, x):
        y = net.layer(x)
        if y.sum() > 0:
            y = net.layer(y)
        return y * float(y[0]) if y[1].item() > 0 else y[: int(y[2] > 0) + 1]

    others = [(3 * randn(3, seed=seed),) for seed in range(12)]
    check(Net(function, layer=nn.Linear(3, 3)), (randn(3),), *others)


def test_a_choice_that_changes_nothing_costs_nothing():
    def function(x):
        if x.max() > 1 or len(x) % 3:
            print("loud")
        return x * 2

    assert not primitives_of(check_lengths(of(function), (5,), [3])) & {"Branch", "Require"}


def test_formulas_that_double_in_each_layer_stay_bounded():
    def function(x):
        for layer in range(14):
            x = functional.pad(x, (0, (len(x) * 3 + layer) // 7 % 5))
        return x

    network = check_lengths(of(function), (5,), [1, 40])
    assert len(str(network.graph.outputs[0].shape)) < 5000


def test_a_comparison_of_sizes_may_be_a_bool_argument():
    def attend(x):
        is_causal = x.shape[1] > 1 and x.ndim == 3
        return functional.scaled_dot_product_attention(x, x, x, is_causal=is_causal)

    check_lengths(of(attend), (1, 5, 4), (1, 2, 9), axis=1)


def test_a_module_sees_that_it_is_exported_and_skips_its_short_cuts():
    def scaled(x):
        return x * 2 if torch.compiler.is_exporting() or x.shape[1] > 3 else x + x

    assert "Branch" not in primitives_of(check_lengths(of(scaled), (1, 5), (1, 9)))
    assert not torch.compiler.is_exporting()
    with pytest.raises(wk.UnsupportedError, match="when it is traced"):
        imported(of(lambda x: x + torch.compiler.is_compiling()), randn(3))


def test_an_idle_decision_before_a_large_model_leaves_short_inputs_running():
    def deep(x):
        if x.shape[1] == 1:
            print("a single frame")
        for _ in range(600):
            x = x.sin()
        return x

    check_lengths(of(deep), (1, 5), (1, 9))


@pytest.mark.parametrize(
    "steps",
    [
        lambda n: range(0, n, n),
        lambda n: range(0, 3 * n, n),
        lambda n: range(n + 2, n - 1, -1),
        lambda n: range(n % 3),
        lambda n: range(1, min(n, 6), 2),
    ],
)
def test_a_range_of_sizes_whose_count_is_known(steps):
    check_lengths(of(lambda x: sum((x * (i + 1) for i in steps(x.shape[1])), x)), (1, 5), LENGTHS)


def swallows_errors(x):
    try:
        return x * len(range(0, x.shape[-1], 4))
    except Exception:
        return x * 10


def writes_a_view_or_a_copy(x):
    x[:, :40].reshape(-1).clamp_(-0.5, 0.5)
    return x.sum()


@pytest.mark.parametrize(
    ("function", "cause"),
    [(swallows_errors, "plain Python number"), (writes_a_view_or_a_copy, "shares its memory")],
)
def test_what_holds_only_for_the_example_is_refused(function, cause):
    with pytest.raises(wk.UnsupportedError, match=cause):
        imported(of(function), torch.zeros(2, 40), shapes={"x": (2, None)})


def checked(x):
    torch._check_tensor_all(x < 9)
    return x * torch.allclose(x, x * 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * int(x.shape[1] // 0.1),
        lambda x: x / np.sqrt(x.shape[1]) + np.log(x.shape[1]),
        lambda x: x * {"5": 1}.get(str(x.shape[1]), 1),
        lambda x: torch.zeros(3).index_add(0, torch.ones_like(x[0], dtype=torch.long), x[0]),
        checked,
    ],
)
def test_rarer_idioms_in_c(function):
    model = wk.compile(of(function), example=(randn(1, 5),), shapes={"x": (1, None)})
    for x in (randn(1, 1), randn(1, 100)):
        np.testing.assert_allclose(model(x), function(x), rtol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if x.shape[1] > 30 else x,
        lambda x: x / min(x.shape[1], 32),
        lambda x: functional.pad(x, (0, max(0, 32 - x.shape[1]))),
    ],
)
def test_a_stream_stops_a_signal_that_is_too_short_for_its_way(function):
    model = wk.compile(of(function), example=(randn(1, 8),), stream={"x": 1})
    np.testing.assert_allclose(model(randn(1, 33)), function(randn(1, 33)), rtol=1e-6)
    with pytest.raises(wk.InputError, match=r"test_lengths.py:\d+: the signal is too short"):
        model(randn(1, 30))


def test_a_way_that_needs_a_huge_example_is_left_to_a_check():
    def mixed(x):
        x = x * 2 if x.shape[1] > 8000 else x
        for _ in range(50):
            x = (x[0, :, None] * x).sum(0, keepdim=True).tanh()
        return x

    assert "Branch" not in primitives_of(check_lengths(of(mixed), (1, 5), (9,)))
