"""The JSON of Automated-GuitarAmpModelling, which GuitarML's Proteus and NeuralPi play.

`model_data` describes a PyTorch module, and `state_dict` holds its tensors as nested lists.
"""

import reprlib
from collections.abc import Mapping

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.frontends.documents import limits
from wavekiln.frontends.documents.fields import Field
from wavekiln.frontends.documents.knobs import Knobs
from wavekiln.ir import Array, Graph, Input, Network, Trace, origin
from wavekiln.ir.interface import TIME
from wavekiln.operators import recurrent
from wavekiln.operators.products import linear
from wavekiln.operators.shapes import full, pad_axis
from wavekiln.operators.traced import Traced, apply, parameter

PLAYERS_RATE = 44_100.0  # The trainer states none, and both players run its files at this one.
# Trained models start from zeros with a click that can pass full scale, so they first settle.
SETTLING_FRAMES = 8192
GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def import_guitarml(document: Field, values: Mapping[str, Array]) -> Network:
    """With one output, the inputs after the first are knobs. `values` fixes some of them."""
    about, tensors = document["model_data"], _StateDict(document["state_dict"])
    is_simple = about["model"].otherwise("SimpleRNN").choice(["SimpleRNN", "RecNet"]) == "SimpleRNN"
    blocks = [about] if is_simple else _numbered(document["blocks"])
    inputs = blocks[0]["input_size"].otherwise(1).width()
    outputs = blocks[-1]["output_size"].otherwise(1).width()
    channels = 1 if outputs == 1 else inputs
    with Trace() as trace:
        shape = (TIME.dim,) if channels == 1 else (TIME.dim, channels)
        sound = apply(Input(np.dtype(np.float32), shape))
        knobs = Knobs("input_size gives", inputs - channels, values)
        with origin("prewarm"):
            y = x = knobs.beside(
                pad_axis(sound.reshape((TIME.dim, channels)), 0, SETTLING_FRAMES, 0)
            )
        if is_simple:
            y = _block(x, about, about["unit_type"], about["bias_fl"].otherwise(True), tensors, "")
        else:
            for number, block in enumerate(blocks, 1):
                has_bias, prefix = block["lin_bias"].otherwise(False), f"layers.block_{number}."
                y = _block(y, block, block["block_type"], has_bias, tensors, prefix)
            y = _with_skip(about["skip"].otherwise(0), y, x)
        y = y.narrow(0, SETTLING_FRAMES, TIME.dim)
        y = y.reshape((TIME.dim,)) if outputs == 1 else y
    tensors.finish()
    arguments = tuple(x.value for x in (sound, *knobs.inputs.values()))
    graph = Graph(arguments, (y.value,), tuple(trace.effects))
    stated = (x["sample_rate"] for x in (about, document))
    rate = next((x.sample_rate() for x in stated if x.is_given), None)
    return Network(graph, ("input", *knobs.inputs), ("output",), rate, time_axis=0)


class _StateDict:
    def __init__(self, field: Field) -> None:
        if not isinstance(field.value, dict):
            raise field.mismatch("an object that holds the weights")
        self._field, self._unused = field, set(field.value)

    def take(self, key: str, *shape: int) -> Traced:
        self._unused.discard(key)
        return parameter(self._field[key].array(*shape))

    def finish(self) -> None:
        if self._unused:
            key = reprlib.repr(min(self._unused))
            raise ModelError(f"state_dict holds {key}, for which model_data describes no layer")


def _numbered(blocks: Field) -> list[Field]:
    if not isinstance(blocks.value, dict) or not blocks.value:
        raise blocks.mismatch("an object with at least one block")
    limits.check_limit(f"{blocks.path} has", len(blocks.value), "entries", limits.MODELS)
    return [blocks[str(number)] for number in range(len(blocks.value))]


def _block(
    x: Traced, sizes: Field, unit: Field, has_bias: Field, tensors: _StateDict, prefix: str
) -> Traced:
    """Recurrent layers, a dense layer and the skip connection, on [time, channels]."""
    inputs = x.shape[1]
    assert isinstance(inputs, int)
    sizes["input_size"].otherwise(1).expect_width(inputs, "the width of what enters the block")
    kind, hidden = unit.otherwise("LSTM").choice(GATES), sizes["hidden_size"].width()
    rows, y = GATES[kind] * hidden, x[:, None]
    for layer in range(sizes["num_layers"].otherwise(1).integer(limits.LAYERS)):
        shapes = {
            "weight_ih": (rows, hidden if layer else inputs),
            "weight_hh": (rows, hidden),
            "bias_ih": (rows,),
            "bias_hh": (rows,),
        }
        with origin(f"{prefix}rec layer {layer}"):
            weights = [tensors.take(f"{prefix}rec.{n}_l{layer}", *s) for n, s in shapes.items()]
            y = _recurrent_layer(kind, y, *weights)
    outputs = sizes["output_size"].otherwise(1).width()
    with origin(f"{prefix}lin"):
        weight = tensors.take(f"{prefix}lin.weight", outputs, hidden)
        bias = tensors.take(f"{prefix}lin.bias", outputs) if _count(has_bias, 1) else None
        return _with_skip(sizes["skip"].otherwise(1), linear(y[:, 0], weight, bias), x)


def _recurrent_layer(
    kind: str, x: Traced, weight: Traced, recurrence: Traced, bias: Traced, recurrent_bias: Traced
) -> Traced:
    zeros = full((1, recurrence.shape[1]), np.float32(0))
    if kind == "GRU":
        return recurrent.gru(x, weight, recurrence, bias, recurrent_bias, zeros)[0]
    if kind == "LSTM":
        return recurrent.lstm(x, weight, recurrence, bias + recurrent_bias, zeros, zeros)[0]
    return recurrent.rnn(x, weight, recurrence, bias + recurrent_bias, zeros)[0]


def _with_skip(field: Field, wet: Traced, dry: Traced) -> Traced:
    """`field` says how many of the first inputs are added to the outputs."""
    skipped = dry[:, : _count(field, limits.WIDTH)]
    if skipped.shape[1] not in (0, 1, wet.shape[1]):
        raise field.mismatch("0, 1 or the number of outputs")
    return wet + skipped if skipped.shape[1] else wet


def _count(field: Field, limit: int) -> int:
    """Python takes true for 1 and 1 for true, so the trainer's settings may hold either."""
    return int(field.value) if isinstance(field.value, bool) else field.integer(limit, least=0)
