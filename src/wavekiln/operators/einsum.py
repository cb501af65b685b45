"""Einstein summation, as a chain of contractions from left to right."""

import re
from collections import Counter
from collections.abc import Collection
from typing import TypeAlias

from wavekiln.errors import ModelError
from wavekiln.operators.products import contract
from wavekiln.operators.reductions import reduce
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced, apply
from wavekiln.primitives import Gather

# A letter for each axis; those of an ellipsis are numbered back from its end.
Term: TypeAlias = list[str | int]


def einsum(equation: str, *operands: Traced) -> Traced:
    """Evaluates an equation by the rules of `numpy.einsum`."""
    terms, wanted = _parse(equation, [operand.ndim for operand in operands])
    result, labels = _simplified(operands[0], terms[0], set(wanted).union(*terms[1:]))
    for place in range(1, len(operands)):
        needed = set(wanted).union(*terms[place + 1 :])
        operand, term = _simplified(operands[place], terms[place], needed.union(labels))
        kept = [label for label in dict.fromkeys([*wanted, *labels, *term]) if label in needed]
        kept = [label for label in kept if label in labels or label in term]
        result, labels = contract(result, labels, operand, term, kept), kept
    return result.transpose([labels.index(label) for label in wanted])


def _parse(equation: str, ranks: list[int]) -> tuple[list[Term], Term]:
    problem = ModelError(f"the equation {equation!r} does not suit operands of the ranks {ranks}")

    def expanded(text: str, rank: int) -> Term:
        head, ellipsis, tail = text.partition("...")
        spare = rank - len(head + tail)
        if not re.fullmatch("[A-Za-z]*", head + tail) or spare < 0 or (spare and not ellipsis):
            raise problem
        return [*head, *range(-spare, 0), *tail]

    left, arrow, right = equation.replace(" ", "").partition("->")
    if left.count(",") + 1 != len(ranks):
        raise problem
    terms = list(map(expanded, left.split(","), ranks))
    uses = Counter(label for term in terms for label in term)
    if not arrow:
        right = "..." + "".join(sorted(x for x in uses if isinstance(x, str) and uses[x] == 1))
    unnamed = sum(isinstance(label, int) for label in uses) * ("..." in right)
    wanted = expanded(right, len(right.replace("...", "")) + unnamed)
    if len(set(wanted) & set(uses)) < len(wanted):
        raise problem
    return terms, wanted


def _simplified(x: Traced, term: Term, needed: Collection[str | int]) -> tuple[Traced, Term]:
    """With the diagonal of each repeated label, and summed over the labels that nothing needs."""
    for label, count in Counter(term).items():
        if count > 1:
            order = sorted(range(x.ndim), key=[other != label for other in term].__getitem__)
            x = x.transpose(order)
            for axis in range(1, count):
                x = x.with_dim(axis, x.shape[0])
            x = apply(Gather(), x, *[iota(x.shape[0])] * count)
            term = [label, *(other for other in term if other != label)]
    summed = [axis for axis, label in enumerate(term) if label not in needed]
    return reduce("add", x, summed), [label for label in term if label in needed]
