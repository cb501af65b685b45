"""Loops whose carries stay in registers."""

import re

import pytest
from streaming.driving import assert_close, streamed
from support import nam_models as nam
from support.nam_oracle import play
from support.schedules import scheduled, weights
from support.targets import EVERY_TARGET, assert_right_on
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.codegen.sources import format_loops
from wavekiln.codegen.targets import TARGETS, runs_here
from wavekiln.compiler.driver import make_bundle
from wavekiln.compiler.options import checked_options
from wavekiln.operators.arithmetic import sigmoid, tanh
from wavekiln.operators.control import scan
from wavekiln.player.library import USUAL_TARGETS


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


def kernel_sources(model, **options):
    bundle = make_bundle(model, checked_options(target="avx2", **options))
    return {name: bundle.sources.get(f"model_{name}.c", "") for name in ("program", "kernels0")}


def test_a_single_frame_is_one_function_without_partial_stores(tmp_path):
    sources = kernel_sources(nam.write(nam.lstm(5, 2), tmp_path / "model.nam"), block=1)
    assert not sources["kernels0"]
    assert "v_store(" in sources["program"] and "v_store_part" not in sources["program"]


def test_a_single_frame_of_a_large_recurrence_keeps_its_calls(tmp_path):
    assert kernel_sources(nam.write(nam.lstm(64), tmp_path / "model.nam"), block=1)["kernels0"]


@pytest.mark.parametrize("target", [x for x in USUAL_TARGETS if runs_here(TARGETS[x])])
@pytest.mark.parametrize(("units", "layers"), [(3, 2), (9, 1)])
def test_single_frames_are_right_whatever_the_padding_holds(target, units, layers, tmp_path):
    capture, sound = nam.lstm(units, layers, sample_rate=1000), noise(50)
    model = wk.compile(nam.write(capture, tmp_path / "model.nam"), block=1, target=target)
    (got,) = streamed(model, {"input": sound}, longest=1).values()
    assert_close(got, play(capture, sound).astype(got.dtype))
