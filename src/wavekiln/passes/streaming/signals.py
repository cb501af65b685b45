"""What is known of each streamed tensor, and the histories that shift it in time."""

import math
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from wavekiln.ir import Input, Node, Value
from wavekiln.ir.interface import POSITION, TIME
from wavekiln.operators.long_signals import TOO_SHORT
from wavekiln.operators.traced import Traced, lift
from wavekiln.passes.bands import Band
from wavekiln.passes.streaming.lengths import extremes, growth, time_axes
from wavekiln.primitives import History, Padding, Require, Slice, Window
from wavekiln.primitives.elements import Elements
from wavekiln.symbolic import Dim, Symbol, is_at_least, substitute


class UnstreamableError(Exception):
    """Says why and what to change, to follow the name of `node`, or of the node at hand."""

    def __init__(self, reason: str, node: Node | None = None) -> None:
        super().__init__(reason)
        self.node = node


class HopTooShortError(Exception):
    def __init__(self, factor: int) -> None:
        self.factor = factor


@dataclass(frozen=True)
class Signal:
    """Offline frame `t` is at stream position `t + delay`; other positions hold junk."""

    value: Value  # this call's frames
    axis: int
    rate: int  # frames per hop
    delay: int
    length: Dim  # offline
    padding: Padding | None = None  # still to be applied, by the next history
    is_steady: bool = True  # its frames before position 0 are all equal
    is_uniform: bool = False  # all its frames are, so any delay suits it

    @property
    def earliest(self) -> int:
        """The least delay at which its first frame is known."""
        padding = self.padding
        if padding is None or padding.mode == "constant" or self.delay >= padding.start:
            return self.delay
        # The padding is written in the hop that brings the last frame that it copies.
        source = padding.start + padding.before * (padding.mode == "reflect")
        return max(self.delay, source - source % self.rate)


@dataclass(frozen=True)
class Held:
    """A tensor of a fixed size that is made from a signal's first frames."""

    value: Value
    ready: int  # it is right from the call that holds this hop on


Operand: TypeAlias = Signal | Held | Value


def value_of(operand: Operand) -> Value:
    return operand if isinstance(operand, Value) else operand.value


@dataclass
class Stream:
    """The graph of one call, while it is being made."""

    hop: int
    hops: Symbol
    first_position: int  # in hops; a guess, until `warm_up` confirms it
    warm_up: int = 0
    old_states: list[Value] = field(default_factory=list)
    new_states: list[Value] = field(default_factory=list)
    is_in_region: bool = False
    fills_frames: bool = False  # some padding so far depends on the length
    delays: dict[str, int] = field(default_factory=dict)  # by source node, in input frames
    longest: int | None = None  # the most input frames of a signal
    elements: Elements = field(default_factory=Elements)
    signals: list[Signal] = field(default_factory=list)  # all that were made outside regions
    bands: dict[Node, Band] = field(default_factory=dict)

    def frames(self, rate: int) -> Dim:
        """The number of frames in one call, for a tensor with `rate` frames per hop."""
        return rate * (1 if self.hops.high == 1 else self.hops.dim)

    def has_reached(self, hop: int) -> Traced:
        """Whether this call or an earlier one holds that hop."""
        return lift(POSITION.dim + self.frames(1)) > hop

    def argument(self, offline: Value, rate: int, delay: int) -> Operand:
        """An input of the call's graph, or of a region in it."""
        if not (axes := time_axes(offline.shape)):
            return Input(offline.dtype, offline.shape)()
        own = offline.type.with_dim(axes[0], self.frames(rate))
        return Signal(Input(own.dtype, own.shape)(), axes[0], rate, delay, offline.shape[axes[0]])

    def rate_of(self, length: Dim) -> int:
        rate = growth(length) * self.hop
        if rate <= 0:
            raise UnstreamableError(
                "its length does not grow steadily with the signal's; use a fixed size there"
            )
        if rate.denominator > 1:
            raise HopTooShortError(rate.denominator)
        return int(rate)

    def computed(self, signal: Signal) -> Signal:
        """Notes that frames before position 0 have to be worked out ahead of the signal."""
        if signal.padding is None and not signal.is_uniform:
            self.warm_up = max(self.warm_up, -(signal.delay // signal.rate))
        return signal

    def recall(self, signal: Signal, keep: int) -> Value:
        """This call's frames after the `keep` before them, with padding in place of junk."""
        padding, axis, frames = signal.padding, signal.axis, self.frames(signal.rate)
        view = signal.value.primitive
        if isinstance(view, Window) and view.axis != axis and axis < signal.value.rank - 1:
            # Windows along another axis repeat elements, so keep what they were cut from.
            return view(self.recall(replace(signal, value=signal.value.node.inputs[0]), keep))
        kept = max(keep, _reach(padding))
        value = signal.value
        if kept or padding:
            if self.is_in_region:
                raise UnstreamableError(
                    "it looks along time inside a loop over another axis; move that out of it"
                )
            value = History(axis, kept, signal.rate, padding, signal.is_steady)(value)
        return value if kept == keep else Slice(axis, kept - keep, keep + frames)(value)

    def delayed(self, signal: Signal, delay: int) -> Signal:
        """Shifts the signal to this delay, and applies its pending padding."""
        if signal.is_uniform or (delay == signal.delay and signal.padding is None):
            return replace(signal, delay=delay)
        recalled = self.recall(signal, delay - signal.delay)
        value = Slice(signal.axis, 0, self.frames(signal.rate))(recalled)
        return self.computed(replace(signal, value=value, delay=delay, padding=None))

    def aligned(self, signals: list[Signal]) -> list[Signal]:
        """Delays all signals to match the latest one."""
        if len({signal.rate for signal in signals}) > 1:
            raise UnstreamableError("its operands run at different rates; resample one of them")
        delay = max((x.earliest for x in signals if not x.is_uniform), default=0)
        return [self.delayed(signal, delay) for signal in signals]

    def delay_to_know_end(self, rate: int, length: Dim) -> int:
        """The least delay at which no position past the end comes before the flush."""
        hops = TIME.dim
        shortfall = extremes(hops * rate - substitute(length, {TIME: hops * self.hop}))
        if math.isinf(shortfall[1]):
            raise UnstreamableError(
                "its length does not follow from the signal's alone; "
                "fix the other inputs that decide it with values="
            )
        return int(shortfall[1])


def require_frames(signal: Signal, least: Dim) -> None:
    """Makes the flush fail after a signal for which the offline graph has too few frames here."""
    margin = signal.length - least
    if not is_at_least(substitute(margin, {TIME: 0}), 0):
        Require(margin, TOO_SHORT).apply()


def fixed(dim: Dim, reason: str) -> int:
    """The one value that `dim` has for any long signal."""
    low, high = extremes(dim)
    if low != high:
        raise UnstreamableError(reason)
    return int(low)


def _reach(padding: Padding | None) -> int:
    """How many past frames it takes to make the padding."""
    if padding is None or padding.mode == "constant":
        return 0
    return (
        max(padding.before, 1) if padding.mode == "edge" else 2 * max(padding.before, padding.after)
    )
