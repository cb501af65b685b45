"""Ports, signatures, state, refusals and damage."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from support import tflite_cases as cases
from support.checks import imported
from support.targets import runner
from support.tflite_models import Graph, assert_same, litert

import wavekiln as wk
from wavekiln.compiler.driver import make_bundle
from wavekiln.compiler.options import checked_options
from wavekiln.diagnostics.verification import Verifier


def classifier(dtype="int8"):
    g = Graph(dtype)
    x = g.input(1, 6, 5, 4, shapeSignature=[-1, 6, 5, 4])
    for name, options, w in [
        ("CONV_2D", "Conv2D", g.weights(8, 3, 3, 4, axis=0)),
        ("DEPTHWISE_CONV_2D", "DepthwiseConv2D", g.weights(1, 3, 3, 8, axis=3)),
    ]:
        x = g.op(name, [x, w, g.bias(8, x, w)], options, **cases.window(cases.SAME, (1, 1)))
    x = g.op("FULLY_CONNECTED", [x, g.weights(12, 240), -1], "FullyConnected")
    g.op("SOFTMAX", [x], "Softmax", grid=(2**-8, -128 * (dtype == "int8")), beta=1.0)
    return g


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_an_integer_model_has_no_floating_point(dtype, tmp_path):
    bundle = make_bundle(classifier(dtype).save(tmp_path), checked_options(target="portable"))
    kernels = [text for name, text in bundle.sources.items() if re.search(r"kernels\d+\.c", name)]
    assert kernels
    assert not re.findall(r"\b(?:v?float|double|f32_\w+|v_\w+)\b", "".join(kernels))


@pytest.mark.slow
@pytest.mark.parametrize("target", ["portable", "neon", "neon-dot", "wasm"])
def test_other_targets_give_the_same_integers(target, tmp_path, monkeypatch):
    g = classifier()
    path, feeds = g.save(tmp_path), g.feeds()
    assert_same(runner(path, target, monkeypatch)(feeds), litert(path)(feeds))


def test_an_open_dim_has_its_stored_size_until_shapes_gives_another(tmp_path):
    g = classifier()
    path, feeds = g.save(tmp_path), {"x0": g.noise((3, 6, 5, 4), "int8")}
    assert imported(path).graph.inputs[0].shape == (1, 6, 5, 4)
    assert_same(wk.compile(path, shapes={"x0": (None, 6, 5, 4)}).run(feeds), litert(path)(feeds))
    with pytest.raises(wk.InputError, match="has the shape"):
        imported(path, shapes={"x0": (1, 7, 5, 4)})


def test_variables_are_the_state_of_a_stream(tmp_path):
    g = cases.built(cases.variables, "int8")
    path, calls = g.save(tmp_path), [g.feeds() for _ in range(4)]
    assert len(imported(path).graph.inputs) == 2  # the variable that is only read is a constant
    model, oracle = wk.compile(path), litert(path)
    wanted, stream = [oracle(feeds) for feeds in calls], model.stream()
    for _ in range(2):
        for feeds, want in zip(calls, wanted, strict=True):
            assert_same(stream.push(feeds), want)
        stream.reset()
    assert_same(model.run(calls[0]), wanted[0])
    verifier = Verifier(path, checked_options())
    verification = verifier.check(calls[0])
    assert verification.passed and verification.calls > 1
    assert verifier.find_culprit(calls[0]) is None


def test_an_offline_model_streams(tmp_path):
    g = Graph("int8")
    x, w = g.input(1, 40, 1, 3), g.weights(4, 3, 1, 3, axis=0)
    g.op("CONV_2D", [x, w, g.bias(4, x, w)], "Conv2D", **cases.window(cases.SAME, (1, 1)))
    path, feeds = g.save(tmp_path), g.feeds()
    stream = wk.compile(path, stream={"x0": 1}).stream()
    pieces = [stream.push({"x0": x}) for x in np.split(feeds["x0"], [7, 30], 1)] + [stream.flush()]
    joined = np.concatenate([y for piece in pieces for y in piece.values()], 1)
    assert_same({"y": joined}, litert(path)(feeds))


def test_signatures_name_the_ports_and_choose_the_subgraph(tmp_path):
    main = Graph()
    main.model.signatureDefs = []
    for g, key in [(main, "SIN"), (Graph(parent=main), "NEG")]:
        signature = schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = key, g.index
        signature.inputs, signature.outputs = [schema.TensorMapT()], [schema.TensorMapT()]
        x = g.input(3)
        vars(signature.inputs[0]).update(name="audio", tensorIndex=x)
        vars(signature.outputs[0]).update(name=key.lower(), tensorIndex=g.op(key, [x]))
        main.model.signatureDefs.append(signature)
    path = main.save(tmp_path)
    assert (imported(path).input_names, imported(path).output_names) == (("audio",), ("sin",))
    results = wk.compile(path, signature="NEG").run({"audio": np.float32([1, 2, 3])})
    assert results["neg"].tolist() == [-1, -2, -3]
    with pytest.raises(wk.InputError, match="the file has 'SIN', 'NEG'"):
        imported(path, signature="COS")


def test_all_that_is_unsupported_is_listed_and_can_be_cut_off(tmp_path):
    g = Graph("int8")
    x = g.op("RELU", [g.input(2, 3)])
    g.op("SIN", [g.op("UNIQUE", [x])])
    g.op("FULLY_CONNECTED", [x, g.weights(2, 3), -1], "FullyConnected", weightsFormat=1)
    g.op("CUSTOM", [x])
    g.model.operatorCodes[-1].customCode = "SignalWindow"
    path = g.save(tmp_path).rename(tmp_path / "known by its content")
    with pytest.raises(wk.UnsupportedError, match="4 nodes") as caught:
        imported(path)
    for cause in ("UNIQUE", "not supported for int8", "'weights_format'", "'SignalWindow'"):
        assert cause in str(caught.value)
    assert imported(path, outputs=["RELU1"]).input_names == ("x0",)
    assert imported(path, inputs=["RELU1"], outputs=["RELU1"]).input_names == ("RELU1",)


def _without_data(g):
    g.model.buffers[1].data = g.model.buffers[1].data[:5]


def _calling_itself(g):
    g.graph.inputs = []
    g.add("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=0)
    g.graph.operators, g.graph.outputs = g.graph.operators[-1:], [1]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (_without_data, "holds 5 bytes"),
        (_calling_itself, "nested more than"),
        (lambda g: g.graph.outputs.append(99), "uses tensor 99"),
        (lambda g: g.graph.operators.reverse(), "nothing defines"),
        (lambda g: vars(g.graph.tensors[0]).update(shape=[2**30] * 4), "no tensor can have"),
        (lambda g: vars(g.graph.tensors[0].quantization).update(scale=[np.nan]), "not finite"),
        (lambda g: vars(g.graph.tensors[0].quantization).update(zeroPoint=[300]), "is no int8"),
    ],
)
def test_a_broken_model_is_refused(damage, cause, tmp_path):
    damage(g := classifier())
    with pytest.raises(wk.ModelError, match=cause):
        imported(g.save(tmp_path))


def test_a_truncated_file_is_refused(tmp_path):
    content, path = classifier().content(), tmp_path / "model.tflite"
    for length in (6, 20, len(content) // 2, len(content) - 40):
        path.write_bytes(content[:length])
        with pytest.raises(wk.ModelError, match="truncated"):
            imported(path)


def test_the_list_of_operators_is_current():
    tool = runpy.run_path(str(Path(__file__).parents[3] / "tools" / "list_operators.py"))
    page = tool["TFLITE_PAGE"].read_text(encoding="utf-8")
    assert page == tool["tflite_page"](), "run tools/list_operators.py"
