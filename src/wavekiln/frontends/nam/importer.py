"""A `.nam` file as an offline graph: silence, then the sound, through the layers."""

import numbers
from pathlib import Path

import numpy as np

from wavekiln.errors import InputError
from wavekiln.frontends.documents.fields import Field
from wavekiln.frontends.documents.reading import read_document
from wavekiln.frontends.nam.envelope import EnvelopeReader
from wavekiln.frontends.nam.parts import FRAMES, Model, last_frames
from wavekiln.ir import Graph, Input, Network, Trace, origin
from wavekiln.ir.interface import TIME
from wavekiln.operators.shapes import pad_axis
from wavekiln.operators.traced import Traced, apply


def import_nam(source: Path | Field, size: float = 1.0) -> Network:
    """Sound is [time] for one channel, else [time, channels]. `size` slims what is slimmable."""
    if not isinstance(size, numbers.Real) or not 0 <= size <= 1:
        raise InputError(f"size must be between 0 and 1, not {size!r}")
    reader = EnvelopeReader()
    model = reader.read(source if isinstance(source, Field) else read_document(source), size)
    channels = model.ports.inputs
    with Trace() as trace:
        shape = (TIME.dim,) if channels == 1 else (TIME.dim, channels)
        sound = apply(Input(np.dtype(np.float32), shape))
        result = _play(model, sound)
    graph = Graph((sound.value,), (result.value,), tuple(trace.effects))
    return Network(graph, ("input",), ("output",), reader.sample_rate, time_axis=0)


def _play(model: Model, sound: Traced) -> Traced:
    ports, frames = model.ports, sound.shape[0]
    with origin("prewarm"):
        x = sound if ports.inputs == 1 else sound.transpose()
        # Only Linear looks back further than it prewarms, and its history starts as silence.
        silence = max(ports.prewarm, ports.lookback)
        x = pad_axis(x.reshape((1, ports.inputs, frames)), FRAMES, silence, 0)
    y = model(x)
    with origin("output"):
        y = last_frames(y, frames)
        if ports.outputs == 1:
            return y.reshape((frames,))
        return y.reshape((ports.outputs, frames)).transpose()
