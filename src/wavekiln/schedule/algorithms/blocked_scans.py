"""Runs a narrow recursive filter several frames a step, so that its state is waited for less often.

The matrices of such a step are the loop's own responses to impulses, which the recipe works out.
Rounding them moves the poles a little, so the recipe also tells whether the filter can bear that.
"""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import cast

import numpy as np

from wavekiln.ir import Array, Graph, Node, Value
from wavekiln.ir.rewrite import inline
from wavekiln.operators.arithmetic import isfinite, maximum, where
from wavekiln.operators.control import Tensors, scan
from wavekiln.operators.reductions import reduce as reduce_axes
from wavekiln.operators.shapes import concatenate, full, pad_axis, stack
from wavekiln.operators.sizes import from_dims, measure
from wavekiln.operators.traced import Traced, constant
from wavekiln.primitives import Scan
from wavekiln.schedule.algorithms.matching import Counterpart, Replacement
from wavekiln.schedule.program.buffers import largest
from wavekiln.symbolic import bounds

FRAMES = 4
# With more state or channels, a plain step has enough work to fill its wait.
HIGHEST_ORDER = 2
# Errors of 1e-16 that grow this much stay well below the rounding of float32.
LARGEST_GROWTH, DOUBLINGS = 1e7, 24


def match_narrow_filter(node: Node, graph: Graph) -> Replacement | None:
    loop = node.primitive
    if not isinstance(loop, Scan) or not loop.is_filter or (loop.carries, loop.sequences) != (1, 1):
        return None
    state, frame = (x.type.size for x in loop.body.inputs[:2])
    is_narrow = frame == 1 and isinstance(state, int) and state <= HIGHEST_ORDER
    is_fixed = all(x.node.is_static for x in node.inputs[2:])
    is_long = bounds(loop.count)[1] >= 4 * FRAMES
    if not (is_narrow and is_fixed and is_long and len(node.outputs) == 2):
        return None
    return lambda new: dict(zip(node.outputs, _blocked(loop, node.inputs, new), strict=True))


def _blocked(loop: Scan, operands: Sequence[Value], new: Counterpart) -> Tensors:
    start, signal, *coefficients = map(new, operands)
    order = cast(int, start.size)
    impulse, impulse_states = _response(loop, coefficients, np.zeros(order), 1)
    decays = [_response(loop, coefficients, unit, 0) for unit in np.eye(order)]
    transition = stack([states[-1] for _, states in decays], 0)

    def step(carries: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
        (state,), (x,) = carries, frames
        # An output takes no later frame, not even times zero. The state's terms come last.
        outputs = [
            _total([
                *(x[j] * impulse[i - j] for j in range(i + 1)),
                *(state[k] * decay[i] for k, (decay, _) in enumerate(decays)),
            ])
            for i in range(FRAMES)
        ]  # fmt: skip
        following = [x[j] * impulse_states[-1 - j] for j in range(FRAMES)]
        following += [state[k] * transition[k] for k in range(order)]
        return [_total(following)], [stack(outputs, 0)]

    most = largest(loop.count // FRAMES) or np.inf
    possible = from_dims([(loop.count - loop.first) // FRAMES])
    # The matrices hold zeros, which would turn an infinity into NaN.
    is_finite = isfinite(reduce_axes("add", signal) + reduce_axes("add", start))
    count = measure(where(_is_tame(transition) & is_finite, possible, 0), 0, most)
    done = loop.first + count * FRAMES
    left = measure(from_dims([loop.count - done]), 0, bounds(loop.count)[1])
    blocks = signal.reshape((loop.count,)).narrow(0, loop.first, count * FRAMES)
    (state,), (early,) = scan(step, [start.reshape((order,))], [blocks.reshape((count, FRAMES))])
    rest = (state.reshape(start.shape), signal.narrow(0, done, left), *coefficients)
    last, late = map(Traced, replace(loop, first=0, count=left).apply(*(x.value for x in rest)))
    joined = concatenate([early.reshape((count * FRAMES, *late.shape[1:])), late], 0)
    return last, pad_axis(joined, 0, loop.first, 0).with_dim(0, loop.count)


def _response(
    loop: Scan, coefficients: Tensors, start: Array, first_frame: float
) -> tuple[list[Traced], list[Traced]]:
    """The output and the state after each step of a block whose other frames are zero."""
    state_type, frame_type = (x.type for x in loop.body.inputs[:2])
    state, outputs, states = constant(start).reshape(state_type.shape), [], []
    for frame in (first_frame, *[0] * (FRAMES - 1)):
        arguments = (state, full(frame_type.shape, frame, frame_type.dtype), *coefficients)
        state, output = map(Traced, inline(loop.body, [x.value for x in arguments]))
        outputs.append(output.reshape(()))
        states.append(state.reshape(start.shape))
    return outputs, states


def _is_tame(transition: Traced) -> Traced:
    """Whether the matrix's powers add up to little. Each squared one stands for those up to it."""
    power, growth = transition, abs(transition)
    for doubling in range(1, DOUBLINGS + 1):
        power = power @ power
        growth = maximum(growth, abs(power) * 2.0**doubling)
    return reduce_axes("max", growth) < LARGEST_GROWTH


def _total(terms: Tensors) -> Traced:
    return reduce(operator.add, terms)
