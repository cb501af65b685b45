"""A graph as its host calls it: named ports, carried state and, for a stream, a clock."""

import math
from dataclasses import dataclass

from wavekiln.ir.graph import Graph
from wavekiln.ir.node import DType
from wavekiln.symbolic import Dim, Shape, Symbol, product

MOST_AXES = 8  # of a port
# The length of a streamed signal. Taking it to be long removes the clamps from slices.
TIME = Symbol("time", low=2**24, serial=-1)
# The hops that came before this call; negative while warming up.
POSITION = Symbol("position", low=-math.inf, serial=-1)


@dataclass(frozen=True)
class Timing:
    """Offline frame `t` of a streamed port is at stream position `t + delay`."""

    axis: int
    rate: int  # frames per hop
    delay: int
    length: Dim


@dataclass(frozen=True)
class Port:
    name: str
    dtype: DType
    shape: Shape
    timing: Timing | None = None
    rank: Dim | None = None  # where a run may leave out the last axes

    @property
    def channels(self) -> Dim:
        """Elements per frame."""
        assert self.timing
        return product(dim for axis, dim in enumerate(self.shape) if axis != self.timing.axis)


@dataclass(frozen=True)
class Clock:
    hop: int  # the fewest input frames that every stride divides
    hops: Symbol  # in this call
    warm_up: int  # hops to run before the signal starts
    delays: tuple[tuple[str, int], ...] = ()  # of each source node's result, in input frames
    lead: int = 0  # the frames of silence that `process` puts before the sound
    max_frames: int | None = None

    @property
    def block(self) -> int:
        return self.hop * int(self.hops.high)


@dataclass(frozen=True)
class Entry:
    """The graph's outputs after the ports become its inputs after the ports on the next call."""

    graph: Graph
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    clock: Clock | None = None
    sample_rate: float | None = None

    @property
    def states(self) -> int:
        return len(self.graph.inputs) - len(self.inputs)

    @property
    def given_symbols(self) -> tuple[Symbol, ...]:
        """Those that the runtime binds beside the inputs' dims, in the order that it expects."""
        return (self.clock.hops, POSITION, TIME) if self.clock else ()

    @property
    def sound_ports(self) -> tuple[Port, Port] | None:
        """The input and the output, if one float frame comes out for each that goes in."""
        streamed = [port for port in self.inputs if port.timing]
        if not self.clock or len(streamed) != 1 or len(self.outputs) != 1:
            return None
        ports = (streamed[0], self.outputs[0])
        is_sound = all(
            port.dtype == "float32" and port.timing and port.timing.rate == self.clock.hop
            for port in ports
        )
        return ports if is_sound else None
