"""What a module holds between two calls, in attributes and in tensors that it writes to."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch

from wavekiln import ir
from wavekiln.frontends.torch.attributes import Form, Slot, Snapshot
from wavekiln.frontends.torch.capture import Capture
from wavekiln.frontends.torch.heap import require_fresh
from wavekiln.frontends.torch.numbers import DTYPES, SYMBOLIC, Number, example_of
from wavekiln.frontends.torch.tensors import Proxy, Tracked, Value, numpy_dtype
from wavekiln.ir import Input
from wavekiln.operators.complex import TracedComplex
from wavekiln.operators.traced import Traced, apply


@dataclass(frozen=True)
class Memory:
    """One of the user's tensors, which is written in place."""

    place: Hashable
    tensor: torch.Tensor = field(compare=False)


@dataclass(frozen=True, eq=False)
class Leaf:
    example: Any
    read: Callable[[], Value] | None  # None unless it is a tensor or a number
    varies: bool  # from call to call; otherwise it is the example itself
    tracked: Tracked | None = None

    @property
    def root(self) -> Tracked | None:
        """This is the same for tensors that alias each other."""
        return self.tracked.root if self.tracked else None

    def equals(self, other: Leaf) -> bool:
        first, second = self.example, other.example
        if self.varies or other.varies or first is second:
            return not self.varies and not other.varies
        if isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor):
            return first.dtype == second.dtype and torch.equal(first, second)
        if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
            return np.array_equal(first, second)
        is_simple = isinstance(first, int | float | complex | str | torch.dtype | torch.device)
        return is_simple and type(first) is type(second) and bool(first == second)

    def parts(self) -> list[Traced]:
        assert self.read
        value = self.read()
        return [value.real, value.imag] if isinstance(value, TracedComplex) else [value]


@dataclass(frozen=True, eq=False)
class Content:
    form: Form
    leaves: tuple[Leaf, ...]

    def equals(self, other: Content) -> bool:
        return self.form == other.form and all(map(Leaf.equals, self.leaves, other.leaves))


@dataclass(frozen=True)
class Change:
    before: Content  # as the user's module has it
    after: Content


Place: TypeAlias = Slot | Memory
Contents: TypeAlias = Mapping[Place, Change]
Start: TypeAlias = Mapping[Place, Content]  # Leaves that vary become inputs of the graph.
LEAF = Form(None, ())


@dataclass(frozen=True)
class Carried:
    inputs: list[ir.Value]
    is_touched: Callable[[], bool]
    tracked: Tracked | None = None


def set_contents(start: Start, capture: Capture) -> dict[tuple[Place, int], Carried]:
    """Puts the module in the state that it has after an earlier call."""
    carried = {}
    for place, content in start.items():
        items = []
        for number, leaf in enumerate(content.leaves):
            item = leaf.example
            if leaf.varies:
                item, carried[place, number] = _as_input(leaf.example, capture)
            elif leaf.tracked and isinstance(place, Slot):
                capture.heap.inherit(leaf.tracked)
            items.append(item)
        if isinstance(place, Slot):
            place.set(content.form.filled(iter(items)))
            continue
        is_traced = isinstance(items[0], Proxy)
        tracked = (
            items[0].tracked if is_traced else capture.heap.register(items[0].clone(), hash(place))
        )
        capture.heap.users[place.place] = place.tensor, tracked
        if is_traced:
            carried[place, 0] = replace(carried[place, 0], is_touched=lambda: True)
    return carried


def _as_input(example: Any, capture: Capture) -> tuple[Any, Carried]:
    if not isinstance(example, torch.Tensor):
        value = apply(Input(np.dtype(DTYPES[type(example)]), ()))
        return Number.of_data(example, value).to_python(), Carried([value.value], lambda: True)
    kind = Input(numpy_dtype(example.dtype), tuple(example.shape))
    parts = [apply(kind) for _ in range(1 + example.is_complex())]
    proxy = capture.proxy(TracedComplex(*parts) if parts[1:] else parts[0], example.clone())
    return proxy, Carried([part.value for part in parts], lambda: proxy.is_touched, proxy.tracked)


def read_contents(snapshot: Snapshot, capture: Capture, start: Start) -> Contents:
    """All of `start`, and whatever else the call has changed."""
    heap = capture.heap

    def of_tensor(tracked: Tracked) -> Leaf:
        require_fresh(tracked)
        return Leaf(tracked.example, partial(heap.value, tracked), not tracked.is_static, tracked)

    def leaf(item: Any, is_original: bool) -> Leaf:
        if isinstance(item, torch.Tensor):
            return of_tensor(heap.original(item) if is_original else heap.track(item))
        item = item.item() if isinstance(item, np.float64 | np.int64 | np.bool_) else item
        if not isinstance(item, SYMBOLIC) and type(item) not in DTYPES:
            return Leaf(item, None, False)
        number = Number.of(item)
        return Leaf(example_of(item), number.traced, not number.is_constant())

    def content(value: Any, is_original: bool) -> Content:
        form, items = snapshot.flatten(value)
        return Content(form, tuple(leaf(item, is_original) for item in items))

    changes: dict[Place, Change] = {}
    for slot in dict.fromkeys([*snapshot.changed(), *(x for x in start if isinstance(x, Slot))]):
        changes[slot] = Change(content(snapshot.before(slot), True), content(slot.get(), False))
    seeded = {x.place for x in start if isinstance(x, Memory)}
    for place in seeded | heap.written_places():
        tensor, tracked = heap.users[place]
        changes[Memory(place, tensor)] = Change(
            content(tensor, True), Content(LEAF, (of_tensor(tracked),))
        )
    return {
        place: x for place, x in changes.items() if place in start or not x.before.equals(x.after)
    }
