"""If, Loop and Scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.onnx.open_sequences import OpenSequence
from wavekiln.frontends.onnx.registry import Item, Site, Subgraph, known_array, operator
from wavekiln.frontends.onnx.seeds import UncountedStepsError, identify, loop_step
from wavekiln.ir import Input, Trace
from wavekiln.operators import control
from wavekiln.operators.assumptions import assume, is_denied
from wavekiln.operators.control import Tensors
from wavekiln.operators.dims import require
from wavekiln.operators.long_signals import rely_on_comparisons
from wavekiln.operators.shapes import concatenate, flip, full, merge_axes, moveaxis, stack
from wavekiln.operators.sizes import has_signed_symbol, measure, to_dim, truth
from wavekiln.operators.traced import Traced, constant, lift
from wavekiln.symbolic import Dim, bounds, dim_max

MOST_UNROLLED_STEPS = 4096
MOST_RESERVED_STEPS = 2**16  # a loop that may stop reserves room for the frames of every step
ENDLESS_STEPS = 2**31 - 1


class _OneSidedError(Exception):
    """Only one branch of an If can be compiled."""

    def __init__(self, choice: bool, reason: str) -> None:
        self.choice, self.reason = choice, reason


class _RanksDifferError(_OneSidedError):
    """Either branch can be compiled, but what follows must be compiled for each."""


@operator("If")
def if_else(condition: Traced, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Item, ...]:
    """If the branches differ in rank, the inputs' shapes must decide which one is taken."""
    condition = condition.reshape(())
    if (known := known_array(condition)) is not None:
        rely_on_comparisons([condition.value])
        return tuple(then_branch() if known else else_branch())
    try:
        return tuple(_either(condition, then_branch, else_branch))
    except _OneSidedError as error:
        is_missed = ~condition if error.choice else condition
        if (missed := truth(is_missed)) is None:
            missed = measure(is_missed, 0, 1)
        elif isinstance(error, _RanksDifferError):
            if is_denied(missed):
                return tuple(else_branch() if error.choice else then_branch())
            assume(missed, missed)
        require(-missed, f"these inputs lead to a branch that {error.reason}")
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
        # PyTorch exports `squeeze(dim)` so, and usually the axis goes.
        raise _RanksDifferError(first < second, "gives another rank; fix them in shapes or values")


def _flattened(items: Sequence[Item]) -> list[Traced]:
    groups: list[Sequence[Item]] = [
        x if isinstance(x, list) else [x] for x in items if x is not None
    ]
    return _tensors([tensor for group in groups for tensor in group])


@operator("Loop")
def loop(
    limit: Traced | None = None,
    condition: Traced | None = None,
    *initial: Item,
    body: Subgraph,
    site: Site,
) -> tuple[Item, ...]:
    """Unless the number of steps is known, shapes must stay and sequences may only grow."""
    if limit is None and condition is None:
        raise ModelError("the loop has neither a count nor a condition, so it never ends")
    count = ENDLESS_STEPS if limit is None else dim_max(to_dim(limit), 0)
    count = min(count, ENDLESS_STEPS) if isinstance(count, int) else count
    run = _Loop(body, count, condition, identify(site))
    try:
        return tuple(run.rolled(_tensors(initial)))
    except UnsupportedError:
        if (results := run.unrolled(list(initial))) is not None:
            return tuple(results)
        if not any(isinstance(item, list | OpenSequence) for item in initial):
            raise
    return tuple(_appending(run, initial))


def _appending(run: "_Loop", initial: Sequence[Item]) -> list[Item]:
    """Rolls a loop that fills sequences: what a step appends to one becomes a frame."""
    sequences = {
        place: OpenSequence.of(item)
        for place, item in enumerate(initial)
        if isinstance(item, list | OpenSequence)
    }
    others = [place for place in range(len(initial)) if place not in sequences]

    def body(*arguments: Item) -> list[Item]:
        marks = {place: object() for place in sequences}
        carries = dict(zip(others, arguments[2:], strict=True))
        carries |= {place: OpenSequence(earlier=mark) for place, mark in marks.items()}
        goes_on, *results = run.body(*arguments[:2], *(carries[x] for x in sorted(carries)))
        appended = [_appended(results[place], mark) for place, mark in marks.items()]
        return [goes_on, *(results[x] for x in others), *appended, *results[len(initial) :]]

    stacks = iter(replace(run, body=body).rolled(_tensors([initial[x] for x in others])))
    last: dict[int, Item] = {place: next(stacks) for place in others}
    last |= {place: x.extended(merge_axes(next(stacks), 0)) for place, x in sequences.items()}
    return [*(last[place] for place in sorted(last)), *stacks]


