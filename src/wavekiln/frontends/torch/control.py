"""PyTorch's higher-order operators: `cond`, `while_loop`, `scan` and their kin."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.torch.capture import Capture, paused
from wavekiln.frontends.torch.heap import OutsideWriteError
from wavekiln.frontends.torch.numbers import SYMBOLIC, Number, example_of
from wavekiln.frontends.torch.tensors import Tracked, Value
from wavekiln.ir import current_trace, origin
from wavekiln.operators import control
from wavekiln.operators.complex import TracedComplex
from wavekiln.operators.control import Tensors
from wavekiln.operators.dims import ENDLESS
from wavekiln.operators.traced import Traced, lift
from wavekiln.symbolic import dim_max

Body = Callable[..., Any]
Items = Sequence[Any]  # tensors and numbers
Step = Callable[..., tuple[Any, Items, Items]]


def cond(capture: Capture, predicate: Any, then: Body, otherwise: Body, operands: Items) -> Any:
    predicate = predicate.item() if isinstance(predicate, torch.Tensor) else predicate
    if not isinstance(predicate, SYMBOLIC) or capture.conditions.follows_example:
        return (then if example_of(predicate) else otherwise)(*operands)
    with capture.examples_only():
        result = (then if example_of(predicate) else otherwise)(*operands)
    examples, layout = pytree.tree_flatten(result)

    sides: list[Items] = []

    def side(body: Body) -> Tensors:
        sides.append(pytree.tree_leaves(body(*operands)))
        return _values(capture, sides[-1])

    with _region(capture):
        chooser = Number.of(predicate).traced()
        values = control.branch(chooser, partial(side, then), partial(side, otherwise))
    return pytree.tree_unflatten(_items(capture, values, examples, *sides), layout)


def while_loop(capture: Capture, test: Body, body: Body, carried: Items, others: Items) -> Any:
    def step(position: Any, *carries: Any) -> tuple[Any, Items, Items]:
        following = body(*carries, *others)
        return test(*following, *others), following, ()

    return tuple(loop(capture, step, None, test(*carried, *others), carried)[0])


def scan(
    capture: Capture, body: Body, initial: Items, sequences: Items, additional_inputs: Items = ()
) -> Any:
    """`body` takes the carries and a frame of each sequence, and gives the carries and frames."""

    def step(position: Any, *arguments: Any) -> tuple[Any, Items, Items]:
        results = list(body(*arguments, *additional_inputs))
        return True, results[: len(initial)], results[len(initial) :]

    last, stacks = loop(capture, step, sequences[0].shape[0], None, initial, sequences)
    return [*last, *stacks]


def loop(
    capture: Capture, step: Step, count: Any, goes_on: Any, carried: Items, sequences: Items = ()
) -> tuple[Items, Items]:
    """The last carries and the stacked frames. Either `count` or the first test may be None.

    `step(position, *carries, *frames)` gives whether to go on, the next carries, and its frames.
    """
    written: list[Tracked] = []  # Tensors from outside that the body writes to are carried too.
    values, ends = None, list[Any]()
    is_traced = not capture.conditions.follows_example
    initial = _values(capture, carried) if is_traced else []
    with paused():
        roots = [capture.heap.track(x).root for x in carried if isinstance(x, torch.Tensor)]

    def noted_step(*arguments: Any) -> tuple[Any, Items, Items]:
        again, ends[:], frames = step(*arguments)
        return again, list(ends), frames

    while values is None and is_traced:
        stale = sum(root.is_stale for root in roots)
        try:
            with _region(capture):
                values = _traced_loop(
                    capture, noted_step, count, goes_on, carried, initial, sequences, written
                )
            # A body that writes to a carry changes its first value, which it may also have read.
            values = values if stale == sum(root.is_stale for root in roots) else None
        except OutsideWriteError as error:
            if error.root in written:
                raise
            written.append(error.root)
    with capture.examples_only():
        last, rows = carried, list[Items]()
        while (goes_on is None or goes_on) and (count is None or len(rows) < example_of(count)):
            again, last, frames = step(len(rows), *last, *(x[len(rows)] for x in sequences))
            goes_on = None if goes_on is None else again
            rows.append(frames)
        stacks = [torch.stack(column) for column in zip(*rows, strict=True)]
    if values is None:
        return last, stacks
    if len(stacks) < len(values[1]):
        raise UnsupportedError(f"{capture.conditions.locate()}: the loop must run for the example")
    return _items(capture, values[0], last, carried, ends), _items(capture, values[1], stacks)


def _traced_loop(
    capture: Capture,
    step: Step,
    count: Any,
    goes_on: Any,
    carried: Items,
    initial: Tensors,
    sequences: Items,
    written: Sequence[Tracked],
) -> tuple[Tensors, Tensors]:
    stops, own = goes_on is not None, len(carried)
    with capture.examples_only():
        likes = [*carried, *(x[0] for x in sequences)]

    def traced_step(carries: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
        position, *carries = carries[stops:]
        arguments = _items(capture, [*carries[:own], *frames], likes, carried)
        with _holding(written, carries[own:]):
            again, following, emitted = step(Number.of_data(0, position).to_python(), *arguments)
            kept = [_paired(capture.heap.value(root)) for root in written]
            tests = [_truth(capture, again)] if stops else []
            return [*tests, position + 1, *_values(capture, following), *kept], _values(
                capture, emitted
            )

    with paused():
        kept = [_paired(capture.heap.value(root)) for root in written]
    tests = [_truth(capture, goes_on)] if stops else []
    first = [*tests, lift(0, np.int64), *initial, *kept]
    length = ENDLESS if count is None else dim_max(Number.of(count).dim(), 0)
    last, stacks = control.scan(traced_step, first, _values(capture, sequences), length, stops)
    for root, value in zip(written, last[stops + 1 + own :], strict=True):
        root.own, root.writes = _unpaired(value, root.example), root.writes + 1
    return last[stops + 1 :][:own], stacks


@contextmanager
def _holding(roots: Sequence[Tracked], values: Tensors) -> Iterator[None]:
    """Within the block, the tensors belong to the loop's body and hold its carries."""
    with paused():
        saved = [(root.own, root.region, root.example.clone()) for root in roots]
    for root, value in zip(roots, values, strict=True):
        root.own, root.region = _unpaired(value, root.example), current_trace()
        root.writes += 1
    try:
        yield
    finally:
        with paused():
            for root, (own, region, example) in zip(roots, saved, strict=True):
                root.own, root.region, root.writes = own, region, root.writes + 1
                root.example.copy_(example)


