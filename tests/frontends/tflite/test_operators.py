"""Every operator against LiteRT's reference kernels. Integers must be equal."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from support import tflite_cases as cases
from support.checks import imported
from support.tflite_cases import CASES, built
from support.tflite_models import Graph, assert_matches_litert, assert_same, interpreted, litert

import wavekiln as wk
from wavekiln.frontends.tflite.registry import OPERATORS
from wavekiln.primitives import Elementwise

QUICK = {(x, "int8") for x in (cases.convolutions, cases.products, cases.activations)}
EVERY_CASE = [(case, dtype) for case, dtypes in CASES.items() for dtype in dtypes]


@pytest.mark.parametrize(("case", "dtype"), EVERY_CASE)
def test_the_imported_graph(case, dtype, tmp_path):
    assert_matches_litert(built(case, dtype), tmp_path, is_compiled=False)


@pytest.mark.parametrize(
    ("case", "dtype"),
    [pytest.param(*x, marks=[pytest.mark.slow] * (x not in QUICK)) for x in EVERY_CASE],
)
def test_the_compiled_model(case, dtype, tmp_path):
    assert_matches_litert(built(case, dtype, seed=1), tmp_path)


def test_the_cases_use_every_operator():
    codes = {x.builtinCode for pair in EVERY_CASE for x in built(*pair).model.operatorCodes}
    assert codes == {getattr(schema.BuiltinOperator, name) for name in OPERATORS}


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_dense_layer_rounds_ties_as_a_double_does(dtype, tmp_path):
    """With such scales, many products lie on a tie or within the last place of one."""
    g, limits = Graph(dtype), np.iinfo(dtype)
    codes = np.arange(limits.min, limits.max + 1, dtype=dtype)[:, None]
    x = g.input(*codes.shape, grid=(1, 0))
    weights = g.stored(np.int8([[1], [3], [7], [-11]]), grid=([1, 1, 3, 5], 0))
    for scale in (2, 6, 10, 14, 22, 98, 0.75):
        g.op("FULLY_CONNECTED", [x, weights, -1], "FullyConnected", grid=(scale, 0))
    path = g.save(tmp_path)
    assert_same(interpreted(path)({"x": codes}), litert(path)({"x": codes}))


def test_factors_have_the_precision_of_litert(tmp_path):
    """In single precision, about one in a thousand of these results would differ."""
    g = Graph("int16")
    x = g.input(30_000)
    g.op("RELU", [x])
    g.op("ABS", [x])
    g.op("LEAKY_RELU", [x], "LeakyRelu", alpha=0.7)
    g.op("MUL", [x, x], "Mul", grid=g.grid(gain=3))
    g.op("SOFTMAX", [g.input(9000, 3)], "Softmax", grid=(2**-15, 0), beta=0.7)
    assert_matches_litert(g, tmp_path, is_compiled=False)


def test_a_softmax_over_one_short_row(tmp_path):
    """GCC 12 miscompiles its sum of int64, if that is split into two partial sums."""
    g = Graph("int8")
    g.op("SOFTMAX", [g.input(1, 12)], "Softmax", grid=(2**-8, -128), beta=1.0)
    assert_matches_litert(g, tmp_path)


def test_sums_of_int16_with_scales_that_are_powers_of_two(tmp_path):
    g = Graph("int16")
    a, b = (g.input(200, grid=(scale, 0)) for scale in (2**-12, 2**-14))
    for name in ("ADD", "SUB"):
        for is_chosen in (False, True):
            g.op(name, [a, b], name.title(), grid=(2**-12, 0), potScaleInt16=is_chosen)
    assert_matches_litert(g, tmp_path, is_compiled=False)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_sums_of_every_pair_of_bytes(dtype, tmp_path):
    """The last scales give ties, which round away from zero, and sums too wide for a short form."""
    g, codes = Graph(dtype), np.arange(256).astype(dtype)
    a, b = g.input(256, 1), g.input(256)
    for name, activation in [("ADD", cases.NONE), ("ADD", cases.RELU6), ("SUB", cases.RELU)]:
        for gain in (0.02, 0.5, 2, 300):
            grid = g.grid(gain=gain)
            g.op(name, [a, b], name.title(), grid=grid, fusedActivationFunction=activation)
    c, d = g.input(256, 1, grid=(1, 9)), g.input(256, grid=(0.5, 70))
    for scale in (2, 2**-13):
        g.op("SUB", [c, d], "Sub", grid=(scale, 100))
    feeds = {"x0": codes[:, None], "x1": codes, f"x{c}": codes[:, None], f"x{d}": codes}
    path = g.save(tmp_path)
    assert_same(wk.compile(path).run(feeds), litert(path)(feeds))


def test_a_sum_of_bytes_takes_one_shift(tmp_path):
    g = Graph("int8")
    g.op("ADD", [g.input(64), g.input(64)], "Add", grid=g.grid(gain=2))
    steps = [node.primitive for node in imported(g.save(tmp_path)).graph.nodes]
    assert steps.count(Elementwise("shift_down")) == 1
    assert Elementwise("times_fraction") not in steps


def test_four_bit_weights(tmp_path):
    g = Graph("int8")
    weights = g.stored(g.noise(15, "int8"), "int4", (0.05, 0), shape=(5, 6))
    g.op("FULLY_CONNECTED", [g.input(2, 6), weights, -1], "FullyConnected")
    assert_matches_litert(g, tmp_path, is_compiled=False)


def test_quantising_rounds_as_c_does_beside_every_tie(tmp_path):
    g, ties = Graph("float32"), np.arange(-130.5, 131, dtype=np.float32)
    x = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)])
    g.op("QUANTIZE", [g.input(len(x))], dtype="int8", grid=(1, 3))
    path = g.save(tmp_path)
    assert_same(wk.compile(path).run({"x0": x}), litert(path)({"x0": x}))


@pytest.mark.parametrize("zero", [0, -9])
def test_an_svdf_with_a_memory_of_bytes(zero, tmp_path):
    """LiteRT lacks this form, but has its twin in int16. No feature leaves a byte's range."""

    def saved(dtype, zero):
        g = Graph("int8")
        x, features = g.input(2, 6), g.weights(8, 6)
        taps = g.stored(g.noise((8, 3), "int8").astype(dtype), grid=(2**-7, 0))
        memory = g.tensor((2, 24), dtype, (2**-4, zero), isVariable=True)
        inputs = [x, features, taps, g.bias(4, memory, taps), memory]
        g.op("SVDF", inputs, "SVDF", rank=2, fusedActivationFunction=cases.RELU)
        (tmp_path / dtype).mkdir()
        return g, g.save(tmp_path / dtype)

    (g, narrow), (_, wide) = saved("int8", zero), saved("int16", 0)
    push, oracle = interpreted(narrow), litert(wide)
    for _ in range(5):
        feeds = g.feeds()
        assert_same(push(feeds), oracle(feeds))


def test_a_tiny_quotient_is_zero_and_a_zero_divisor_is_one_step(tmp_path):
    g = Graph("int8")
    g.op("DIV", [g.input(4, grid=(1, 0)), g.input(4, grid=(1, 0))], "Div", grid=(2, 5))
    feeds = {"x0": np.int8([1, -1, 0, 40]), "x1": np.int8([127, 100, -128, 0])}
    assert_same(interpreted(g.save(tmp_path))(feeds), [np.int8([5, 5, 5, 25])])