def _appended(item: Item, mark: object) -> Traced:
    if not (isinstance(item, OpenSequence) and item.earlier is mark and item.runs):
        raise UnsupportedError("a loop of unknown length must append to each of its sequences")
    return concatenate(item.runs)


@dataclass(frozen=True, eq=False)
class _Loop:
    body: Subgraph
    count: Dim
    condition: Traced | None
    identity: int

    def step(self, index: Traced, carries: Sequence[Item]) -> tuple[Traced, list[Item], list[Item]]:
        """Whether to go on, the next carries, and the frames."""
        true = full(() if self.condition is None else self.condition.shape, True)
        with loop_step(self.identity, index):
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
            changes = (b - a for a, b in zip(old.shape, new.shape, strict=True))
            if old.ndim != new.ndim or any(map(_is_meant, changes)):
                raise UnsupportedError(
                    f"a carried shape changes from {old.shape}, so the number of steps must be "
                    "known; fix the inputs that decide it in shapes or values"
                )
        stops = not (known_array(self.starts) and known_array(goes_on))

        def step(carries: Tensors, _: Tensors) -> tuple[Tensors, Tensors]:
            goes_on, following, frames = self.step(carries[1], carries[2:])
            return [goes_on, carries[1] + 1, *_tensors(following)], _tensors(frames)

        carries, count = [self.starts, zero, *initial], self.count

        def steps_taken() -> Tensors:
            """Counts the steps by a first run of the loop, which keeps no frames."""
            last, _ = control.scan(lambda *x: (step(*x)[0], []), carries, [], self.count, True)
            return [last[1]]

        if stops and frames and isinstance(count, int) and count > MOST_RESERVED_STEPS:
            count, stops = measure(steps_taken()[0], 0, count), False
        elif stops and frames and has_signed_symbol(count):
            limit = lift(count, np.int64)  # from data, where a huge number may stand for none
            (room,) = control.branch(limit > MOST_RESERVED_STEPS, steps_taken, lambda: [limit])
            count = measure(room, low=0)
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


def _is_meant(change: Dim) -> bool:
    """Whether a carried dim does change. Each run checks the dims that only may."""
    if isinstance(change, int):
        return change != 0
    return bounds(change)[0] > 0 or (bounds(change)[0] == 0 and has_signed_symbol(change))


@operator("Scan", since=9)
def scan(
    *operands: Traced,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: tuple[int, ...] = (),
    scan_input_directions: tuple[int, ...] = (),
    scan_output_axes: tuple[int, ...] = (),
    scan_output_directions: tuple[int, ...] = (),
    site: Site,
) -> tuple[Traced, ...]:
    if not 0 < num_scan_inputs <= len(operands):
        raise ModelError(f"num_scan_inputs is {num_scan_inputs} for {len(operands)} inputs")
    initial, scanned = operands[:-num_scan_inputs], operands[-num_scan_inputs:]
    identity = identify(site)

    def step(
        carries: Tensors, frames: Tensors, index: Traced | None = None
    ) -> tuple[Tensors, Tensors]:
        with loop_step(identity, index):
            results = _tensors(body(*carries, *frames))
        return results[: len(carries)], results[len(carries) :]

    def counted_step(carries: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
        following, emitted = step(carries[1:], frames, carries[0])
        return [carries[0] + 1, *following], emitted

    sequences = [
        moveaxis(flip(x, axis) if is_backward else x, axis, 0)
        for x, axis, is_backward in _routes(scanned, scan_input_axes, scan_input_directions)
    ]
    try:
        last, stacks = control.scan(step, initial, sequences)
    except UncountedStepsError:
        (_, *last), stacks = control.scan(
            counted_step, [constant(0, np.int64), *initial], sequences
        )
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
        raise UnsupportedError("a sequence or optional here needs a length known at compile time")
    return tensors
