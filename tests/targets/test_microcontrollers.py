"""Integer models on small chips: LiteRT's results, with or without a floating-point unit."""

import numpy as np
import pytest
from support import tflite_cases as cases
from support.emulation import require, require_emulator, run
from support.onnx_models import noise, parse
from support.probes import assert_identical
from support.targets import runner
from support.tflite_models import Graph, assert_same, litert

import wavekiln as wk
from wavekiln.codegen.targets import find_target
from wavekiln.diagnostics.emulation import run_emulated_calls
from wavekiln.model import Model
from wavekiln.toolchain import architectures
from wavekiln.toolchain.build import compile_objects
from wavekiln.toolchain.cross import cross_compiler


def awkward_layers(dtype="int8"):
    """Sums that are written out, looped over, and shorter or longer than whole dots."""
    g = Graph(dtype)
    x, channels = g.input(1, 7, 5, 3), 3
    for outputs, taps, strides in [(18, 3, (1, 1)), (35, 1, (1, 1)), (5, 2, (2, 1))]:
        w = g.weights(outputs, taps, taps, channels, axis=0)
        fields = cases.window(cases.SAME, strides, cases.RELU6 * (taps == 1))
        x, channels = g.op("CONV_2D", [x, w, g.bias(outputs, x, w)], "Conv2D", **fields), outputs
    w, fields = g.weights(1, 3, 3, 5, axis=3), cases.window(cases.SAME, (1, 1))
    x = g.op("DEPTHWISE_CONV_2D", [x, w, g.bias(5, x, w)], "DepthwiseConv2D", **fields)
    x = g.op("FULLY_CONNECTED", [x, g.weights(278, 100), -1], "FullyConnected")
    x = g.op("FULLY_CONNECTED", [x, g.weights(2, 278), -1], "FullyConnected")
    g.op("SOFTMAX", [x], "Softmax", grid=(2**-8, -128 * (dtype == "int8")), beta=1.0)
    return g


def assert_litert_agrees(g, folder, architecture=None, **options):
    path, calls = g.save(folder), [g.feeds() for _ in range(3)]
    bundle, oracle = wk.compile(path, code_size=False, **options).bundle, litert(path)
    for feeds, got in zip(calls, run_emulated_calls(bundle, calls, architecture), strict=True):
        assert_same(got, oracle(feeds))
    return bundle


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "dtype", "optimize"),
    [
        ("cortex-m33", "uint8", "size"),
        ("cortex-m55", "int8", "speed"),
        ("cortex-m55", "uint8", "size"),
    ],
)
def test_dots_give_the_integers_of_litert(target, dtype, optimize, tmp_path):
    require_emulator(target)
    bundle = assert_litert_agrees(awkward_layers(dtype), tmp_path, target=target, optimize=optimize)
    assert any("b_dot" in text for text in bundle.sources.values())


@pytest.mark.slow
def test_a_bundle_for_the_dsp_extension_also_runs_on_a_desktop(tmp_path, monkeypatch):
    g = awkward_layers()
    path, feeds = g.save(tmp_path), g.feeds()
    bundle = wk.compile(path, target="cortex-m4", code_size=False).bundle
    monkeypatch.setattr("wavekiln.model.native.runs_here", lambda target: True)
    assert_same(Model(bundle).run(feeds), litert(path)(feeds))


@pytest.mark.slow
def test_an_integer_model_needs_no_floating_point_unit(tmp_path, monkeypatch):
    """The unit stays switched off, so any of its instructions would raise a fault."""
    require_emulator("cortex-m4")
    usual = architectures.ARCHITECTURES["cortex-m4"]
    soft = {"thumb-freestanding-eabihf": "thumb-freestanding-eabi"}
    soft["-mcpu=cortex_m4+vfp4d16sp"] = "-mcpu=cortex_m4"
    flags, link = (tuple(soft.get(x, x) for x in words) for words in (usual.flags, usual.link))
    monkeypatch.setitem(
        architectures.ARCHITECTURES, "cortex-m4", usual._replace(flags=flags, link=link)
    )
    sources = assert_litert_agrees(awkward_layers(), tmp_path, target="cortex-m4").sources
    kernels = {name: text for name, text in sources.items() if "kernels" in name or name[-1] == "h"}
    objects = compile_objects(cross_compiler("cortex-m4"), kernels)
    needed = run([require("nm"), "--undefined-only", "--just-symbols", *objects]).decode().split()
    assert [x for x in needed if x.startswith(("__aeabi_f", "__aeabi_d")) or "2" in x] == []


@pytest.mark.slow
def test_portable_runs_freestanding_on_riscv32(tmp_path):
    require_emulator("cortex-m4")  # for zig
    require("qemu-riscv32")
    assert_litert_agrees(awkward_layers(), tmp_path, "riscv32", target="portable")
    source = parse(
        "(float[4, 9] x) => (float[4, 5] y) { h = MatMul(x, w)\n y = Tanh(h) }", w=noise(9, 5)
    )
    model, feeds = wk.compile(source, target="portable"), {"x": noise(4, 9)}
    (got,) = run_emulated_calls(model.bundle, [feeds], "riscv32")
    np.testing.assert_allclose(got["y"], model.run(feeds)["y"], atol=1e-6)


def test_rows_share_their_padding(tmp_path):
    g = Graph("int8")
    x, w = g.input(1, 25, 5, 64), g.weights(1, 3, 3, 64, axis=3)
    fields = cases.window(cases.SAME, (1, 1))
    g.op("DEPTHWISE_CONV_2D", [x, w, g.bias(64, x, w)], "DepthwiseConv2D", **fields)
    model = wk.compile(g.save(tmp_path), target="cortex-m55", code_size=False)
    padded, result = (27 * 6 + 1) * 64, 25 * 5 * 64
    assert model.report.live_bytes == padded + result


def test_both_convolutions_of_a_residual_sum_use_dots(tmp_path):
    g = Graph("int8")
    x, fields, sides = g.input(1, 4, 4, 16), cases.window(cases.SAME, (1, 1)), []
    for taps in (1, 3):
        w = g.weights(16, taps, taps, 16, axis=0)
        sides.append(g.op("CONV_2D", [x, w, g.bias(16, x, w)], "Conv2D", shown=False, **fields))
    g.op("ADD", sides, "Add")
    path, feeds = g.save(tmp_path), g.feeds()
    sources = wk.compile(path, target="cortex-m4", code_size=False).bundle.sources
    functions = "".join(sources.values()).split("\n}\n")
    assert sum("= b_dot(" in text for text in functions) == 2
    assert_same(wk.compile(path).run(feeds), litert(path)(feeds))


@pytest.mark.parametrize("target", ["native", pytest.param("cortex-m55", marks=pytest.mark.slow)])
def test_a_leaky_rectifier_keeps_special_values(target, monkeypatch):
    source = parse("(float[9] x) => (float[9] y) { y = LeakyRelu<alpha = 0.25>(x) }")
    x = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 3, -3, -2e38, np.nan])
    got = runner(source, find_target(target), monkeypatch)({"x": x})["y"]
    assert_identical(got, np.where(x < 0, x / 4, x))
