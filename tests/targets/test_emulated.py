"""Whole programs on the targets that need an emulator."""

import json

import numpy as np
import onnx
import pytest
from support.checks import assert_close, imported
from support.emulation import require_emulator
from support.onnx_models import noise, parse
from support.random_graphs import draw

import wavekiln as wk
from wavekiln.cli import execute
from wavekiln.compiler.options import checked_options
from wavekiln.diagnostics.emulation import run_emulated_bundle, run_emulated_calls
from wavekiln.diagnostics.verification import Verifier
from wavekiln.primitives.reference import run_reference
from wavekiln.toolchain import cross

SEEDS = {"wasm": range(51, 57), "cortex-m7": range(57, 63), "cortex-m4": range(63, 65)}

STREAM = parse(
    """(float[1, 2, t] x) => (float[1, 2, t] y) {
        a = Conv<pads = [60, 20], dilations = [40]>(x, w)
        b = Conv<pads = [90, 0], dilations = [45]>(a, w)
        y = Tanh(b)
    }""",
    w=noise(2, 2, 3),
)


@pytest.mark.slow
@pytest.mark.parametrize(("target", "seed"), [(x, seed) for x in SEEDS for seed in SEEDS[x]])
def test_random_graph(target, seed):
    require_emulator(target)
    function, shapes, cases = draw(seed)
    options = {"example": cases[0], "shapes": shapes, "target": target}
    model, graph = wk.compile(function, **options), imported(function, **options).graph
    calls = [dict(zip(model.inputs, arguments, strict=True)) for arguments in cases]
    for arguments, results in zip(cases, run_emulated_calls(model.bundle, calls), strict=True):
        for got, want in zip(results.values(), run_reference(graph, arguments), strict=True):
            assert_close(got, want)


@pytest.mark.parametrize("target", ["wasm", pytest.param("cortex-m7", marks=pytest.mark.slow)])
def test_a_stream_is_verified(target):
    require_emulator(target)
    verifier = Verifier(STREAM, checked_options(target=target, stream={"x": 2}, block=8))
    result = verifier.check(verifier.noise(1500))
    assert result.is_emulated and result.passed and result.outputs["y"].peak > 0.5


@pytest.mark.slow
def test_casts_to_wide_integers_on_a_cortex():
    require_emulator("cortex-m4")
    source = parse(
        """(float[n] x) => (int64[n] signed, uint64[n] wide) {
            signed = Cast<to = 7>(x)
            size = Abs(x)
            twice = Add(size, size)
            wide = Cast<to = 13>(twice)
        }"""
    )
    x = np.float32([0, -0.9, 7.5, 2**31 - 128, 2**31, -(2**31), 3e12, -5e18, 2**63 - 2**39])
    got = run_emulated_bundle(wk.compile(source, target="cortex-m4").bundle, {"x": x})
    assert got["signed"].tolist() == [int(number) for number in x]
    assert got["wide"].tolist() == [int(2 * abs(number)) for number in x]


@pytest.mark.slow
def test_a_model_too_large_for_the_board_is_explained():
    require_emulator("cortex-m7")
    source = parse("(float[1] x) => (float[n] y) { y = Expand(x, size) }", size=np.array([5 << 20]))
    with pytest.raises(wk.UnsupportedError, match="more than the emulator of cortex-m7 has"):
        run_emulated_bundle(wk.compile(source, target="cortex-m7").bundle, {"x": noise(1)})


@pytest.mark.parametrize(
    ("target", "advice"),
    [("wasm", "needs node; install the package nodejs"), ("cortex-m4", "needs qemu-system-arm")],
)
def test_a_missing_tool_is_named_before_any_work(monkeypatch, target, advice):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(cross, "find_zig", lambda: "zig")
    with pytest.raises(wk.ToolchainError, match=advice):
        Verifier("no such model.onnx", checked_options(target=target))
    monkeypatch.setattr(cross, "find_zig", lambda: None)
    with pytest.raises(wk.ToolchainError, match=r"pip install '\.\[toolchain\]'"):
        Verifier("no such model.onnx", checked_options(target=target))


def test_verify_tells_rounded_weights_from_wrong_code(tmp_path, capsys):
    source = parse("(float[4] x) => (float[3] y) { y = MatMul(x, w) }", w=noise(4, 3))
    onnx.save(source, tmp_path / "net.onnx")
    command = ["verify", str(tmp_path / "net.onnx"), "--weights", "f16", "--tolerance"]
    assert execute([*command, "1e-6"]) == 1
    assert "verify without it" in capsys.readouterr().err
    assert execute([*command, "2e-3"]) == 0


def test_verify_reports_each_variant(tmp_path, capsys):
    onnx.save(parse("(float[n] x) => (float[n] y) { y = Tanh(x) }"), tmp_path / "net.onnx")
    shapes = ["--shape", "x=3", "--shape", "x=20"]
    assert execute(["verify", str(tmp_path / "net.onnx"), *shapes, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [report["passed"], *(x["passed"] for x in report["variants"])] == [True] * 3
