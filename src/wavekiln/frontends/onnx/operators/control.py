"""If, Loop and Scan."""

from collections.abc import Sequence

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.onnx.registry import Item, Subgraph, known_array, operator
from wavekiln.ir import Input, Trace
from wavekiln.operators import control
from wavekiln.operators.control import Tensors
from wavekiln.operators.dims import require
from wavekiln.operators.shapes import flip, full, moveaxis, stack
from wavekiln.operators.sizes import measure, to_dims
from wavekiln.operators.traced import Traced, constant
from wavekiln.symbolic import Dim, dim_max

MOST_UNROLLED_STEPS = 4096
MOST_RESERVED_STEPS = 2**16  # a loop that may stop reserves room for the frames of every step
ENDLESS_STEPS = 2**31 - 1


class _OneSidedError(Exception):
    """Only one branch of an If can be compiled."""

    def __init__(self, choice: bool, reason: str) -> None:
        self.choice, self.reason = choice, reason


@operator("If")
def if_else(condition: Traced, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Item, ...]:
    """If the branches differ in rank, only that of the lower rank may be taken in a run."""
    condition = condition.reshape(())
    if (known := known_array(condition)) is not None:
        return tuple(then_branch() if known else else_branch())
    try:
        return tuple(_either(condition, then_branch, else_branch))
    except _OneSidedError as error:
        is_taken = measure(condition if error.choice else ~condition, 0, 1)
        require(is_taken - 1, f"these inputs lead to a branch that {error.reason}")
        return tuple(then_branch() if error.choice else else_branch())


def _either(condition: Traced, then_branch: Subgraph, else_branch: Subgraph) -> list[Item]:
    sides: dict[bool, list[Item]] = {}

    def side(choice: bool) -> Tensors:
        try:
            sides[choice] = then_branch() if choice else else_branch()
        except ModelError as error:
            # A model may hold a branch for other shapes than the ones that it is compiled for.
            raise _OneSidedError(not choice, f"does not fit: {error}") from None
        if len(sides) == 2:
            _compare(sides[True], sides[False])
        return _flattened(sides[choice])

    results = iter(control.branch(condition, lambda: side(True), lambda: side(False)))
    return [
        [next(results) for _ in item]
        if isinstance(item, list)
        else (None if item is None else next(results))
        for item in sides[True]
    ]


def _compare(then: Sequence[Item], otherwise: Sequence[Item]) -> None:
    def layout(items: Sequence[Item]) -> list[object]:
        return [len(item) if isinstance(item, list) else type(item) for item in items]

    if layout(then) != layout(otherwise):
        raise UnsupportedError("both branches must give sequences and optionals of equal lengths")
    first, second = ([x.ndim for x in _flattened(items)] for items in (then, otherwise))
    if first != second:
        # PyTorch exports `squeeze(dim)` so; its author expects the axis to go.
        raise _OneSidedError(first < second, "gives another rank; fix them in shapes or values")


def _flattened(items: Sequence[Item]) -> list[Traced]:
    groups = (item if isinstance(item, list) else [item] for item in items if item is not None)
    return [tensor for group in groups for tensor in group]


@operator("Loop")
def loop(
    limit: Traced | None = None, condition: Traced | None = None, *initial: Item, body: Subgraph
) -> tuple[Item, ...]:
    """Where shapes or sequences change from step to step, the number of steps must be known."""
    if limit is None and condition is None:
        raise ModelError("the loop has neither a count nor a condition, so it never ends")
    count = ENDLESS_STEPS if limit is None else dim_max(to_dims(limit.reshape(()))[0], 0)
    run = _Loop(body, min(count, ENDLESS_STEPS) if isinstance(count, int) else count, condition)
    try:
        return tuple(run.rolled(_tensors(initial)))
    except UnsupportedError:
        if (results := run.unrolled(list(initial))) is None:
            raise
        return tuple(results)


