"""The arena holds live tensors apart, and is hardly larger than they are."""

import itertools

import numpy as np
import pytest
from support.checks import imported
from support.random_graphs import draw

from wavekiln.codegen.targets import TARGETS
from wavekiln.passes.simplify import simplify
from wavekiln.schedule.memory.arena import Block, arrange, extent, peak
from wavekiln.schedule.memory.layout import ALIGNMENT
from wavekiln.schedule.stages import schedule


def random_blocks(seed, count):
    """Like a network's: mostly short lives, a few long ones, and sizes far apart."""
    rng = np.random.default_rng(seed)
    sizes = 64 * (2 ** rng.uniform(0, 10, count)).astype(int)
    lives = np.where(rng.random(count) < 0.1, rng.integers(1, 40, count), rng.integers(1, 4, count))
    return [Block(int(sizes[at]), at, at + int(lives[at])) for at in range(count)]


def assert_apart(blocks, offsets):
    for (a, at_a), (b, at_b) in itertools.combinations(zip(blocks, offsets, strict=True), 2):
        if a.first <= b.last and b.first <= a.last and a.size and b.size:
            assert at_a + a.size <= at_b or at_b + b.size <= at_a


def test_the_peak_counts_a_block_at_both_of_its_ends():
    assert peak([Block(1, 0, 1), Block(2, 1, 2), Block(4, 2, 2), Block(5, 3, 3)]) == 6
    assert (peak([]), arrange([])) == (0, [])


def test_a_chain_that_defeats_placing_in_order_of_time():
    blocks = [Block(size, at, at + 1) for at, size in enumerate([64, 128, 192, 256, 320])]
    assert extent(blocks, arrange(blocks)) == 576


@pytest.mark.parametrize("seed", range(20))
def test_random_lifetimes(seed):
    blocks = random_blocks(seed, 10 + 10 * seed)
    offsets = arrange(blocks)
    assert_apart(blocks, offsets)
    assert peak(blocks) <= extent(blocks, offsets) <= 1.1 * peak(blocks)


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs(seed):
    function, shapes, cases = draw(seed)
    graph = simplify(imported(function, example=cases[0], shapes=shapes).graph)
    plan = schedule(graph, TARGETS["avx2"].machine).memory
    blocks = [Block(plan.sizes[buffer], *times) for buffer, times in plan.lifetimes.items()]
    assert_apart(blocks, [plan.offsets[buffer] for buffer in plan.lifetimes])
    assert plan.live_bytes <= peak(blocks) <= plan.arena_bytes <= 1.1 * peak(blocks) + ALIGNMENT
