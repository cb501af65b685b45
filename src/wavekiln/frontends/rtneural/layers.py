"""RTNeural's layers. Signals are [time, channels], and weights are in Keras's layout."""

from collections.abc import Callable, Sequence

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.frontends.documents import limits
from wavekiln.frontends.documents.fields import Field
from wavekiln.ir import Array, origin
from wavekiln.operators import recurrent
from wavekiln.operators.activations import elu, leaky_relu, relu
from wavekiln.operators.arithmetic import sigmoid, sqrt, tanh
from wavekiln.operators.convolution import conv
from wavekiln.operators.normalization import softmax
from wavekiln.operators.products import linear
from wavekiln.operators.shapes import full, pad_axis
from wavekiln.operators.traced import Traced, parameter

ACTIVATIONS: dict[str, Callable[[Traced], Traced]] = {
    "tanh": tanh,
    "relu": relu,
    "sigmoid": sigmoid,
    "softmax": softmax,
    "elu": elu,
    "linear": lambda x: x,
}
MOST_AXES = 3  # batch, time and channels


def width_of(shape: Field) -> int:
    return shape.entries(MOST_AXES)[-1].width()


class LayerChain:
    """Applies the layers of one model, whose convolutions share the limits on history."""

    def __init__(self) -> None:
        self.lookback = self.history = 0
        self.kinds: dict[str, Callable[[Field, Traced, int], Traced]] = {
            "dense": _dense,
            "time-distributed-dense": _dense,
            "conv1d": self._conv1d,
            "gru": _gru,
            "lstm": _lstm,
            "activation": lambda layer, x, inputs: _activated(layer, x),
            "prelu": _prelu,
            "batchnorm": _batch_norm,
        }

    def apply(self, layers: Sequence[Field], x: Traced) -> Traced:
        for index, layer in enumerate(layers):
            if _is_idle(layer, _channels(x)):
                continue
            kind = layer["type"].choice(self.kinds)
            with origin(f"layer {index} {kind}"):
                x = self.kinds[kind](layer, x, _channels(x))
            if width_of(layer["shape"]) != _channels(x):
                raise layer["shape"].mismatch(f"a list that ends in {_channels(x)}, as its input")
        return x

    def _conv1d(self, layer: Field, x: Traced, inputs: int) -> Traced:
        outputs, groups = width_of(layer["shape"]), layer["groups"].otherwise(1).width()
        taps, dilation = (layer[key].entries(1)[0].frames() for key in ("kernel_size", "dilation"))
        if inputs % groups or outputs % groups:
            raise layer["groups"].mismatch(f"a divisor of {inputs} inputs and {outputs} outputs")
        lookback = (taps - 1) * dilation
        self.lookback += lookback
        self.history += lookback * inputs
        limits.check_history(f"the layers up to {layer.path} need", self.lookback, self.history)
        weight, bias = _weights(layer, [(taps, inputs // groups, outputs)], (outputs,))
        padded = pad_axis(x.transpose()[None], 2, lookback, 0)
        y = conv(padded, _stored(weight.T), _stored(bias), dilations=[dilation], groups=groups)
        return _activated(layer, y[0].transpose())


def _is_idle(layer: Field, channels: int) -> bool:
    """RTNeural's exporter writes dropout and the like as "unknown", and its loader skips them."""
    return (
        layer["type"].value in ("unknown", "dropout")
        and not layer["weights"].value
        and layer["activation"].value in (None, "", "linear")
        and width_of(layer["shape"]) == channels
    )


def _dense(layer: Field, x: Traced, inputs: int) -> Traced:
    outputs = width_of(layer["shape"])
    weight, bias = _weights(layer, [(inputs, outputs)], (outputs,))
    return _activated(layer, linear(x, _stored(weight.T), _stored(bias)))


def _gru(layer: Field, x: Traced, inputs: int) -> Traced:
    units = _recurrent_units(layer)
    gates = 3 * units
    weight, recurrence, biases = _weights(layer, [(inputs, gates), (units, gates)], (2, gates))
    y, _ = recurrent.gru(
        x[:, None],
        _stored(weight.T),
        _stored(recurrence.T),
        _stored(biases[0]),
        _stored(biases[1]),
        full((1, units), np.float32(0)),
        order="zrn",
    )
    return y[:, 0]


def _lstm(layer: Field, x: Traced, inputs: int) -> Traced:
    units = _recurrent_units(layer)
    gates = 4 * units
    weight, recurrence, bias = _weights(layer, [(inputs, gates), (units, gates)], (gates,))
    zeros = full((1, units), np.float32(0))
    y, _, _ = recurrent.lstm(
        x[:, None], _stored(weight.T), _stored(recurrence.T), _stored(bias), zeros, zeros
    )
    return y[:, 0]


def _recurrent_units(layer: Field) -> int:
    """The activation of a recurrent layer is the one inside its cell."""
    if layer["activation"].value not in (None, "", "tanh"):
        layer["activation"].choice(["tanh"])
    return width_of(layer["shape"])


def _prelu(layer: Field, x: Traced, inputs: int) -> Traced:
    slopes = layer["weights"].entries(1)[0]
    is_shared = len(slopes.entries(1)[0].entries(limits.WIDTH)) == 1
    return leaky_relu(x, _stored(slopes.array(1, 1 if is_shared else inputs)))


def _batch_norm(layer: Field, x: Traced, inputs: int) -> Traced:
    arrays = [entry.array(inputs) for entry in layer["weights"].entries(4)]
    if len(arrays) not in (2, 4):
        raise ModelError(f"{layer['weights'].path} must hold 2 or 4 arrays, not {len(arrays)}")
    epsilon = np.array([layer["epsilon"].number()], np.float32)
    if np.any(arrays[-1] <= -epsilon):
        raise ModelError(f"{layer.path} has a variance that is not positive")
    *affine, mean, variance = map(_stored, arrays)
    y = (x - mean) * (1 / sqrt(variance + _stored(epsilon)))
    return y * affine[0] + affine[1] if affine else y


def _activated(layer: Field, x: Traced) -> Traced:
    field = layer["activation"]
    return x if field.value in (None, "") else ACTIVATIONS[field.choice(ACTIVATIONS)](x)


def _weights(layer: Field, shapes: list[tuple[int, ...]], bias: tuple[int, ...]) -> list[Array]:
    """The last array is the bias. Without one in the file it is zero."""
    field, shapes = layer["weights"], [*shapes, bias]
    entries = field.entries(limits.LAYERS)
    if len(entries) not in (len(shapes) - 1, len(shapes)):
        raise ModelError(f"{field.path} must hold {len(shapes)} arrays, not {len(entries)}")
    arrays = [entry.array(*shape) for entry, shape in zip(entries, shapes, strict=False)]
    return [*arrays, np.zeros(bias, np.float32)][: len(shapes)]


def _stored(array: Array) -> Traced:
    return parameter(np.ascontiguousarray(array))


def _channels(x: Traced) -> int:
    channels = x.shape[1]
    assert isinstance(channels, int)
    return channels
