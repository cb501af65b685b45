"""The streaming rule of each primitive that has no region."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from wavekiln.ir import Node, Primitive, Value
from wavekiln.ir.interface import POSITION, TIME
from wavekiln.operators.long_signals import TOO_SHORT
from wavekiln.operators.sizes import iota
from wavekiln.passes.streaming.axes import carried_axis, counts_frames, why_time_is_mixed
from wavekiln.passes.streaming.gathers import gather_frames
from wavekiln.passes.streaming.lengths import extremes, growth, time_axes
from wavekiln.passes.streaming.signals import (
    HopTooShortError,
    Operand,
    Signal,
    Stream,
    UnstreamableError,
    fixed,
    require_frames,
    value_of,
)
from wavekiln.primitives import (
    Broadcast,
    Gather,
    Iota,
    Pad,
    Padding,
    Require,
    Reshape,
    Slice,
    View,
    Window,
)
from wavekiln.symbolic import Shape, dim_max, product, with_dim

OPEN_SIZE = "it depends on a size that is not fixed; fix that with shapes= or values="


def stream_node(stream: Stream, node: Node, operands: Sequence[Operand]) -> Signal:
    """Streams a node that reads a signal, or that makes one from the signal's length."""
    primitive, (result,) = node.primitive, node.outputs
    axes = time_axes(result.shape)
    if not axes:
        raise UnstreamableError(why_time_is_mixed(node))
    (axis,), length = axes, result.shape[axes[0]]
    match primitive, operands:
        case Iota(), []:
            rate = stream.rate_of(length)
            # It needs no input, so it can be as early as a signal of its length.
            delay = min(stream.delay_to_know_end(rate, length), 0)
            counts = iota(stream.frames(rate)) + (POSITION.dim * rate - delay)
            return stream.computed(
                Signal(counts.value, 0, rate, delay, length, is_steady=delay == 0)
            )
        case Broadcast(shape), [Value() as value]:
            rate = stream.rate_of(length)
            repeated = Broadcast(with_dim(shape, axis, stream.frames(rate)))(value)
            return Signal(repeated, axis, rate, 0, length, is_uniform=True)
        case Reshape(), [Signal() as signal]:
            return _reshape(stream, signal, node.inputs[0].shape, result.shape, axis)
        case Window(), [Signal() as signal] if primitive.axis == signal.axis:
            return _window(stream, signal, primitive)
        case Slice(), [Signal() as signal] if primitive.axis == signal.axis:
            return _slice(stream, signal, primitive)
        case Pad(), [Signal() as signal] if primitive.axis == signal.axis:
            return padded(stream, signal, primitive)
        case Gather(), [data, *indices]:
            is_indexed = isinstance(data, Signal) and data.axis < len(indices)
            if isinstance(data, Signal) and is_indexed and not counts_frames(node, 1 + data.axis):
                safe = _indices(stream, node, operands)[1:]
                safe[data.axis] = indices[data.axis]
                return gather_frames(stream, node, data, safe)
            operands = _indices(stream, node, operands)
    return _frame_by_frame(stream, node, operands, axis)


def _frame_by_frame(stream: Stream, node: Node, operands: Sequence[Operand], axis: int) -> Signal:
    primitive, length = node.primitive, node.outputs[0].shape[axis]
    places = [place for place, operand in enumerate(operands) if isinstance(operand, Signal)]
    signals = [operand for operand in operands if isinstance(operand, Signal)]
    if not signals or any(
        carried_axis(node, p, x.axis) != axis for p, x in zip(places, signals, strict=True)
    ):
        raise UnstreamableError(why_time_is_mixed(node))
    if isinstance(primitive, Broadcast):
        primitive = Broadcast(with_dim(primitive.shape, axis, stream.frames(signals[0].rate)))
    if any(primitive.expressions()) and not isinstance(primitive, Broadcast):
        raise UnstreamableError(OPEN_SIZE)
    if _commutes_with_padding(primitive, signals[0]):
        return replace(signals[0], value=primitive(signals[0].value), axis=axis)
    signals = stream.aligned(signals)
    values = dict(zip(places, signals, strict=True))
    result = primitive(*(value_of(values.get(p, x)) for p, x in enumerate(operands)))
    return Signal(
        result,
        axis,
        signals[0].rate,
        signals[0].delay,
        length,
        is_steady=all(signal.is_steady for signal in signals),
        is_uniform=all(signal.is_uniform for signal in signals),
    )


def _indices(stream: Stream, gather: Node, operands: Sequence[Operand]) -> list[Operand]:
    """The operands of a gather, with indices that stay in range while the frames are junk."""
    result = list(operands)
    for place, index in enumerate(operands[1:], 1):
        if not isinstance(index, Signal):
            continue
        if counts_frames(gather, place):
            local = iota(stream.frames(index.rate)).reshape(index.value.shape).value
            result[place] = replace(index, value=local, is_uniform=True)
        elif not index.is_uniform and not stream.is_in_region:
            result[place] = padded(stream, index, Pad(index.axis, 0, 0))
    return result


