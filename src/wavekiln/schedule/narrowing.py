"""Stores trained weights in half precision. Kernels widen them in registers."""

from dataclasses import replace

from wavekiln.ir import Depends
from wavekiln.primitives.packing import Halve
from wavekiln.schedule.buffers import Buffer
from wavekiln.schedule.formulas import FLOAT32, Access, Apply, Formula, reductions, transform
from wavekiln.schedule.steps import Kernel, Program, Step, all_steps, map_steps


def narrow_weights(program: Program) -> Program:
    halves: dict[Buffer, Buffer] = {}
    for step in all_steps(program.steps):
        for access in _matrices(step) if isinstance(step, Kernel) else ():
            buffer = access.buffer
            if buffer and buffer.weight and buffer.dtype == FLOAT32 and buffer not in halves:
                value = Halve()(buffer.weight)
                if value.node.depends & Depends.PARAMETERS:
                    halves[buffer] = replace(buffer, dtype=value.dtype, weight=value)

    def widened(part: Formula) -> Formula:
        if isinstance(part, Access) and part.buffer in halves:
            return Apply("cast", (replace(part, buffer=halves[part.buffer]),), FLOAT32)
        return part

    def visit(step: Step) -> Step:
        return step.map(lambda x: transform(x, widened)) if isinstance(step, Kernel) else step

    return replace(program, steps=map_steps(program.steps, visit))


def _matrices(kernel: Kernel) -> list[Access]:
    """The factors in sums of products, and tables. Biases, gains and masks keep their precision."""
    found = [access for access in kernel.reads() if access.lookups]
    for part in reductions(kernel.value):
        match part.function, part.body:
            case "add", Apply("mul", (Access() as left, Access() as right)):
                found += [left, right]
    return found
