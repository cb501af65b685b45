"""The primitives with a memory. Only the passes for streams and state make them."""

from dataclasses import dataclass

from wavekiln.ir import Depends, Primitive, TensorType
from wavekiln.primitives.joining import PadMode
from wavekiln.symbolic import Dim


@dataclass(frozen=True)
class Padding:
    """What replaces the junk around a signal that lies at stream positions `start` to `end` - 1."""

    mode: PadMode
    value: float
    before: int
    after: int
    start: int
    end: Dim


@dataclass(frozen=True)
class History(Primitive):
    """The `keep` frames that came before its operand along `axis`, then the operand.

    It means nothing for one call alone, so its reference is the offline graph.
    """

    axis: int
    keep: int
    rate: int  # frames per hop
    padding: Padding | None = None
    is_steady: bool = False  # until the signal starts, all frames that matter are equal
    hides_frames: bool = False  # its padding covers frames that other readers of the operand need
    depends = Depends.INPUTS

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        (source,) = inputs
        return (source.with_dim(self.axis, source.shape[self.axis] + self.keep),)


@dataclass(frozen=True)
class Archive(Primitive):
    """The `start` frames that earlier calls wrote along the first axis, then the operand.

    Without a `capacity` in frames, its memory grows through the allocation hook.
    """

    start: Dim
    capacity: int | None
    depends = Depends.INPUTS

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        (source,) = inputs
        return (source.with_dim(0, self.start + source.shape[0]),)
