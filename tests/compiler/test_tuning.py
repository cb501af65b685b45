"""Tuning may pick any candidate, so each must be right. Nothing here depends on a time."""

import itertools

import pytest
from support.checks import assert_close
from support.schedules import weights
from support.traced_runs import noise, run_traced

import wavekiln as wk
from wavekiln.compiler import tuning
from wavekiln.operators.arithmetic import tanh
from wavekiln.operators.convolution import conv


def layers(x):
    return tanh(conv(x, weights(20, 12, 3), dilations=[2])).transpose((0, 2, 1)) @ weights(20, 7)


def test_every_candidate_is_right_and_the_winners_are_kept(monkeypatch):
    x, rounds, sources = noise(1, 12, 70), itertools.count(2), set()
    want, measure = run_traced(layers, x), tuning.measure_tuning

    def checking(job, build):
        def checked(trial):
            bundle = build(trial)
            assert_close(wk.Model(bundle)(x), want, 1e-5)
            sources.add(repr(bundle.sources))
            return bundle

        return measure(job, checked)

    def ever_faster(first, *others):
        times = first()
        return [times, *(times / next(rounds) for _ in others)]

    monkeypatch.setattr(tuning, "measure_tuning", checking)
    monkeypatch.setattr(tuning, "least_times", ever_faster)
    tuned, plain = (wk.compile(layers, example=(x,), tune=tune) for tune in (True, False))
    assert len(sources) > 6 and tuned.bundle.sources != plain.bundle.sources
    assert_close(tuned(x), want, 1e-5)

    monkeypatch.setattr(tuning, "measure_tuning", lambda *_: pytest.fail("it was timed again"))
    assert wk.compile(layers, example=(x,), tune=True).bundle.sources == tuned.bundle.sources


@pytest.mark.slow
def test_a_stream_is_tuned():
    x = noise(1, 12, 70)
    model = wk.compile(layers, example=(x,), stream={"x": 2}, tune=True)
    assert_close(model(x), run_traced(layers, x), 1e-5)


def test_a_target_that_cannot_run_here_is_refused():
    with pytest.raises(wk.InputError, match="tune needs a target that this processor runs"):
        wk.compile(layers, example=(noise(1, 12, 70),), target="cortex-m4", tune=True)
