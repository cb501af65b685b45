"""Kernels that are split between threads, and forks that a graph asks for."""

from dataclasses import replace

import numpy as np
import pytest
from support.checks import assert_matches_reference
from support.random_graphs import draw
from support.schedules import scheduled
from support.traced_runs import noise, trace

import wavekiln as wk
from wavekiln.codegen.targets import find_target
from wavekiln.operators.control import fork, scan
from wavekiln.operators.indexing import flatnonzero, scatter
from wavekiln.schedule.machine import Processor
from wavekiln.schedule.program.steps import Loop, Parallel, all_steps
from wavekiln.schedule.program.timeline import Timeline
from wavekiln.schedule.settings import Settings
from wavekiln.schedule.stages import schedule


def forks(plan):
    return [step for step in all_steps(plan.program.steps) if isinstance(step, Parallel)]


def layers(x):
    hidden = wk.ops.tanh(wk.ops.conv(x, noise(50, 19, 5), noise(50), padding=2))
    return wk.ops.softmax(wk.ops.conv(hidden, noise(3, 50, 7), noise(3), padding=3), -1)


def test_split_kernels_give_the_same_bits_at_any_length():
    options = {"example": (noise(1, 19, 4),), "shapes": {"x": (1, 19, None)}}
    one, three = (wk.compile(layers, **options, threads=threads) for threads in (1, 3))
    assert len(three.report.kernels) > len(one.report.kernels)
    for length in (1, 2, 9, 47, 48, 49, 1000):
        x = noise(1, 19, length)
        np.testing.assert_array_equal(three(x), one(x))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_give_the_same_bits_when_all_is_split(seed):
    target = replace(find_target("native"), processor=Processor(least_task_cycles=1))
    function, shapes, cases = draw(seed)
    one, three = (
        wk.compile(function, example=cases[0], shapes=shapes, threads=n, target=target)
        for n in (1, 3)
    )
    for arguments in cases:
        feeds = dict(zip(one.inputs, arguments, strict=True))
        np.testing.assert_equal(three.run(feeds), one.run(feeds))


def test_only_kernels_that_are_worth_it_are_split():
    assert not forks(scheduled(lambda x: x @ noise(16, 16), noise(16), threads=2))
    (split,) = forks(scheduled(lambda x: x @ noise(512, 768), noise(512), threads=4))
    assert [task.body[0].dims for task in split.tasks] == [(192,)] * 4


def test_an_open_axis_is_split():
    graph = trace(lambda x: wk.ops.tanh(x @ noise(900, 3)), noise(4, 900), open_axes=[0])
    (split,) = forks(schedule(graph, find_target("avx2").machine, settings=Settings(threads=2)))
    assert not all(isinstance(dim, int) for dim in split.tasks[0].body[0].dims)


def test_strips_are_divided_whole_and_give_the_same_bits():
    def attention(x):
        return wk.ops.softmax(x @ x.T, -1) @ x

    example = noise(1000, 8)
    (split,) = (
        x
        for x in forks(scheduled(attention, example, threads=2))
        if isinstance(x.tasks[0].body[0], Loop)
    )
    assert split.tasks[0].body[0].count == split.tasks[1].body[0].first
    options = {"example": (example,), "shapes": {"x": (range(1, 1001), 8)}}
    one, two = (wk.compile(attention, **options, threads=threads) for threads in (1, 2))
    for rows in (1, 50, 997):
        np.testing.assert_array_equal(two(example[:rows]), one(example[:rows]))


def crossed(x):
    """One task updates a carry in place, as far as it can tell, while the other reads it."""

    def step(carries, frames):
        (table,), (row,) = carries, frames
        place = row.argmax()[None]
        (total,), (updated,) = fork(
            lambda: [wk.ops.tanh(table @ row) @ table],
            lambda: [scatter(table, [place], wk.ops.tanh(table[0] @ noise(8, 8)) @ noise(8, 8))],
        )
        return [updated], [total]

    (table,), (totals,) = scan(step, [x[:8]], [x])
    return table, totals


@pytest.mark.parametrize("threads", [1, 2])
def test_a_fork_in_a_loop_matches_the_reference(threads):
    assert_matches_reference(crossed, noise(20, 8) / 3, threads=threads)


def test_no_task_writes_memory_that_another_touches():
    plan = scheduled(crossed, noise(20, 8), threads=2)
    timeline, memory = Timeline(plan.program.steps), plan.memory
    touches = [
        (touch, memory.offsets[buffer], memory.offsets[buffer] + memory.sizes[buffer])
        for buffer in memory.offsets
        for touch in timeline.touches[buffer]
    ]
    apart = [
        end <= other_start or other_end <= start
        for write, start, end in touches
        for other, other_start, other_end in touches
        if write.is_write and timeline.are_concurrent(write.time, other.time)
    ]
    assert apart and all(apart)


def test_a_failure_on_a_worker_reaches_the_caller():
    def function(x, index):
        (doubled,), (taken,) = fork(lambda: [2 * x], lambda: [x[index]])
        return doubled + taken

    x, shapes = noise(5), {"x": (None,)}
    model = wk.compile(function, example=(x, np.int64(0)), shapes=shapes, threads=2)
    with pytest.raises(wk.InputError, match="index is out of range"):
        model(x, 5)
    np.testing.assert_array_equal(model(x, 4), 2 * x + x[4])


def test_tasks_cannot_take_sizes_from_data():
    with pytest.raises(wk.UnsupportedError, match="sizes from data"):
        trace(lambda x: fork(lambda: [flatnonzero(x)], lambda: [x])[0], noise(4))
