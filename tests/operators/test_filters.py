"""`lfilter` against its difference equation."""

import numpy as np
import pytest
from support.traced_runs import noise, trace

import wavekiln as wk
from wavekiln.codegen.targets import TARGETS
from wavekiln.primitives import Scan
from wavekiln.schedule.algorithms import choose_algorithms
from wavekiln.schedule.settings import Settings


def by_definition(b, a, x):
    y = np.zeros(x.shape)
    for n in range(len(x)):
        y[n] = sum(b[k] * x[n - k].astype(float) for k in range(min(len(b), n + 1)))
        y[n] = (y[n] - sum(a[k] * y[n - k] for k in range(1, min(len(a), n + 1)))) / a[0]
    return y


@pytest.mark.parametrize(
    "b, a",
    [([0.5, 0.25, -1], [2.0]), ([1.0], [2, -1.9]), ([1e-8, 2e-8], np.poly([0.99] * 4))],
    ids=["no feedback", "one pole", "too sharp for float32"],
)
def test_filter_follows_its_equation(b, a):
    x = noise(900, 3)
    got, want = wk.ops.lfilter(np.array(b), np.array(a), x, 0), by_definition(b, a, x)
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-6 * np.abs(want).max())


def test_high_orders_and_channels_take_the_general_loop():
    b, a, x = noise(12), np.poly([0.5] * 11), noise(200, 3)
    want = by_definition(b, a, x)
    np.testing.assert_allclose(wk.ops.lfilter(b, a, x, 0), want, atol=1e-6 * np.abs(want).max())


SECTIONS = [
    ([0.1], [1, -0.9]),
    ([1, -2, 1], [1, -1.998, 0.998002]),
    ([1e-12], np.poly([1 - 1e-6] * 2)),  # Blocks would move these poles too far.
]


@pytest.mark.parametrize("is_stream", [False, True], ids=["offline", "stream"])
def test_blocked_steps_round_like_the_plain_recurrence_and_stay_causal(is_stream):
    def filters(x):
        # Looking ahead makes a stream's first frames junk, which the loops must skip.
        return tuple(wk.ops.lfilter(b, a, x[3:]) for b, a in SECTIONS)

    x = noise(40003) + 1
    x[-6] = np.nan
    options = {"stream": {"x": 0}} if is_stream else {"shapes": {"x": (None,)}}
    model = wk.compile(filters, example=(x[:99],), **options)
    if is_stream:
        stream = model.stream()
        pieces = [stream.push({"x": x}) for x in np.array_split(x, 900)] + [stream.flush()]
    else:
        pieces = [model.run({"x": x})]
    for name, (b, a) in zip(pieces[0], SECTIONS, strict=True):
        got, want = np.concatenate([y[name] for y in pieces]), by_definition(b, a, x[3:])
        np.testing.assert_allclose(got, want, rtol=0, atol=7e-8 * np.nanmax(np.abs(want)))


def test_blocked_steps_pass_on_an_infinity_from_call_to_call():
    b, a, x = [0.3, 0.2, 0.1], [1, -0.5, -0.2], noise(256)
    x[69] = np.inf
    model = wk.compile(lambda x: wk.ops.lfilter(b, a, x), example=(x,), stream={"x": 0}, block=64)
    got = model.stream().process(x)
    np.testing.assert_allclose(got[:69], by_definition(b, a, x[:69]), atol=1e-6)
    assert np.isposinf(got[69:]).all()


@pytest.mark.parametrize(
    "order, channels, dtype, loops",
    [(2, 1, np.float32, 2), (3, 1, np.float32, 1), (2, 2, np.float32, 1), (2, 1, np.float64, 1)],
)
def test_only_narrow_filters_of_floats_take_blocks(order, channels, dtype, loops):
    def lowpass(x):
        return wk.ops.lfilter([1.0], np.poly([0.5] * order), x)

    graph = trace(lowpass, noise(channels, 99, dtype=dtype))
    faster = choose_algorithms(graph, TARGETS["avx2"].machine, Settings())
    assert sum(isinstance(node.primitive, Scan) for node in faster.nodes) == loops


@pytest.mark.parametrize("a", [[0, 1.0], [[1.0]], []])
def test_bad_coefficients_are_refused(a):
    with pytest.raises(wk.Error, match="a filter needs"):
        wk.compile(lambda x: wk.ops.lfilter([1.0], a, x), example=(noise(9),))
