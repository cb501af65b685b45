"""Chains of kernels that run strip by strip, and kernels whose loops are blocked."""

from dataclasses import replace

import pytest
from support.schedules import kernels, scheduled, weights
from support.targets import assert_right_on
from support.traced_runs import noise, trace

import wavekiln as wk
from wavekiln.codegen.targets import TARGETS
from wavekiln.operators.activations import relu
from wavekiln.operators.convolution import conv
from wavekiln.operators.normalization import softmax
from wavekiln.operators.products import linear
from wavekiln.schedule.machine import Processor
from wavekiln.schedule.program.buffers import largest
from wavekiln.schedule.program.formulas import reductions
from wavekiln.schedule.program.steps import touch_counts
from wavekiln.schedule.program.tiles import Tiling
from wavekiln.schedule.settings import Settings
from wavekiln.schedule.stages import programs, schedule
from wavekiln.schedule.tile.blocking import loop_order
from wavekiln.schedule.tile.tiling import in_memory_order


def attention(x):
    return softmax(x @ x.transpose([0, 2, 1]) / 8) @ x


def test_attention_never_holds_all_its_scores():
    scores = 3 * 700 * 700 * 4
    assert scheduled(attention, noise(3, 700, 16)).memory.arena_bytes < scores / 5


@pytest.mark.parametrize("threads", [1, 3])
def test_strips_cover_any_length(threads, monkeypatch):
    cases = [(noise(3, length, 16),) for length in (700, 1, 47, 48, 49, 193)]
    options = {"shapes": {"x": (3, range(1, 701), 16)}, "threads": threads}
    assert_right_on("portable", monkeypatch, attention, cases, **options)


def test_what_is_read_later_stays_whole(monkeypatch):
    def function(x):
        scores = softmax(x @ x.T)
        return (scores @ x)[::-1] + scores[:, :16], scores.sum(0)

    assert_right_on("avx2", monkeypatch, function, [(noise(601, 16),)])


def test_a_chain_runs_through_an_output(monkeypatch):
    def function(x):
        scores = softmax(x @ x.transpose([0, 2, 1]))
        return scores @ x, scores[None], scores.transpose([0, 2, 1]) @ x

    x = noise(2, 601, 16)
    assert scheduled(function, x).memory.arena_bytes < 1.5 * 2 * 601 * 601 * 4
    assert_right_on("avx2", monkeypatch, function, [(x,)])


def wide_layer(x):
    return relu(linear(x, weights(600, 100), weights(600)))


def test_a_tall_product_is_blocked_and_prefetches(monkeypatch):
    caches = Processor(first_cache=32 << 10, second_cache=512 << 10)
    target = replace(TARGETS["avx2"], processor=caches)
    (kernel,) = schedule(trace(wide_layer, noise(1003, 100)), target.machine).program.steps
    assert kernel.tiling.block and kernel.tiling.prefetch
    cases = [(noise(length, 100),) for length in (1003, 1, kernel.tiling.block + 1, 192, 384)]
    assert_right_on(target, monkeypatch, wide_layer, cases[:1])
    assert_right_on(target, monkeypatch, wide_layer, cases, shapes={"x": (None, 100)})


@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (3, 2), (5, 1)])
def test_depthwise_rows_share_their_loads(taps, stride, monkeypatch):
    def layer(x):
        filters = weights(32, 1, taps, taps)
        y = conv(x.transpose([0, 3, 1, 2]), filters, groups=32, strides=[stride] * 2)
        return y.transpose([0, 2, 3, 1])

    x = noise(1, 9, 55, 32)
    assert [kernel.tiling.slide for kernel in kernels(layer, x)] == [stride]
    assert_right_on("avx2", monkeypatch, layer, [(x,)])


def test_an_unbounded_length_is_cut_where_tensors_are_wide(monkeypatch):
    def mixed(x):
        wide = softmax(x[:, :20, None] * x[:, None, :20])
        return (wide * x[:, :20, None]).sum(1)

    cases = [(noise(length, 20),) for length in (9, 1, 1000)]
    model = wk.compile(mixed, example=cases[0], shapes={"x": (None, 20)}, target="avx2")
    assert "for (int64_t step" in model.bundle.sources["model_program.c"]
    assert_right_on("avx2", monkeypatch, mixed, cases, shapes={"x": (None, 20)})


