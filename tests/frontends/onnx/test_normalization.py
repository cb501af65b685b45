import numpy as np
import pytest
from support.node_oracle import NodeModel, check_node
from support.traced_runs import noise

X, SCALE, BIAS = noise(2, 6, 4, 5) + 1, noise(6), noise(6, seed=1)
OPEN = {"open_axes": (0, 2)}


@pytest.mark.parametrize("kind", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("attributes", [{}, {"axis": 0}, {"axis": -2}])
def test_softmax_family(kind, opset, attributes):
    check_node(kind, X.round() + 1000, opset=opset, **OPEN, **attributes)


def test_an_old_softmax_shares_one_total_among_all_later_axes():
    (y,) = NodeModel("Softmax", X, opset=11).run()
    np.testing.assert_allclose(y.sum((1, 2, 3)), 1, 1e-5)


@pytest.mark.parametrize("x", [X, X[:, :, 0, 0]])
def test_batch_normalization(x):
    statistics = noise(6, seed=2), np.abs(noise(6, seed=3))
    check_node("BatchNormalization", x, SCALE, BIAS, *statistics, epsilon=0.1, open_axes=[0])


def test_batch_normalization_in_training():
    operands = X, SCALE, BIAS, noise(6, seed=2), np.abs(noise(6, seed=3))
    check_node("BatchNormalization", *operands, training_mode=1, outputs=3, **OPEN)


@pytest.mark.parametrize("axis", [-1, 2])
def test_layer_and_rms_normalization(axis):
    scale, bias = noise(*X.shape[axis:]), noise(*X.shape[axis:], seed=1)
    check_node("LayerNormalization", X, scale, bias, axis=axis, outputs=3, **OPEN)
    check_node("RMSNormalization", X, scale, axis=axis, opset=23, **OPEN)


def test_half_precision_statistics_do_not_overflow():
    x = np.array([[300, -300, 300, -300]], np.float16)
    NodeModel("LayerNormalization", x, np.ones(4, np.float16)).check([np.sign(x)])


def test_group_normalization_had_one_scale_per_group():
    model = NodeModel(
        "GroupNormalization", X, SCALE[:3].repeat(2), BIAS[:3].repeat(2), num_groups=3
    )
    model.check()
    old = NodeModel("GroupNormalization", X, SCALE[:3], BIAS[:3], num_groups=3, opset=18, **OPEN)
    old.check(model.run_peer())


@pytest.mark.parametrize(
    ("kind", "operands", "attributes"),
    [
        ("InstanceNormalization", [X, SCALE, BIAS], {}),
        ("LpNormalization", [X * (X[:, :1] > 0)], {"axis": 1, "p": 1}),
        ("LpNormalization", [X], {}),
        ("MeanVarianceNormalization", [X], {}),
        ("LRN", [X], {"size": 3, "alpha": 0.5}),
    ],
)
def test_other_normalizations(kind, operands, attributes):
    check_node(kind, *operands, **OPEN, **attributes)
