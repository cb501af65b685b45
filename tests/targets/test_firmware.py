"""Bundles for Cortex-M: the example firmware, and what their object code needs."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support.emulation import require, require_emulator, run
from support.onnx_models import noise, parse
from support.tflite_cases import handle
from support.tflite_models import Graph, litert

import wavekiln as wk
from wavekiln.toolchain.build import compile_objects

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_example_plays_what_the_desktop_plays(tmp_path):
    require_emulator("cortex-m7")
    samples = np.rint(3000 * noise(1000)).astype("<i2")
    samples.tofile(tmp_path / "in.raw")
    settings = [f"PYTHON={sys.executable}", f"BUILD={tmp_path}"]
    run([require("make"), "-C", ROOT / "examples/firmware", "run", *settings])
    model = wk.compile(ROOT / "src/wavekiln/demo/overdrive.nam")
    want = 32768 * model.stream().process(samples / np.float32(32768))
    assert 1000 < np.abs(want).max() < 32767
    np.testing.assert_allclose(np.fromfile(tmp_path / "out.raw", "<i2"), want, rtol=0, atol=1)


@pytest.mark.slow
def test_the_wake_word_example_gives_the_scores_of_litert(tmp_path):
    require_emulator("cortex-m4")
    g = Graph("int8")
    x, start = g.input(1, 3, 40), Graph("int8", parent=g)
    first = start.stored(g.noise((1, 3, 40), "int8"), grid=g.grid_of(x))
    start.add("ASSIGN_VARIABLE", [handle(start, "past"), first], [])
    g.add("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=start.index)
    past = handle(g, "past")
    before = g.op("READ_VARIABLE", [past], grid=g.grid_of(x), shown=False)
    both = g.moved("CONCATENATION", [before, x], "Concatenation", shown=False)
    g.add("ASSIGN_VARIABLE", [past, x], [])
    g.op("FULLY_CONNECTED", [both, g.weights(1, 240), -1], "FullyConnected")
    path, calls = g.save(tmp_path), [g.feeds() for _ in range(9)]
    np.stack([x for feeds in calls for x in feeds.values()]).tofile(tmp_path / "in.raw")
    settings = [f"PYTHON={sys.executable}", f"BUILD={tmp_path}", f"MODEL={path}"]
    run([require("make"), "-C", ROOT / "examples/firmware", "listen", *settings])
    want = [scores.item() for (scores,) in map(litert(path), calls)]
    assert len(set(want)) > 4
    assert np.fromfile(tmp_path / "out.raw", np.int8).tolist() == want


def test_float32_kernels_call_neither_libm_nor_double_precision():
    compiler, _ = require_emulator("cortex-m4")
    unary = ["Tanh", "Sigmoid", "Exp", "Log", "Erf", "Sqrt", "Elu", "Softplus", "Softmax", "Round"]
    layers = "".join(f"x{n + 1} = {name}(x{n})\n" for n, name in enumerate(unary))
    source = parse(
        f"""(float[2, 5] x) => (int8[2, 3] y) {{
            x0 = MatMul(x, w)
            {layers}
            y = QuantizeLinear(x{len(unary)}, scale, zero)
        }}""",
        w=noise(5, 3),
        scale=np.float32(0.1),
        zero=np.int8(1),
    )
    sources = wk.compile(source, target="cortex-m4", code_size=False).bundle.sources
    kernels = {name: text for name, text in sources.items() if "kernels" in name or name[-1] == "h"}
    objects = compile_objects(compiler, kernels)
    assert objects
    needed = run([require("nm"), "--undefined-only", "--just-symbols", *objects]).decode().split()
    assert " ".join(name for name in needed if "mem" not in name) == ""