def test_a_transposition_takes_square_tiles(monkeypatch):
    def function(x):
        return x.transpose([0, 2, 1]) * 2

    x = noise(2, 37, 35)
    assert any(kernel.tiling.is_transposing for kernel in kernels(function, x, target="avx512"))
    assert not any(k.tiling.is_transposing for k in kernels(function, x, target="cortex-m7"))
    cases = [(x,), (noise(2, 16, 35),), (noise(2, 5, 35),)]
    assert_right_on("avx512", monkeypatch, function, cases, shapes={"x": (2, None, 35)})


@pytest.mark.parametrize("target, outputs, rest", [("avx2", 32, 1), ("avx512", 192, 3)])
def test_the_last_rows_of_an_open_length_overlap(monkeypatch, target, outputs, rest):
    def function(x):
        return relu(x @ weights(20, outputs))

    cases = [(noise(length, 20),) for length in range(1, 27)]
    assert_right_on(target, monkeypatch, function, cases, shapes={"x": (None, 20)})
    plan = schedule(trace(function, noise(9, 20), open_axes=[0]), TARGETS[target].machine)
    assert plan.program.steps[-1].tiling.overlapped_rest >= rest


def test_an_open_length_prefetches_at_the_pace_of_its_block(monkeypatch):
    def function(x):
        return x @ weights(512, 1024)

    plan = schedule(trace(function, noise(9, 512), open_axes=[0]), TARGETS["avx2"].machine)
    tiling = plan.program.steps[-1].tiling
    assert tiling.prefetch
    assert tiling.block_axis is not None
    cases = [(noise(length, 512),) for length in (9, 1, tiling.block + 1)]
    assert_right_on("avx2", monkeypatch, function, cases, shapes={"x": (None, 512)})


@pytest.mark.parametrize("target", ["avx2", "avx512"])
def test_vectors_avoid_a_length_that_may_be_short(target):
    def function(x):
        return conv(relu(conv(x, weights(96, 96, 1))), weights(96, 96, 1))

    plan = schedule(trace(function, noise(1, 96, 50), open_axes=[2]), TARGETS[target].machine)
    layers = [step for step in plan.program.steps if reductions(step.value)]
    assert [step.dims[step.tiling.vector_axis] for step in layers] == [96, 96]


def test_sliding_windows_declare_no_prefetch_that_they_would_leave_unused():
    def layer(x):
        return conv(x.transpose([0, 2, 1]), weights(64, 16, 3)).transpose([0, 2, 1])

    caches = Processor(first_cache=1024, second_cache=4096)
    machine = replace(TARGETS["avx2"], processor=caches).machine
    stages = dict(programs(trace(layer, noise(1, 200, 16)), machine, 0, Settings()))
    kernel = in_memory_order(*stages["layout"].steps)
    tiling = Tiling(8, vector_axis=1, row_axis=0, rows=4)
    assert loop_order(kernel, tiling, machine)[1].prefetch
    assert not loop_order(kernel, replace(tiling, slide=1), machine)[1].prefetch


def test_a_small_projection_does_not_take_the_scores_into_its_strips():
    def function(x):
        keys, queries = (x @ weights(64, n) for n in (385, 384))
        keys, queries = (
            y[:, :384].reshape([-1, 6, 64]).transpose([1, 0, 2]) for y in (keys, queries)
        )
        return softmax(queries @ keys.transpose([0, 2, 1])) @ keys

    assert scheduled(function, noise(1500, 64)).memory.arena_bytes < 6 * 1500 * 1500 * 4 / 4


def test_attention_of_any_length_holds_only_a_strip_of_its_scores(monkeypatch):
    plan = schedule(trace(attention, noise(3, 9, 16), open_axes=[1]), TARGETS["avx2"].machine)
    shapes = (x.shape for x in touch_counts(plan.program.steps))
    assert max(sum(largest(dim) is None for dim in shape) for shape in shapes) == 1
    cases = [(noise(3, length, 16),) for length in (200, 1, 95, 96, 97)]
    assert_right_on("avx2", monkeypatch, attention, cases, shapes={"x": (3, None, 16)})
