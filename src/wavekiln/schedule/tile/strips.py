"""Runs a chain of kernels strip by strip, so that what they hand each other stays in the cache.

That is what fuses attention: its scores, softmax and weighted sum see a few rows of one head at
a time, and the whole matrix of scores never exists.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import Buffer, largest, typical
from wavekiln.schedule.program.steps import (
    Kernel,
    Loop,
    Program,
    Step,
    blocks_of,
    touch_counts,
)
from wavekiln.schedule.tile.chains import (
    WIDE_STRIPS,
    WORTHWHILE,
    Chain,
    buffer_bytes,
    chains,
    looped,
    memory_cycles,
    total_cycles,
    unbounded_axis,
)
from wavekiln.schedule.tile.halos import halo_cut

SQUARE_STRIP = 1  # Among the wide strips, this one fills its tiles and still suits long rows.
FARTHEST = 24  # A chain may span so many steps.
LEAST_BYTES_PER_POSITION = 1024  # Below this, tensors are hardly larger than the signal itself.


def cut_into_strips(program: Program, machine: Machine) -> Program:
    # Halos go first, since a plain chain would take the kernel that one starts with.
    steps = _with_halos(program.steps, touch_counts(program.steps), machine)
    return replace(program, steps=_Cutter(steps, machine).cut(steps))


def _with_halos(
    steps: Sequence[Step], touches: Mapping[Buffer, int], machine: Machine
) -> tuple[Step, ...]:
    result: list[Step] = []
    place = 0
    while place < len(steps):
        count, step = halo_cut(steps[place : place + FARTHEST], touches, machine) or (
            1,
            steps[place],
        )
        result.append(step)
        place += count
    return tuple(result)


class _Cutter:
    def __init__(self, steps: Sequence[Step], machine: Machine) -> None:
        self.machine, self.touches = machine, dict(touch_counts(steps))

    def cut(self, steps: Sequence[Step]) -> tuple[Step, ...]:
        result: list[Step] = []
        place = 0
        while place < len(steps):
            ahead = steps[place : place + FARTHEST]
            if best := self.best_cut(ahead) or self.unbounded_cut(ahead) or self.square_cut(ahead):
                chain, loop = best
                self.touches = {**touch_counts([loop]), **self.touches}
                result += [*chain.bystanders, replace(loop, body=self.cut(loop.body))]
                place += len(chain.kernels) + len(chain.bystanders)
            else:
                blocks = {name: self.cut(x) for name, x in blocks_of(steps[place]).items()}
                result.append(replace(steps[place], **blocks))  # type: ignore[arg-type]
                place += 1
        return tuple(result)

    def best_cut(self, steps: Sequence[Step]) -> tuple[Chain, Loop] | None:
        first, room = steps[0], self.machine.usable_second_cache
        if not isinstance(first, Kernel) or buffer_bytes(first.store.buffer) < room:
            return None
        options = [
            (
                memory_cycles(chain, typical(chain.length), self.machine)
                - memory_cycles(chain, strip, self.machine),
                chain,
                strip,
            )
            for axis in range(len(first.dims))
            for chain in chains(steps, axis, self.touches)
            for strip in chain.strips(self.machine)
            if _starts_with_a_large_tensor(chain) and 2 * strip <= typical(chain.length)
        ]
        for saved, chain, strip in sorted(options, key=lambda option: -option[0])[:4]:
            if saved <= 0:
                break
            loop, whole = (
                looped(chain, strip),
                total_cycles((x for x, _ in chain.kernels), self.machine),
            )
            lost = total_cycles(loop.body, self.machine) * typical(chain.length) / strip - whole
            if saved - lost > WORTHWHILE * whole:
                return chain, loop
        return None

    def square_cut(self, steps: Sequence[Step]) -> tuple[Chain, Loop] | None:
        """Tensors that grow with the square of an open length, such as attention's scores."""
        first = steps[0]
        if not isinstance(first, Kernel):
            return None
        axes = [a for a, dim in enumerate(first.dims) if largest(dim) is None and typical(dim) > 1]
        found = (x for axis in axes if axes[1:] for x in chains(steps, axis, self.touches))
        chain = max(found, key=_private_bytes_per_position, default=None)
        if not chain or first.store.buffer not in chain.private:
            return None
        return chain, looped(chain, chain.strips(self.machine)[-len(WIDE_STRIPS) :][SQUARE_STRIP])

    def unbounded_cut(self, steps: Sequence[Step]) -> tuple[Chain, Loop] | None:
        """Tensors that outgrow every cache at some length, such as the scores of a band.

        Without weights to read again, strips this wide cost a short input nothing.
        """
        first = steps[0]
        if not isinstance(first, Kernel) or (axis := unbounded_axis(first)) is None:
            return None
        found = chains(steps, axis, self.touches, is_unbounded=True)
        chain = max(found, key=_private_bytes_per_position, default=None)
        if not chain or _private_bytes_per_position(chain) < LEAST_BYTES_PER_POSITION:
            return None
        room = self.machine.usable_second_cache / _private_bytes_per_position(chain)
        strips = chain.strips(self.machine)[-len(WIDE_STRIPS) :]
        return chain, looped(chain, max([strips[0], *(x for x in strips if x <= 2 * room)]))


def _starts_with_a_large_tensor(chain: Chain) -> bool:
    """A small first step would only keep the rest from being cut along a better axis."""
    first, *others = (buffer_bytes(kernel.store.buffer) for kernel, _ in chain.kernels)
    return any(map(buffer_bytes, chain.private)) and max(others, default=0) <= 8 * first


def _private_bytes_per_position(chain: Chain) -> float:
    return sum(map(buffer_bytes, chain.private)) / max(typical(chain.length), 1)
