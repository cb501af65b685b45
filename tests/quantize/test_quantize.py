import numpy as np
import onnx
import onnxruntime
import pytest
from support.onnx_models import noise, parse, runtime_results

import wavekiln as wk
from wavekiln.quantize import quantize
from wavekiln.quantize.calibration import least_error_ranges, observed_ranges
from wavekiln.quantize.grids import Grid

ROUNDING = ("QuantizeLinear", "DequantizeLinear")
DENSE = "(float[n, 4] x) => (float[n, 3] y) { y = MatMul(x, w) }"


def residual_network():
    return parse(
        """(float[1, 3, 8, 8] x) => (float[1, 5] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
            b = BatchNormalization(a, gain, shift, mean, variance)
            c = Relu(b)
            d = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c)
            e = Conv<group = 4, pads = [1, 1, 1, 1]>(d, w2)
            f = Mul(factors, e)
            g = Add(f, d)
            low = Constant<value = float {0}>()
            high = Constant<value = float {6}>()
            h = Clip(g, low, high)
            i = GlobalAveragePool(h)
            j = Flatten(i)
            y = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(j, w3, b3)
        }""",
        w1=noise(4, 3, 3, 3) / 5, b1=noise(4), gain=noise(9)[:4], shift=noise(8)[:4] + 1,
        mean=noise(7)[:4], variance=noise(6)[:4] ** 2 + 1, w2=noise(4, 1, 3, 3) / 3,
        factors=noise(4, 1, 1), w3=noise(5, 4), b3=noise(1, 5),
    )  # fmt: skip


def kinds(model):
    return [node.op_type for node in model.graph.node if node.op_type not in ROUNDING]


def stored(model):
    return {x.name: onnx.numpy_helper.to_array(x) for x in model.graph.initializer}


def check(source, samples, bound=0.03, **options):
    """The result is valid, the source is untouched, and ONNX Runtime finds the reported errors."""
    before = source.SerializeToString()
    result = quantize(source, samples, **options)
    assert source.SerializeToString() == before
    onnx.checker.check_model(result.model, full_check=True)
    runs = [[runtime_results(m, {"x": x}) for x in samples] for m in (source, result.model)]
    for name, error in result.errors.items():
        want, got = (np.stack([results[name] for results in run]) for run in runs)
        measured = np.linalg.norm(got - want) / np.linalg.norm(want)
        assert measured < bound and error.relative == pytest.approx(measured, rel=0.1)
    return result


@pytest.mark.parametrize(
    "activations, bits", [("uint8", 8), pytest.param("int8", 7, marks=pytest.mark.slow)]
)
def test_a_residual_network_is_8_bit_from_end_to_end(activations, bits):
    samples = list(noise(8, 1, 3, 8, 8))
    result = check(residual_network(), samples, activations=activations, weight_bits=bits)
    model, arrays = result.model, stored(result.model)
    assert " ".join(kinds(model)) == "Conv MaxPool Conv Add GlobalAveragePool Flatten Gemm"
    assert (result.layers, result.float_layers) == (["w1", "w2", "w3"], [])
    makers = {node.output[0]: node for node in model.graph.node}
    for node in (x for x in model.graph.node if x.op_type not in ROUNDING):
        (reader,) = (x for x in model.graph.node if node.output[0] in x.input)
        assert reader.op_type == "QuantizeLinear" and arrays[reader.input[2]].dtype == activations
        assert {makers[name].op_type for name in node.input} == {"DequantizeLinear"}
        if node.op_type in ("MaxPool", "Flatten"):
            grids = ([arrays[x] for x in end.input[1:]] for end in (reader, makers[node.input[0]]))
            assert next(grids) == next(grids)
    assert (np.abs(arrays["w1_quantized"]).max((1, 2, 3)) == 2 ** (bits - 1) - 1).all()
    assert arrays["w1_bias_quantized"].dtype == np.int32
    sum_scales = arrays["w1_scale"] * arrays["x_rounded_scale"]
    np.testing.assert_array_equal(arrays["w1_bias_scale"], sum_scales)


def test_onnx_runtime_fuses_it_into_integer_kernels(tmp_path):
    x = noise(1, 3, 8, 8)
    model, options = quantize(residual_network(), x).model, onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    options.add_session_config_entry("session.x64quantprecision", "1")
    (got,) = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})
    assert not {"Conv", "Add", "Gemm"} & set(kinds(onnx.load(tmp_path / "fused.onnx")))
    step = stored(model)["y_scale"]
    np.testing.assert_allclose(got, wk.compile(model)(x), atol=1.01 * step)


