"""Multiplies floats by weights that stay in a few bits, and are widened in registers.

The weights along a sum come in blocks that share a scale and a zero point. A byte holds codes that
lie equally far apart in their block, so that each of them meets a contiguous run of the data.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from wavekiln.ir import Array, Graph, Node, Value
from wavekiln.operators.quantization import BYTE, pack_codes
from wavekiln.operators.shapes import moveaxis, pad_axis
from wavekiln.operators.traced import Traced, apply, constant
from wavekiln.primitives import View
from wavekiln.primitives.known import known_value, uniform_constant
from wavekiln.primitives.packing import Halve, Pack
from wavekiln.primitives.reduction import UnpackingContract
from wavekiln.schedule.algorithms.matching import Counterpart, Replacement, WeightProduct
from wavekiln.schedule.algorithms.quantised import Quantised
from wavekiln.schedule.program.formulas import FLOAT32
from wavekiln.schedule.weights.narrowing import holds_halves
from wavekiln.symbolic import with_dim
from wavekiln.tensor import Pattern

# The scales of shorter blocks would take more room than their codes.
SHORTEST_BLOCK = 8


def match_packed_product(node: Node, graph: Graph) -> Replacement | None:
    layer = WeightProduct.of(node)
    if not layer or layer.data.dtype != FLOAT32 or not layer.summed:
        return None
    weights = Quantised.of(layer.weights)
    if not weights or weights.codes.node.depends or not (blocks := _Blocks.of(layer, weights)):
        return None
    codes = known_value(weights.codes)
    if codes is None or not codes.size:
        return None
    bits, lowest = _width(codes)
    # Where a whole sum of bytes has one scale, the layer keeps the algorithms of float32.
    if bits == 8 and blocks.count == 1:
        return None
    return _PackedProduct(layer, weights, blocks, codes, bits, lowest).result


def _width(codes: Array) -> tuple[int, int]:
    """The fewest bits that hold all codes, and the lowest number that those then stand for."""
    least, most = int(codes.min()), int(codes.max())
    ranges = ((bits, lowest) for bits in (2, 4, 8) for lowest in (0, -(2**bits) // 2))
    return next((bits, low) for bits, low in ranges if low <= least and most < low + 2**bits)


@dataclass(frozen=True)
class _Blocks:
    """How the longest summed axis of the weights runs through blocks of the stored codes."""

    axis: int  # The sum runs along this axis of the weights.
    stored_axis: int  # Along this axis of the codes, their parameters stay the same.
    count: int
    length: int
    dims: tuple[int, ...]  # The weights have these dims, and lie among the codes as follows.
    strides: tuple[int, ...]
    offset: int

    @staticmethod
    def of(layer: WeightProduct, weights: Quantised) -> _Blocks | None:
        stored = Pattern.dense(weights.codes.shape)
        view: Any = stored  # Its entries are integers.
        for step in weights.steps:
            view = view and (step.view(view) if isinstance(step, View) else None)
        if view is None or min(view.strides) < 0:
            return None
        summed = [n for n, label in enumerate(layer.weight_labels) if label in layer.summed]
        axis = max(summed, key=lambda n: view.dims[n])
        terms, stride = view.dims[axis], view.strides[axis]
        choices = (
            n for n, dim in enumerate(stored.dims) if dim != 1 and stored.strides[n] == stride
        )
        own = next(choices, None)
        if own is None or any(x.shape[own] != 1 for x in weights.parameters):
            return None
        period = stride * cast(int, stored.dims[own])
        others = (n for n in range(view.rank) if n != axis and view.strides[n] % period)
        if (
            view.offset % period + sum((view.dims[n] - 1) * view.strides[n] for n in others)
            >= stride
        ):
            return None  # The other axes lead into the middle of a block.
        length = min(terms, period // stride)
        if length < SHORTEST_BLOCK:
            return None
        return _Blocks(axis, own, -(-terms // length), length, view.dims, view.strides, view.offset)

    def codes(self, stored: Array) -> Array:
        """Puts an axis of blocks in place of the summed one, and the axis within a block last."""
        stride = self.strides[self.axis]
        dims = (*self.dims[: self.axis], self.count, *self.dims[self.axis + 1 :], self.length)
        strides = [*self.strides, stride]
        strides[self.axis] = stride * self.length
        return np.ndarray(dims, stored.dtype, np.ascontiguousarray(stored), self.offset, strides)

    def per_block(self, parameter: Traced, stored: Value) -> Traced:
        """A scale or a zero point for each block of `codes`."""
        if parameter.size == 1:
            return parameter.reshape([1] * (len(self.dims) + 1))
        inner = self.strides[self.axis]
        period = inner * cast(int, stored.shape[self.stored_axis])
        offset, *strides = (x // period * inner + x % period for x in (self.offset, *self.strides))
        strides[self.axis] = inner
        view = Pattern(with_dim(self.dims, self.axis, self.count), strides, offset)
        whole = parameter.broadcast_to(with_dim(stored.shape, self.stored_axis, 1))
        return apply(Pack.of(view), whole)[..., None]


@dataclass(frozen=True)
class _PackedProduct:
    layer: WeightProduct
    weights: Quantised
    blocks: _Blocks
    stored: Array
    bits: int
    lowest: int

    def result(self, new: Counterpart) -> Traced:
        layer, blocks, places = self.layer, self.blocks, 8 // self.bits
        run = -(-blocks.length // places)  # A block has so many bytes.
        label, inner = layer.weight_labels[blocks.axis], max(layer.extents) + 1
        axis, data = layer.data_labels.index(label), new(layer.data)
        before, after = data.shape[:axis], data.shape[axis + 1 :]
        data = pad_axis(data, axis, 0, blocks.count * blocks.length - data.shape[axis])
        data = data.reshape((*before, blocks.count, blocks.length, *after))
        data = pad_axis(data, axis + 1, 0, places * run - blocks.length)
        data = moveaxis(data.reshape((*before, blocks.count, places, run, *after)), axis + 1, 0)
        left = (*layer.data_labels[: axis + 1], inner, *layer.data_labels[axis + 1 :])
        contract = UnpackingContract(left, (*layer.weight_labels, inner), layer.result_labels)
        return apply(contract, data, self.packed(places, run), self.scales(new), self.zeros(new))

    def packed(self, places: int, run: int) -> Traced:
        codes = self.blocks.codes(self.stored).view(BYTE) + BYTE.type(-self.lowest)
        codes = np.pad(codes, [*[(0, 0)] * (codes.ndim - 1), (0, places * run - codes.shape[-1])])
        apart = codes.reshape((*codes.shape[:-1], places, run)).swapaxes(-1, -2)
        return constant(pack_codes(apart, self.bits)[..., 0])

    def scales(self, new: Counterpart) -> Traced:
        scale = new(self.weights.scale) if self.weights.scale else constant(1, FLOAT32)
        scale = self.blocks.per_block(scale, self.weights.codes)
        return apply(Halve(), scale) if holds_halves(scale.value) else scale

    def zeros(self, new: Counterpart) -> Traced:
        zero = self.weights.zero
        if zero is None:
            zeros = constant(-self.lowest, FLOAT32)
        elif (number := uniform_constant(zero)) is not None:
            zeros = constant(number - self.lowest, FLOAT32)
        else:
            zeros = new(zero) - self.lowest
            known = None if zero.node.depends else known_value(zeros.value)
            if known is not None and np.isin(known, np.arange(256)).all():
                zeros = constant(known, BYTE)
        return self.blocks.per_block(zeros, self.weights.codes)
