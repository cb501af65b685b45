"""Recurrent layers, their cells, and packed sequences."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.registry import Site, operator
from wavekiln.ir import Value
from wavekiln.operators import recurrent
from wavekiln.operators.activations import relu
from wavekiln.operators.arithmetic import minimum, tanh, where
from wavekiln.operators.indexing import flatnonzero, take
from wavekiln.operators.padding import pad_constant
from wavekiln.operators.reductions import cumsum, reduce
from wavekiln.operators.shapes import concatenate, merge_axes, stack
from wavekiln.operators.sizes import iota, measure, to_dim
from wavekiln.operators.traced import Operand, Traced, lift
from wavekiln.primitives.known import known_value
from wavekiln.symbolic import Dim, bounds, dim_max

Tensors = Sequence[Traced]
# One direction of one layer takes the input, its states, its weights and its options.
Cell = Callable[..., Tensors]

# The size of the batch that each packed sequence's `batch_sizes` was made from.
_batches: WeakKeyDictionary[Value, Dim] = WeakKeyDictionary()


def _biases(weights: Sequence[Any]) -> Traced | None:
    given = [bias for bias in weights[2:4] if bias is not None]
    return sum(given[1:], given[0]) if given else None


def _lstm(x: Traced, states: Tensors, weights: Sequence[Any], **options: Any) -> Tensors:
    projection = weights[4] if weights[4:] else None
    matrices = weights[0], weights[1], _biases(weights)
    return recurrent.lstm(x, *matrices, *states, projection=projection, **options)


def _gru(x: Traced, states: Tensors, weights: Sequence[Any], **options: Any) -> Tensors:
    return recurrent.gru(x, weights[0], weights[1], weights[2], weights[3], states[0], **options)


def _elman(activation: recurrent.Activation) -> Cell:
    def cell(x: Traced, states: Tensors, weights: Sequence[Any], **options: Any) -> Tensors:
        matrices = weights[0], weights[1], _biases(weights)
        return recurrent.rnn(x, *matrices, states[0], activation=activation, **options)

    return cell


CELLS: dict[str, Cell] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_tanh": _elman(tanh),
    "rnn_relu": _elman(relu),
}


def stacked(
    cell: Cell,
    x: Traced,
    states: Tensors,
    weights: Sequence[Sequence[Any]],
    is_bidirectional: bool,
    lengths: Traced | None = None,
) -> list[Traced]:
    """`x` is [time, batch, inputs]. `weights` has an entry for each direction of each layer."""
    directions, finals = 1 + is_bidirectional, []
    for first in range(0, len(weights), directions):
        outputs = []
        for place in range(first, first + directions):
            own = [state[place] for state in states]
            y, *last = cell(x, own, weights[place], reverse=place > first, lengths=lengths)
            outputs.append(y)
            finals.append(last)
        x = concatenate(outputs, 2)
    return [x, *(stack(column) for column in zip(*finals, strict=True))]


def _grouped(flat: Tensors, has_biases: bool, count: int) -> list[list[Traced | None]]:
    size = len(flat) // count
    groups = [list(flat[start : start + size]) for start in range(0, len(flat), size)]
    return [[*x] if has_biases else [*x[:2], None, None, *x[2:]] for x in groups]


def _register(name: str, cell: Cell) -> None:
    def layers(x: Traced, states: Any, flat: Tensors, *options: Any, lengths: Any = None) -> Any:
        has_biases, count, dropout, is_training, is_bidirectional = options
        if dropout and is_training:
            raise UnsupportedError("dropout between layers is not supported")
        weights = _grouped(flat, has_biases, count * (1 + is_bidirectional))
        states = states if isinstance(states, list) else [states]
        return stacked(cell, x, states, weights, is_bidirectional, lengths)

    def whole(x: Traced, *arguments: Any) -> Tensors:
        *rest, is_batch_first = arguments
        y, *finals = layers(x.swapaxes(0, 1) if is_batch_first else x, *rest)
        return y.swapaxes(0, 1) if is_batch_first else y, *finals

    def packed(data: Traced, sizes: Traced, states: Any, *rest: Any) -> Tensors:
        x, is_present = _unpacked(data, sizes)
        given = states if isinstance(states, list) else [states]
        given = [state.with_dim(1, x.shape[1]) for state in given]
        lengths = reduce("add", is_present.astype(np.int64), 0)
        y, *finals = layers(x, given, *rest, lengths=lengths)
        return _packed(y, is_present).with_dim(0, data.shape[0]), *finals

    def single(x: Traced, states: Any, *weights: Any) -> Any:
        _, *finals = cell(x[None], states if isinstance(states, list) else [states], weights)
        return finals if isinstance(states, list) else finals[0]

    operator(f"{name}.input")(whole)
    operator(f"{name}.data")(packed)
    operator(f"{name}_cell")(single)


for _name, _cell in CELLS.items():
    _register(_name, _cell)


def _packed(x: Traced, is_present: Traced) -> Traced:
    return take(merge_axes(x, 0), flatnonzero(is_present), 0)


def _unpacked(data: Traced, sizes: Traced) -> tuple[Traced, Traced]:
    """[time, batch, ...] with junk past each length, and where it is not junk."""
    entries = iota(_batches[sizes.value] if sizes.value in _batches else to_dim(sizes[0]))
    places = cumsum(sizes, 0, exclusive=True)[:, None] + entries
    return take(data, minimum(places, data.shape[0] - 1), 0), entries < sizes[:, None]


@operator("_pack_padded_sequence")
def pack(x: Traced, lengths: Traced, is_batch_first: bool, *, site: Site) -> Tensors:
    x = x.swapaxes(0, 1) if is_batch_first else x
    is_known = known_value(lengths.value) is not None
    longest = to_dim(lengths[0]) if is_known else measure(lengths[0], 1, bounds(x.shape[0])[1])
    is_valid = reduce("min", (lengths > 0) & (lengths <= concatenate([lengths[:1], lengths[:-1]])))
    site.conditions.require(
        to_dim(is_valid.astype(np.int64)) - 1, "lengths must be positive and sorted"
    )
    is_present = iota(longest)[:, None] < lengths
    sizes = reduce("add", is_present.astype(np.int64), 1)
    _batches[sizes.value] = x.shape[1]
    return _packed(x.narrow(0, 0, longest), is_present), sizes


@operator("_pad_packed_sequence")
def unpack(data: Traced, sizes: Traced, is_batch_first: bool, fill: Operand, total: Dim) -> Tensors:
    x, is_present = _unpacked(data, sizes)
    value = lift(fill).astype(x.dtype)
    x = where(is_present.reshape((*is_present.shape, *[1] * (x.ndim - 2))), x, value)
    if bounds(total)[1] > 0:
        x = pad_constant(x, 0, 0, dim_max(total - x.shape[0], 0), value).with_dim(0, total)
    return x.swapaxes(0, 1) if is_batch_first else x, reduce("add", is_present.astype(np.int64), 0)
