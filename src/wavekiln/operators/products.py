"""Matrix products and their generalisation."""

from collections.abc import Hashable, Sequence

from wavekiln.errors import ModelError
from wavekiln.operators.broadcasting import common_dim
from wavekiln.operators.traced import Traced, apply, promote
from wavekiln.primitives import Contract
from wavekiln.symbolic import Dim

Labels = Sequence[Hashable]


def contract(a: Traced, a_labels: Labels, b: Traced, b_labels: Labels, result: Labels) -> Traced:
    """`einsum` of two operands, with any labels: `contract(a, "ik", b, "kj", "ij")`."""
    operands = promote(a, b)
    dims: dict[Hashable, Dim] = {}
    places = [
        (side, axis, label)
        for side in (0, 1)
        for axis, label in enumerate((a_labels, b_labels)[side])
    ]
    if (len(a_labels), len(b_labels)) != (a.ndim, b.ndim):
        raise ModelError(f"a product needs other ranks than those of {a.shape} and {b.shape}")
    for side, axis, label in places:
        dim, known = operands[side].shape[axis], dims.get(label, 1)
        if isinstance(dim, int) and isinstance(known, int) and len({dim, known} - {1}) > 1:
            raise ModelError(f"cannot multiply the shapes {a.shape} and {b.shape}")
        dims[label] = dim if known == 1 or (isinstance(dim, int) and dim != 1) else known
    for kept in (label for label in result if label in dims):
        meeting = [operands[side].shape[axis] for side, axis, label in places if label == kept]
        dims[kept] = common_dim([dim for dim in meeting if dim != 1] or [1], dims[kept])
    for side, axis, label in places:
        if operands[side].shape[axis] != 1:
            fit = operands[side].broadcast_axis if label in result else operands[side].with_dim
            operands[side] = fit(axis, dims[label])
    numbers = {label: number for number, label in enumerate(dims)}
    labelled = (tuple(numbers[x] for x in labels) for labels in (a_labels, b_labels, result))
    return apply(Contract(*labelled), *operands)


def matmul(a: Traced, b: Traced) -> Traced:
    """Multiplies matrices by the rules of `numpy.matmul`."""
    if not a.ndim or not b.ndim:
        raise ModelError("a matrix product cannot take a scalar")
    inner = (a.shape[-1], b.shape[-min(b.ndim, 2)])
    if inner.count(1) == 1:  # a dim of 1 would broadcast in a contraction
        a, b = a.with_dim(a.ndim - 1, 1), b.with_dim(max(b.ndim - 2, 0), 1)
    rows, columns = ["row"] * (a.ndim > 1), ["column"] * (b.ndim > 1)
    a_batch, b_batch = range(2 - a.ndim, 0), range(2 - b.ndim, 0)
    result = [*max(a_batch, b_batch, key=len), *rows, *columns]
    return contract(a, [*a_batch, *rows, "inner"], b, [*b_batch, "inner", *columns], result)


def linear(x: Traced, weight: Traced, bias: Traced | None = None) -> Traced:
    """A dense layer on the last axis of `x`; `weight` is [outputs, inputs]."""
    if weight.ndim != 2 or not x.ndim:
        raise ModelError(f"cannot apply weights of the shape {weight.shape} to {x.shape}")
    x, rows = x.with_dim(x.ndim - 1, weight.shape[1]), range(x.ndim - 1)
    result = contract(x, [*rows, "input"], weight, ["output", "input"], [*rows, "output"])
    return result if bias is None else result + bias
