from dataclasses import replace

import numpy as np
import pytest
from support.emulation import require_emulator
from support.onnx_models import assert_same, imported, noise, parse, run

import wavekiln as wk
from wavekiln.compiler.driver import make_bundle
from wavekiln.compiler.options import checked_options
from wavekiln.diagnostics.emulation import run_emulated_bundle


@pytest.fixture(autouse=True)
def emulator():
    require_emulator("neon")


def assert_matches_reference(bundle, model, feeds):
    got, want = run_emulated_bundle(bundle, feeds), run(imported(model), feeds)
    assert list(got) == list(want)
    for name in want:
        assert_same(got[name], want[name])


def test_open_sizes_several_types_and_failures():
    model = parse(
        """(float[n, 5] x, int64 i) => (float[5] row, bool[n, 5] sign, int64[2, m] places) {
            row = Gather(x, i)
            sign = Greater(x, zero)
            places = NonZero(sign)
        }""",
        zero=np.float32(0),
    )
    bundle = make_bundle(model, checked_options(target="neon"))
    feeds = {"x": noise(7, 5), "i": np.array(3)}
    assert_matches_reference(bundle, model, feeds)
    with pytest.raises(wk.InputError, match="index"):
        run_emulated_bundle(bundle, feeds | {"i": np.array(7)})
    with pytest.raises(wk.ModelError, match="does not start"):
        run_emulated_bundle(replace(bundle, weights=bundle.weights[:-1]), feeds)


def test_a_stream_with_a_knob_is_pushed_and_flushed():
    model = parse(
        """(float[1, 2, t] x, float[1] knob) => (float[1, 3, u] y) {
            a = Conv<pads = [12, 12], strides = [2], dilations = [6]>(x, w)
            y = Mul(a, knob)
        }""",
        w=noise(3, 2, 5),
    )
    bundle = make_bundle(model, checked_options(target="neon", stream={"x": 2}, block=4))
    assert_matches_reference(bundle, model, {"x": noise(1, 2, 51), "knob": noise(1)})
