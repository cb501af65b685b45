"""Multiplies quantised data and weights as the bytes that they are stored in.

    sum((x - x0) * (w - w0)) = sum(x * w) - x0 * sum(w) - w0 * sum(x - x0)

The first sum is the kernel, and the second is known in advance. The scales come last.
"""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np

from wavekiln.ir import DType, Graph, Node, Value
from wavekiln.operators.reductions import reduce
from wavekiln.operators.shapes import concatenate
from wavekiln.operators.traced import Traced, apply, constant
from wavekiln.primitives import Elementwise, Pad, View
from wavekiln.primitives.known import known_value
from wavekiln.primitives.reduction import WideningContract
from wavekiln.schedule.algorithms.matching import (
    Counterpart,
    Labelled,
    Replacement,
    WeightProduct,
    is_private,
)
from wavekiln.schedule.algorithms.quantised import Quantised
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.formulas import FLOAT32, INT32
from wavekiln.symbolic import product, with_dim
from wavekiln.tensor import Pattern

# How many products of two differences of bytes each type can sum exactly.
MOST_TERMS = {FLOAT32: 2**24 // 256**2, INT32: 2**31 // 256**2}


def match_byte_product(node: Node, graph: Graph, machine: Machine) -> Replacement | None:
    layer = WeightProduct.of(node)
    data = layer and Quantised.of(layer.data)
    return byte_product(layer, data, graph, machine) if layer and data else None


def byte_product(
    layer: WeightProduct, data: Quantised, graph: Graph, machine: Machine
) -> Replacement | None:
    weights = Quantised.of(layer.weights) if layer.data.dtype in (FLOAT32, INT32) else None
    if not weights or any(value.type.size != 1 for value in data.parameters):
        return None
    if not (data.is_zero_a_code and weights.is_zero_a_code):
        return None
    # A model of integers alone must run on a chip without a floating-point unit.
    has_floats = any(x.dtype.kind == "f" for other in graph.nodes for x in other.outputs)
    whole = _ByteProduct(layer, data, weights, np.dtype(machine.byte_type), has_floats)
    is_per_output = all(map(whole.is_per_output, weights.parameters))
    return whole.result if is_per_output and 1 < whole.terms < MOST_TERMS[INT32] else None


def match_second_offset(node: Node, graph: Graph) -> Replacement | None:
    """A bias joins the part of a sum that is known in advance."""
    if node.primitive != Elementwise("add") or node.outputs[0].dtype != INT32:
        return None
    inner, bias = node.inputs
    if inner.primitive != Elementwise("add") or not is_private(inner, graph):
        return None
    total, offset = inner.node.inputs
    if not (isinstance(total.primitive, WideningContract) and offset.node.is_static):
        return None
    return (lambda new: new(total) + (new(offset) + new(bias))) if bias.node.is_static else None


class _ByteProduct:
    def __init__(
        self,
        layer: WeightProduct,
        data: Quantised,
        weights: Quantised,
        byte: DType,
        has_floats: bool,
    ) -> None:
        self.has_floats = has_floats
        self.layer, self.data, self.weights, self.byte = layer, data, weights, byte
        self.terms = cast(int, product(layer.extents[label] for label in layer.summed))

    def is_per_output(self, parameter: Value) -> bool:
        """Whether one of the weights' zero point and scale stays the same along each sum."""
        pattern: Pattern | None = Pattern.dense(parameter.shape).broadcast(self.weights.codes.shape)
        for step in self.weights.steps:
            pattern = pattern and (step.view(pattern) if isinstance(step, View) else None)
        return pattern is not None and all(
            dim == 1 or stride == 0
            for label, dim, stride in zip(
                self.layer.weight_labels, pattern.dims, pattern.strides, strict=True
            )
            if label in self.layer.summed
        )

    def result(self, new: Counterpart) -> Traced:
        layer = self.layer
        # Without outputs that share their data, as in a depthwise filter, no lane takes a quad.
        shares_data = any(
            layer.varies(layer.weights, label) and not layer.varies(layer.data, label)
            for label in layer.result_labels
        )
        is_float = (
            layer.data.dtype == FLOAT32 and not shares_data and self.terms <= MOST_TERMS[FLOAT32]
        )
        byte = self.byte if shares_data else self.data.codes.dtype
        total = self.float_total(new) if is_float else self.integer_total(new, byte)
        total = total.astype(layer.data.dtype)
        scales = [self.per_output(new(self.weights.scale))] if self.weights.scale else []
        scales += [new(self.data.scale).reshape(())] if self.data.scale else []
        return total * (scales[0] * scales[1] if scales[1:] else scales[0]) if scales else total

    def float_total(self, new: Counterpart) -> Traced:
        data, zero = self.codes(self.data, new, self.data.codes.dtype)
        weights, weight_zero = self.codes(self.weights, new, self.weights.codes.dtype)
        centred = (weights.astype(INT32) - self.spread(weight_zero)).astype(FLOAT32)
        offset = -zero.reshape(()).astype(FLOAT32) * self.sums(centred, self.layer.weight_labels)
        return self.product(data, centred, FLOAT32) + offset

    def integer_total(self, new: Counterpart, byte: DType) -> Traced:
        data, zero = self.codes(self.data, new, byte)
        weights, weight_zero = self.codes(self.weights, new, np.dtype(np.int8))
        zero = zero.reshape(())
        offset = -zero * self.sums(weights.astype(INT32), self.layer.weight_labels)
        total = self.product(data, weights, INT32) + offset
        known = None if weight_zero.value.node.depends else known_value(weight_zero.value)
        if known is not None and not known.any():
            return total
        # These sums stay below 2**24, and floats can be summed across a vector.
        wide = data.astype(FLOAT32 if self.has_floats else INT32)
        sums = self.sums(wide, self.layer.data_labels).astype(INT32)
        return total - self.per_output(weight_zero) * (sums - zero * self.terms)

    def codes(self, side: Quantised, new: Counterpart, dtype: DType) -> tuple[Traced, Traced]:
        """The operand in bytes of `dtype`, and the zero point that goes with those."""
        codes, shift = new(side.codes), np.iinfo(dtype).min - np.iinfo(side.codes.dtype).min
        zero = (new(side.zero).astype(INT32) if side.zero else constant(0, INT32)) + shift
        if shift:
            codes = (codes.astype(INT32) + shift).astype(dtype)
        for step in side.steps:
            is_filled = isinstance(step, Pad) and step.mode == "constant"
            codes = _padded(codes, cast(Pad, step), zero) if is_filled else apply(step, codes)
        return codes, zero

    def product(self, data: Traced, weights: Traced, dtype: DType) -> Traced:
        labels = (self.layer.data_labels, self.layer.weight_labels, self.layer.result_labels)
        return apply(WideningContract(*labels, dtype), data, weights)

    def sums(self, operand: Traced, labels: tuple[int, ...]) -> Traced:
        axes = [axis for axis, label in enumerate(labels) if label in self.layer.summed]
        total = reduce("add", operand, axes, keepdims=True).astype(operand.dtype)
        return Labelled(total, labels).arranged(self.layer.result_labels)

    def spread(self, parameter: Traced) -> Traced:
        """A zero point or scale of the weights, for each weight."""
        if parameter.size == 1:
            return parameter.reshape(()).broadcast_to(self.layer.weights.shape)
        parameter = parameter.broadcast_to(self.weights.codes.shape)
        for step in self.weights.steps:
            parameter = apply(step, parameter)
        return parameter

    def per_output(self, parameter: Traced) -> Traced:
        parameter, labels = self.spread(parameter), self.layer.weight_labels
        for axis, label in enumerate(labels):
            parameter = parameter.narrow(axis, 0, 1) if label in self.layer.summed else parameter
        return Labelled(parameter, labels).arranged(self.layer.result_labels)


def _padded(codes: Traced, pad: Pad, zero: Traced) -> Traced:
    fill = zero.reshape(()).astype(codes.dtype)
    if not fill.value.node.depends and (known := known_value(fill.value)) is not None:
        return apply(replace(pad, value=known.item()), codes)
    before, after = (
        fill.broadcast_to(with_dim(codes.shape, pad.axis, x)) for x in (pad.before, pad.after)
    )
    return concatenate([before, codes, after], pad.axis)
