"""Makes a graph's state of what a module keeps from one call to the next.

The module is traced a second time, starting from what the first call left. If that call has the
form of the first, one graph serves both. Otherwise a flag picks between them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from wavekiln import ir
from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.attributes import Slot
from wavekiln.frontends.torch.contents import Change, Content, Leaf, Place, Start
from wavekiln.frontends.torch.fingerprints import Fingerprints
from wavekiln.frontends.torch.paths import Path, joined, results_of
from wavekiln.frontends.torch.runs import Run
from wavekiln.ir import Graph, Input, Trace, origin
from wavekiln.ir.rewrite import inline
from wavekiln.operators.arithmetic import where
from wavekiln.operators.control import branch
from wavekiln.operators.dims import require
from wavekiln.operators.shapes import full
from wavekiln.operators.sizes import measure
from wavekiln.operators.traced import Traced, apply, lift
from wavekiln.primitives.known import known_value

MOST_ROUNDS = 4

Key = tuple[Place, int]


class _CannotCarryError(Exception):
    def __init__(self, place: Place, reason: str) -> None:
        name = place.key if isinstance(place, Slot) else None
        super().__init__(f"{f'the attribute {name!r}' if name else 'what it keeps'} {reason}")


def first_call(first: Path) -> Graph:
    with Trace() as trace:
        inputs = [Input(x.dtype, x.shape)() for x in first.run.inputs]
        results = joined(first, lambda run: dict(zip(run.inputs, inputs, strict=True)), results_of)
    return Graph(tuple(inputs), tuple(x.value for x in results), tuple(trace.effects))


def every_call(first: Path, explore: Callable[[Start], Path]) -> Graph:
    """Its inputs and outputs after the ports are the state, which starts at zero."""
    if not any(run.after for run in first.runs()):
        return first_call(first)
    try:
        start, later = _steady_state(first, explore)
        if _compute_alike(first, later, {}, results_of):
            return first_call(first)
        return _Carrier(first, later, start).graph()
    except (_CannotCarryError, UnsupportedError) as error:
        return _only_once(first_call(first), str(error))


def _steady_state(first: Path, explore: Callable[[Start], Path]) -> tuple[Start, Path]:
    """What the module holds before any later call, with every leaf marked that may vary."""
    start = {place: change.after for place, change in first.run.after.items()}
    _widen(start, list(first.runs()))
    for _ in range(MOST_ROUNDS):
        later = explore(start)
        if not _widen(start, [*first.runs(), *later.runs()]):
            return start, later
    raise _CannotCarryError(next(iter(start)), "never settles into one form")


def _widen(start: dict[Place, Content], runs: Sequence[Run]) -> bool:
    """Makes `start` cover what each run leaves. Returns whether that changed it."""
    changes = {place: change for run in runs for place, change in run.after.items()}
    is_changed = False
    for place, change in changes.items():
        is_changed |= place not in start
        own = start.setdefault(place, change.before)
        for left in (_left_by(run, place, changes) for run in runs):
            if left.form != own.form:
                raise _CannotCarryError(place, "grows or changes its form")
            leaves = tuple(
                _covering(place, *pair) for pair in zip(own.leaves, left.leaves, strict=True)
            )
            is_changed |= leaves != own.leaves
            own = start[place] = replace(own, leaves=leaves)
    return is_changed


def _left_by(run: Run, place: Place, changes: Mapping[Place, Change]) -> Content:
    return run.after[place].after if place in run.after else changes[place].before


def _covering(place: Place, own: Leaf, other: Leaf) -> Leaf:
    if own.equals(other):
        return own
    if not own.read or not other.read:
        raise _CannotCarryError(place, "changes, but is neither a tensor nor a number")
    if isinstance(own.example, int) and isinstance(other.example, float):
        return replace(other, varies=True)
    return own if own.varies else replace(own, varies=True)


def _compute_alike(
    first: Path,
    later: Path,
    fills: Mapping[ir.Value, int],
    outputs: Callable[[Run], Sequence[ir.Value]],
) -> bool:
    """Whether a later call is the first one again, when its state holds `fills`."""
    fingerprints = Fingerprints()

    def summary(path: Path) -> object:
        run = path.run
        inputs = {value: ("input", place) for place, value in enumerate(run.inputs)}
        tests = [x.condition for x in run.decisions]
        values = [*outputs(run), *(x.value for x in tests if isinstance(x, Traced))]
        margins = [x for x in tests if not isinstance(x, Traced)]
        others = {number: summary(other) for number, other in path.others.items()}
        return fingerprints.of(values, {**inputs, **fills}), margins, others

    return summary(first) == summary(later)


class _Carrier:
    def __init__(self, first: Path, later: Path, start: Start) -> None:
        self.first, self.later, self.start = first, later, start
        self.changes = {place: x for run in later.runs() for place, x in run.after.items()}
        self.keys = self._live_keys()
        self.types = [x.type for key in self.keys for x in later.run.carried[key]]

    def graph(self) -> Graph:
        with Trace() as trace, origin("state"):
            inputs = [Input(x.dtype, x.shape)() for x in self.first.run.inputs]
            state = [apply(Input(x.dtype, x.shape)) for x in self.types]
            initial = self._initial_values()
            is_zero = initial is not None and all(map(_is_zero, initial))
            flags = [] if is_zero else [apply(Input(np.dtype(bool), ()))]
            if initial is None:
                results = branch(
                    flags[0],
                    lambda: self._call(self.later, inputs, state),
                    lambda: self._call(self.first, inputs, []),
                )
            else:
                pairs = zip(state, initial, strict=True)
                current = [own if _is_zero(x) else where(flags[0], own, x) for own, x in pairs]
                results = self._call(self.later, inputs, current)
            results += [lift(True) for _ in flags]
        arguments = (*inputs, *(x.value for x in (*state, *flags)))
        return Graph(arguments, tuple(x.value for x in results), tuple(trace.effects))

    def _call(
        self, path: Path, inputs: Sequence[ir.Value], state: Sequence[Traced]
    ) -> list[Traced]:
        def bound(run: Run) -> dict[ir.Value, ir.Value]:
            own = [x for key in self.keys for x in run.carried.get(key, ())]
            return dict(zip([*run.inputs, *own], [*inputs, *(x.value for x in state)], strict=True))

        return joined(path, bound, self._outputs)

    def _outputs(self, run: Run) -> list[ir.Value]:
        leaves = [(place, _left_by(run, place, self.changes).leaves[n]) for place, n in self.keys]
        parts = [(place, part) for place, leaf in leaves for part in leaf.parts()]
        if len(parts) != len(self.types):
            raise _CannotCarryError(self.keys[0][0], "changes between real and complex")
        outputs = []
        for (place, part), kind in zip(parts, self.types, strict=True):
            if part.shape != kind.shape or not np.can_cast(part.dtype, kind.dtype, "same_kind"):
                raise _CannotCarryError(
                    place, f"needs one shape and type, but gets {part.value.type}"
                )
            outputs.append(part.astype(kind.dtype).value)
        return [*results_of(run), *outputs]

    def _live_keys(self) -> list[Key]:
        """The leaves that a later call reads, or moves to another place."""
        live = {key for run in self.later.runs() for key in run.touched}
        for run in self.later.runs():
            owners = {x: key for key, values in run.carried.items() for x in values}
            for place, number in run.carried:
                parts = run.after[place].after.leaves[number].parts()
                live |= {owners[x.value] for x in parts if x.value in owners} - {(place, number)}
        keys = [key for key in self.later.run.carried if key in live]
        roots = [self.start[place].leaves[number].root for place, number in keys]
        is_written = any(run.writes_state for run in self.later.runs())
        for (place, _), root in zip(keys, roots, strict=True):
            if is_written and root and roots.count(root) > 1:
                raise _CannotCarryError(place, "shares its memory with other state")
        return keys

    def _initial_values(self) -> list[Traced] | None:
        """The state with which a later call is the first, if there is one."""
        if all(self._fits(place, own) for place, own in self.start.items()):
            leaves = [self.changes[place].before.leaves[number] for place, number in self.keys]
            parts = [part for leaf in leaves for part in leaf.parts()]
            if [(x.shape, x.dtype.kind) for x in parts] == [
                (x.shape, x.dtype.kind) for x in self.types
            ]:
                return [x.astype(kind.dtype) for x, kind in zip(parts, self.types, strict=True)]
        zeros = {
            x: 0 for run in self.later.runs() for values in run.carried.values() for x in values
        }
        if _compute_alike(self.first, self.later, zeros, self._outputs):
            return [full(x.shape, 0, x.dtype) for x in self.types]
        return None

    def _fits(self, place: Place, own: Content) -> bool:
        before = self.changes[place].before
        return before.form == own.form and all(
            leaf.equals(first) or (leaf.varies and _is_same_kind(leaf, first))
            for leaf, first in zip(own.leaves, before.leaves, strict=True)
        )


def _is_same_kind(leaf: Leaf, other: Leaf) -> bool:
    return bool(other.read) and (leaf.root is None) == (other.root is None)


def _is_zero(x: Traced) -> bool:
    array = known_value(x.value)
    return array is not None and not array.any()


def _only_once(graph: Graph, reason: str) -> Graph:
    """A run is a first call, and so is right. A second push fails, and says why."""
    with Trace() as trace, origin("state"):
        inputs = [Input(x.dtype, x.shape)() for x in graph.inputs]
        is_started = apply(Input(np.dtype(bool), ()))
        problem = f"the module can be called only once, since {reason}; pass that state in and out"
        require(-measure(is_started, 0, 1), problem)
        outputs = [*inline(graph, inputs), lift(True).value]
    return Graph((*inputs, is_started.value), tuple(outputs), tuple(trace.effects))
