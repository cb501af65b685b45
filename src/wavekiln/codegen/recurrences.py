"""Keeps the carries of small kernels in registers, whether a loop or the host repeats them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from wavekiln.codegen.functions import Function
from wavekiln.codegen.kernels import kernel_loops
from wavekiln.codegen.loops.carries import forward_stores, keep_in_locals, promotable
from wavekiln.codegen.loops.form import For, Scope, infix, size
from wavekiln.codegen.loops.unrolling import is_straight, unroll
from wavekiln.codegen.tiled_loops import counter
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import Buffer, Role, typical
from wavekiln.schedule.program.formulas import FLOAT32, FLOAT64, map_accesses, reductions
from wavekiln.schedule.program.steps import Kernel, Loop, MaskHistory, Step, own_accesses
from wavekiln.symbolic import Dim, Symbol, product, symbols_in

LEAST_KERNEL_TERMS = 8  # The code of any kernel is about as long as so many multiply-adds.
SHORTEST_CHAIN = 3  # With fewer terms, adding the partial sums takes longer than they save.


@dataclass(frozen=True)
class Recurrence:
    function: Function
    sizes: list[Dim]  # These arguments follow the pointers, which give each buffer's start.
    origins: list[str]


def as_recurrence(loop: Loop, machine: Machine) -> Recurrence | None:
    kernels = [step for step in loop.body if isinstance(step, Kernel)]
    if loop.condition or len(kernels) < len(loop.body) or not all(map(_is_plain, kernels)):
        return None
    if sum(vector_terms(kernel) for kernel in kernels) > machine.unrolled_loop_terms:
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

    body = unroll(tuple(Scope(kernel_loops(_with_short_chains(x, machine))) for x in kernels))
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


def is_single_pass(steps: Sequence[Step], machine: Machine) -> bool:
    """Whether a program is one pass of a small recurrence, whose kernels are best inlined."""
    kernels = [step for step in steps if isinstance(step, Kernel)]
    touched = [x for kernel in kernels for x, _ in own_accesses(kernel) if x.buffer]
    return (
        all(isinstance(step, Kernel | MaskHistory) for step in steps)
        and any(x.buffer and x.buffer.role is Role.STATE for x in touched)
        # Truths are bytes, which C lets share the arena with floats.
        and all(x.dtype in (FLOAT32, bool) for x in touched)
        and all(map(_is_plain, kernels))
        and sum(max(vector_terms(x), LEAST_KERNEL_TERMS) for x in kernels)
        <= machine.unrolled_loop_terms
    )


def for_single_pass(kernel: Kernel, machine: Machine) -> Kernel:
    """Writes out the sums. A load waits long for a partial store, so stores are whole."""
    unrolled, fills_padding = machine.unrolled_loop_terms, _ends_in_padding(kernel)
    tiling = replace(kernel.tiling, unrolled=unrolled, fills_padding=fills_padding)
    return kernel if kernel.tiling.matrix else replace(kernel, tiling=tiling)


def _with_short_chains(kernel: Kernel, machine: Machine) -> Kernel:
    """The next pass waits for a lone vector's sums, so their latency counts and not their work."""
    sums, tiling = reductions(kernel.value), kernel.tiling
    if not sums or not 1 < typical(product(kernel.dims)) <= tiling.lanes:
        return kernel
    terms = min(typical(product(part.extents)) for part in sums)
    room = machine.registers // 2 // (len(sums) * tiling.rows)
    chains = min(machine.sum_latency, room, terms // SHORTEST_CHAIN)
    return replace(kernel, tiling=replace(tiling, chains=max(chains, tiling.chains)))


def _ends_in_padding(kernel: Kernel) -> bool:
    """Whether it fills a buffer of the state or the arena, which are padded to whole vectors."""
    store, axis = kernel.store, kernel.tiling.vector_axis
    if axis is None or axis >= len(kernel.dims) or store.dtype != FLOAT32:
        return False
    assert store.buffer
    return (
        store.buffer.role in (Role.STATE, Role.TEMPORARY)
        and (store.pattern.offset, store.pattern.strides[axis]) == (0, 1)
        and kernel.dims[axis] == product(kernel.dims) == product(store.buffer.extents)
    )


def _is_plain(kernel: Kernel) -> bool:
    """Whether the kernel has a fixed size and takes no address from data."""
    extents = (x for part in reductions(kernel.value) for x in part.extents)
    return (
        not kernel.tiling.is_general
        and all(isinstance(dim, int) for dim in (*kernel.dims, *extents))
        and not any(x.lookups for x, _ in own_accesses(kernel))
    )


def vector_terms(kernel: Kernel) -> int:
    sums = sum(product(part.extents) for part in reductions(kernel.value))
    return typical(product(kernel.dims) * (1 + sums)) // kernel.tiling.lanes
