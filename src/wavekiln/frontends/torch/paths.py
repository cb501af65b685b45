"""Runs a module the other way at each of its decisions, and joins the runs into one graph.

A decision whose other way is not compiled keeps its check, so a run that needs it fails clearly.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Container, Hashable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field, replace

from wavekiln.errors import Error, UnsupportedError
from wavekiln.frontends.torch.conditions import Decision, Division
from wavekiln.frontends.torch.contents import Start
from wavekiln.frontends.torch.fingerprints import Fingerprints
from wavekiln.frontends.torch.remainders import is_zero_only_where, serves
from wavekiln.frontends.torch.runs import RejectionError, Run, Runner, Sizes
from wavekiln.frontends.torch.search import find_sizes
from wavekiln.ir import Constant, Input, Node, Primitive, Value, origin
from wavekiln.ir.graph import ancestors
from wavekiln.ir.rewrite import replay
from wavekiln.operators.control import branch
from wavekiln.operators.traced import Traced, lift
from wavekiln.symbolic import Dim, is_at_least, substitute, symbols_in

MOST_PATHS, MOST_RUNS = 16, 64
# Each path repeats the code after its decision, so these nodes are all that a model may gain.
MOST_EXTRA_NODES = 12_000
# Ways for unusually short inputs are worth far less, and only small models get them.
MOST_NODES_FOR_SHORT_INPUTS, SHORT_PATHS = 500, 8
MOST_TRIAL_NODES = 10_000  # This bounds the time spent on ways that will not be compiled.
LONG = 1 << 30


@dataclass
class Path:
    run: Run
    others: dict[int, Path] = field(default_factory=dict)  # by the number of the decision
    unchecked: set[int] = field(default_factory=set)

    def runs(self) -> Iterator[Run]:
        yield self.run
        for other in self.others.values():
            yield from other.runs()


class Explorer:
    def __init__(self, runner: Runner, start: Start, is_streamed: bool) -> None:
        self._runner, self._start, self._is_streamed = runner, start, is_streamed
        self._paths, self._runs, self._extra_nodes, self._trial_nodes = 1, 1, 0, 0

    def explore(self, sizes: Sizes) -> Path:
        return self._grown(self._runner.run((), sizes, self._start), 0)

    def _grown(self, run: Run, first: int) -> Path:
        path, serials = Path(run), [x.serial for x in _nodes(run, results_of(run))]
        # Later decisions come first, since an earlier one may be idle once they are known to be.
        numbers = range(first, len(run.decisions))[::-1]
        order = sorted(numbers, key=lambda x: _is_for_short_inputs(run.decisions[x]))
        for place, number in enumerate(order):
            run = path.run
            decision = run.decisions[number]
            nodes = sum(serial > decision.serial for serial in serials)
            try:
                if decision.location.is_assertion and not decision.location.is_compound:
                    raise RejectionError
                has_room = self._is_streamed or self._has_room(decision, nodes)
                # Without room for another way, a run may still show that the decision is idle.
                is_tried = has_room or self._spend_on_trial(len(serials))
                other = self._other_path(run, number, has_room) if is_tried else None
            except RejectionError:
                # As under `python -O`, a stream does without assertions on its data.
                if self._is_streamed and isinstance(decision.condition, Traced):
                    path.unchecked.add(number)
                continue
            if other and _are_alike(path, other, number, self._is_streamed):
                path.unchecked.add(number)
            elif self._is_streamed:
                is_settled = all(pending < number for pending in order[place + 1 :])
                if not (other and is_settled and (united := self._united(path, other, number))):
                    raise UnsupportedError(_why_it_cannot_stream(decision))
                path = united
            elif other and has_room and _have_one_interface(run, other.run):
                self._paths, self._extra_nodes = self._paths + 1, self._extra_nodes + nodes
                path.others[number] = other
        return path

    def _united(self, path: Path, other: Path, number: int) -> Path | None:
        """One path that is right on both sides of a decision on the signal's length."""
        if isinstance(path.run.decisions[number].condition, Traced):
            return None
        pairs = ((path, other), (other, path))
        for general, special in pairs:
            if serves(general.run, special.run, _margin(special.run, number)):
                general.unchecked.add(number)
                return general
        # Where `hop - n % hop` is the padding, a remainder of `hop` in place of 0 makes it none.
        for general, special in pairs:
            margin = _margin(special.run, number)
            for dividend, divisor in general.run.divisions:
                if divisor > 1 and is_zero_only_where(dividend % divisor, margin):
                    found = self._lowered(general.run, number, (dividend, divisor))
                    if found and serves(found.run, special.run, margin):
                        return found
        return None

    def _lowered(self, run: Run, number: int, division: Division) -> Path | None:
        earlier = run.decisions[:number]
        self._runner.lowered.add(division)
        try:
            again = self._runner.run([x.outcome for x in earlier], run.sizes, self._start)
            places = [[x.location for x in each] for each in (earlier, again.decisions[:number])]
            return self._grown(again, number) if places[0] == places[1] else None
        except Error:
            return None
        finally:
            self._runner.lowered.discard(division)

    def _has_room(self, decision: Decision, nodes: int) -> bool:
        room = MOST_EXTRA_NODES
        if _is_for_short_inputs(decision):
            is_small = nodes <= MOST_NODES_FOR_SHORT_INPUTS
            room = SHORT_PATHS * MOST_NODES_FOR_SHORT_INPUTS * is_small
        return self._paths < MOST_PATHS and self._extra_nodes + nodes <= room

    def _spend_on_trial(self, nodes: int) -> bool:
        self._trial_nodes += nodes
        return self._trial_nodes <= MOST_TRIAL_NODES

    def _other_path(self, run: Run, number: int, is_grown: bool) -> Path | None:
        """The path that takes this decision the other way, or None if it cannot be compiled."""
        if self._runs >= MOST_RUNS:
            return None
        self._runs += 1
        try:
            other = self._other_way(run, number)
            if other is None:
                return None
            return self._grown(other, number + 1) if is_grown else Path(other)
        except RejectionError:
            raise
        except Error:
            return None

    def _other_way(self, run: Run, number: int) -> Run | None:
        *earlier, decision = run.decisions[: number + 1]
        sizes: Sizes | None = run.sizes
        if _is_on_input_sizes(decision, run.sizes):
            margins = [x.condition for x in earlier if _is_on_input_sizes(x, run.sizes)]
            sizes = find_sizes([-1 - decision.condition, *margins], run.sizes)  # type: ignore[list-item]
        if sizes is None:
            return None
        forced = [*(x.outcome for x in earlier), not decision.outcome]
        other = self._runner.run(forced, sizes, self._start)
        places = [[x.location for x in each.decisions[: number + 1]] for each in (run, other)]
        if places[0] != places[1]:
            return None
        is_opposite = (
            sizes is run.sizes or other.decisions[number].condition == -1 - decision.condition
        )
        return other if is_opposite else None