class _Loop:
    def __init__(self, body: Subgraph, count: Dim, condition: Traced | None) -> None:
        self.body, self.count, self.condition = body, count, condition

    def step(self, index: Traced, carries: Sequence[Item]) -> tuple[Traced, list[Item], list[Item]]:
        """Whether to go on, the next carries, and the frames."""
        true = full(() if self.condition is None else self.condition.shape, True)
        goes_on, *results = self.body(index, true, *carries)
        if not isinstance(goes_on, Traced) or len(results) < len(carries):
            raise ModelError("the body must give a condition and each carried value")
        goes_on = true if self.condition is None else goes_on
        return goes_on.reshape(()), results[: len(carries)], results[len(carries) :]

    @property
    def starts(self) -> Traced:
        return constant(True) if self.condition is None else self.condition.reshape(())

    def rolled(self, initial: Tensors) -> list[Traced]:
        zero = constant(0, np.int64)
        with Trace():  # a trial, to learn whether the loop can stop and keeps its shapes
            index, *carries = (Traced(Input(x.dtype, x.shape)()) for x in (zero, *initial))
            goes_on, following, frames = self.step(index, carries)
        for old, new in zip(initial, _tensors(following), strict=True):
            changes = (a - b for a, b in zip(old.shape, new.shape, strict=True))
            if old.ndim != new.ndim or any(isinstance(x, int) and x for x in changes):
                raise UnsupportedError(f"a carried shape changes from {old.shape} to {new.shape}")
        stops = not (known_array(self.starts) and known_array(goes_on))

        def step(carries: Tensors, _: Tensors) -> tuple[Tensors, Tensors]:
            goes_on, following, frames = self.step(carries[1], carries[2:])
            return [goes_on, carries[1] + 1, *_tensors(following)], _tensors(frames)

        carries, count = [self.starts, zero, *initial], self.count
        if stops and frames and isinstance(count, int) and count > MOST_RESERVED_STEPS:
            # Count the steps in a first run, which keeps no frames.
            last, _ = control.scan(lambda *x: (step(*x)[0], []), carries, [], count, stops)
            count, stops = measure(last[1], 0, count), False
        last, stacks = control.scan(step, carries, [], count, stops)
        return [*last[2:], *stacks]

    def unrolled(self, carries: list[Item]) -> list[Item] | None:
        """None unless the number of steps turns out to be known."""
        if not isinstance(self.count, int):
            return None
        goes_on, rows = self.starts, list[Tensors]()
        for index in range(self.count):
            known = known_array(goes_on)
            if known is None or index == MOST_UNROLLED_STEPS:
                return None
            if not known:
                break
            goes_on, carries, frames = self.step(constant(index, np.int64), carries)
            rows.append(_tensors(frames))
        return [*carries, *map(stack, zip(*rows, strict=True))]


@operator("Scan", since=9)
def scan(
    *operands: Traced,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: tuple[int, ...] = (),
    scan_input_directions: tuple[int, ...] = (),
    scan_output_axes: tuple[int, ...] = (),
    scan_output_directions: tuple[int, ...] = (),
) -> tuple[Traced, ...]:
    if not 0 < num_scan_inputs <= len(operands):
        raise ModelError(f"num_scan_inputs is {num_scan_inputs} for {len(operands)} inputs")
    initial, scanned = operands[:-num_scan_inputs], operands[-num_scan_inputs:]

    def step(carries: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
        results = _tensors(body(*carries, *frames))
        return results[: len(carries)], results[len(carries) :]

    sequences = [
        moveaxis(flip(x, axis) if is_backward else x, axis, 0)
        for x, axis, is_backward in _routes(scanned, scan_input_axes, scan_input_directions)
    ]
    last, stacks = control.scan(step, initial, sequences)
    outputs = [
        moveaxis(flip(x, 0) if is_backward else x, 0, axis)
        for x, axis, is_backward in _routes(stacks, scan_output_axes, scan_output_directions)
    ]
    return (*last, *outputs)


def _routes(
    tensors: Tensors, axes: Sequence[int], directions: Sequence[int]
) -> list[tuple[Traced, int, int]]:
    zeros = [0] * len(tensors)
    if {len(axes), len(directions)} - {0, len(tensors)}:
        raise ModelError(f"{len(tensors)} scanned tensors need as many axes and directions")
    return list(zip(tensors, axes or zeros, directions or zeros, strict=True))


def _tensors(items: Sequence[Item]) -> list[Traced]:
    tensors = [item for item in items if isinstance(item, Traced)]
    if len(tensors) < len(items):
        raise UnsupportedError("sequences and optionals need a loop with a known number of steps")
    return tensors
