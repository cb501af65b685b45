"""Fused recurrent layers. Their state lies in variable tensors, and outlasts an invocation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.tflite.codes import (
    RELU,
    TANH,
    cell_activation,
    check_symmetric,
    check_types,
    coded,
    exponent_of,
)
from wavekiln.frontends.tflite.registry import REAL, SIGNED, Site, operator
from wavekiln.frontends.tflite.tables import wide_logistic, wide_tanh
from wavekiln.frontends.tflite.tensors import Grid, Tensor
from wavekiln.frontends.tflite.weighted_sums import WeightedSum
from wavekiln.operators import fixed_point
from wavekiln.operators.arithmetic import clip, sigmoid
from wavekiln.operators.control import Tensors, scan
from wavekiln.operators.fixed_point import rescale_wide, saturated, shift_right
from wavekiln.operators.normalization import standardize
from wavekiln.operators.reductions import reduce
from wavekiln.operators.rescaling import rescale
from wavekiln.operators.shapes import concatenate, moveaxis
from wavekiln.operators.traced import Traced

GATE_BITS = 3  # before the point, in the 16-bit sums of an integer LSTM

# From a frame's projections and the state to the next state, whose first part is the output.
Advance = Callable[[Tensors, Tensors], Tensors]


def _keep(site: Site, state: Tensor, value: Traced) -> None:
    if not state.declaration.is_variable:
        raise ModelError(f"its state {state.declaration.name!r} is not a variable")
    site.variables.assign(state.declaration, value.reshape(state.shape))


def _real(weights: Tensor) -> Traced:
    return weights.data if weights.is_real else weights.data.astype(np.float32) * weights.scale


def _recur(
    x: Tensor,
    project: Callable[[Tensor], Tensors],
    advance: Advance,
    states: Sequence[Tensor],
    time_major: bool,
    site: Site,
) -> Traced:
    """`project` takes the rows of all frames at once. An `x` of two axes is one frame."""
    is_one_frame, time_axis = x.data.ndim == 2, 0 if time_major else 1
    frames = x.data[None] if is_one_frame else moveaxis(x.data, time_axis, 0)
    time, batch, inputs = frames.shape
    rows = Tensor(x.declaration, frames.reshape(time * batch, inputs))
    projected = [y.reshape(time, batch, y.shape[-1]) for y in project(rows)]

    def step(carries: Tensors, frame: Tensors) -> tuple[Tensors, Tensors]:
        following = advance(frame, carries)
        return following, following[:1]

    last, (y,) = scan(step, [state.data.reshape(batch, -1) for state in states], projected)
    for state, value in zip(states, last, strict=True):
        _keep(site, state, value)
    return y[0] if is_one_frame else moveaxis(y, 0, time_axis)


@operator("RNN", REAL)
@operator("UNIDIRECTIONAL_SEQUENCE_RNN", REAL)
def rnn(
    x: Tensor,
    weights: Tensor,
    recurrence: Tensor,
    bias: Tensor,
    hidden: Tensor,
    *,
    time_major: bool = False,
    fused_activation_function: int = 0,
    asymmetric_quantize_inputs: bool = False,
    site: Site,
) -> Traced:
    activation = cell_activation(fused_activation_function)

    def project(rows: Tensor) -> Tensors:
        return [WeightedSum(weights, bias).real(rows.data, asymmetric_quantize_inputs)]

    def advance(frame: Tensors, state: Tensors) -> Tensors:
        recurrent = WeightedSum(recurrence, None).real(state[0], asymmetric_quantize_inputs)
        return [activation(frame[0] + recurrent)]

    return _recur(x, project, advance, [hidden], time_major, site)


@dataclass(frozen=True)
class _Gate:
    weights: Tensor
    recurrence: Tensor
    bias: Tensor
    peephole: Tensor | None
    norm: Tensor | None


def _gates(inputs: Sequence[Tensor | None]) -> dict[str, _Gate]:
    """The input, forget and output gates, and the candidate g. The first may be left out."""
    gates = {}
    peepholes = (inputs[8], inputs[9], None, inputs[10])
    for place, name in enumerate("ifgo"):
        weights, recurrence, bias = inputs[place], inputs[4 + place], inputs[11 + place]
        if weights and recurrence and bias:
            gates[name] = _Gate(weights, recurrence, bias, peepholes[place], inputs[19 + place])
        elif name != "i" or weights or recurrence:
            raise ModelError("a gate lacks its weights or its bias")
    return gates


@operator("LSTM", REAL)
@operator("UNIDIRECTIONAL_SEQUENCE_LSTM", SIGNED)
def lstm(
    x: Tensor,
    *given: Tensor | None,
    fused_activation_function: int = 0,
    cell_clip: float = 0,
    proj_clip: float = 0,
    time_major: bool = False,
    asymmetric_quantize_inputs: bool = False,
    result: Grid,
    site: Site,
) -> Traced:
    """The sequence form takes int8 and int16, with tanh and without peepholes, projection or layer
    norm. In int16, it has an input gate.
    """
    inputs = [*given, *[None] * (23 - len(given))]
    gates, (projection, projection_bias, hidden, cell) = _gates(inputs), inputs[15:19]
    if not hidden or not cell:
        raise ModelError("it lacks its state")
    check_types(x, hidden, result)
    if x.is_real:
        narrowing = WeightedSum(projection, projection_bias) if projection else None
        project, advance = _real_lstm(
            gates,
            narrowing,
            cell_activation(fused_activation_function),
            (cell_clip, proj_clip),
            asymmetric_quantize_inputs,
        )
    elif projection or any(gate.peephole or gate.norm for gate in gates.values()):
        raise UnsupportedError(f"in {x.dtype}, it can have no peepholes, projection or layer norm")
    elif fused_activation_function != TANH:
        raise UnsupportedError(f"in {x.dtype}, it needs tanh")
    elif x.dtype == np.int16:
        project, advance = _wide_lstm(gates, hidden, cell, cell_clip)
    elif len(site.intermediates) != 5:
        raise UnsupportedError("in int8, it needs five intermediate tensors")
    else:
        project, advance = _integer_lstm(gates, hidden, cell, site.intermediates[4], cell_clip)
    return _recur(x, project, advance, [hidden, cell], time_major, site)


def _real_lstm(
    gates: dict[str, _Gate],
    projection: WeightedSum | None,
    activation: Callable[[Traced], Traced],
    clips: tuple[float, float],
    is_asymmetric: bool,
) -> tuple[Callable[[Tensor], Tensors], Advance]:
    def clipped(x: Traced, bound: float) -> Traced:
        return clip(x, -bound, bound) if bound > 0 else x

    def project(rows: Tensor) -> Tensors:
        layers = (
            WeightedSum(gate.weights, None if gate.norm else gate.bias) for gate in gates.values()
        )
        return [layer.real(rows.data, is_asymmetric) for layer in layers]

    def advance(frame: Tensors, state: Tensors) -> Tensors:
        (hidden, cell), projected = state, dict(zip(gates, frame, strict=True))

        def total(name: str, cell: Traced) -> Traced:
            gate = gates[name]
            y = projected[name] + WeightedSum(gate.recurrence, None).real(hidden, is_asymmetric)
            if peephole := gate.peephole:
                y += cell * _real(peephole)
            return standardize(y, -1, 1e-8) * gate.norm.data + gate.bias.data if gate.norm else y

        kept = sigmoid(total("f", cell))
        taken = sigmoid(total("i", cell)) if "i" in gates else 1 - kept
        cell = clipped(kept * cell + taken * activation(total("g", cell)), clips[0])
        y = sigmoid(total("o", cell)) * activation(cell)
        return [clipped(projection.real(y, is_asymmetric), clips[1]) if projection else y, cell]

    return project, advance


def _cell_exponent(cell: Tensor) -> int:
    exponent = exponent_of(cell.scale)
    if cell.dtype != np.int16 or exponent is None or not -15 <= exponent <= -9:
        raise ModelError("its cell must be int16, with a power of two from -15 to -9 as its scale")
    return exponent


def _integer_lstm(
    gates: dict[str, _Gate], hidden: Tensor, cell: Tensor, output: Grid, cell_clip: float
) -> tuple[Callable[[Tensor], Tensors], Advance]:
    exponent = _cell_exponent(cell)

    def part(layer: WeightedSum, x: Tensor) -> Traced:
        factor = layer.weights.single_scale * x.single_scale
        return rescale(layer.sums(x), factor * 2 ** (15 - GATE_BITS)).astype(np.int64)

    def project(rows: Tensor) -> Tensors:
        parts = (part(WeightedSum(gate.weights, gate.bias), rows) for gate in gates.values())
        return [saturated(x, 16).astype(np.int16) for x in parts]

    def advance(frame: Tensors, state: Tensors) -> Tensors:
        past, opened = Tensor(hidden.declaration, state[0]), {}
        for (name, gate), projected in zip(gates.items(), frame, strict=True):
            total = saturated(part(WeightedSum(gate.recurrence, None), past) + projected, 16)
            function = fixed_point.tanh if name == "g" else fixed_point.logistic
            opened[name] = function(total, GATE_BITS, 16)
        taken = opened["i"] if "i" in opened else 2**15 - 1 - opened["f"]
        kept = shift_right(opened["f"] * state[1], 15)
        new = saturated(kept + shift_right(taken * opened["g"], 30 + exponent), 16)
        if cell_clip > 0 and (bound := int(min(float(cell_clip / cell.single_scale), 2**15 - 1))):
            new = clip(new, -bound, bound)
        y = opened["o"] * fixed_point.tanh(new, 15 + exponent, 16)
        steps = rescale(y, np.float32(2.0**-30 / output.scale))
        zero = int(output.declaration.zero_points[0])
        return [saturated(steps + zero, 8).astype(np.int8), new.astype(np.int16)]

    return project, advance


def _wide_lstm(
    gates: dict[str, _Gate], hidden: Tensor, cell: Tensor, cell_clip: float
) -> tuple[Callable[[Tensor], Tensors], Advance]:
    """With 16-bit activations, as TFLite Micro has it. LiteRT has no such kernel."""
    if "i" not in gates:
        raise UnsupportedError("in int16, it needs an input gate")
    check_symmetric(hidden, cell)
    shift = _cell_exponent(cell) + 15 - GATE_BITS

    def part(layer: WeightedSum, x: Tensor) -> Traced:
        factor = float(layer.weights.single_scale * x.single_scale) * 2 ** (15 - GATE_BITS)
        return saturated(rescale_wide(layer.sums(x), factor).astype(np.int32), 16)

    def product(a: Traced, b: Traced, factor: float) -> Traced:
        return saturated(rescale(a * b, factor), 16)

    def project(rows: Tensor) -> Tensors:
        layers = (WeightedSum(gate.weights, gate.bias) for gate in gates.values())
        return [part(layer, rows).astype(np.int16) for layer in layers]

    def advance(frame: Tensors, state: Tensors) -> Tensors:
        past, opened = Tensor(hidden.declaration, state[0]), {}
        for (name, gate), projected in zip(gates.items(), frame, strict=True):
            total = part(WeightedSum(gate.recurrence, None), past) + projected.astype(np.int32)
            opened[name] = (wide_tanh if name == "g" else wide_logistic)(saturated(total, 16) * 3)
        kept = product(opened["f"], state[1].astype(np.int32), 2**-15)
        new = saturated(kept + product(opened["i"], opened["g"], 2**-30 / cell.scale), 16)
        if cell_clip > 0:
            bound = int(min(cell_clip / cell.scale, 2**15 - 1))
            new = clip(new, -bound, bound)
        steps = new * (3 << shift) if shift >= 0 else (new * 3 + (1 << (-shift - 1))) >> -shift
        y = product(opened["o"], wide_tanh(steps), 2**-30 / hidden.scale)
        return [y.astype(np.int16), new.astype(np.int16)]

    return project, advance


@operator("SVDF", (*REAL, "int8"))
def svdf(
    x: Tensor,
    features: Tensor,
    taps: Tensor,
    bias: Tensor | None,
    memory: Tensor,
    *,
    rank: int,
    fused_activation_function: int = 0,
    asymmetric_quantize_inputs: bool = False,
    result: Grid,
    site: Site,
) -> Traced:
    """In int8, the memory and its weights are int16, or int8 as only TFLite Micro has them."""
    (batch, _), (filters, length), layer = x.shape, taps.shape, WeightedSum(features, None)
    if x.is_real:
        newest = layer.real(x.data, asymmetric_quantize_inputs)
        weights = _real(taps)
    elif memory.dtype not in (np.int8, np.int16) or fused_activation_function != RELU:
        raise UnsupportedError("in int8, it needs ReLU, and int8 or int16 for its memory")
    else:
        check_types(taps, memory)
        # TFLite Micro forms its factors in single precision, and adds the zero point last.
        is_narrow = memory.dtype == np.int8
        real, zero = (np.float32, memory.zero) if is_narrow else (float, 0)
        steps = rescale(layer.sums(x), real(x.scale) * features.scale / memory.scale)
        newest = (saturated(steps, 8 if is_narrow else 16) + zero).astype(memory.dtype)
        weights = taps.data.astype(np.int32)
    past = memory.data.reshape(batch, filters, length)
    window = concatenate([past[..., 1:], newest[..., None]], 2)
    _keep(site, memory, window)
    if not x.is_real:
        window = window.astype(np.int32) - zero
    y = reduce("add", (window * weights).reshape(batch, filters // rank, rank * length), 2)
    y = y + bias.data if bias else y
    if x.is_real:
        return cell_activation(fused_activation_function)(y)
    # LiteRT leaves the ReLU to the range of the result.
    return coded(rescale(y, real(memory.scale) * taps.scale / result.scale), result)
