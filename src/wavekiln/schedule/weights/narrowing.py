"""Stores trained weights in half precision. Kernels widen them in registers."""

from dataclasses import replace

from wavekiln.ir import Depends, Graph, Parameter, Value
from wavekiln.ir.graph import ancestors
from wavekiln.primitives import Cast, Concat, Gather, Pad, View
from wavekiln.primitives.known import uniform_constant
from wavekiln.primitives.packing import Halve, Pack
from wavekiln.schedule.program.buffers import Buffer
from wavekiln.schedule.program.formulas import (
    FLOAT16,
    FLOAT32,
    Access,
    Apply,
    Formula,
    reductions,
    transform,
)
from wavekiln.schedule.program.steps import Kernel, Program, Step, all_steps, map_steps


def has_half_matrices(graph: Graph) -> bool:
    leaves = (node.primitive for node in graph.all_nodes())
    return any(
        isinstance(x, Parameter) and x.array.dtype == FLOAT16 and x.array.ndim > 1 for x in leaves
    )


def narrow_weights(program: Program, may_round: bool) -> Program:
    """Unless it `may_round`, it narrows only what the model itself stores in half precision."""
    halves: dict[Buffer, Buffer] = {}
    for step in all_steps(program.steps):
        for access in _matrices(step) if isinstance(step, Kernel) else ():
            buffer = access.buffer
            if buffer and buffer.weight and buffer.dtype == FLOAT32 and buffer not in halves:
                is_trained = buffer.weight.node.depends & Depends.PARAMETERS
                if is_trained and (may_round or holds_halves(buffer.weight)):
                    halves[buffer] = replace(buffer, dtype=FLOAT16, weight=Halve()(buffer.weight))

    def widened(part: Formula) -> Formula:
        if isinstance(part, Access) and part.buffer in halves:
            return Apply("cast", (replace(part, buffer=halves[part.buffer]),), FLOAT32)
        return part

    def visit(step: Step) -> Step:
        return step.map(lambda x: transform(x, widened)) if isinstance(step, Kernel) else step

    return replace(program, steps=map_steps(program.steps, visit)) if halves else program


def holds_halves(weight: Value) -> bool:
    """Whether it only rearranges numbers that were widened from half precision."""
    for node in ancestors([weight.node], lambda node: node.outputs[0].dtype == FLOAT32):
        match node.primitive:
            case Cast() if node.inputs[0].dtype == FLOAT16:
                continue
            case View() | Concat() | Gather() | Pack() | Pad(value=0):
                continue
        if uniform_constant(node.outputs[0]) != 0:
            return False
    return True


def _matrices(kernel: Kernel) -> list[Access]:
    """The factors in sums of products, and tables. Biases, gains and masks keep their precision."""
    found = [access for access in kernel.reads() if access.lookups]
    products = (part.product for part in reductions(kernel.value))
    return found + [x for term in products if term and not term.is_widening for x in term.factors]
