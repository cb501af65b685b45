"""Narrow sums of floats on a Cortex-M, whose operands are loaded with `vldm`."""

import numpy as np
import pytest
from support.checks import assert_close
from support.onnx_models import noise, parse
from support.targets import runner

import wavekiln as wk
from wavekiln.codegen.targets import find_target
from wavekiln.schedule.tile.load_runs import find_runs


def test_runs_are_neighbours_from_one_base():
    places = [("a", 2), ("b", 4), ("a", 0), ("a", 3), ("a", 1), ("a", 5), ("b", 5), ("b", 6)]
    assert find_runs(places) == [[2, 4, 0, 3]]
    assert list(map(len, find_runs([("a", n) for n in range(22)]))) == [16, 6]


def narrow_convolution(channels, outputs, taps):
    """With the channels last, so that neighbouring frames lie in one run."""
    weights = noise(outputs, channels, taps)
    numbers = ", ".join(f"{x:.9f}" for x in weights.flat)
    source = parse(f"""(float[1, T, {channels}] x) => (float[1, U, {outputs}] y)
        <float[{outputs}, {channels}, {taps}] w = {{{numbers}}}> {{
        t = Transpose<perm = [0, 2, 1]>(x)
        c = Conv<dilations = [5]>(t, w)
        y = Transpose<perm = [0, 2, 1]>(c) }}""")
    return source, weights


def has_runs(source, target):
    sources = wk.compile(source, target=target, code_size=False).bundle.sources
    return any("vldmia" in text for text in sources.values())


def test_only_narrow_sums_give_up_rows_for_runs():
    assert has_runs(narrow_convolution(3, 3, 6)[0], "cortex-m7")
    assert not has_runs(narrow_convolution(16, 16, 3)[0], "cortex-m7")
    assert not has_runs(narrow_convolution(3, 3, 6)[0], "portable")


@pytest.mark.slow
@pytest.mark.parametrize(("channels", "outputs", "taps"), [(3, 3, 6), (4, 2, 15)])
def test_runs_give_the_sums_at_any_length(channels, outputs, taps, monkeypatch):
    source, weights = narrow_convolution(channels, outputs, taps)
    assert has_runs(source, "cortex-m7")
    run, reach = runner(source, find_target("cortex-m7"), monkeypatch), 5 * (taps - 1)
    for length in (1, 23):
        x = noise(1, reach + length, channels)
        want = sum(x[:, 5 * k : 5 * k + length] @ weights[:, :, k].T for k in range(taps))
        assert_close(run({"x": x})["y"], np.float32(want), 1e-5)