def results_of(run: Run) -> list[Value]:
    return [x.value for x in run.results.values()]


def _margin(run: Run, number: int) -> Dim:
    condition = run.decisions[number].condition
    assert not isinstance(condition, Traced)
    return condition


def _why_it_cannot_stream(decision: Decision) -> str:
    subject = "data" if isinstance(decision.condition, Traced) else "the signal's length"
    return (
        f"{decision.location}: this chooses by {subject}, which a stream cannot know in advance; "
        "compute both ways alike, as F.pad(x, (0, -n % hop)) and torch.where do"
    )


def _is_on_input_sizes(decision: Decision, sizes: Sizes) -> bool:
    condition = decision.condition
    return not isinstance(condition, Traced) and set(symbols_in(condition)) <= sizes.keys()


def _is_for_short_inputs(decision: Decision) -> bool:
    """Whether long inputs all go the way that was taken."""
    margin = decision.condition
    if isinstance(margin, Traced):
        return False
    symbols = set(symbols_in(margin))
    narrowed = {x: replace(x, low=LONG).dim for x in symbols if x.high >= LONG}
    return is_at_least(substitute(margin, narrowed), 0)


def _have_one_interface(run: Run, other: Run) -> bool:
    interfaces = [[(n, x.dtype, x.ndim) for n, x in each.results.items()] for each in (run, other)]
    return interfaces[0] == interfaces[1]


