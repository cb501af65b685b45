"""Convolutions with fewer multiplications, by Winograd's minimal filtering.

Along one axis, `outputs` results of a filter with `taps` taps take `outputs + taps - 1` products:
both are transformed to values at that many points, multiplied there, and transformed back.
Each transform is a contraction with a small matrix, so it needs no kernel of its own.

In F(2,3), which makes two outputs from three taps, each output is computed from its own window
alone. In larger tiles the other inputs only cancel, so their rounding errors and NaN stay behind.
"""

import functools
import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wavekiln.ir import Array, Graph, Node
from wavekiln.operators.shapes import concatenate, pad_axis
from wavekiln.operators.traced import Traced, apply, constant
from wavekiln.primitives import Window
from wavekiln.primitives.packing import PreciseContract
from wavekiln.schedule.algorithms.matching import (
    Counterpart,
    Labelled,
    Replacement,
    Slide,
    WeightProduct,
)
from wavekiln.schedule.algorithms.range_guard import RangeGuard
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import typical
from wavekiln.symbolic import Dim, ceil_divide

# The last point is always infinity. Rounding errors grow with the points and multiply over axes.
POINTS = (0, 1, -1, 0.5, -2, 2, -0.5)
MOST_POINTS = {1: 8, 2: 6}  # The key is the number of transformed axes.
WORTHWHILE = 0.8
MOST_WEIGHTS_AT_ONCE = 1 << 24
WHOLE_TILES = 48  # Common register tiles divide so many filters.

# F(2,3) takes data d to d0 - d2, d1 + d2, d2 - d1 and d3 - d1. Output i sums products i to i + 2.
PAIR_SIGNS = ((-1, 1), (-1, -1))
PAIR_TO_WEIGHTS = ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1))
PAIR_TO_OUTPUTS = ((1, 1, 1), (1, -1, 1))


@dataclass(frozen=True)
class _Axis(Slide):
    outputs: int = 1  # A tile has so many; 1 leaves the axis as it is.

    @property
    def points(self) -> int:
        return self.outputs + self.window.taps - 1

    @property
    def is_pair(self) -> bool:
        """Whether the tile is F(2,3)."""
        return (self.outputs, self.window.taps) == (2, 3)

    @property
    def tiles(self) -> Dim:
        """Counts the tiles in each of the `dilation` interleaved signals."""
        return ceil_divide(self.window.count, self.outputs * self.window.dilation)

    @property
    def covered(self) -> Dim:
        return self.tiles * self.outputs * self.window.dilation

    @property
    def covering(self) -> Window:
        """The window of a direct sum that fills whole tiles."""
        return replace(self.window, count=self.covered) if self.outputs > 1 else self.window


def match_convolution(
    node: Node, graph: Graph, machine: Machine, is_fast: bool
) -> Replacement | None:
    layer = WeightProduct.of(node)
    if not layer or layer.data.dtype != np.float32 or not (found := layer.windows()):
        return None
    signal, shape, slides = found
    axes = [_Axis(x.window, x.place, x.tap) for x in slides]
    choices = itertools.product(*(_tile_sizes(layer, axis, is_fast) for axis in axes))
    best = min(filter(_is_accurate, choices), key=lambda x: _cost(layer, x, machine))
    if _cost(layer, best, machine) >= WORTHWHILE * _cost(layer, axes, machine):
        return None
    return lambda new: _convolved(layer, new(signal).reshape(shape), best, new, is_fast)


def _tile_sizes(layer: WeightProduct, axis: _Axis, is_fast: bool) -> list[_Axis]:
    is_filter = axis.tap in layer.summed and axis.window.taps > 1 and axis.window.step == 1
    is_shared = axis.place in layer.result_labels and axis.place not in layer.weight_labels
    most = MOST_POINTS[1] - axis.window.taps + 1 if is_filter and is_shared else 1
    larger = (replace(axis, outputs=outputs) for outputs in range(2, most + 1))
    return [axis, *(tile for tile in larger if is_fast or tile.is_pair)]


