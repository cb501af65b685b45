"""Files as ONNX Runtime's own tools write them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from support.node_oracle import NodeModel
from support.onnx_models import imported, parse, run, runtime_results
from support.traced_runs import noise

import wavekiln as wk

FEEDS = {"x": noise(1, 4, 8, 8)}


def network():
    text = """(float[1, 4, 8, 8] x) => (float[1, 5] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, filters, bias)  b = Relu(a)  c = Sigmoid(b)
        d = Mul(b, c)  e = Add(d, b)  f = GlobalAveragePool(e)  g = Flatten(f)
        h = MatMul(g, hidden)  i = Gemm(h, last, offset)  y = Tanh(i)
    }"""
    shapes = {"filters": (32, 4, 3, 3), "bias": (32,), "hidden": (32, 7), "last": (7, 5)}
    weights = {name: noise(*shape) / 6 for name, shape in shapes.items()}
    return parse(text, offset=noise(5), **weights)


def optimised(model, path, level):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath, options.log_severity_level = str(path), 4
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return onnx.load(path)


def check(model, kinds, tolerance):
    assert kinds <= {node.op_type for node in model.graph.node}
    got, want = run(imported(model), FEEDS)["y"], runtime_results(model, FEEDS)["y"]
    np.testing.assert_allclose(got, want, atol=tolerance, strict=True)


def test_a_saved_optimised_graph(tmp_path):
    model = optimised(network(), tmp_path / "saved.onnx", "ORT_ENABLE_EXTENDED")
    check(model, {"FusedConv", "FusedGemm", "QuickGelu"}, 1e-5)


def test_static_quantisation(tmp_path):
    class Samples(quantization.CalibrationDataReader):
        samples = iter([FEEDS])

        def get_next(self):
            return next(self.samples, None)

    path, options = tmp_path / "bytes.onnx", {"activation_type": quantization.QuantType.QUInt8}
    options |= {"quant_format": quantization.QuantFormat.QOperator, "reduce_range": True}
    quantization.quantize_static(network(), path, Samples(), **options)
    kinds = {"QLinearAdd", "QLinearMul", "QLinearSigmoid", "QLinearGlobalAveragePool", "QGemm"}
    check(onnx.load(path), kinds, 0.02)
    check(optimised(onnx.load(path), tmp_path / "saved.onnx", "ORT_ENABLE_ALL"), kinds, 0.02)


@pytest.mark.parametrize(("form", "kind"), [("QOperator", "MatMulNBits"), ("QDQ", "MatMul")])
def test_four_bit_files_stay_small(form, kind, tmp_path):
    model = parse("(float[3, 256] x) => (float[3, 96] y) { y = MatMul(x, w) }", w=noise(256, 96))
    quantiser = MatMulNBitsQuantizer(
        model, block_size=32, quant_format=quantization.QuantFormat[form]
    )
    quantiser.process()
    model, feeds = quantiser.model.model, {"x": noise(3, 256)}
    assert model.graph.node[-1].op_type == kind
    want = runtime_results(model, feeds)["y"]
    onnx.save(model, tmp_path / "small.onnx", save_as_external_data=True, size_threshold=0)
    compiled = wk.compile(tmp_path / "small.onnx")
    np.testing.assert_allclose(compiled.run(feeds)["y"], want, atol=1e-4)
    assert compiled.report.weight_bytes < 256 * 96 * 6 / 8


def test_grouped_attention_keeps_its_caches_as_state():
    query, key, value = (noise(1, 5, 16 * heads, seed=n) for n, heads in enumerate((4, 2, 2)))
    empty, tables = noise(1, 2, 0, 16), (noise(9, 8), noise(9, 8, seed=1))
    operands = query, key, value, empty, empty, np.int32([4]), np.int32(5), *tables
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "outputs": 3, "fed": 7}
    node = NodeModel("com.microsoft.GroupQueryAttention", *operands, open_axes=[1], **options)
    want = node.run_peer()[0]
    for cache in node.model.graph.input[3:5]:
        cache.type.tensor_type.shape.dim[2].dim_param = "past"
    stream = wk.compile(node.model, state={"y1": "x3", "y2": "x4"}).stream()
    for start, end in ((0, 3), (3, 4), (4, 5)):
        feeds = {f"x{n}": x[:, start:end] for n, x in enumerate((query, key, value))}
        got = stream.push(feeds | {"x5": np.int32([end - 1]), "x6": np.array(end, np.int32)})
        np.testing.assert_allclose(got["y0"], want[:, start:end], atol=1e-5)
