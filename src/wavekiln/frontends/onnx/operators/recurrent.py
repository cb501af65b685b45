"""RNN, GRU and LSTM."""

from collections.abc import Callable, Iterator, Sequence

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.onnx.operators.shapes import reverse_sequence
from wavekiln.frontends.onnx.registry import MICROSOFT, operator
from wavekiln.operators import activations as functions
from wavekiln.operators import arithmetic, recurrent
from wavekiln.operators.quantization import centered, dynamic_quantize
from wavekiln.operators.recurrent import Activation
from wavekiln.operators.reductions import reduce
from wavekiln.operators.shapes import moveaxis, positions, split, stack
from wavekiln.operators.traced import Traced, constant

# For each direction, whether it runs backwards.
DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}

# Each function, with the defaults of the alpha and beta that it takes.
ACTIVATIONS: dict[str, tuple[Callable[..., Traced], tuple[float, ...]]] = {
    "relu": (functions.relu, ()),
    "tanh": (arithmetic.tanh, ()),
    "sigmoid": (arithmetic.sigmoid, ()),
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1, 0)),
    "leakyrelu": (functions.leaky_relu, (0.01,)),
    "thresholdedrelu": (lambda x, alpha: arithmetic.where(x > alpha, x, 0), (1,)),
    "scaledtanh": (lambda x, alpha, beta: arithmetic.tanh(x * beta) * alpha, (1, 1)),
    "hardsigmoid": (functions.hard_sigmoid, (0.2, 0.5)),
    "elu": (functions.elu, (1,)),
    "softsign": (functions.softsign, ()),
    "softplus": (functions.softplus, ()),
}


