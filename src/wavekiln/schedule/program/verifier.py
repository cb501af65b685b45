"""Checks what every later stage, and the code generator, takes for granted in a program."""

from collections.abc import Iterator

from wavekiln.schedule.program.buffers import Buffer, Role
from wavekiln.schedule.program.formulas import Access, Formula, Reduction
from wavekiln.schedule.program.steps import Form, Kernel, Program, Step, all_steps, own_accesses
from wavekiln.symbolic import Shape, Symbol, symbols_in


def verify_program(program: Program, stage: str) -> None:
    # A stage that puts a new buffer in an old one's place must do so everywhere.
    owners: dict[Symbol, Buffer] = {}
    for number, step in enumerate(all_steps(program.steps)):
        for problem in _problems(step, program, owners):
            raise AssertionError(f"after the stage {stage}, step {number} {problem}")


def _problems(step: Step, program: Program, owners: dict[Symbol, Buffer]) -> Iterator[str]:
    for access, is_write in own_accesses(step):
        if not (buffer := access.buffer):
            continue
        if is_write and buffer.role in (Role.INPUT, Role.WEIGHT):
            yield f"writes to a buffer of the role {buffer.role.name}"
        if buffer.role is Role.INPUT and buffer not in program.inputs:
            yield "reads an input that the program lacks"
        if buffer.role is Role.OUTPUT and buffer not in program.outputs:
            yield "touches an output that the program lacks"
        if program.form < Form.LAID_OUT:
            symbol = next(iter(buffer.stride_symbols.values()), None)
            if symbol and owners.setdefault(symbol, buffer) is not buffer:
                yield "touches another version of a buffer than an earlier step"
        elif not buffer.is_dense and (not buffer.layout or _has_stride_symbols(access, buffer)):
            yield "touches a buffer that is not laid out"
    if isinstance(step, Kernel):
        if step.store.dtype != step.value.dtype:
            yield f"stores {step.value.dtype} in a buffer of {step.store.dtype}"
        for formula in (step.store, step.value):
            yield from _space_problems(formula, len(step.dims), is_in_sum=False)
        if program.form is Form.TILED:
            yield from _tiling_problems(step)


def _has_stride_symbols(access: Access, buffer: Buffer) -> bool:
    mentioned = symbols_in(*access.pattern.strides, access.pattern.offset)
    return not set(buffer.stride_symbols.values()).isdisjoint(mentioned)


def _space_problems(formula: Formula, rank: int, is_in_sum: bool) -> Iterator[str]:
    children = formula.children
    if isinstance(formula, Access) and formula.pattern.rank != rank:
        yield f"has an access of rank {formula.pattern.rank} within {rank} loops"
    elif isinstance(formula, Reduction):
        if is_in_sum or formula.rank != rank:
            yield "has a reduction that does not start at the kernel's own loops"
        *children, body = children  # type: ignore[assignment]
        yield from _space_problems(body, rank + len(formula.extents), is_in_sum=True)
    for child in children:
        yield from _space_problems(child, rank, is_in_sum)


def _tiling_problems(kernel: Kernel) -> Iterator[str]:
    tiling, dims = kernel.tiling, kernel.dims
    if tiling.row_axis is not None and tiling.row_axis in (tiling.vector_axis, tiling.quad_axis):
        yield "tiles one axis twice"
    if tiling.lanes > 1 and _is_among(tiling.vector_axis, dims):
        if any(tiling.vector_axis in index.axes for index in kernel.store.children):
            yield "scatters from several lanes at once"
        elif tiling.vector_axis not in kernel.store.axes:
            yield "stores several lanes in one place"


def _is_among(axis: int | None, dims: Shape) -> bool:
    return axis is not None and axis < len(dims)
