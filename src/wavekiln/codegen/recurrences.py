"""Makes one function of a loop of small kernels, in which its carries stay in registers."""

from dataclasses import dataclass

from wavekiln.codegen.functions import Function
from wavekiln.codegen.kernels import kernel_loops
from wavekiln.codegen.loops.carries import forward_stores, keep_in_locals, promotable
from wavekiln.codegen.loops.form import For, Scope, infix, size
from wavekiln.codegen.loops.unrolling import is_straight, unroll
from wavekiln.codegen.tiled_loops import counter
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import Buffer, typical
from wavekiln.schedule.program.formulas import FLOAT32, FLOAT64, map_accesses, reductions
from wavekiln.schedule.program.steps import Kernel, Loop, own_accesses
from wavekiln.symbolic import Dim, Symbol, product, symbols_in


@dataclass(frozen=True)
class Recurrence:
    function: Function
    sizes: list[Dim]  # These arguments follow the pointers, which give each buffer's start.
    origins: list[str]


def as_recurrence(loop: Loop, machine: Machine) -> Recurrence | None:
    kernels = [step for step in loop.body if isinstance(step, Kernel)]
    if loop.condition or len(kernels) < len(loop.body) or not all(map(_is_plain, kernels)):
        return None
    if sum(_terms(kernel) for kernel in kernels) > machine.unrolled_loop_terms:
        return None
    touched = [access for kernel in kernels for access, _ in own_accesses(kernel)]
    # Buffers of different types may share memory in the arena, so one function cannot mix them.
    dtypes = {access.dtype for access in touched}
    if dtypes not in ({FLOAT32}, {FLOAT64}):
        return None
    is_single = FLOAT32 in dtypes
    lanes = machine.lanes if is_single else 1
    outer = symbols_in(
        *(x for access in touched for x in (*access.pattern.strides, access.pattern.offset))
    )
    given = {x: Symbol(f"size{n}") for n, x in enumerate(dict.fromkeys(outer)) if x != loop.index}
    step, first, end = counter("step"), Symbol("first"), Symbol("end")
    renamed: dict[Symbol, Dim] = {
        x: y.dim for x, y in {**given, loop.index: Symbol("step")}.items()
    }
    kernels = [x.map(lambda y: map_accesses(y, lambda z: z.substitute(renamed))) for x in kernels]

    body = unroll(tuple(Scope(kernel_loops(kernel)) for kernel in kernels))
    if not is_straight(body):
        return None
    body = forward_stores(body, lanes)
    carries = {x: n for x, n in promotable(body, lanes).items() if x.is_mutable}
    # Doubles are scalars, whose sums need few registers.
    registers = machine.carry_registers if is_single else machine.registers
    if not 0 < sum(carries.values()) <= registers:
        return None
    before, body, after = keep_in_locals(body, carries, lanes)
    passes = For(step, size(first.dim), infix(step.value, "<", end.dim), 1, body)

    buffers: dict[Buffer, None] = dict.fromkeys(x.buffer for x in touched if x.buffer)
    function = Function(
        {buffer: f"buffer{number}" for number, buffer in enumerate(buffers)},
        frozenset(kernel.store.buffer for kernel in kernels),
        dict.fromkeys((first, end, *given.values()), "int64_t"),
        (*before, passes, *after),
    )
    origins = dict.fromkeys(origin for kernel in kernels for origin in kernel.origins)
    return Recurrence(function, [loop.first, loop.count, *(x.dim for x in given)], list(origins))


def _is_plain(kernel: Kernel) -> bool:
    """Whether the kernel has a fixed size and takes no address from data."""
    extents = (x for part in reductions(kernel.value) for x in part.extents)
    return (
        not kernel.tiling.is_general
        and all(isinstance(dim, int) for dim in (*kernel.dims, *extents))
        and not any(x.lookups for x, _ in own_accesses(kernel))
    )


def _terms(kernel: Kernel) -> int:
    sums = sum(product(part.extents) for part in reductions(kernel.value))
    return typical(product(kernel.dims) * (1 + sums)) // kernel.tiling.lanes
