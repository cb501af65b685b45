"""Loops whose carries stay in registers."""

import re

import pytest
from support.schedules import scheduled, weights
from support.targets import EVERY_TARGET, assert_right_on
from support.traced_runs import noise

from wavekiln.codegen.sources import format_loops
from wavekiln.codegen.targets import TARGETS
from wavekiln.operators.arithmetic import sigmoid, tanh
from wavekiln.operators.control import scan


def gated(x):
    def step(carries, frames):
        hidden, cell = carries
        cell = sigmoid(hidden @ gates[0] + frames[0]) * cell + tanh(hidden @ gates[1])
        hidden = sigmoid(hidden @ gates[2]) * tanh(cell)
        return [hidden, cell], [hidden]

    width = x.shape[1]
    gates = weights(3, width, width)
    last, (states,) = scan(step, [weights(width), weights(width) + 1], [x], x.shape[0])
    return [states, *last]


def test_a_small_state_never_goes_through_memory():
    text = format_loops(scheduled(gated, noise(9, 16)).program, TARGETS["avx2"])
    before, body = re.search(
        r"(vfloat carry.*?)for \(ptrdiff_t step(.*?)\n    }", text, re.S
    ).groups()
    homes = set(re.findall(r"buffer\d+", before))
    assert len(homes) == 2
    assert homes.isdisjoint(re.findall(r"buffer\d+", body))
    assert (body.count("v_store"), body.count("for (")) == (2, 0)


def test_a_large_state_stays_in_memory():
    assert "carry" not in format_loops(scheduled(gated, noise(9, 64)).program, TARGETS["avx2"])


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_results_are_right_at_any_width(target, monkeypatch):
    def widths(x):
        return [y for width in (2, 5, 8, 13) for y in gated(x[:, :width])]

    cases = [(noise(length, 13),) for length in (7, 1)]
    assert_right_on(target, monkeypatch, widths, cases, shapes={"x": (None, 13)})