def _is_accurate(axes: Sequence[_Axis]) -> bool:
    points = [axis.points for axis in axes if axis.outputs > 1]
    return max(points, default=0) <= MOST_POINTS.get(len(points), 0)


def _cost(layer: WeightProduct, axes: Sequence[_Axis], machine: Machine) -> float:
    """Estimates the layer's cost in multiply-adds."""
    sizes = {label: max(typical(dim), 1) for label, dim in layer.extents.items()}
    taps = math.prod(axis.window.taps for axis in axes)
    inputs: float = math.prod(sizes[label] for label in layer.data_labels) / taps
    outputs: float = math.prod(sizes[label] for label in layer.result_labels)
    products: float = math.prod(sizes.values())
    weights: float = typical(layer.weights.type.size)
    transformed = [axis for axis in axes if axis.outputs > 1]
    for axis in transformed:
        waste = max(typical(axis.covered), 1) / sizes[axis.place]
        inputs, outputs, products = inputs * waste, outputs * waste, products * waste
    moving = 2 * machine.round_trip_cost * outputs * bool(transformed)
    for axis in transformed:
        growth = axis.points / axis.outputs
        terms = 2 if axis.is_pair else axis.points
        moving += (inputs * growth + outputs) * (terms + machine.round_trip_cost)
        inputs, outputs = inputs * growth, outputs * growth
        products *= growth / axis.window.taps
        weights *= axis.points / axis.window.taps
    return products + moving + machine.weight_fetch_cost * machine.lanes * weights


def _convolved(
    layer: WeightProduct, signal: Traced, axes: Sequence[_Axis], new: Counterpart, is_fast: bool
) -> Traced:
    transformed = [axis for axis in axes if axis.outputs > 1]
    for axis in transformed:
        needed = axis.covered + axis.window.span - 1
        signal = pad_axis(signal, axis.window.axis, 0, needed - signal.shape[axis.window.axis])
    data = Labelled(signal, layer.data_labels[: signal.ndim])
    guard = None if is_fast else RangeGuard.of(signal)
    to_points: dict[int, Array] = {}  # The key is the label of the taps.
    labels: list[Hashable] = list(layer.result_labels)
    for axis in transformed:
        window, point, phase = axis.window, ("point", axis.tap), ("phase", axis.tap)
        length = axis.tiles * axis.outputs + window.taps - 1
        data = data.split(axis.place, [(axis.place, length), (phase, window.dilation)])
        data = _windowed(data, axis, Window(0, axis.tiles, axis.points, axis.outputs))
        if axis.is_pair:
            scale = guard.scale if guard and not to_points else None
            data = _pair_points(data, axis.tap, point, scale)
            to_weights = np.array(PAIR_TO_WEIGHTS)
        else:
            to_data, to_weights, _ = _matrices(axis.outputs, window.taps)
            data = _transformed(data, axis.tap, point, to_data)
        to_points[axis.tap] = to_weights
        labels.insert(labels.index(axis.place) + 1, phase)
        labels.insert(0, point)
    for axis in axes:
        data = _windowed(data, axis, axis.window) if axis.outputs == 1 else data
    result = _products(data, new(layer.weights), layer, to_points, labels)
    shape = [layer.extents[label] for label in layer.result_labels]
    for axis in reversed(transformed):
        outermost, output = labels.pop(0), ("output", axis.tap)
        labels.insert(labels.index(axis.place) + 1, output)
        if axis.is_pair:
            neighbours = apply(Window(0, 2, 3), result.tensor)
            result = Labelled(neighbours, (output, *result.labels[1:], outermost))
            back = constant(PAIR_TO_OUTPUTS, np.float32)
        else:
            back = constant(_matrices(axis.outputs, axis.window.taps)[2], np.float32)
        result = result.times(Labelled(back, (output, outermost)), labels)
        shape[layer.result_labels.index(axis.place)] = axis.covered
    tensor = result.tensor
    if guard:
        windows = [axis.covering for axis in axes]
        tensor = guard.repaired(tensor, layer, new(layer.weights), windows, transformed[-1].tap)
    tensor = tensor.reshape(shape)
    for axis in transformed:
        tensor = tensor.narrow(layer.result_labels.index(axis.place), 0, axis.window.count)
    return tensor


