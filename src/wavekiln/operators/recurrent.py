"""Recurrent layers: one large product for the inputs, then a scan.

`x` is [time, batch, inputs] and each state is [batch, units]. A layer's gates are stacked on the
first axis of its weights and biases. With `lengths`, one per batch entry, later steps leave the
state alone and give zeros.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from wavekiln.errors import ModelError
from wavekiln.operators.arithmetic import sigmoid, tanh, where
from wavekiln.operators.control import Tensors, scan
from wavekiln.operators.products import linear
from wavekiln.operators.shapes import flip, split
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced

Activation: TypeAlias = Callable[[Traced], Traced]


def rnn(
    x: Traced,
    weight: Traced,
    recurrence: Traced,
    bias: Traced | None,
    hidden: Traced,
    *,
    activation: Activation = tanh,
    reverse: bool = False,
    lengths: Traced | None = None,
) -> tuple[Traced, Traced]:
    """Elman's layer. Returns every hidden state, and the last."""

    def advance(projected: Traced, hidden: Traced) -> Tensors:
        return [activation(linear(hidden, recurrence) + projected)]

    _check_shapes(1, x, weight, recurrence, bias)
    y, hidden = _recur(advance, linear(x, weight, bias), recurrence, [hidden], reverse, lengths)
    return y, hidden


def gru(
    x: Traced,
    weight: Traced,
    recurrence: Traced,
    bias: Traced | None,
    recurrent_bias: Traced | None,
    hidden: Traced,
    *,
    order: str = "rzn",
    resets_product: bool = True,
    activations: Sequence[Activation] = (sigmoid, tanh),
    reverse: bool = False,
    lengths: Traced | None = None,
) -> tuple[Traced, Traced]:
    """Returns every hidden state, and the last.

    `order` is "rzn" or "zrn": the reset gate, the update gate and the new state. The reset gate
    scales the recurrent product, as in PyTorch, or else the state that goes into it.
    """
    if order not in ("rzn", "zrn"):
        raise ModelError(f"a GRU's gates cannot come in the order {order!r}")
    gate, candidate = activations

    def advance(projected: Traced, hidden: Traced) -> Tensors:
        given = _gates(projected, order)
        if resets_product:
            recurrent = _gates(linear(hidden, recurrence, recurrent_bias), order)
            memory = gate(given["r"] + recurrent["r"]) * recurrent["n"]
        else:
            units = hidden.shape[1]
            gating, renewing = split(recurrence, [2 * units, units], 0)
            recurrent = _gates(linear(hidden, gating), order[:2])
            memory = linear(gate(given["r"] + recurrent["r"]) * hidden, renewing)
        new = candidate(given["n"] + memory)
        return [new + gate(given["z"] + recurrent["z"]) * (hidden - new)]

    _check_shapes(3, x, weight, recurrence, bias, recurrent_bias)
    if not resets_product and recurrent_bias is not None:
        bias = recurrent_bias if bias is None else bias + recurrent_bias
    y, hidden = _recur(advance, linear(x, weight, bias), recurrence, [hidden], reverse, lengths)
    return y, hidden


def lstm(
    x: Traced,
    weight: Traced,
    recurrence: Traced,
    bias: Traced | None,
    hidden: Traced,
    cell: Traced,
    *,
    order: str = "ifgo",
    peepholes: Traced | None = None,
    couples_forget: bool = False,
    projection: Traced | None = None,
    rounding: Activation | None = None,
    activations: Sequence[Activation] = (sigmoid, tanh, tanh),
    reverse: bool = False,
    lengths: Traced | None = None,
) -> tuple[Traced, Traced, Traced]:
    """Returns every hidden state, the last one and the last cell.

    `order` names the input, forget and output gates and the candidate g. `peepholes` has the same
    order, without g. With `couples_forget` the cell forgets as much as it takes in.
    `projection` is a matrix that narrows the hidden state. `rounding` is what the input and each
    hidden state go through on the way into their products; an entry past its length gives it zeros.
    """
    if sorted(order) != sorted("ifgo"):
        raise ModelError(f"an LSTM's gates cannot come in the order {order!r}")
    gate, candidate, output = activations

    def advance(projected: Traced, hidden: Traced, cell: Traced) -> Tensors:
        heard = rounding(hidden) if rounding else hidden
        # A lone step sums the second term first, and the state is known before the input.
        sums = _gates(projected + linear(heard, recurrence), order)

        def opening(name: str, cell: Traced) -> Traced:
            if peepholes is None:
                return gate(sums[name])
            return gate(sums[name] + _gates(peepholes, order.replace("g", ""))[name] * cell)

        taken = opening("i", cell)
        kept = 1 - taken if couples_forget else opening("f", cell)
        cell = kept * cell + taken * candidate(sums["g"])
        hidden = opening("o", cell) * output(cell)
        return [hidden if projection is None else linear(hidden, projection), cell]

    _check_shapes(4, x, weight, recurrence, bias, projection=projection)
    projected = linear(rounding(x) if rounding else x, weight, bias)
    cell = cell.broadcast_to((x.shape[1], recurrence.shape[0] // 4))
    states, is_coupled = [hidden, cell], rounding is not None
    y, hidden, cell = _recur(advance, projected, recurrence, states, reverse, lengths, is_coupled)
    return y, hidden, cell


def _gates(stacked: Traced, order: str) -> dict[str, Traced]:
    return dict(zip(order, split(stacked, len(order), -1), strict=True))


def _check_shapes(
    gates: int,
    x: Traced,
    weight: Traced,
    recurrence: Traced,
    *biases: Traced | None,
    projection: Traced | None = None,
) -> None:
    if (x.ndim, weight.ndim, recurrence.ndim) != (3, 2, 2):
        shapes = f"{x.shape}, {weight.shape} and {recurrence.shape}"
        raise ModelError(f"a recurrent layer needs ranks 3, 2 and 2, not the shapes {shapes}")
    rows = gates * (recurrence if projection is None else projection).shape[1]
    for stacked in (weight, recurrence, *biases):
        if stacked is not None:
            stacked.with_dim(0, rows)


def _recur(
    advance: Callable[..., Tensors],
    projected: Traced,
    recurrence: Traced,
    states: Tensors,
    reverse: bool,
    lengths: Traced | None,
    is_coupled: bool = False,
) -> list[Traced]:
    """The first state after each `advance(frame, *states)`, then all states after the last.

    Where the entries are coupled, a finished one shows the others its output and not its state.
    """

    def step(states: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
        shown = where(frames[2], states[0], 0) if frames[2:] else states[0]
        following = advance(frames[0], shown, *states[1:])
        if lengths is None:
            return following, following[:1]
        kept = [where(frames[1], new, old) for new, old in zip(following, states, strict=True)]
        return kept, [where(frames[1], following[0], 0)]

    time, batch, _ = projected.shape
    sequences = [projected]
    if lengths is not None:
        left = lengths.reshape((1, batch, 1)) - iota(time)[:, None, None]
        sequences += [left > 0, left >= 0] if is_coupled else [left > 0]
    if reverse:
        sequences = [flip(sequence, 0) for sequence in sequences]
    states = [states[0].broadcast_to((batch, recurrence.shape[1])), *states[1:]]
    states, (y,) = scan(step, states, sequences)
    return [flip(y, 0) if reverse else y, *states]
