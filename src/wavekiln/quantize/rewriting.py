"""Writes a plan into the graph, as QuantizeLinear and DequantizeLinear around its units."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from wavekiln.frontends.onnx.layers import kind_of
from wavekiln.quantize.editing import Draft
from wavekiln.quantize.grids import Grid, Integers, quantized_weights
from wavekiln.quantize.layers import QuantizableLayer
from wavekiln.quantize.planning import Plan, Unit


def rewrite(
    draft: Draft, plan: Plan, grids: Mapping[str, Grid], activations: str, weight_bits: int
) -> onnx.ModelProto:
    """`grids` is for `plan.measured`. Every tensor that remains keeps its name."""
    writer, units = _Writer(draft, grids, activations, weight_bits), plan.units
    replaced = {id(node) for node in (*plan.absorbed, *(unit.node for unit in units))}
    draft.nodes = [node for node in draft.nodes if id(node) not in replaced]
    for unit in units:
        if unit.keeps_grid:
            writer.grids[unit.result] = writer.grids[unit.sources[0]]
    writer.rounded = {unit.result: unit.result for unit in units}
    for unit in units:
        writer.write(unit)
    return draft.finished()


class _Writer:
    def __init__(
        self, draft: Draft, grids: Mapping[str, Grid], activations: str, weight_bits: int
    ) -> None:
        self.draft, self.grids = draft, dict(grids)
        self.dtype, self.weight_bits = np.dtype(activations), weight_bits
        self.rounded: dict[str, str] = {}  # the name of each tensor's dequantised form
        self._stored: dict[object, str] = {}

    def write(self, unit: Unit) -> None:
        node, grid = unit.node, self.grids[unit.result]
        node.input[: len(unit.sources)] = map(self._rounded_source, unit.sources)
        exact = node.output[0] = self.draft.fresh(f"{unit.result}_exact")
        self.draft.nodes.append(node)
        if unit.layer:
            exact = self._write_layer(unit.layer, self.grids[unit.sources[0]])
        if (clamp := unit.clamp) and not grid.lies_within(clamp.low, clamp.high):
            clamp.node.input[0] = exact
            exact = clamp.node.output[0] = self.draft.fresh(f"{unit.result}_clamped")
            self.draft.nodes.append(clamp.node)
        self._round(exact, unit.result, grid)

    def _rounded_source(self, name: str) -> str:
        """A tensor from outside the units stays exact for its other readers."""
        if name not in self.rounded:
            self.rounded[name] = self.draft.fresh(f"{name}_rounded")
            self._round(name, self.rounded[name], self.grids[name])
        return self.rounded[name]

    def _write_layer(self, layer: QuantizableLayer, source: Grid) -> str:
        node, product = layer.node, str(layer.node.output[0])
        weights, bias = quantized_weights(layer, source, self.weight_bits)
        node.input[1:] = [self._dequantized(weights, layer.name, layer.axis)]
        for folded in [x for x in node.attribute if x.name in ("alpha", "beta")]:
            node.attribute.remove(folded)
        if bias is None:
            return product
        term = self._dequantized(bias, f"{layer.name}_bias", 0)
        if kind_of(node) != "MatMul":
            node.input.append(term)
            return product
        return self._add("Add", [product, term], self.draft.fresh(f"{layer.result}_biased"))

    def _dequantized(self, integers: Integers, name: str, axis: int) -> str:
        values, scales = integers.values, integers.scales
        operands = [self._store(f"{name}_quantized", values), self._store(f"{name}_scale", scales)]
        if values.dtype == np.int8:  # optional, but runtimes look for it before they fuse
            operands.append(self._store(f"{name}_zero", np.zeros(len(scales), np.int8)))
        result = self.draft.fresh(f"{name}_dequantized")
        return self._add("DequantizeLinear", operands, result, axis=axis)

    def _round(self, exact: str, result: str, grid: Grid) -> None:
        zero = np.array(grid.zero + np.iinfo(self.dtype).min, self.dtype)
        scale = np.array(grid.scale, np.float32)
        operands = [self._store(f"{result}_scale", scale), self._store(f"{result}_zero", zero)]
        codes = self.draft.fresh(f"{result}_quantized")
        self._add("QuantizeLinear", [exact, *operands], codes)
        self._add("DequantizeLinear", [codes, *operands], result)

    def _store(self, wish: str, array: np.ndarray) -> str:
        """Shared weights stay shared, but no others: ONNX Runtime edits zero points in place."""
        key = (wish, array.shape, array.tobytes())
        if key not in self._stored:
            self._stored[key] = self.draft.store(self.draft.fresh(wish), array)
        return self._stored[key]

    def _add(self, kind: str, inputs: list[str], result: str, **attributes: Any) -> str:
        node = onnx.helper.make_node(kind, inputs, [result], **attributes)
        node.name = self.draft.fresh(f"{result}_{kind}")
        self.draft.nodes.append(node)
        return result
