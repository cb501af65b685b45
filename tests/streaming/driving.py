"""Feeds streams in pieces, and gives the offline results to hold them against."""

from itertools import pairwise

import numpy as np

from wavekiln.compiler.options import checked_options
from wavekiln.compiler.sources import import_network
from wavekiln.errors import InputError
from wavekiln.primitives import Window
from wavekiln.primitives.reference import run_reference, trace_reference


def offline(source, **options):
    """The reference for whole signals, as a function of feeds."""
    network = import_network(source, checked_options(**options))

    def run(feeds, needs_windows=False):
        """With `needs_windows`, a signal shorter than a window is refused, as in PyTorch."""
        arguments = [feeds[name] for name in network.input_names]
        for value, array in trace_reference(network.graph, arguments) if needs_windows else ():
            if isinstance(value.primitive, Window) and not array.size:
                raise InputError("no window fits")
        return dict(zip(network.output_names, run_reference(network.graph, arguments), strict=True))

    return run


def poisoned_stream(model):
    """A stream whose memory held only NaN before `init`."""
    stream = model.stream()
    instance = stream._instance
    instance._memory[-model.report.instance_bytes :] = 0xFF
    engine = instance._engine
    assert instance.function("init")(engine.weights, engine.quick_elements, None) == 0
    return stream


def splits(rng, length, longest):
    """Consecutive ranges that cover `length`, empty ones included."""
    edges = [0, 0]
    while edges[-1] < length:
        edges.append(min(length, edges[-1] + int(rng.integers(longest + 1))))
    return list(pairwise(edges))


def joined(model, pieces):
    return {
        name: np.concatenate([piece[name] for piece in pieces], info.time_axis)
        for name, info in model.outputs.items()
    }


def streamed(model, feeds, longest=9, stream=None):
    """Pushes uneven pieces, flushes, and joins what comes out."""
    stream = stream or poisoned_stream(model)
    axes = {name: model.inputs[name].time_axis for name in feeds}
    (length,) = {feeds[name].shape[axis] for name, axis in axes.items() if axis is not None}
    pieces = [
        stream.push({
            name: feeds[name] if axis is None else feeds[name].take(range(start, end), axis)
            for name, axis in axes.items()
        })
        for start, end in splits(np.random.default_rng(length), length, longest)
    ]  # fmt: skip
    return joined(model, [*pieces, stream.flush()])


def assert_close(got, want, message=""):
    assert (got.shape, got.dtype) == (want.shape, want.dtype), message
    assert np.isfinite(want).all(), message
    peak = np.abs(want).max(initial=1)
    np.testing.assert_allclose(got, want, rtol=0, atol=2e-5 * peak, err_msg=message)


def assert_all_close(got, want):
    assert list(got) == list(want)
    for name in want:
        assert_close(got[name], want[name], name)
