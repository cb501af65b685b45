"""Every strategy, precision and form of the weights computes the same function."""

import numpy as np
import pytest
from support.threads import eventually, linux_only, thread_ids
from support.traced_runs import noise
from support.wavenet_oracle import assert_picked, random_weights, true_values

import wavekiln as wk
from wavekiln.wavenet import WaveNet
from wavekiln.wavenet.design import RECORDABLE

SAMPLES = 40
slow = pytest.mark.slow


def check(net, weights, slack=1e-5):
    """In two calls, so that the state of each thread has to carry on."""
    sizes, frames = net.sizes, SAMPLES // net.repeat
    cond = noise(frames, sizes.layers, net.batch, 2 * sizes.residual)
    final = noise(frames, net.batch, sizes.skip) if "Winit" in weights else None
    selectors = np.random.default_rng(0).random((SAMPLES, net.batch))
    half, steps = frames // 2, SAMPLES // 2
    codes = np.hstack([
        net.generate(cond[x], final=final if final is None else final[x], selectors=selectors[y])
        for x, y in ((slice(half), slice(steps)), (slice(half, None), slice(steps, None)))
    ])  # fmt: skip
    expanded = (x if x is None else x.repeat(net.repeat, 0) for x in (cond, final))
    truth = true_values(weights, codes, *expanded, max_dilation=4)
    assert_picked(codes, truth["probabilities"], selectors, slack)
    return {name: values[steps:] for name, values in truth.items()}


@pytest.mark.parametrize(
    "variant, sizes, options",
    [
        ("vocoder", (5, 8, 16, 32), {"strategy": "dual"}),
        ("translation", (2, 3, 5, 7), {"strategy": "manyblock", "batch": 3, "threads": 2}),
        pytest.param("translation", (1, 1, 1, 1), {"strategy": "dual"}, marks=slow),
        pytest.param("translation", (6, 9, 7, 20), {"strategy": "dual", "batch": 3}, marks=slow),
        pytest.param("vocoder", (3, 128, 64, 256), {"strategy": "persistent"}, marks=slow),
    ],
)
def test_a_strategy_computes_the_specified_function(variant, sizes, options):
    weights, is_plain = random_weights(variant, *sizes), variant == "vocoder"
    extras = {} if is_plain else {"repeat": 4, "record": RECORDABLE}
    with WaveNet(weights, max_dilation=4, variant=variant, **options, **extras) as net:
        assert net.threads > 1
        assert any("model_wk_fork(run, fork" in x for x in net.model.bundle.sources.values())
        truth = check(net, weights)
        for name, values in ({} if is_plain else net.inspect()).items():
            np.testing.assert_allclose(values, truth[name], 1e-4, 1e-5, err_msg=name)


@pytest.mark.parametrize("strategy", ["single", "dual", "manyblock"])
def test_delay_lines_are_updated_in_place(strategy):
    options = {"batch": 2, "repeat": 2, "chunk": 4, "strategy": strategy, "target": "wasm"}
    net = WaveNet(random_weights("vocoder", 12, 8, 8, 4), max_dilation=2048, **options)
    assert net.model.report.state_bytes > 10 * net.model.report.arena_bytes


@linux_only
def test_closing_ends_the_threads():
    weights = random_weights("vocoder", 5, 8, 16, 32)
    net = WaveNet(weights, max_dilation=4, strategy="dual")
    before = thread_ids()
    check(net, weights)
    (worker,) = thread_ids() - before
    net.close()
    assert eventually(lambda: worker not in thread_ids())


@slow
def test_half_precision_and_zero_blocks_shrink_the_weights():
    weights = random_weights("vocoder", 3, 64, 64, 32)
    rng = np.random.default_rng(0)
    for name in ("Wprev", "Wcur", "Wres", "Wskip"):
        layers, rows, columns = weights[name].shape
        kept = rng.random((layers, rows // 16, columns // 4)) < 0.15
        weights[name] *= np.kron(kept, np.ones((16, 4), bool))
    dense_bytes = sum(array.nbytes for array in weights.values())
    for options, slack in (({"precision": "f16", "sparse": False}, 5e-3), ({}, 1e-5)):
        net = WaveNet(weights, max_dilation=4, strategy="single", **options)
        assert net.model.report.weight_bytes < 0.6 * dense_bytes
        check(net, weights, slack)


@pytest.mark.parametrize(
    "sizes, batch, threads, expected",
    [
        ((2, 8, 8, 16), 1, 4, ("single", 1)),
        ((2, 8, 8, 16), 2, 4, ("manyblock", 2)),
        ((2, 64, 128, 256), 1, 1, ("single", 1)),
        ((4, 64, 128, 256), 1, 4, ("dual", 2)),
        ((2, 128, 128, 256), 1, 4, ("persistent", 4)),
    ],
)
def test_auto_suits_the_size_and_the_threads(sizes, batch, threads, expected, monkeypatch):
    monkeypatch.setattr("wavekiln.wavenet.engine.compile_engine", lambda *_, **options: None)
    net = WaveNet(random_weights("vocoder", *sizes), max_dilation=4, batch=batch, threads=threads)
    assert (net.strategy, net.threads) == expected


def test_dual_needs_two_threads():
    with pytest.raises(wk.InputError, match="two threads"):
        WaveNet(random_weights("vocoder", 1, 1, 1, 1), max_dilation=1, strategy="dual", threads=1)


@slow
@pytest.mark.parametrize("variant, batch, repeat", [("vocoder", 1, 1), ("translation", 2, 4)])
def test_tuning_settles_auto_once(variant, batch, repeat, monkeypatch):
    weights = random_weights(variant, 2, 8, 8, 16)
    options = {
        "variant": variant,
        "max_dilation": 2,
        "batch": batch,
        "repeat": repeat,
        "threads": 2,
    }
    net = WaveNet(weights, **options, tune=True)
    check(net, weights)
    monkeypatch.setattr("wavekiln.wavenet.tuning.least_times", lambda _: pytest.fail("timed again"))
    assert WaveNet(weights, **options, tune=True).strategy == net.strategy