def _are_alike(path: Path, other: Path, number: int, is_one_call: bool) -> bool:
    """Whether the decision changes nothing, as when it only picks a faster way or warns."""
    fingerprints = Fingerprints()

    def summary(each: Path) -> Hashable:
        run = each.run
        checks = {node for decision in run.decisions for node in decision.checks}
        margins = frozenset(x.primitive for x in run.effects if x not in checks)
        later = [x for n, x in enumerate(run.decisions) if n > number and n not in each.unchecked]
        tests = [x.condition.value for x in later if isinstance(x.condition, Traced)]
        inputs = {value: ("input", place) for place, value in enumerate(run.inputs)}
        values = fingerprints.of([*(x.value for x in run.results.values()), *tests], inputs)
        sizes = [x.condition for x in later if not isinstance(x.condition, Traced)]
        return tuple(run.results), tuple(values), margins, tuple(sizes)

    is_branching = other.others or any(later > number for later in path.others)
    is_stateful = not is_one_call and (path.run.after or other.run.after)
    return not is_branching and not is_stateful and summary(path) == summary(other)


Outputs = Callable[[Run], Sequence[Value]]


def joined(
    path: Path, inputs: Callable[[Run], dict[Value, Value]], outputs: Outputs
) -> list[Traced]:
    """Adds the paths to the graph being made. `inputs` maps each run's own to that graph's."""
    return _Joiner(inputs, outputs).whole(path, ChainMap())


@dataclass(frozen=True)
class _Joiner:
    inputs: Callable[[Run], dict[Value, Value]]
    outputs: Outputs

    def whole(
        self, path: Path, made: ChainMap[Hashable, Sequence[Value]], settled: int = 0
    ) -> list[Traced]:
        """The first `settled` decisions have been made, or are checked, outside."""
        run, results = path.run, self.outputs(path.run)
        idle = [*range(settled), *path.unchecked, *path.others]
        skipped = {node for number in idle for node in run.decisions[number].checks}
        tests = [run.decisions[number].condition for number in path.others]
        roots = [*results, *(test.value for test in tests if isinstance(test, Traced))]
        nodes = _nodes(run, roots, skipped)
        return self._rest(path, sorted(path.others), nodes, results, self.inputs(run), made)

    def _rest(
        self,
        path: Path,
        numbers: Sequence[int],
        nodes: Sequence[Node],
        results: Sequence[Value],
        values: dict[Value, Value],
        made: ChainMap[Hashable, Sequence[Value]],
    ) -> list[Traced]:
        if not numbers:
            _replay(nodes, values, made)
            return [Traced(values[value]) for value in results]
        decision = path.run.decisions[numbers[0]]
        _replay([node for node in nodes if node.serial < decision.serial], values, made)
        later, test = [node for node in nodes if node.serial > decision.serial], decision.condition
        with origin(str(decision.location)):
            return branch(
                Traced(values[test.value]) if isinstance(test, Traced) else lift(test) >= 0,
                lambda: self._rest(path, numbers[1:], later, results, values, made.new_child()),
                lambda: self.whole(path.others[numbers[0]], made.new_child(), numbers[0] + 1),
            )


def _nodes(run: Run, roots: Sequence[Value], skipped: Container[Node] = ()) -> list[Node]:
    effects = [node for node in run.effects if node not in skipped]
    return ancestors(
        [*(x.node for x in roots), *effects], lambda x: not isinstance(x.primitive, Input)
    )


def _replay(
    nodes: Sequence[Node],
    values: dict[Value, Value],
    made: MutableMapping[Hashable, Sequence[Value]],
) -> None:
    """What the runs computed alike before they parted is made once."""

    def build(primitive: Primitive, operands: tuple[Value, ...]) -> Sequence[Value]:
        key: Hashable = (primitive, operands)
        if isinstance(primitive, Constant):
            key = (primitive.array.dtype, primitive.array.shape, primitive.array.tobytes())
        if key not in made:
            made[key] = primitive.apply(*operands)
        return made[key]

    replay(nodes, values, build)
