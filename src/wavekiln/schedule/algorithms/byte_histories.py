"""Keeps the past frames of a quantised signal as bytes, and dequantises them as they are read.

A convolution over such a history is then a product of bytes, as it is offline.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from wavekiln.ir import DType, Graph, Node, Value
from wavekiln.operators.quantization import centered
from wavekiln.operators.traced import Traced, apply, constant
from wavekiln.primitives import Cast, History, Pad, Slice, View, Window
from wavekiln.primitives.known import uniform_constant
from wavekiln.schedule.algorithms.byte_products import byte_product
from wavekiln.schedule.algorithms.matching import (
    Counterpart,
    Replacement,
    WeightProduct,
    is_private,
    replace_matches,
)
from wavekiln.schedule.algorithms.quantised import Quantised
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.formulas import INT32


def with_byte_histories(graph: Graph, machine: Machine) -> Graph:
    """Each round narrows the histories that read those of the round before."""
    match = partial(_match_history, machine=machine)
    while (narrowed := replace_matches(graph, match)) is not graph:
        graph = replace_matches(narrowed, _match_delay)
    return graph


def _match_history(node: Node, graph: Graph, machine: Machine) -> Replacement | None:
    history = node.primitive
    if not isinstance(history, History) or not (found := _on_one_grid(node.inputs[0])):
        return None
    (signal, zero), padding = found, history.padding
    if padding and padding.value != 0:
        return None
    # Any other reader of windows would dequantise the whole past in every call.
    readers = _window_readers(node.outputs[0], graph)
    layers = (WeightProduct.of(reader) for reader in readers)
    if not all(layer and byte_product(layer, signal, graph, machine) for layer in layers):
        return None
    byte = np.dtype(machine.byte_type) if readers else signal.codes.dtype
    shift = int(np.iinfo(byte).min - np.iinfo(signal.codes.dtype).min)
    if padding:
        hides_frames = history.hides_frames or not _are_codes_private(signal, node, graph)
        padding = replace(padding, value=zero + shift)
        history = replace(history, padding=padding, hides_frames=hides_frames)

    def narrowed(new: Counterpart) -> Traced:
        codes = new(signal.codes)
        codes = (codes.astype(INT32) + shift).astype(byte) if shift else codes
        for step in signal.steps:
            codes = apply(
                replace(step, value=zero + shift) if isinstance(step, Pad) else step, codes
            )
        return _dequantised(apply(history, codes), zero + shift, signal, node.outputs[0].dtype, new)

    return narrowed


def _match_delay(node: Node, graph: Graph) -> Replacement | None:
    """Dequantises only the frames that a slice takes from a history of bytes."""
    part = node.primitive
    if not isinstance(part, Slice) or not (found := _on_one_grid(node.inputs[0])):
        return None
    signal, zero = found
    if signal.steps or not isinstance(signal.codes.primitive, History):
        return None
    dtype = node.outputs[0].dtype
    return lambda new: _dequantised(apply(part, new(signal.codes)), zero, signal, dtype, new)


def _on_one_grid(value: Value) -> tuple[Quantised, int] | None:
    """Matches a quantised value whose zero point and scale never vary, by element or by call."""
    signal = Quantised.of(value)
    if not signal or value.dtype not in (np.float32, INT32) or not signal.is_zero_a_code:
        return None
    if not all(x.node.is_static and x.type.size == 1 for x in signal.parameters):
        return None
    zero = uniform_constant(signal.zero) if signal.zero else 0
    return None if zero is None else (signal, int(zero))


def _dequantised(
    codes: Traced, zero: int, signal: Quantised, dtype: DType, new: Counterpart
) -> Traced:
    numbers = centered(codes, constant(zero, dtype) if zero else None, dtype)
    return numbers * new(signal.scale).reshape(()) if signal.scale else numbers


def _window_readers(value: Value, graph: Graph, is_delayed: bool = False) -> list[Node]:
    """What reads a history through views, other than as a plain delay."""
    readers = []
    for user in graph.users[value]:
        step = user.primitive
        if isinstance(step, View | Pad):
            is_first_slice = isinstance(value.primitive, History) and isinstance(step, Slice)
            is_still_delayed = is_first_slice or (is_delayed and not isinstance(step, Window))
            readers += _window_readers(user.outputs[0], graph, is_still_delayed)
        elif not is_delayed or WeightProduct.of(user):
            readers.append(user)
    return readers


def _are_codes_private(signal: Quantised, history: Node, graph: Graph) -> bool:
    """Whether no other reader could see the padding, if the codes are made in the history."""
    value = history.inputs[0]
    for _ in signal.steps:
        (value,) = value.node.inputs
    while value is not signal.codes:
        value = value.node.inputs[0]
        if not is_private(value, graph):
            return False
    return isinstance(value.primitive, Cast)
