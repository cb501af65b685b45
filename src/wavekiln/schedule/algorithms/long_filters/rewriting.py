"""Finds the convolutions that partitions make faster, and replaces them."""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np

from wavekiln.ir import Graph, Node, Value
from wavekiln.ir.interface import POSITION
from wavekiln.operators.traced import Traced, apply
from wavekiln.primitives import History, Window
from wavekiln.schedule.algorithms.long_filters.convolving import (
    Filtering,
    States,
    convolve_offline,
    convolve_stream,
)
from wavekiln.schedule.algorithms.long_filters.plans import Workload, cheapest_plan
from wavekiln.schedule.algorithms.matching import (
    Counterpart,
    Labelled,
    Replacement,
    WeightProduct,
    replace_matches,
)
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import largest, typical
from wavekiln.schedule.settings import Settings

# Spectra add twice the room of their taps, and a stream keeps as many again.
LEAST_GAIN, LEAST_GAIN_IF_TIGHT = 1.5, 4
# Variants for different targets plan for one machine, so that they share their spectra.
COMMON_MACHINE = Machine(lanes=8, registers=16)


def partition_long_filters(graph: Graph, machine: Machine, settings: Settings) -> Graph:
    """A stream's new states come after its other inputs and outputs."""
    is_tight = settings.is_small or machine.has_little_memory
    machine = COMMON_MACHINE if settings.shares_weights else machine
    states, gain = States(), LEAST_GAIN_IF_TIGHT if is_tight else LEAST_GAIN
    result = replace_matches(graph, partial(_match, machine=machine, gain=gain, states=states))
    if not states.old:
        return result
    old, new = (tuple(x.value for x in side) for side in (states.old, states.new))
    return Graph(result.inputs + old, result.outputs + new, result.effects)


def _match(
    node: Node, graph: Graph, machine: Machine, gain: float, states: States
) -> Replacement | None:
    layer = WeightProduct.of(node)
    if not layer or layer.data.dtype != np.float32 or not (found := layer.windows()):
        return None
    source, shape, slides = found
    slide = max(slides, key=lambda x: x.window.taps)
    window, place, tap = slide.window, slide.place, slide.tap
    is_filter = tap in layer.summed and window.step == window.dilation == 1
    if not is_filter or place not in layer.result_labels or layer.varies(layer.weights, place):
        return None
    history = _history(source, window.axis - len(shape) + source.rank)
    if (
        history
        and history.padding
        and (history.padding.mode, history.padding.value) != ("constant", 0)
    ):
        return None  # Such padding changes frames that have been transformed already.
    channels, filters, results = (
        [label for label in labels if label not in (place, tap)]
        for labels in (layer.data_labels, layer.weight_labels, layer.result_labels)
    )

    def count(labels: Iterable[int]) -> int:
        return math.prod(max(typical(layer.extents[label]), 1) for label in labels)

    work = Workload(
        taps=window.taps,
        inputs=count(label for label in channels if layer.varies(layer.data, label)),
        outputs=count(results),
        filters=count(label for label in filters if layer.varies(layer.weights, label)),
        uses=count({*channels, *filters}),
        frames=_usual_frames(window),
        is_stream=history is not None,
    )
    if not (plan := cheapest_plan(work, machine, gain)):
        return None

    def convolved(new: Counterpart) -> Traced:
        signal = Labelled(new(source).reshape(shape), layer.data_labels[: len(shape)])
        for other in (x for x in slides if x is not slide):
            signal = Labelled(apply(other.window, signal.tensor), (*signal.labels, other.tap))
        job = Filtering(
            signal.arranged([*channels, place]),
            Labelled(new(layer.weights), layer.weight_labels).arranged([*filters, tap]),
            window.count,
            channels,
            filters,
            results,
            tuple(layer.extents[label] for label in results),
        )
        if history:
            result = convolve_stream(job, plan, POSITION.dim * history.rate, states)
        else:
            result = convolve_offline(job, plan)
        return Labelled(result, (*results, place)).arranged(layer.result_labels)

    return convolved


def _history(source: Value, axis: int) -> History | None:
    """The history of a stream, if the window slides along its time."""
    history = source.primitive
    return history if isinstance(history, History) and history.axis == axis else None


def _usual_frames(window: Window) -> int:
    """An open signal that meets a long filter is taken to be longer still."""
    most = largest(window.count)
    return max(typical(window.count), 4 * window.taps) if most is None else max(most, 1)
