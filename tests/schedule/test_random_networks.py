"""The passes for large models, together and under every option, against the reference."""

from dataclasses import replace

import numpy as np
import pytest
from support.checks import assert_close, imported
from support.random_networks import draw, draw_stream
from support.targets import assert_right_on

import wavekiln as wk
from wavekiln.codegen.targets import find_target
from wavekiln.ir.verifier import verify
from wavekiln.passes.simplify import simplify
from wavekiln.primitives.reference import run_reference
from wavekiln.schedule.algorithms import choose_algorithms
from wavekiln.schedule.machine import Processor
from wavekiln.schedule.settings import Settings


def prepared(seed, target):
    """Whether the network is quantised, its tolerance, and a target on which it counts as large."""
    is_quantised = seed % 2 == 1
    processor = Processor(
        cache_line=8,
        first_cache=100,
        second_cache=512,
        second_cache_bandwidth=1,
        cycles_per_doubling=100,
        call_cycles=0,
        least_task_cycles=100,
        # Winograd's rounding would spoil the exact results of a quantised network.
        round_trip_cost=1e9 if is_quantised else -2,
        weight_fetch_cost=0,
    )
    target = replace(find_target(target), processor=processor)
    return is_quantised, 0 if is_quantised else 1e-4, target


def drawn_options(seed):
    rng = np.random.default_rng([seed, 3])
    return {
        "threads": int(rng.choice([1, 1, 2, 3])),
        "optimize": str(rng.choice(["speed", "speed", "size"])),
        "weights": str(rng.choice(["f32", "f32", "f16"])),
        "sparse": bool(rng.random() < 0.3),
        "math": str(rng.choice(["exact", "fast"])),
    }


@pytest.mark.parametrize("seed", range(30))
def test_algorithms_keep_the_results(seed):
    is_quantised, tolerance, target = prepared(seed, "avx2" if seed % 4 < 2 else "neon-dot")
    function, shapes, cases = draw(seed, is_quantised)
    graph = simplify(imported(function, example=cases[0], shapes=shapes).graph)
    faster = choose_algorithms(graph, target.machine, Settings(is_math_fast=seed % 3 > 0))
    verify(faster, "algorithms")
    for case in cases[:3]:
        for got, want in zip(run_reference(faster, case), run_reference(graph, case), strict=True):
            assert_close(got, want, tolerance)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "seed"),
    [*(("avx2", seed) for seed in range(6)), ("portable", 6), ("avx512-vnni", 7), ("avx512", 8)],
)
def test_a_compiled_network_is_right(target, seed, monkeypatch):
    is_quantised, tolerance, target = prepared(seed, target)
    function, shapes, cases = draw(seed, is_quantised, layers=2)
    options = {} if target.name.startswith("avx512") else drawn_options(seed)
    assert_right_on(target, monkeypatch, function, cases, tolerance, shapes=shapes, **options)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_stream_equals_the_offline_result(seed):
    is_quantised, tolerance, target = prepared(seed, "native")
    function, x = draw_stream(seed, is_quantised, layers=3)
    model = wk.compile(
        function, example=(x,), stream={"x": 2}, block=36, target=target, **drawn_options(seed)
    )
    stream = model.stream()
    pieces = [stream.push({"x": piece}) for piece in np.split(x, [1, 8, 60, 61], 2)]
    pieces.append(stream.flush())
    shapes = {"x": (*x.shape[:2], None, *x.shape[3:])}  # what is drawn depends on which is open
    offline = run_reference(imported(function, example=(x,), shapes=shapes).graph, [x])
    for name, want in zip(model.outputs, offline, strict=True):
        assert_close(np.concatenate([piece[name] for piece in pieces], 2), want, tolerance)
