"""An RTNeural file as an offline graph: the sound and the knobs, through a chain of layers."""

from collections.abc import Mapping

import numpy as np

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.documents import limits
from wavekiln.frontends.documents.fields import Field
from wavekiln.frontends.documents.knobs import Knobs
from wavekiln.frontends.rtneural.layers import LayerChain, width_of
from wavekiln.ir import Array, Graph, Input, Network, Trace, origin
from wavekiln.ir.interface import TIME
from wavekiln.operators.shapes import pad_axis
from wavekiln.operators.traced import Traced, apply, parameter

SILENT_DECIBELS, LOUDEST_DECIBELS = -90, 200
# AIDA-X lets a model settle, which spares a loud click. RTNeural itself starts from zeros.
AIDA_KEYS = ("in_skip", "in_gain", "out_gain", "samplerate", "metadata")
AIDA_SILENCE = 2048


def import_rtneural(document: Field, values: Mapping[str, Array]) -> Network:
    """With one output, the inputs after the first are knobs. `values` fixes some of them."""
    layers = document["layers"].entries(limits.LAYERS)
    inputs, outputs = width_of(document["in_shape"]), width_of(layers[-1]["shape"])
    channels = 1 if outputs == 1 else inputs
    silence = AIDA_SILENCE if any(document[key].is_given for key in AIDA_KEYS) else 0
    with Trace() as trace:
        shape = (TIME.dim,) if channels == 1 else (TIME.dim, channels)
        sound = apply(Input(np.dtype(np.float32), shape))
        knobs = Knobs("in_shape gives", inputs - channels, values)
        with origin("input gain"):
            dry = sound.reshape((TIME.dim, channels)) * _gain(document["in_gain"])
        with origin("prewarm"):
            x = knobs.beside(pad_axis(dry, 0, silence, 0))
        y = LayerChain().apply(layers, x)
        with origin("output gain"):
            y = y.narrow(0, silence, TIME.dim)
            y = _with_skip(document["in_skip"], y, dry) * _gain(document["out_gain"])
            y = y.reshape((TIME.dim,)) if outputs == 1 else y
    arguments = tuple(x.value for x in (sound, *knobs.inputs.values()))
    graph = Graph(arguments, (y.value,), tuple(trace.effects))
    return Network(
        graph, ("input", *knobs.inputs), ("output",), _sample_rate(document), time_axis=0
    )


def _weight(number: float) -> Traced:
    """Stored with the weights, so that models which differ only in it share their C."""
    return parameter(np.full((1, 1), number, np.float32))


def _gain(field: Field) -> Traced:
    decibels = field.otherwise(0).number()
    if decibels > LOUDEST_DECIBELS:
        raise field.mismatch(f"at most {LOUDEST_DECIBELS} dB")
    return _weight(10 ** (decibels / 20) if decibels > SILENT_DECIBELS else 0)


def _with_skip(field: Field, wet: Traced, dry: Traced) -> Traced:
    skips = field.otherwise(0).integer(1, least=0)
    if wet.shape == dry.shape:
        return wet + dry * _weight(skips)
    if skips:
        raise UnsupportedError(f"{field.path} needs as many channels out as in")
    return wet


def _sample_rate(document: Field) -> float | None:
    metadata = document["metadata"]
    field = document["samplerate"]
    if isinstance(metadata.value, dict) and metadata["samplerate"].is_given:
        field = metadata["samplerate"]
    if not field.is_given:
        return None
    if isinstance(field.value, str):  # as AIDA-X's trainer writes it
        try:
            field = Field(float(field.value), field.path)
        except ValueError:
            raise field.mismatch("a number of samples per second") from None
    return field.sample_rate()
