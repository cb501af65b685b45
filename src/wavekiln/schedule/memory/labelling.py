"""Picks one label per variable so that a sum of costs on single variables and on pairs is low.

It is sequential tree-reweighted message passing: exact on chains, and good on the graphs with
residual connections where a greedy choice would commit too early.
"""

from collections.abc import Sequence
from dataclasses import dataclass

SWEEPS = 3


@dataclass
class _Link:
    other: int
    costs: Sequence[Sequence[float]]  # The indices are its own label and then the other's.
    incoming: list[float]
    outgoing: list[float]


def cheapest_labels(
    costs: Sequence[Sequence[float]], pairs: dict[tuple[int, int], list[list[float]]]
) -> list[int]:
    """Variables should be numbered along the flow of the graph, which has no triangles."""
    links: list[list[_Link]] = [[] for _ in costs]
    for (a, b), table in pairs.items():
        to_a, to_b = [0.0] * len(costs[a]), [0.0] * len(costs[b])
        links[a].append(_Link(b, table, to_a, to_b))
        links[b].append(_Link(a, list(zip(*table, strict=True)), to_b, to_a))

    forward = range(len(costs))
    for direction in [-1, 1] * SWEEPS + [-1]:
        for variable in forward[::direction]:
            ahead = [link for link in links[variable] if (link.other - variable) * direction > 0]
            share = 1 / max(len(ahead), len(links[variable]) - len(ahead), 1)
            belief = _total(costs[variable], *(link.incoming for link in links[variable]))
            for link in ahead:
                own = [share * b - m for b, m in zip(belief, link.incoming, strict=True)]
                message = [min(_total(own, column)) for column in zip(*link.costs, strict=True)]
                link.outgoing[:] = [cost - min(message) for cost in message]

    labels: list[int] = []
    for variable in forward:
        neighbours = (
            [row[labels[link.other]] for row in link.costs]
            if link.other < variable
            else link.incoming
            for link in links[variable]
        )
        totals = _total(costs[variable], *neighbours)
        labels.append(totals.index(min(totals)))
    for variable in [*forward, *reversed(forward)]:
        _relabel_star(variable, labels, costs, links)
    return labels


def _relabel_star(
    centre: int, labels: list[int], costs: Sequence[Sequence[float]], links: list[list[_Link]]
) -> None:
    """Gives a variable and its neighbours their best labels, while all others keep theirs."""
    choices = []  # Each neighbour's costs are indexed by the centre's label and then its own.
    for link in links[centre]:
        far = (x for x in links[link.other] if x.other != centre)
        own = _total(costs[link.other], *([row[labels[x.other]] for row in x.costs] for x in far))
        choices.append([_total(own, row) for row in link.costs])
    totals = _total(costs[centre], *([min(row) for row in rows] for rows in choices))
    labels[centre] = best = totals.index(min(totals))
    for link, rows in zip(links[centre], choices, strict=True):
        labels[link.other] = rows[best].index(min(rows[best]))


def _total(*rows: Sequence[float]) -> list[float]:
    return [sum(column) for column in zip(*rows, strict=True)]
