import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.onnx_models import noise, parse

from wavekiln.primitives.elementwise import FUNCTIONS


@pytest.fixture
def delayed():
    text = "(float[1, 1, t] x) => (float[1, 1, t] y) { y = Conv<pads = [8, 8]>(x, w) }"
    onnx.save(parse(text, w=noise(1, 1, 17)), "late.onnx")
    return "late.onnx", "--stream", "x=2", "--sample-rate", 8000, "--block", 32


def test_inspect_needs_no_compiler(cli, delayed, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    facts = cli("inspect", *delayed, "--json").json
    assert (facts["latency_frames"], facts["latency_seconds"]) == (8, 0.001)
    assert (facts["multiply_adds"], facts["real_time_multiply_adds"]) == (17 * 32, 17 * 8000)
    text = cli("inspect", *delayed).out
    for part in ("float32 [1, 1, time]", "8 frames (1 ms)", "544 multiply-adds per block", "Conv"):
        assert part in text
    cli("compile", *delayed, "-o", "bundle")
    assert cli("inspect", "bundle").out == text


def test_inspect_shows_zero_blocks(cli):
    weights = noise(64, 64) * (np.arange(64)[:, None] % 8 == np.arange(64) // 16)
    text = "(float[1, 64] x) => (float[1, 64] y) { [pruned] y = MatMul(x, w) }"
    onnx.save(parse(text, w=weights), "pruned.onnx")
    report = cli("inspect", "pruned.onnx", "--target", "avx2").out
    assert re.search(r"16x1 +12\.5% +sparse +pruned", report)
    assert "Density" not in cli("inspect", "pruned.onnx", "--no-sparse").out


def test_inspect_prints_each_stage(cli, delayed):
    graphs = [cli("inspect", *delayed, "--graph", x).out for x in ("import", "simplify", "stream")]
    assert ["hops" in graph for graph in graphs] == [False, False, True]
    assert cli("inspect", *delayed, "--graph", "import", "--json").json["graph"] + "\n" == graphs[0]
    assert "kernel over [" in cli("inspect", *delayed, "--graph", "tile").out
    assert "for (ptrdiff_t" in cli("inspect", *delayed, "--graph", "loops").out
    assert "only import, simplify" in cli("inspect", "net.onnx", "--graph", "stream", status=1).err


def test_inspect_lists_every_unsupported_node(cli):
    text = "(float[2] x) => (float[2] y) { [one] a = local.Foo(x) [two] y = local.Bar(a) }"
    onnx.save(parse(text), "odd.onnx")
    lines = cli("inspect", "odd.onnx", status=1).err.splitlines()
    assert "odd.onnx" in lines[0] and "Foo" in lines[1] and "Bar" in lines[2]
    assert len(cli("inspect", "odd.onnx", "--json", status=1).json["unsupported"]) == 2


def test_names_stay_text_in_a_narrow_terminal(cli, monkeypatch):
    name = "[bold]:smile:[/x]\x1b[2J\x9b\n\u202e"
    model = parse("(float[2] x) => (float[2] y) { y = Neg(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = model.graph.node[0].name = name
    onnx.save(model, "odd.onnx")
    assert cli("inspect", "odd.onnx", "--json").json["inputs"][0]["name"] == name
    assert r"[bold]:smile:[/x]\x1b[2J\x9b\n\u202e" in cli("inspect", "odd.onnx").out

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "40")
    lines = re.sub("\x1b\\[[01]m", "", cli("inspect", "odd.onnx").out).splitlines()
    assert all(line.isprintable() and len(line) <= 40 for line in lines)


def test_verify_passes_and_then_names_a_fault(cli, monkeypatch):
    assert "agrees" in cli("verify", "net.onnx").out
    skewed = replace(FUNCTIONS["tanh"], reference=lambda x: 1.01 * np.tanh(x))
    monkeypatch.setitem(FUNCTIONS, "tanh", skewed)
    result = cli("verify", "net.onnx", status=1)
    assert "DIFFERS" in result.out and re.fullmatch("wavekiln: net.onnx: .*'bend'.*\n", result.err)
    report = cli("verify", "net.onnx", "--inputs", "x.npy", "--json", status=1).json
    assert not report["passed"] and report["first_difference"]["node"] == "bend"
    assert report["outputs"]["file"]["error"] == pytest.approx(1 / 101, rel=1e-3)
    assert cli("verify", "net.onnx", "--tolerance", 0.02, "--json").json["passed"]
    cli("verify", "net.onnx", "--tolerance", "nan", status=2)


def test_verify_streams_an_amp(cli):
    report = cli("verify", "amp.nam", "--length", 333, "--json").json
    assert report["passed"] and report["frames"] == 333
    assert "x.npy" in cli("verify", "amp.nam", "--inputs", "x.npy", status=1).err


def test_bench_of_sound(cli):
    report = cli("bench", "amp.nam", "--seconds", 0, "--json", "--kernels", 0).json
    assert 0 < report["median"] <= report["percentile_99"] <= report["worst"]
    assert report["real_time_factor"] == pytest.approx(64 / 48000 / report["median"])
    assert report["kernels"] == []
    cli("compile", "amp.nam", "-o", "bundle")
    assert "x real time" in cli("bench", "bundle", "--seconds", 0).out


def test_bench_of_kernels_at_open_sizes(cli):
    report = cli("bench", "net.onnx", "--inputs", "x.npy", "--seconds", 0, "--json").json
    assert report["multiply_adds_per_second"] == pytest.approx(5 * 4 * 3 / report["median"])
    shares = [kernel["share"] for kernel in report["kernels"]]
    assert shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(1)
    assert "product" in cli("bench", "net.onnx", "--seconds", 0).out


def test_clearing_the_cache_spares_other_files(cli, monkeypatch):
    monkeypatch.setenv("WAVEKILN_CACHE", "cache")
    assert cli("cache", "--json").json["bytes"] == 0
    cli("run", "net.onnx", "x.npy", "y.npz")

    def files():
        return {path for path in Path("cache").rglob("*") if path.is_file()}

    size = sum(path.stat().st_size for path in files())
    Path("cache/theirs").mkdir()
    others = {Path("cache", x) for x in ("notes.txt", "objects/main.o", "theirs/" + "a" * 32)}
    for path in others:
        path.write_text("keep")
    assert cli("cache", "--json").json["bytes"] == size > 0
    assert str(Path.cwd() / "cache") in cli("cache", "--clear").out
    assert files() == others