@operator("RNN", since=7)
def rnn(
    x: Traced,
    weight: Traced,
    recurrence: Traced,
    bias: Traced | None = None,
    sequence_lens: Traced | None = None,
    initial_h: Traced | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = ("Tanh",),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> tuple[Traced, ...]:
    def layer(side: int, x: Traced, hidden: Traced, *, reverse: bool) -> Sequence[Traced]:
        (activation,) = _of_side(chosen, side, 1)
        return recurrent.rnn(
            x,
            weight[side],
            recurrence[side],
            _summed_bias(bias, side),
            hidden,
            activation=_clipped(activation, clip),
            reverse=reverse,
            lengths=sequence_lens,
        )

    chosen = _activations(activations, activation_alpha, activation_beta)
    return _run(layer, x, recurrence, [initial_h], sequence_lens, direction, hidden_size, layout)


@operator("GRU", since=7)
def gru(
    x: Traced,
    weight: Traced,
    recurrence: Traced,
    bias: Traced | None = None,
    sequence_lens: Traced | None = None,
    initial_h: Traced | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = ("Sigmoid", "Tanh"),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> tuple[Traced, ...]:
    def layer(side: int, x: Traced, hidden: Traced, *, reverse: bool) -> Sequence[Traced]:
        input_bias, recurrent_bias = (None, None) if bias is None else split(bias[side], 2, 0)
        return recurrent.gru(
            x,
            weight[side],
            recurrence[side],
            input_bias,
            recurrent_bias,
            hidden,
            order="zrn",
            resets_product=bool(linear_before_reset),
            activations=[_clipped(function, clip) for function in _of_side(chosen, side, 2)],
            reverse=reverse,
            lengths=sequence_lens,
        )

    chosen = _activations(activations, activation_alpha, activation_beta)
    return _run(layer, x, recurrence, [initial_h], sequence_lens, direction, hidden_size, layout)


@operator("LSTM", since=7)
def lstm(
    x: Traced,
    weight: Traced,
    recurrence: Traced,
    bias: Traced | None = None,
    sequence_lens: Traced | None = None,
    initial_h: Traced | None = None,
    initial_c: Traced | None = None,
    peepholes: Traced | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = ("Sigmoid", "Tanh", "Tanh"),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
) -> tuple[Traced, ...]:
    """`clip` bounds the gates' sums but not the cell, as in ONNX Runtime."""

    def layer(
        side: int, x: Traced, hidden: Traced, cell: Traced, *, reverse: bool
    ) -> Sequence[Traced]:
        gate, candidate, output = _of_side(chosen, side, 3)
        return recurrent.lstm(
            x,
            weight[side],
            recurrence[side],
            _summed_bias(bias, side),
            hidden,
            cell,
            order="iofg",
            peepholes=None if peepholes is None else peepholes[side],
            couples_forget=bool(input_forget),
            activations=(_clipped(gate, clip), _clipped(candidate, clip), output),
            reverse=reverse,
            lengths=sequence_lens,
        )

    chosen = _activations(activations, activation_alpha, activation_beta)
    return _run(
        layer, x, recurrence, [initial_h, initial_c], sequence_lens, direction, hidden_size, layout
    )


@operator("DynamicQuantizeLSTM", domain=MICROSOFT)
def dynamic_quantize_lstm(
    x: Traced,
    weight: Traced,
    recurrence: Traced,
    bias: Traced | None,
    sequence_lens: Traced | None,
    initial_h: Traced | None,
    initial_c: Traced | None,
    peepholes: Traced | None,
    weight_scale: Traced,
    weight_zero_point: Traced,
    recurrence_scale: Traced,
    recurrence_zero_point: Traced,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = ("Sigmoid", "Tanh", "Tanh"),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
) -> tuple[Traced, ...]:
    """The whole input of a call shares one scale, so it streams with `state` but not `stream`."""

    def matrix(codes: Traced, scale: Traced, zero_point: Traced) -> Traced:
        return (centered(codes, zero_point) * scale).transpose()

    def rounded(x: Traced) -> Traced:
        codes, scale, zero_point = dynamic_quantize(x)
        return centered(codes, zero_point) * scale

    def layer(
        side: int, x: Traced, hidden: Traced, cell: Traced, *, reverse: bool
    ) -> Sequence[Traced]:
        if reverse and sequence_lens is not None:
            # Entries that take a step together share its scale, and they all start at once.
            backwards = reverse_sequence(x, sequence_lens)
            y, *lasts = layer(side, backwards, hidden, cell, reverse=False)
            return reverse_sequence(y, sequence_lens), *lasts
        gate, candidate, output = _of_side(chosen, side, 3)
        return recurrent.lstm(
            x,
            matrix(weight[side], weight_scale[side], weight_zero_point[side]),
            matrix(recurrence[side], recurrence_scale[side], recurrence_zero_point[side]),
            _summed_bias(bias, side),
            hidden,
            cell,
            order="iofg",
            peepholes=None if peepholes is None else peepholes[side],
            couples_forget=bool(input_forget),
            rounding=rounded,
            activations=(_clipped(gate, clip), _clipped(candidate, clip), output),
            reverse=reverse,
            lengths=sequence_lens,
        )

    chosen = _activations(activations, activation_alpha, activation_beta)
    if sequence_lens is not None:  # Frames past the longest entry have no part in the scale.
        x = arithmetic.where(positions(x.shape, 0) < reduce("max", sequence_lens), x, 0)
    as_in_lstm = recurrence.transpose(0, 2, 1)
    return _run(
        layer, x, as_in_lstm, [initial_h, initial_c], sequence_lens, direction, hidden_size, 0
    )


def _run(
    layer: Callable[..., Sequence[Traced]],
    x: Traced,
    recurrence: Traced,
    initials: Sequence[Traced | None],
    lengths: Traced | None,
    direction: str,
    hidden_size: int | None,
    layout: int,
) -> tuple[Traced, ...]:
    """Runs `layer` in each direction and joins the results. Layout 1 puts the batch first."""
    if direction not in DIRECTIONS or layout not in (0, 1):
        raise ModelError(f"there is no direction {direction!r} with layout {layout}")
    sides = len(DIRECTIONS[direction])
    if recurrence.shape[::2] != (sides, hidden_size or recurrence.shape[-1]):
        raise ModelError(f"R of the shape {recurrence.shape} suits another direction or size")
    zero = constant(0, x.dtype)
    runs = []
    for side, reverse in enumerate(DIRECTIONS[direction]):
        states = [zero if h is None else moveaxis(h, layout, 0)[side] for h in initials]
        sequence, *states = layer(side, moveaxis(x, layout, 0), *states, reverse=reverse)
        if lengths is not None:  # ONNX Runtime ends an empty sequence with zeros.
            states = [arithmetic.where(lengths.reshape((-1, 1)) > 0, h, 0) for h in states]
        runs.append((sequence, *states))
    sequences, *lasts = zip(*runs, strict=True)
    y = stack(sequences, 1)
    return moveaxis(y, 2, 0) if layout else y, *(stack(last, layout) for last in lasts)


def _summed_bias(bias: Traced | None, side: int) -> Traced | None:
    if bias is None:
        return None
    input_bias, recurrent_bias = split(bias[side], 2, 0)
    return input_bias + recurrent_bias


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Activation]:
    """Only the functions that take an alpha or a beta use one up."""
    supplies = iter(alphas), iter(betas)
    return [_activation(name, supplies) for name in names]


def _activation(name: str, supplies: Sequence[Iterator[float]]) -> Activation:
    if name.lower() not in ACTIVATIONS:
        raise UnsupportedError(f"the activation {name!r} is not supported")
    function, defaults = ACTIVATIONS[name.lower()]
    coefficients = list(map(next, supplies, defaults))
    return lambda x: function(x, *coefficients)


def _of_side(activations: Sequence[Activation], side: int, count: int) -> Sequence[Activation]:
    if len(activations) not in (count, 2 * count):
        raise ModelError(f"each direction needs {count} activations")
    return activations[-count:] if side else activations[:count]


def _clipped(activation: Activation, limit: float | None) -> Activation:
    if limit is None:
        return activation
    return lambda x: activation(arithmetic.clip(x, -limit, limit))
