import numpy as np
import pytest
from support.node_oracle import NodeModel, check_node
from support.traced_runs import noise

from wavekiln.errors import ModelError

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
KINDS = pytest.mark.parametrize("kind", GATES)
UNITS = 4


def operands(kind, sides=1, lengths=None):
    rows = GATES[kind] * UNITS
    weights = [noise(sides, rows, 2) / 2, noise(sides, rows, UNITS) / 2, noise(sides, 2 * rows)]
    result = [noise(5, 3, 2), *weights, lengths, noise(sides, 3, UNITS)]
    return result + [noise(sides, 3, UNITS, seed=1), noise(sides, 3 * UNITS)] * (kind == "LSTM")


def options(kind):
    return {"hidden_size": UNITS, "outputs": 2 + (kind == "LSTM")}


@KINDS
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, np.int32([5, 1, 3]), np.int32([2, 0, 4])])
def test_directions_and_lengths(kind, direction, lengths):
    given = operands(kind, 1 + (direction == "bidirectional"), lengths)
    check_node(kind, *given, direction=direction, open_axes=(0, 1), **options(kind))


@KINDS
def test_a_missing_bias_and_state_are_zeros(kind):
    check_node(kind, *operands(kind)[:3], open_axes=(0, 1), **options(kind))


@KINDS
def test_clip(kind):
    check_node(kind, *operands(kind), clip=0.4, **options(kind))


@KINDS
def test_batch_first_layout(kind):
    given, common = operands(kind, 2), {"direction": "bidirectional", **options(kind)}
    y, *states = NodeModel(kind, *given, **common).run_peer()
    swapped = [x.swapaxes(0, 1) if place in (0, 5, 6) else x for place, x in enumerate(given)]
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    NodeModel(kind, *swapped, layout=1, **common).check(expected)


def test_the_place_of_the_reset_gate_matters():
    models = [
        NodeModel("GRU", *operands("GRU"), linear_before_reset=place, **options("GRU"))
        for place in (0, 1)
    ]
    for model in models:
        model.check()
    assert np.abs(models[0].run()[0] - models[1].run()[0]).max() > 0.01


def test_coupled_gates():
    check_node("LSTM", *operands("LSTM"), input_forget=1, **options("LSTM"))


@pytest.mark.parametrize(
    "activations",
    [
        ["HardSigmoid", "Softsign", "LeakyRelu", "Sigmoid", "ScaledTanh", "Elu"],
        ["Sigmoid", "Affine", "Softplus", "HardSigmoid", "ThresholdedRelu", "Relu"],
    ],
)
def test_activations_use_up_their_coefficients(activations):
    check_node(
        "LSTM",
        *operands("LSTM", 2),
        direction="bidirectional",
        activations=activations,
        activation_alpha=[0.3, 0.1, 0.7, 0.9],
        activation_beta=[0.4, 0.6],
        **options("LSTM"),
    )


def test_refuses_weights_for_one_direction_of_two():
    with pytest.raises(ModelError, match="another direction"):
        NodeModel("GRU", *operands("GRU"), direction="bidirectional", **options("GRU")).graph()
