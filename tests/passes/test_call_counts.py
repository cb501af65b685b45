"""A model that is called frame by frame draws fresh noise in each call."""

import numpy as np
import onnx
import pytest
from support.onnx_models import parse

import wavekiln as wk
from wavekiln.compiler.options import checked_options
from wavekiln.diagnostics.verification import Verifier

PLAIN = "n = RandomNormalLike(x)"
IN_A_BRANCH = """
    peak = ReduceMax(x)  calm = Equal(peak, peak)
    n = If(calm) <
        then_branch = a () => (r) { r = RandomNormalLike(x) },
        else_branch = b () => (s) { s = Identity(x) }
    >"""
SILENCE = np.zeros((1, 64), np.float32)


def with_state(noise):
    ports = "(float[1, 64] x, float[1] old) => (y, new)"
    return parse(f"{ports} {{ {noise}  y = Add(x, n)  new = Neg(old) }}")


def assert_white(rows):
    assert abs(rows.std() - 1) < 0.05
    assert abs(np.mean(rows[1:] * rows[:-1])) < 0.05
    assert len(np.unique(rows)) > 0.99 * rows.size


@pytest.mark.parametrize("noise", [PLAIN, IN_A_BRANCH])
def test_each_push_differs_and_a_reset_starts_again(noise):
    stream = wk.compile(with_state(noise), state={"new": "old"}).stream()
    rows = np.concatenate([stream.push({"x": SILENCE})["y"] for _ in range(100)])
    assert_white(rows)
    stream.reset()
    np.testing.assert_array_equal(stream.push({"x": SILENCE})["y"], rows[:1])


def test_each_hop_differs_however_the_sound_is_cut():
    source = parse(f"(float[1, 64] x) => (y) {{ {PLAIN}  y = Add(x, n) }}")
    model, silence = wk.compile(source, framing=wk.Context(64), block=200), np.zeros(6400, "f4")
    whole, stream = model(silence), model.stream()
    assert_white(whole.reshape(-1, 64))
    pieces = [stream.push({"x": piece})["y"] for piece in np.array_split(silence, 37)]
    np.testing.assert_array_equal(np.concatenate(pieces), whole)


def test_verify_counts_calls_too(tmp_path):
    onnx.save(with_state(PLAIN), tmp_path / "net.onnx")
    verifier = Verifier(tmp_path / "net.onnx", checked_options(state={"new": "old"}))
    assert verifier.check({"x": SILENCE}).passed
