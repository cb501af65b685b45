import numpy as np
import pytest
from support.traced_runs import noise, run_traced, trace

from wavekiln.errors import ModelError
from wavekiln.operators.recurrent import gru, lstm
from wavekiln.primitives import Contract, Scan

X, HIDDEN, CELL = noise(6, 2, 3), noise(2, 5), noise(2, 5, seed=1)
LSTM_OPERANDS = (X, noise(20, 3), noise(20, 5), noise(20), HIDDEN, CELL)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_lstm_has_pytorchs_gate_order():
    _, weight, recurrence, bias, hidden, cell = LSTM_OPERANDS
    y, last_hidden, last_cell = run_traced(lstm, *LSTM_OPERANDS, open_axes=[0])
    for frame, result in zip(X, y, strict=True):
        i, f, g, o = np.split(frame @ weight.T + hidden @ recurrence.T + bias, 4, -1)
        cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
        hidden = sigmoid(o) * np.tanh(cell)
        np.testing.assert_allclose(result, hidden, atol=1e-5)
    np.testing.assert_allclose([last_hidden, last_cell], [hidden, cell], atol=1e-5)


def test_gru_has_pytorchs_gate_order():
    weight, recurrence, bias, recurrent_bias = noise(15, 3), noise(15, 5), noise(15), -noise(15)
    y, _ = run_traced(gru, X, weight, recurrence, bias, recurrent_bias, hidden := HIDDEN)
    for frame, result in zip(X, y, strict=True):
        given = np.split(frame @ weight.T + bias, 3, -1)
        recurrent = np.split(hidden @ recurrence.T + recurrent_bias, 3, -1)
        reset, update = sigmoid(given[0] + recurrent[0]), sigmoid(given[1] + recurrent[1])
        hidden = (1 - update) * np.tanh(given[2] + reset * recurrent[2]) + update * hidden
        np.testing.assert_allclose(result, hidden, atol=1e-5)


def test_only_the_recurrent_product_is_in_the_loop():
    (loop,) = (x for x in trace(lstm, *LSTM_OPERANDS).nodes if isinstance(x.primitive, Scan))
    assert sum(isinstance(x.primitive, Contract) for x in loop.primitive.body.nodes) == 1


def test_refuses_weights_for_other_gates():
    with pytest.raises(ModelError, match="must have length 20"):
        trace(lstm, X, noise(16, 3), *LSTM_OPERANDS[2:])
