"""Runs two small recurrent layers as one of twice the width, the upper one a step behind.

A small layer leaves the processor waiting for its own last result, so a second one in the same
vectors costs little. Three would not do: a NaN in the lowest would pass through a block of zeros
to an earlier frame of the highest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from wavekiln.ir import Graph, Node, Value
from wavekiln.operators.arithmetic import where
from wavekiln.operators.control import Tensors, scan
from wavekiln.operators.products import linear
from wavekiln.operators.shapes import concatenate, full, merge_axes, pad_axis
from wavekiln.operators.traced import Traced, apply, constant
from wavekiln.primitives import Contract, Elementwise, Reshape, Scan, Slice
from wavekiln.schedule.algorithms.matching import Counterpart, Replacement, is_private
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import typical

ADD = Elementwise("add")
STEP_PRODUCT, SEQUENCE_PRODUCT = (
    Contract((0, 1), (2, 1), (0, 2)),
    Contract((0, 1, 2), (3, 2), (0, 1, 3)),
)
FEWEST_STEPS = 4  # A pair takes one step more than a layer.
WAITING_SHARE = 0.75  # More multiply-adds can fill this share of a step's latency.


@dataclass(frozen=True)
class _Recurrence:
    """A scan whose step adds `hidden @ weights` to a frame, and then keeps the units apart."""

    node: Node
    loop: Scan
    gating: Sequence[Node]  # These nodes follow the sum.

    @staticmethod
    def of(node: Node) -> "_Recurrence | None":
        loop = node.primitive
        if not isinstance(loop, Scan) or loop.trips or loop.first != 0 or loop.sequences != 1:
            return None
        body, carries = loop.body, node.inputs[: loop.carries]
        if len(node.inputs) != loop.carries + 2 or len({x.type for x in carries}) != 1:
            return None
        if len(body.nodes) < 2 or body.outputs[loop.carries :] != body.outputs[:1]:
            return None
        (hidden, *_, frame, weights), (product, total, *gating) = body.inputs, body.nodes
        is_summed = (
            (product.primitive, product.inputs) == (STEP_PRODUCT, (hidden, weights))
            and (total.primitive, set(total.inputs)) == (ADD, {*product.outputs, frame})
            and all(is_private(x, body) for x in (*product.outputs, frame, weights))
            and frame.type == product.outputs[0].type
            and frame.dtype == np.float32
            and node.inputs[-1].node.is_static
            and all(isinstance(dim, int) for dim in frame.shape + hidden.shape)
        )
        if is_summed and all(_keeps_units_apart(x, hidden) for x in gating):
            return _Recurrence(node, loop, gating)
        return None

    @property
    def units(self) -> int:
        return cast(int, self.node.inputs[0].shape[1])

    @property
    def gates(self) -> int:
        return cast(int, self.node.inputs[-1].shape[0]) // self.units

    @property
    def known(self) -> list[Value]:
        """What the gating starts from: the carries, and the sum."""
        body = self.loop.body
        return [*body.inputs[: self.loop.carries], *body.nodes[1].outputs]

    def form(self) -> object:
        values = [*self.known, *(x.outputs[0] for x in self.gating)]
        steps = [(x.primitive, [values.index(y) for y in x.inputs]) for x in self.gating]
        results = [values.index(x) for x in self.loop.body.outputs]
        return steps, results, [x.type for x in values], self.loop.count

    def latency(self, machine: Machine) -> float:
        costs, reached = dict(machine.function_costs), dict.fromkeys(self.known, 0)
        for node in self.gating:
            own = node.primitive
            cost = costs.get(own.function, 1) if isinstance(own, Elementwise) else 0
            reached[node.outputs[0]] = cost + max(reached[x] for x in node.inputs)
        return machine.sum_latency * max(reached.values())


def _keeps_units_apart(node: Node, hidden: Value) -> bool:
    if isinstance(cut := node.primitive, Slice):
        units = hidden.shape[1]
        return (cut.axis, cut.step, cut.start % units, cut.count % units) == (1, 1, 0, 0)
    return isinstance(node.primitive, Elementwise) and len({x.shape for x in node.inputs}) == 1


@dataclass(frozen=True)
class _Pair:
    lower: _Recurrence
    upper: _Recurrence
    weights: Value  # These lead from the lower layer's hidden state to the upper one's sum.
    bias: Value | None

    def joined(self, new: Counterpart) -> dict[Value, Traced]:
        lower, upper, units = self.lower.node, self.upper.node, self.lower.units
        count, carries = self.lower.loop.count, self.lower.loop.carries
        recurrence = new(lower.inputs[-1])
        matrix = self._side_by_side(
            concatenate([recurrence.T, full(recurrence.T.shape, 0, np.float32)]),
            concatenate([new(self.weights).T, new(upper.inputs[-1]).T]),
        )
        given = pad_axis(new(lower.inputs[-2]), 0, 0, 1)
        bias = new(self.bias).broadcast_to(given.shape) if self.bias else None
        frames = self._side_by_side(
            given, full(given.shape, 0, np.float32) if bias is None else bias
        )
        # The upper layer sits out the first step, and the lower one the last.
        is_upper = constant(np.repeat(np.array([[[0, 1]]], np.float32), units, -1))
        resting = pad_axis(is_upper, 0, 0, count) + pad_axis(1 - is_upper, 0, count, 0)

        def step(states: Tensors, frame: Tensors) -> tuple[Tensors, Tensors]:
            following = self._gated([*states, linear(states[0], matrix.T) + frame[0]])
            kept = [where(frame[1] > 0, *both) for both in zip(states, following, strict=True)]
            return kept, kept[:1]

        starts = zip(lower.inputs[:carries], upper.inputs, strict=False)
        states = [self._side_by_side(new(a), new(b)) for a, b in starts]
        states, (hidden,) = scan(step, states, [frames, resting])
        results = {upper.outputs[-1]: hidden.narrow(0, 1, count).narrow(2, units, units)}
        for state, first, second in zip(states, lower.outputs, upper.outputs, strict=False):
            results |= {first: state.narrow(1, 0, units), second: state.narrow(1, units, units)}
        return results

    def _side_by_side(self, first: Traced, second: Traced) -> Traced:
        """Joins the two along their last axis, gate by gate."""
        shape = (*first.shape[:-1], first.shape[-1] // self.lower.units, self.lower.units)
        return merge_axes(
            concatenate([first.reshape(shape), second.reshape(shape)], -1), len(shape) - 2
        )

    def _gated(self, known: Tensors) -> list[Traced]:
        values = dict(zip(self.lower.known, known, strict=True))
        for node in self.lower.gating:
            own = node.primitive
            if isinstance(own, Slice):
                own = replace(own, start=2 * own.start, count=2 * own.count)
            values[node.outputs[0]] = apply(own, *(values[x] for x in node.inputs))
        return [values[x] for x in self.lower.loop.body.outputs[:-1]]


def match_stacked_recurrences(
    node: Node, graph: Graph, machine: Machine, is_stream: bool
) -> Replacement | None:
    pair = _pair(node, graph, is_stream)
    if pair is None or typical(pair.lower.loop.count) < FEWEST_STEPS:
        return None
    batch, width = cast(int, node.inputs[0].shape[0]), 2 * pair.lower.units
    multiply_adds = batch * pair.lower.gates * width * -(-width // machine.lanes)
    is_hidden = multiply_adds / machine.arithmetic_ports <= WAITING_SHARE * pair.lower.latency(
        machine
    )
    return pair.joined if is_hidden and machine.lanes > 1 else None


def _pair(node: Node, graph: Graph, is_stream: bool) -> _Pair | None:
    if not (upper := _Recurrence.of(node)):
        return None
    value, bias = node.inputs[-2], None
    if value.primitive == ADD:
        value, bias = sorted(value.node.inputs, key=lambda x: x.node.is_static)
    is_uniform = bias is None or (bias.node.is_static and bias.shape[:2] == (1, 1))
    if not is_uniform or value.primitive != SEQUENCE_PRODUCT:
        return None
    (hidden, weights), between = value.node.inputs, [node.inputs[-2], value]
    shape = hidden.shape
    while isinstance(hidden.primitive, Reshape):
        between.append(hidden)
        (hidden,) = hidden.node.inputs
    lower = _Recurrence.of(hidden.node)
    if not lower or (hidden, shape) != (lower.node.outputs[-1], hidden.shape):
        return None
    # A NaN in the upper state reaches the lower one, so nobody may see that. A stream hides it.
    states = lower.node.outputs[:-1]
    is_unseen = not any(graph.users[x] or (x in graph.outputs and not is_stream) for x in states)
    suits = (
        is_unseen
        and weights.node.is_static
        and weights.type == node.inputs[-1].type
        and all(is_private(x, graph) for x in (hidden, *between))
        and lower.form() == upper.form()
    )
    is_taken = suits and _pair(lower.node, graph, is_stream)
    return _Pair(lower, upper, weights, bias) if suits and not is_taken else None