def test_an_old_model_with_shared_transposed_weights_and_several_readers():
    source = parse(
        """(float[2, 5, 4] x, float[4, 4] w) => (float[2, 5, 4] c, float[2, 5, 5] y) {
            t = Transpose(w)
            a = MatMul(x, t)
            b = Add(bias, a)
            c = Clip<min = 0.5, max = 3.0>(b)
            d = MatMul(c, t)
            e = Transpose<perm = [0, 2, 1]>(x)
            y = MatMul(d, e)
        }""",
        opset=9, w=noise(4, 4), bias=noise(4),
    )  # fmt: skip
    result = check(source, list(noise(3, 2, 5, 4)))
    assert sorted(kinds(result.model)) == ["Add", "Clip", *["MatMul"] * 3, "Transpose"]
    assert [x.name for x in result.model.graph.input] == ["x"] and len(result.float_layers) == 1
    assert sum(x.shape == (4, 4) for x in stored(result.model).values()) == 1


def test_a_term_along_another_axis_is_no_bias():
    text = "(float[1, 3, 3] x) => (float[1, 3, 3] y) { a = Conv(x, w) y = Add(a, term) }"
    result = check(parse(text, w=noise(3, 3, 1), term=noise(3)), list(noise(4, 1, 3, 3)))
    assert kinds(result.model) == ["Conv", "Add"]


def test_dead_channels_keep_their_bias():
    text = "(float[n, 4] x) => (float[n, 3] y) { y = Gemm(x, w, b) }"
    weights = noise(4, 3) * np.float32([1, 0, 1e-12])
    check(parse(text, w=weights, b=np.float32([1, 3, -4])), [noise(30, 4)])


def test_skipped_layers_stay_exact():
    result = check(residual_network(), list(noise(4, 1, 3, 8, 8)), skip=["w1", "*3"])
    assert result.layers == ["w2"] and len(result.float_layers) == 2
    np.testing.assert_array_equal(stored(result.model)["w3"], noise(5, 4))


def test_state_is_carried_within_a_sample_but_not_beyond():
    text = """(float[1, 1] x, float[1, 1] total) => (float[1, 1] y, float[1, 1] next) {
        next = Add(total, x)
        y = MatMul(next, w)
    }"""
    source = parse(text, w=np.ones((1, 1), np.float32))
    result = quantize(source, [np.ones((5, 1)), np.ones((3, 1, 1))], state={"next": "total"})
    assert result.calls == 8
    assert stored(result.model)["next_rounded_scale"] == pytest.approx(5 / 255)


def test_mse_narrows_a_long_tail_only():
    random = np.random.default_rng(0)
    runs = [
        ("", {"tail": random.laplace(size=10**6), "flat": random.random(10**4), "no": np.zeros(3)})
    ]
    wide = observed_ranges(runs, list(runs[0][1]))
    narrow = least_error_ranges(runs, wide)
    tail = runs[0][1]["tail"]
    before, after = (np.std(Grid.spanning(*x["tail"]).rounded(tail) - tail) for x in (wide, narrow))
    assert after < 0.95 * before and (narrow["flat"], narrow["no"]) == (wide["flat"], (0, 0))
    check(parse(DENSE, w=noise(4, 3)), [noise(99, 4)], method="mse")


@pytest.mark.parametrize(
    "samples, options, message",
    [
        ([], {}, "no samples"),
        ("x.npy", {}, "arrays or dicts"),
        ([noise(2, 4), {"z": noise(2, 4)}], {}, "sample 1: .*'z'"),
        (np.full((2, 4), np.nan), {}, "sample 0 makes 'x' NaN"),
        (np.zeros((0, 2, 4)), {}, "at least 1"),
        (noise(2, 4), {"skip": ["v"]}, "called 'v'"),
        (noise(2, 4), {"skip": ["*"]}, "every layer"),
        (noise(2, 4), {"state": {"y": "h"}}, "feeds 'y' to 'h'"),
        (noise(2, 4), {"activations": "int4"}, "'int8' or 'uint8'"),
    ],
)
def test_refusals(samples, options, message):
    with pytest.raises(wk.InputError, match=message):
        quantize(parse(DENSE, w=noise(4, 3)), samples, **options)


def test_a_quantised_model_is_refused():
    once = quantize(parse(DENSE, w=noise(4, 3)), noise(9, 4)).model
    with pytest.raises(wk.UnsupportedError, match="stored float32 weights"):
        quantize(once, noise(9, 4))


@pytest.mark.parametrize("opset", [21, 22, 23])
def test_int8_activations_load_in_onnx_runtime_at_late_opsets(opset):
    text = "(float[2, 3, 4] x) => (float[18] y) { a = MatMul(x, w)  y = Reshape(a, flat) }"
    source = parse(text, w=noise(4, 3), flat=np.array([18]))
    source.opset_import[0].version = opset
    check(source, noise(1, 2, 3, 4), activations="int8")
