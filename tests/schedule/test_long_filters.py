"""Partitioned convolutions against the direct sum, offline and streamed."""

import numpy as np
import pytest
from support.targets import EVERY_TARGET, assert_right_on
from support.traced_runs import noise, trace

import wavekiln as wk
from wavekiln.codegen.targets import TARGETS
from wavekiln.compiler.driver import scheduled
from wavekiln.compiler.options import checked_options
from wavekiln.operators.convolution import conv
from wavekiln.operators.shapes import pad_axis
from wavekiln.operators.traced import lift, parameter
from wavekiln.primitives.reference import run_reference
from wavekiln.schedule.algorithms.long_filters import partition_long_filters, plans, rewriting
from wavekiln.schedule.settings import Settings


@pytest.fixture
def force(monkeypatch):
    """Makes every filter take the plan with this width and these classes."""

    def choose(width, classes):
        def plan(work, *_):
            found = plans.possible_plans(work)
            return next(
                x for x in found if (x.width, [y.classes for y in x.levels]) == (width, classes)
            )

        monkeypatch.setattr(rewriting, "cheapest_plan", plan)

    return choose


def filtered(x, taps):
    return np.convolve(x.astype(float), taps)[: len(x)]


def in_pieces(stream, x, longest):
    cuts = np.cumsum(np.random.default_rng(0).integers(0, longest, len(x)))
    return np.concatenate([stream.process(piece) for piece in np.split(x, cuts[cuts < len(x)])])


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=0, atol=3e-6 * np.nanmax(np.abs(want)))


def partitioned(graph, is_tight=False):
    return partition_long_filters(graph, TARGETS["avx2"].machine, Settings(is_small=is_tight))


@pytest.mark.parametrize("classes", [[1], [1, 5], [1, 2, 6]], ids=str)
@pytest.mark.parametrize(
    "signal, weights, options",
    [
        ((1, 1, 700), (1, 1, 320), {"pads": [(319, 0)]}),
        ((2, 4, 500), (6, 2, 335), {"groups": 2}),
        ((1, 2, 333), (1, 2, 333), {}),
        ((1, 1, 500, 3), (2, 1, 401, 2), {"pads": [(9, 9), (0, 1)]}),
    ],
    ids=["causal", "groups", "one output", "two axes"],
)
def test_offline_results_are_the_direct_ones(force, classes, signal, weights, options):
    force(16, classes)
    x = noise(*signal)
    graph = trace(lambda x: conv(x, parameter(noise(*weights)), **options), x, open_axes=[2])
    faster = partitioned(graph)
    assert faster is not graph
    assert_close(*run_reference(faster, [x]), *run_reference(graph, [x]))


@pytest.mark.parametrize(
    "taps, options, is_tight, is_chosen",
    [
        (64, {}, False, False),
        (1024, {}, False, True),
        (1024, {"strides": [4]}, False, False),
        (512, {}, True, False),
        (30000, {}, True, True),
    ],
)
def test_only_long_filters_are_partitioned(taps, options, is_tight, is_chosen):
    weights = noise(1, 1, taps)
    graph = trace(lambda x: conv(x, parameter(weights), **options), noise(1, 1, 100000))
    assert (partitioned(graph, is_tight) is not graph) == is_chosen


@pytest.mark.parametrize("is_stream", [False, True], ids=["offline", "stream"])
def test_outputs_depend_only_on_their_own_window(force, is_stream):
    force(32, [1, 4, 24])
    taps, x = noise(9001), np.zeros(60000, np.float32)
    x[777:800], x[11001], x[22222:25000], x[35555] = 1e30, np.nan, noise(2778), np.nan
    x[47000:] = noise(13000)
    options = {"stream": {"x": 0}} if is_stream else {"shapes": {"x": (None,)}}
    model = wk.compile(lambda x: wk.ops.lfilter(taps, [1.0], x), example=(x[:9],), **options)
    assert model.report.weight_bytes > 1.5 * taps.nbytes
    got, want = in_pieces(model.stream(), x, 150) if is_stream else model(x), filtered(x, taps)
    np.testing.assert_array_equal(np.isnan(got), np.isnan(want))
    assert not got[want == 0].any()
    assert_close(got[:10000], want[:10000])
    assert_close(got[10000:], want[10000:])


@pytest.mark.parametrize("is_stream", [False, True], ids=["offline", "stream"])
def test_infinities_and_huge_samples_give_what_the_direct_sum_gives(is_stream):
    taps, x = noise(3000) / 1000, noise(20000)
    x[[100, 5000, 6000]], x[12000:12100] = (np.inf, -np.inf, np.inf), 3e38
    options = {"stream": {"x": 0}} if is_stream else {"shapes": {"x": (None,)}}
    model = wk.compile(lambda x: wk.ops.lfilter(taps, [1.0], x), example=(x[:9],), **options)
    assert model.report.weight_bytes > 2 * taps.nbytes
    got, want = in_pieces(model.stream(), x, 150) if is_stream else model(x), filtered(x, taps)
    is_finite = np.isfinite(want)
    assert np.isinf(want).sum() > 5000
    np.testing.assert_array_equal(got[~is_finite], want[~is_finite])
    assert_close(got[:12000][is_finite[:12000]], want[:12000][is_finite[:12000]])
    assert_close(got[12000:], want[12000:])


def test_the_rare_direct_sum_does_not_make_every_call_shift_the_history():
    options = checked_options(example=(noise(9),), stream={"x": 0}, target="cortex-m4")
    _, plan = scheduled(lambda x: wk.ops.lfilter(noise(8000), [1.0], x), options)
    (ring,) = plan.memory.rings.values()
    assert ring.travel > 0


@pytest.mark.slow
@pytest.mark.parametrize("target", EVERY_TARGET)
def test_every_target_computes_the_partitions(target, monkeypatch):
    def causal(x):
        return conv(x, parameter(noise(1, 1, 4100)), pads=[(4099, 0)])

    assert_right_on(target, monkeypatch, causal, [(noise(1, 1, 5000),)], 1e-5)


@pytest.mark.parametrize(
    "before, mode, value, block",
    [(0, "constant", 0, 50), (1500, "constant", 0, 256), (2999, "constant", 2, 64),
     (2999, "edge", 0, 64)],
)  # fmt: skip
def test_streams_give_the_offline_result_after_every_reset(before, mode, value, block):
    first, second, x = noise(2, 1, 5), noise(3, 2, 3000), noise(1, 1, 9000)

    def network(x):
        slower = conv(x, lift(first), strides=[2], pads=[(4, 0)]) + 1
        return conv(pad_axis(slower, 2, before, 7, mode, value), lift(second))

    (want,) = run_reference(trace(network, x.astype(float)), [x.astype(float)])
    stream = wk.compile(network, example=(x,), stream={"x": 2}, block=block).stream()
    for _ in range(2):
        pieces = [stream.push({"x": piece}) for piece in np.array_split(x, 71, 2)]
        got = np.concatenate([y for piece in (*pieces, stream.flush()) for y in piece.values()], 2)
        assert_close(got, want)
        stream.reset()


def test_both_directions_of_a_transform_share_their_matrix(force):
    force(64, [1])
    taps, matrix_bytes = noise(1024), 2 * 64 * 64 * 4
    model = wk.compile(
        lambda x: wk.ops.lfilter(taps, [1.0], x), example=(noise(9),), stream={"x": 0}, block=64
    )
    assert matrix_bytes < model.report.weight_bytes < 2 * matrix_bytes
