"""Finds what a sum over pairs of frames is made of, and makes it again for fewer pairs.

Rows are the frames that stay, such as queries, and columns the frames that are summed over. In the
copy, each tensor has dims of 1 in their place, and two more axes: the rows, then the columns.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from wavekiln.ir import Node, Value, origin
from wavekiln.operators.arithmetic import where
from wavekiln.operators.indexing import gather
from wavekiln.operators.shapes import concatenate, moveaxis, positions
from wavekiln.operators.traced import Traced, align, apply, lift
from wavekiln.primitives import (
    Broadcast,
    Cast,
    Concat,
    Contract,
    Elementwise,
    Gather,
    Pad,
    Reduce,
    Reshape,
    Slice,
    Transpose,
)
from wavekiln.primitives.elements import Elements, anywhere, broadcast_place, reshaped_groups
from wavekiln.primitives.reduction import identity
from wavekiln.symbolic import Dim, Shape

DEEPEST = 100


class MixesPairsError(Exception):
    """This node does not treat each pair of frames alone."""

    def __init__(self, node: Node) -> None:
        self.node = node


class Leaf(NamedTuple):
    """A tensor, with its axes of rows and of columns, where it has them."""

    value: Value
    row: int | None
    column: int | None

    def without_frames(self, shape: Shape | None = None) -> Shape:
        dims = self.value.shape if shape is None else shape
        return tuple(1 if a in (self.row, self.column) else dim for a, dim in enumerate(dims))

    def arranged(self, tensor: Traced, has_taps: bool = False) -> Traced:
        """`tensor` holds its frames. With `has_taps`, columns are windows, one for each row."""
        shape, axis = self.without_frames(), self.column if self.row is None else self.row
        if axis is None:
            return tensor.reshape((*shape, 1, 1))
        moved = moveaxis(tensor, axis, -1 - has_taps)
        if has_taps:
            return moved.reshape((*shape, *moved.shape[-2:]))
        count = moved.shape[-1]
        return moved.reshape((*shape, *((1, count) if self.row is None else (count, 1))))


@dataclass(frozen=True)
class PairSum:
    """A reduction or a contraction along columns. `row` is an axis of its result."""

    node: Node
    row: int
    operands: tuple[Leaf, ...]

    @staticmethod
    def candidates(node: Node) -> Iterator["PairSum"]:
        """Yields one for each pair of a summed axis and a kept axis of the same length."""
        primitive = node.primitive
        if isinstance(primitive, Reduce):
            labels = [tuple(range(node.inputs[0].rank))]
            kept = tuple(axis for axis in labels[0] if axis not in primitive.axes)
        elif isinstance(primitive, Contract):
            labels, kept = [primitive.left, primitive.right], primitive.result
        else:
            return
        axes = [
            {label: axis for axis, label in enumerate(own) if x.shape[axis] != 1}
            for x, own in zip(node.inputs, labels, strict=True)
        ]
        if any(len(set(own)) < len(own) for own in labels):
            return
        dims = {
            n: x.shape[a] for x, own in zip(node.inputs, axes, strict=True) for n, a in own.items()
        }
        for column in (label for label in dims if label not in kept):
            for place, row in enumerate(kept):
                if dims.get(row) == dims[column] and any({row, column} <= set(x) for x in axes):
                    pairs = zip(node.inputs, axes, strict=True)
                    yield PairSum(
                        node, place, tuple(Leaf(x, a.get(row), a.get(column)) for x, a in pairs)
                    )

    @property
    def length(self) -> Dim:
        return self.node.outputs[0].shape[self.row]

    @property
    def function(self) -> str:
        primitive = self.node.primitive
        return primitive.function if isinstance(primitive, Reduce) else "add"

    @cached_property
    def _parts(self) -> dict[Leaf, list[Leaf]]:
        """The operands of each tensor, which come before it. Those that lack an axis have none."""
        parts: dict[Leaf, list[Leaf]] = {}

        def visit(leaf: Leaf, depth: int) -> None:
            if depth > DEEPEST:
                raise MixesPairsError(leaf.value.node)
            if leaf not in parts:
                is_whole = None in leaf[1:] or _is_stored(leaf.value)
                operands = [] if is_whole else operands_of(leaf)
                for operand in operands:
                    visit(operand, depth + 1)
                parts[leaf] = operands

        for operand in self.operands:
            visit(operand, 0)
        return parts

    @property
    def leaves(self) -> list[Leaf]:
        """Only a tensor that is given, not computed, can have both rows and columns."""
        return [leaf for leaf, operands in self._parts.items() if not operands]

    def rebuilt(self, provide: Callable[[Leaf], Traced], exists: Traced) -> Traced:
        """The sum, from `arranged` leaves. `exists` tells [rows, columns] from their padding."""
        made: dict[Leaf, Traced] = {}
        for leaf, parts in self._parts.items():
            with origin(leaf.value.node.origin):
                operands = [made[part] for part in parts]
                made[leaf] = _copy(leaf, parts, operands, exists) if parts else provide(leaf)
        nothing = lift(
            identity(self.function, self.node.inputs[0].dtype), self.node.inputs[0].dtype
        )
        operands = [
            made[leaf] if None in leaf[1:] else where(exists, made[leaf], nothing)
            for leaf in self.operands
        ]
        primitive = self.node.primitive
        if isinstance(primitive, Reduce):
            total = apply(
                replace(primitive, axes=(*primitive.axes, operands[0].ndim - 1)), *operands
            )
        else:
            assert isinstance(primitive, Contract)
            wider = _with_pair_labels(primitive)
            total = apply(replace(wider, result=wider.result[:-1]), *operands)
        shape = self.node.outputs[0].shape
        total = total.reshape((*shape[: self.row], *shape[self.row + 1 :], total.shape[-1]))
        return moveaxis(total, -1, self.row)


def _is_stored(value: Value) -> bool:
    while isinstance(value.primitive, Slice):
        value = value.node.inputs[0]
    return not value.node.inputs


def operands_of(leaf: Leaf) -> list[Leaf]:
    node, axes = leaf.value.node, (leaf.row, leaf.column)
    primitive = node.primitive
    if isinstance(primitive, Reshape):
        groups = reshaped_groups(node.inputs[0].shape, primitive.shape)
        sources = {new[0]: old[0] for old, new in groups if len(old) == len(new) == 1}
        row, column = (sources.get(axis) for axis in axes if axis is not None)
        if row is not None and column is not None:
            return [Leaf(node.inputs[0], row, column)]
    elif isinstance(primitive, Gather):
        return _gather_operands(leaf)
    elif isinstance(primitive, Elementwise | Cast | Broadcast | Transpose | Reduce | Contract) or (
        isinstance(primitive, Slice | Concat | Pad) and primitive.axis not in axes
    ):
        operands = []
        for number, x in enumerate(node.inputs):
            kept = [axis for axis, dim in enumerate(x.shape) if dim != 1]
            sources = {primitive.carry_axis(number, axis): axis for axis in kept}  # type: ignore[misc]
            operands.append(Leaf(x, *(sources.get(axis) for axis in axes)))  # type: ignore[arg-type]
        return operands
    raise MixesPairsError(node)


def _gather_operands(leaf: Leaf) -> list[Leaf]:
    """The data has rows too where an index only counts them, as in `take_along_axis`."""
    data, *indices = leaf.value.node.inputs
    rank, place, elements = indices[0].rank, anywhere(leaf.value.shape), Elements()
    chosen = [elements.at(x, broadcast_place(place[:rank], x.shape)) for x in indices]
    sources = [*chosen, *place[rank:]]

    def of_data(axis: int) -> int | None:
        found = [a for a, at in enumerate(sources) if at == place[axis]]
        return next((a for a in found if data.shape[a] == leaf.value.shape[axis]), None)

    def of_index(index: Value, axis: int) -> int | None:
        return axis if axis < rank and index.shape[axis] != 1 else None

    assert leaf.row is not None and leaf.column is not None
    return [
        Leaf(data, of_data(leaf.row), of_data(leaf.column)),
        *(Leaf(x, of_index(x, leaf.row), of_index(x, leaf.column)) for x in indices),
    ]


def _copy(leaf: Leaf, parts: list[Leaf], operands: list[Traced], exists: Traced) -> Traced:
    first, rank = operands[0], leaf.value.rank
    match primitive := leaf.value.primitive:
        case Reshape() | Broadcast():
            return apply(type(primitive)((*leaf.without_frames(), *first.shape[-2:])), first)
        case Transpose(order):
            return first.transpose((*order, rank, rank + 1))
        case Contract():
            return apply(_with_pair_labels(primitive), *operands)
        case Concat(axis):
            whole = [x.broadcast_to((*x.shape[:-2], *_pair_shape(operands))) for x in operands]
            return concatenate(whole, axis)
        case Gather():
            return _gathered(parts[0], operands, exists)
    return apply(primitive, *operands)


def _gathered(source: Leaf, operands: list[Traced], exists: Traced) -> Traced:
    data, *indices = operands
    count, rank = len(indices), indices[0].ndim
    indices = [
        lift(0, index.dtype) if axis in source[1:] else where(exists, index, 0)
        for axis, index in enumerate(indices)
    ]
    indices += [positions((*[1] * (rank - 2), *data.shape[-2:]), axis) for axis in (-2, -1)]
    order = [*range(count), data.ndim - 2, data.ndim - 1, *range(count, data.ndim - 2)]
    result = gather(data.transpose(order), align(*indices))
    front = align(*operands[1:])
    leading = [next((x.shape[a] for x in front if x.shape[a] != 1), 1) for a in range(rank - 2)]
    result = result.broadcast_to((*leading, *result.shape[rank - 2 :]))
    return moveaxis(moveaxis(result, rank - 2, -1), rank - 2, -1)


def _pair_shape(tensors: list[Traced]) -> Shape:
    return tuple(next((x.shape[a] for x in tensors if x.shape[a] != 1), 1) for a in (-2, -1))


def _with_pair_labels(product: Contract) -> Contract:
    label = max(product.left + product.right, default=0) + 1
    added = (label, label + 1)
    return Contract(product.left + added, product.right + added, product.result + added)
