"""The constant tables that describe a program to the runtime (`runtime/bundle/model_program.h`)."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from wavekiln.codegen import syntax
from wavekiln.errors import UnsupportedError
from wavekiln.ir.interface import MOST_AXES, Entry, Port
from wavekiln.primitives import Padding
from wavekiln.schedule.memory.plan import MemoryPlan, Ring, aligned
from wavekiln.schedule.program.buffers import Buffer, largest
from wavekiln.symbolic import Dim, Symbol, product

_FAMILIES = {"i": "WK_INT", "u": "WK_UINT", "f": "WK_FLOAT", "b": "WK_BOOL"}


@dataclass(frozen=True)
class Needs:
    """What an instance must hold for one program."""

    memory_bytes: int  # This holds the state and the runtime's own buffers.
    arena_bytes: int
    port_count: int
    ring_count: int
    size_count: int
    slot_count: int
    kernel_count: int


class Tables:
    """They also place the runtime's own buffers, after the state."""

    def __init__(self, entry: Entry, plan: MemoryPlan, size_slots: Mapping[Symbol, int]) -> None:
        self.entry, self.plan, self.size_slots = entry, plan, size_slots
        self.memory_bytes = aligned(plan.state_bytes)
        clock = entry.clock
        # A warm-up has to wait for any knob's value, and for the allocation hook.
        warms_up = bool(clock and (clock.warm_up or clock.lead))
        self.is_remembered = warms_up and not plan.slots and all(x.timing for x in entry.inputs)
        self.inputs = [self._port(port, is_input=True) for port in entry.inputs]
        self.outputs = [self._port(port, is_input=False) for port in entry.outputs]
        self.rings = [self._ring(buffer, ring) for buffer, ring in plan.rings.items()]
        self.remembered_carries = self._take(plan.carried_bytes * self.is_remembered)

    def needs(self, kernel_count: int) -> Needs:
        return Needs(
            self.memory_bytes,
            aligned(self.plan.arena_bytes),
            len(self.inputs) + len(self.outputs),
            len(self.rings),
            len(self.size_slots),
            max(self.plan.slots.values(), default=-1) + 1,
            kernel_count,
        )

    def definitions(self, program: str, kernel_names: Sequence[str] | None) -> Iterator[str]:
        """Only a profiled program has `kernel_names`."""
        clock, sound = self.entry.clock, self.entry.sound_ports
        arrays = {
            "inputs": ("wk_port", self.inputs),
            "outputs": ("wk_port", self.outputs),
            "rings": ("wk_ring", self.rings),
        }
        for name, (kind, rows) in arrays.items():
            if rows:
                yield f"static const {kind} {name}[] = {{\n    " + ",\n    ".join(rows) + "\n};"
        fields: dict[str, object] = {
            "run": "run_all",
            "carried_bytes": self.plan.carried_bytes,
            "size_count": len(self.size_slots),
            "sound_input": self.entry.inputs.index(sound[0]) if sound else -1,
        }
        for name, (_, rows) in arrays.items():
            fields |= {name: name, f"{name[:-1]}_count": len(rows)} if rows else {}
        if clock:
            fields |= {
                "hop": clock.hop,
                "block": clock.block,
                "warm_up": clock.warm_up,
                "lead": clock.lead,
                "is_remembered": int(self.is_remembered),
                "remembered_carries": self.remembered_carries,
            }
        if clock and clock.max_frames:
            problem = f"the signal is longer than max_frames={clock.max_frames}; reset the stream"
            fields |= {"max_frames": clock.max_frames, "too_long": syntax.string(problem)}
        if kernel_names is not None:
            names = ",\n    ".join([*map(syntax.string, kernel_names), "NULL"])
            yield f"static const char *const kernel_names[] = {{\n    {names}\n}};"
            fields["kernel_names"] = "kernel_names"
        yield struct_lines(f"WK_PRIVATE const wk_program {program}", fields)

    def _take(self, size: int) -> int:
        offset, self.memory_bytes = self.memory_bytes, self.memory_bytes + aligned(size)
        return offset

    def _port(self, port: Port, is_input: bool) -> str:
        if len(port.shape) > MOST_AXES:
            raise UnsupportedError(f"{port.name!r} has more than {MOST_AXES} axes")
        timing, clock, itemsize = port.timing, self.entry.clock, port.dtype.itemsize
        info = [
            syntax.string(port.name),
            _FAMILIES[port.dtype.kind],
            8 * itemsize,
            len(port.shape),
            timing.axis if timing else -1,
        ]
        fields: dict[str, object] = {"info": braced(info)}
        dims = [self._dim(dim) for dim in port.shape]
        if timing and clock:
            most = clock.block if is_input else -(-clock.block // clock.hop) * timing.rate
            dims[timing.axis] = braced([0, most, -1])
            frame_bytes = cast(int, port.channels) * itemsize
            fields |= {
                "rate": timing.rate,
                "delay": timing.delay,
                "rows": product(port.shape[: timing.axis]),
                "frame_bytes": product(port.shape[timing.axis + 1 :]) * itemsize,
                "queue": self._take(
                    (clock.hop - 1) * frame_bytes * (is_input or bool(self.entry.sound_ports))
                ),
                "staging": self._take(clock.block * frame_bytes * is_input),
            }
        return _designated(fields | {"dims": braced(dims)} if dims else fields)

    def _dim(self, dim: Dim) -> str:
        if isinstance(dim, int):
            return braced([dim, dim, -1])
        if dim.symbol is None or dim.symbol not in self.size_slots:
            return braced([0, "INT64_MAX", -1])
        high = "INT64_MAX" if math.isinf(dim.symbol.high) else largest(dim)
        return braced([int(max(dim.symbol.low, 0)), high, self.size_slots[dim.symbol]])

    def _ring(self, buffer: Buffer, ring: Ring) -> str:
        history, frame = buffer.history, ring.frame_bytes
        assert history
        padding = history.padding or Padding("constant", 0, 0, 0, 0, 0)
        is_steady = history.is_steady and not (self.entry.clock and self.entry.clock.lead)
        kept = min(history.keep, 1) if is_steady else history.keep
        remembered = kept * frame * self.is_remembered
        with np.errstate(over="ignore"):
            fill = np.array(padding.value, buffer.dtype).tobytes()
        return _designated({
            "offset": ring.offset,
            "rows": ring.rows,
            "frame": frame,
            "pitch": ring.pitch * frame,
            "keep": history.keep * frame,
            "travel": ring.travel * frame,
            "first_cursor": ring.first_cursor,
            "rate": history.rate,
            "remembered": remembered,
            "remembered_offset": self._take(remembered * ring.rows),
            "mode": f"WK_PAD_{padding.mode.upper()}",
            "start": padding.start,
            "before": padding.before,
            "after": padding.after,
            "fill": braced(list(fill)),
            "fill_bytes": len(fill),
        })  # fmt: skip


def struct_lines(declaration: str, fields: Mapping[str, object]) -> str:
    lines = "".join(f"    .{name} = {value},\n" for name, value in fields.items())
    return f"{declaration} = {{\n{lines}}};"


def braced(items: Sequence[object]) -> str:
    return f"{{{', '.join(map(str, items))}}}"


def _designated(fields: Mapping[str, object]) -> str:
    return braced([f".{name} = {value}" for name, value in fields.items() if value != 0])
