"""A graph is whatever its outputs and effects need, in the order in which it was made."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from wavekiln.ir.leaves import Input
from wavekiln.ir.node import Node, Primitive, Value
from wavekiln.symbolic import Dim


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    effects: tuple[Node, ...] = ()

    @cached_property
    def nodes(self) -> list[Node]:
        """Everything but the inputs; a node comes after those that it reads."""
        roots = [*(value.node for value in self.outputs), *self.effects]
        return ancestors(roots, lambda node: not isinstance(node.primitive, Input))

    @cached_property
    def users(self) -> dict[Value, list[Node]]:
        """The nodes that read each value, each listed once."""
        users: dict[Value, list[Node]] = {value: [] for value in self.inputs}
        for node in self.nodes:
            users.update((value, []) for value in node.outputs)
            for value in dict.fromkeys(node.inputs):
                users[value].append(node)
        return users

    def all_nodes(self) -> Iterator[Node]:
        """The nodes, with those inside regions."""
        for node in self.nodes:
            for region in regions_of(node.primitive).values():
                yield from region.all_nodes()
            yield node


@dataclass(frozen=True)
class Network:
    """What a frontend gives: an offline graph and the names that users know.

    Any outputs past the names become the inputs past the names on the next call, from zero.
    """

    graph: Graph
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    sample_rate: float | None = None
    time_axis: int | None = None  # of the only input, where the format says that it is sound
    is_self_contained: bool = True  # false if files beside the source were read
    has_swappable_weights: bool = False  # users expect one build to take any other's
    unsized_origins: tuple[str, ...] = ()  # Nodes whose origins start so are alike at every size.
    # The outputs whose rank the inputs' sizes decide. In the graph they end in dims of 1 instead.
    open_ranks: Mapping[str, Dim] = field(default_factory=dict)

    @property
    def keeps_state(self) -> bool:
        return len(self.graph.inputs) > len(self.input_names)


def regions_of(primitive: Primitive) -> dict[str, Graph]:
    """The graphs among the attributes. Their inputs are the operands, or parts of them."""
    return {name: item for name, item in vars(primitive).items() if isinstance(item, Graph)}


def ancestors(roots: Iterable[Node], is_wanted: Callable[[Node], bool]) -> list[Node]:
    """The roots and all that they read, oldest first, without passing through unwanted nodes."""
    found: set[Node] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node not in found and is_wanted(node):
            found.add(node)
            pending.extend(value.node for value in node.inputs)
    return sorted(found, key=lambda node: node.serial)


def free_values(nodes: Sequence[Node], results: Iterable[Value]) -> list[Value]:
    """What `nodes` read, and which of `results` they do not make."""
    inside = set(nodes)
    read = [*(value for node in nodes for value in node.inputs), *results]
    return [value for value in dict.fromkeys(read) if value.node not in inside]
