"""`wk.ops.delay`, along an axis and inside a scan."""

import numpy as np
import pytest
from streaming.driving import assert_close, streamed
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.compiler.options import checked_options
from wavekiln.compiler.sources import import_network
from wavekiln.compiler.stages import schedule_network
from wavekiln.schedule.program.steps import Kernel, Loop, all_steps

OPTIONS = {"example": (noise(50, 2),), "stream": {"x": 0}}


def shifted(x, steps):
    return np.pad(x, ((steps, 0), (0, 0)))[: len(x)]


def echo(x, lag=7):
    def step(last, frame):
        y = wk.ops.delay(frame, 3) + 0.5 * wk.ops.delay(last, lag - 1)
        return y, y

    return wk.ops.scan(step, np.zeros(2, np.float32), x)[1] + wk.ops.delay(x, 2)


def test_arrays_shift_along_an_axis():
    x = noise(5, 4)
    for steps in (0, 2, 9):
        np.testing.assert_array_equal(wk.ops.delay(x, steps), shifted(x, steps))
    np.testing.assert_array_equal(wk.ops.delay(x, 1, -1), shifted(x.T, 1).T)
    with pytest.raises(ValueError, match="not negative"):
        wk.ops.delay(x, -1)


def test_a_step_reads_its_own_past_offline_and_streamed():
    x = noise(50, 2)
    want = shifted(x, 3)
    for n in range(7, 50):
        want[n] += 0.5 * want[n - 7]
    want += shifted(x, 2)
    assert_close(wk.compile(echo, example=(x,))(x), want)
    model = wk.compile(echo, **OPTIONS, block=4)
    assert model.latency == {"output": 0}
    assert_close(streamed(model, {"x": x})["output"], want)


def test_no_step_or_call_copies_a_line():
    options = checked_options(**OPTIONS)
    _, schedule = schedule_network(import_network(lambda x: echo(x, 1001), options), options)
    steps = list(all_steps(schedule.program.steps))
    assert any(isinstance(step, Loop) for step in steps)
    sizes = [step.store.pattern.size for step in steps if isinstance(step, Kernel)]
    assert max(size for size in sizes if isinstance(size, int)) < 1000


@pytest.mark.parametrize("steps", [(0, 3, 1), (4, 0, 2)])
def test_each_row_may_have_its_own_delay(steps):
    def delayed(x):
        return wk.ops.scan(lambda _, frame: (None, wk.ops.delay(frame, steps)), None, x)[1]

    x = noise(20, 3, 2)
    want = np.stack([shifted(x[:, row], count) for row, count in enumerate(steps)], 1)
    model = wk.compile(delayed, example=(x,), stream={"x": 0}, block=4)
    np.testing.assert_array_equal(streamed(model, {"x": x})["output"], want)
    with pytest.raises(wk.Error, match="3 delays need as many rows"):
        wk.compile(delayed, example=(noise(20, 2),))
    with pytest.raises(ValueError, match="one count of steps"):
        wk.ops.delay(x, steps)