def _products(
    data: Labelled,
    weights: Traced,
    layer: WeightProduct,
    to_points: Mapping[int, Array],
    labels: Sequence[Hashable],
) -> Labelled:
    """A huge layer goes in parts, as compiling holds two copies of each transformed tensor."""
    filters = [x for x in layer.weight_labels if x in labels and not layer.varies(layer.data, x)]
    label = max(filters, key=lambda x: typical(layer.extents[x]), default=None)
    if label is None or typical(weights.size) <= MOST_WEIGHTS_AT_ONCE:
        return data.times(_transformed_weights(weights, layer, to_points), labels)
    axis, count = layer.weight_labels.index(label), typical(layer.extents[label])
    wanted = count * MOST_WEIGHTS_AT_ONCE // typical(weights.size)
    step = max(wanted - wanted % WHOLE_TILES, WHOLE_TILES)
    parts = (weights.narrow(axis, at, min(step, count - at)) for at in range(0, count, step))
    results = [data.times(_transformed_weights(x, layer, to_points), labels).tensor for x in parts]
    return Labelled(concatenate(results, labels.index(label)), tuple(labels))


def _windowed(data: Labelled, axis: _Axis, window: Window) -> Labelled:
    windows = apply(replace(window, axis=data.axis(axis.place)), data.tensor)
    return Labelled(windows, (*data.labels, axis.tap))


def _transformed(x: Labelled, tap: int, point: Hashable, matrix: Array) -> Labelled:
    transform = Labelled(constant(matrix, x.tensor.dtype), (point, tap))
    return x.times(transform, [point, *(label for label in x.labels if label != tap)])


def _transformed_weights(
    weights: Traced, layer: WeightProduct, to_points: Mapping[int, Array]
) -> Labelled:
    """Transforms all axes in one step, so that nothing larger than the result is made."""
    matrix = functools.reduce(np.multiply.outer, to_points.values())
    points = {tap: ~tap for tap in to_points}  # These labels are not in use.
    kept = [label for label in layer.weight_labels if label not in points]
    numbers = {label: n for n, label in enumerate([*points.values(), *layer.weight_labels])}
    pairs = [label for tap, point in points.items() for label in (point, tap)]
    sides = (pairs, layer.weight_labels, [*reversed(points.values()), *kept])
    transform = PreciseContract(*(tuple(numbers[label] for label in side) for side in sides))
    tensor = apply(transform, constant(matrix, np.float64), weights)
    return Labelled(tensor, (*(("point", tap) for tap in reversed(points)), *kept))


def _pair_points(x: Labelled, tap: int, point: Hashable, scale: Traced | None) -> Labelled:
    """Transforms by sums alone, since a matrix's zeros would pass on a NaN."""
    others = tuple(label for label in x.labels if label != tap)
    taps = x.arranged((tap, *others))
    rest = taps.shape[1:]
    signs = constant(PAIR_SIGNS, np.float32).reshape((2, 2, *[1] * len(rest)))
    first = taps.reshape((2, 2, *rest))
    if scale is not None:
        first, signs = first * scale, signs * scale
    points = first + signs * taps[2:0:-1, None]
    return Labelled(points.reshape(taps.shape), (point, *others))


def _matrices(outputs: int, taps: int) -> tuple[Array, Array, Array]:
    """These take the data to the points, the taps to the points, and the points to the outputs."""
    points = np.array(POINTS[: outputs + taps - 2])
    others = [np.delete(points, place) for place in range(len(points))]

    def powers(count: int) -> Array:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    def polynomial(roots: Array) -> Array:
        return np.pad(np.poly(roots)[::-1], (0, len(points) - len(roots)))

    scales = [*(np.prod(point - rest) for point, rest in zip(points, others, strict=True)), 1]
    to_data = np.array([polynomial(roots) for roots in (*others, points)])
    return to_data, powers(taps) / np.array(scales)[:, None], powers(outputs).T
