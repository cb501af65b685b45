import numpy as np
import pytest
from support.node_oracle import NodeModel, check_node
from support.traced_runs import noise

from wavekiln.errors import ModelError, UnsupportedError


@pytest.mark.parametrize(
    ("activation", "numbers"),
    [
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.3]),
        ("Clip", [-0.5, 0.7]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
@pytest.mark.parametrize("residual", [None, noise(2, 6, 9, 5)])
def test_fused_convolution(activation, numbers, residual):
    operands = noise(2, 4, 9, 5), noise(6, 2, 3, 3), noise(6), residual
    options = {"activation": activation, "activation_params": numbers, "group": 2}
    check_node("com.microsoft.FusedConv", *operands, pads=[1, 1, 1, 1], **options)


@pytest.mark.parametrize(
    ("activation", "numbers"),
    [
        *((name, {}) for name in ("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign")),
        *((name, {"alpha": 0.3}) for name in ("LeakyRelu", "Elu", "ThresholdedRelu")),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
        ("ScaledTanh", {"alpha": 0.3, "beta": 0.4}),
        ("ParametricSoftplus", {"alpha": 0.3, "beta": 0.4}),
        ("Selu", {"alpha": 0.3, "gamma": 0.4}),
    ],
)
def test_fused_gemm(activation, numbers):
    options = {f"activation_{name}": number for name, number in numbers.items()}
    options |= {"activation": activation, "transB": 1, "alpha": 0.5, "beta": 2.0}
    check_node("com.microsoft.FusedGemm", noise(3, 5), noise(4, 5), noise(4), **options)


@pytest.mark.parametrize(
    ("a", "b", "options"),
    [
        ((2, 5, 3), (4, 5), {"transA": 1, "transB": 1, "alpha": 0.25}),
        ((5,), (4, 5), {"transA": 1, "transB": 1}),
        ((3, 2, 6, 5), (5, 2, 6, 4), {"transBatchA": 1, "transBatchB": 1}),
        (
            (5, 2, 6, 3),
            (4, 2, 6, 5),
            {"transBatchA": 1, "transBatchB": 1, "transA": 1, "transB": 1},
        ),
    ],
)
def test_fused_matmul(a, b, options):
    check_node("com.microsoft.FusedMatMul", noise(*a), noise(*b), **options)


def test_gelu_family():
    x, bias = 3 * noise(2, 3, 8), noise(8)
    check_node("com.microsoft.Gelu", x)
    check_node("com.microsoft.BiasGelu", x, bias)
    check_node("com.microsoft.FastGelu", x)
    check_node("com.microsoft.FastGelu", x, bias)
    check_node("com.microsoft.QuickGelu", x)
    check_node("com.microsoft.QuickGelu", x, alpha=1.0)


@pytest.mark.parametrize("skip", [(2, 3, 8), (1, 3, 8), (3, 8)])
def test_normalisations_with_a_skip(skip):
    x, vectors = (noise(2, 3, 8), noise(*skip, seed=5)), [noise(8, seed=n) for n in range(3)]
    check_node("com.microsoft.SkipLayerNormalization", *x, vectors[0])
    check_node("com.microsoft.SkipLayerNormalization", *x, *vectors, outputs=4, epsilon=0.1)
    check_node("com.microsoft.SkipSimplifiedLayerNormalization", *x, *vectors[:2], outputs=4)


def test_simplified_normalisation():
    check_node("SimplifiedLayerNormalization", noise(2, 3, 8), noise(8), outputs=2, epsilon=0.1)
    check_node("SimplifiedLayerNormalization", noise(2, 3, 8), noise(3, 8), axis=1)


@pytest.mark.parametrize("has_all", [False, True])
def test_embeddings(has_all):
    ids, mask = np.int32([[3, 0, 6], [1, 1, 5]]), np.int32([[1, 1, 1], [1, 1, 0]])
    operands = [ids, ids % 2, noise(7, 8), noise(5, 8), noise(2, 8), noise(8), noise(8, seed=1)]
    if has_all:
        operands += [mask, np.int32([[4, 2, 0]])]
    else:
        operands[1] = operands[4] = None
    check_node("com.microsoft.EmbedLayerNormalization", *operands, outputs=3, fed=2, open_axes=[0])


@pytest.mark.parametrize(
    ("operands", "options", "error", "message"),
    [
        (2, {"activation": "Mish"}, UnsupportedError, "activation 'Mish'"),
        (2, {"activation": "Relu", "activation_alpha": 2.0}, UnsupportedError, "does not take"),
        (2, {"activation_delta": 2.0}, UnsupportedError, "attribute 'activation_delta'"),
        (2, {"transB": "no"}, ModelError, "'transB' has the wrong type"),
        (1, {}, ModelError, "'b' is missing"),
        (4, {}, UnsupportedError, "4 inputs, and 3 are supported"),
    ],
)
def test_nothing_in_a_node_is_ignored(operands, options, error, message):
    with pytest.raises(error, match=message):
        NodeModel("com.microsoft.FusedGemm", *[noise(4, 4)] * operands, **options).graph()


def test_a_graph_that_was_saved_for_one_processor_says_how_to_save_it():
    with pytest.raises(UnsupportedError, match="ORT_ENABLE_EXTENDED"):
        NodeModel("com.microsoft.nchwc.ReorderInput", noise(1, 16, 2, 2)).graph()