def _commutes_with_padding(primitive: Primitive, signal: Signal) -> bool:
    if isinstance(primitive, Pad) and signal.padding:
        modes = {primitive.mode, signal.padding.mode}
        return modes != {"constant"} or primitive.value == signal.padding.value
    return isinstance(primitive, View)


def _window(stream: Stream, signal: Signal, window: Window) -> Signal:
    step = window.step
    if signal.rate % step:
        raise HopTooShortError(step // math.gcd(step, signal.rate))
    if stream.fills_frames and min(step, window.taps) > 1:
        # Such padding often also lengthens a very short signal to one frame, by a clamp that is
        # lost when the signal is taken to be long. Only an empty signal may have no frame.
        Require(window.count * int(TIME.low) - TIME.dim, TOO_SHORT).apply()
    # The first window comes out in the step that brings its last frame.
    delay = max(signal.delay + window.span - 1, signal.earliest) // step
    rate = signal.rate // step
    value = replace(window, count=stream.frames(rate))(
        stream.recall(signal, delay * step - signal.delay)
    )
    return stream.computed(
        Signal(value, signal.axis, rate, delay, window.count, is_steady=signal.is_steady)
    )


def _slice(stream: Stream, signal: Signal, part: Slice) -> Signal:
    if part.step < 0:
        raise UnstreamableError("it runs backward in time; keep only the forward direction")
    start = fixed(
        part.start, "it counts frames from the end of the signal; crop the start by a fixed amount"
    )
    if growth(part.count) * part.step != growth(signal.length):
        raise UnstreamableError("it takes a share of the signal's length; crop by a fixed amount")
    delay, padding = signal.delay + start, signal.padding
    if padding and padding.mode == "reflect":  # a shorter reflection is known sooner
        padding = replace(padding, before=max(padding.start - delay, 0))
    is_steady = signal.is_steady or (delay >= 0 and padding is None)
    shifted = replace(signal, delay=delay, length=part.count, padding=padding, is_steady=is_steady)
    if part.step == 1:
        return shifted
    windows = _window(stream, shifted, Window(part.axis, part.count, 1, part.step))
    return replace(windows, value=Reshape(windows.value.shape[:-1])(windows.value))


def padded(stream: Stream, signal: Signal, pad: Pad) -> Signal:
    reason = (
        "its padding depends on the length of the signal; "
        "pad the start by a fixed amount, and the end by a bounded one"
    )
    before = fixed(pad.before, reason)
    # Padding up to a whole number of strides varies, but only within bounds.
    if math.isinf(most := extremes(pad.after)[1]):
        raise UnstreamableError(reason)
    stream.fills_frames |= not isinstance(pad.after, int)
    after = 0 if pad.mode == "constant" else int(most)
    longest = {"constant": -1, "edge": 0, "reflect": dim_max(before, pad.after)}[pad.mode]
    require_frames(signal, longest + 1)
    delay, needed = signal.earliest, stream.delay_to_know_end(signal.rate, signal.length)
    if signal.is_uniform:
        signal = stream.computed(replace(signal, delay=needed, is_uniform=False))
        delay = needed
    elif pad.after != 0:
        delay = max(delay, needed)
    signal = stream.delayed(signal, delay)
    padding = Padding(pad.mode, pad.value, before, after, delay, delay + signal.length)
    length = signal.length + before + pad.after
    return Signal(
        signal.value,
        signal.axis,
        signal.rate,
        delay - before,
        length,
        padding,
        is_steady=delay >= 0,
    )


def _reshape(stream: Stream, signal: Signal, old: Shape, new: Shape, axis: int) -> Signal:
    width, new_width = (
        fixed(product(x), OPEN_SIZE) for x in (old[signal.axis + 1 :], new[axis + 1 :])
    )
    if product(old[: signal.axis]) != product(new[:axis]):
        raise UnstreamableError(
            "it mixes time with an axis before it; move time in front of that axis first"
        )
    # Each frame is split into as few parts as will make up whole new frames.
    part = math.gcd(width, new_width)
    if width != part:
        signal = _regrouped(stream, signal, Fraction(width, part))
    if new_width != part:
        signal = _regrouped(stream, signal, Fraction(part, new_width))
    value = Reshape(with_dim(new, axis, stream.frames(signal.rate)))(signal.value)
    return replace(signal, value=value, axis=axis, length=new[axis])


def _regrouped(stream: Stream, signal: Signal, factor: Fraction) -> Signal:
    """Reshapes to `factor` times the frames, and merges all the axes after time."""
    group = factor.denominator
    if signal.rate % group:
        raise HopTooShortError(group // math.gcd(group, signal.rate))
    signal = stream.delayed(signal, -(-signal.earliest // group) * group)
    rate, delay, shape = int(signal.rate * factor), int(signal.delay * factor), signal.value.shape
    width = product(shape[signal.axis + 1 :]) * group // factor.numerator
    value = Reshape((*shape[: signal.axis], stream.frames(rate), width))(signal.value)
    length = signal.length * factor.numerator // group
    return stream.computed(Signal(value, signal.axis, rate, delay, length, is_steady=delay >= 0))