def map_impl(capture: Capture, body: Body, sequences: Items, others: Items) -> Any:
    return scan(capture, body, [], sequences, others)


def associative_scan(capture: Capture, combine: Body, sequences: Items, others: Items) -> Any:
    def step(is_first: torch.Tensor, *arguments: torch.Tensor) -> Items:
        frames = arguments[len(sequences) :]
        combined = combine(*arguments, *others)
        totals = [torch.where(is_first, *pair) for pair in zip(frames, combined, strict=True)]
        return [torch.zeros_like(is_first), *totals, *totals]

    zeros = [x.new_zeros(x.shape[1:]) for x in sequences]
    return scan(capture, step, [torch.tensor(True), *zeros], sequences)[1 + len(sequences) :]


def with_grad_mode(capture: Capture, is_enabled: bool, body: Body, *arguments: Any) -> Any:
    return body(*arguments)


def with_autocast(
    capture: Capture,
    device: str,
    dtype: Any,
    is_enabled: bool,
    cache: Any,
    body: Body,
    *arguments: Any,
) -> Any:
    with torch.autocast("cpu", dtype, is_enabled and device == "cpu"):
        return body(*arguments)


CONTROL: dict[str, Callable[..., Any]] = {
    **{x.__name__: x for x in (cond, while_loop, scan, map_impl, associative_scan)},
    "wrap_with_set_grad_enabled": with_grad_mode,
    "wrap_with_autocast": with_autocast,
}


@contextmanager
def _region(capture: Capture) -> Iterator[None]:
    place = str(capture.conditions.locate())
    try:
        with origin(place):
            yield
    except (ModelError, UnsupportedError) as error:
        if ".py:" not in str(error):
            error.args = (f"{place}: {error}",)
        raise


def _values(capture: Capture, items: Items) -> list[Traced]:
    with paused():
        values = [
            capture.heap.read(x) if isinstance(x, torch.Tensor) else Number.of(x).traced()
            for x in items
        ]
    return list(map(_paired, values))


def _paired(value: Value) -> Traced:
    return value.pairs() if isinstance(value, TracedComplex) else value


def _unpaired(value: Traced, example: torch.Tensor) -> Value:
    with paused():
        return TracedComplex.from_pairs(value) if example.is_complex() else value


def _items(capture: Capture, values: Tensors, likes: Items, *sources: Items) -> list[Any]:
    """In some runs, each of them may be the very tensor that is at its place in `sources`."""
    items: list[Any] = []
    with paused():
        for value, like in zip(values, likes, strict=True):
            example = capture.heap.example(like)
            if not isinstance(example, torch.Tensor):
                items.append(Number.of_data(example, value).to_python())
            else:
                items.append(capture.proxy(_unpaired(value, example), example.clone()))
        for source in sources:
            for item, other in zip(items, source, strict=False):
                capture.heap.may_alias(item, other)
    return items


def _truth(capture: Capture, item: Any) -> Traced:
    return _values(capture, [item])[0].reshape(()).astype(np.bool_)
