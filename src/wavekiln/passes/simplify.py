"""Folds constants, merges equal nodes and applies small local rules."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import TypeAlias

from wavekiln.ir import Constant, Depends, Graph, Primitive, Value
from wavekiln.ir.rewrite import enclosed, inline, map_regions, rewrite
from wavekiln.primitives import (
    Branch,
    Cast,
    Concat,
    Elementwise,
    Overwrite,
    Pad,
    Reshape,
    Scan,
    Slice,
    Transpose,
    View,
)
from wavekiln.primitives.known import known_value, uniform_constant
from wavekiln.symbolic import Dim, is_at_least

# Larger constants stay expressions, which may be views of something small.
LARGEST_FOLDED = 64
LONGEST_DEQUANTISATION = 6  # steps after the cast
NEUTRAL_OPERANDS = {"add": 0, "sub": 0, "mul": 1, "div": 1}

Operands: TypeAlias = tuple[Value, ...]
Make: TypeAlias = Callable[..., Value]
Rule: TypeAlias = Callable[[Make, Primitive, Operands], Value | None]


def simplify(graph: Graph) -> Graph:
    return rewrite(graph, _Simplifier().build)


class _Simplifier:
    def __init__(self) -> None:
        self.made: dict[Hashable, Sequence[Value]] = {}

    def make(self, primitive: Primitive, *operands: Value) -> Value:
        return self.build(primitive, operands)[0]

    def build(self, primitive: Primitive, operands: Operands) -> Sequence[Value]:
        key: Hashable = (primitive, operands)
        if isinstance(primitive, Constant) and primitive.array.size <= LARGEST_FOLDED:
            key = (primitive.array.dtype, primitive.array.shape, primitive.array.tobytes())
        if key not in self.made:
            self.made[key] = self.simplified(primitive, operands)
        return self.made[key]

    def simplified(self, primitive: Primitive, operands: Operands) -> Sequence[Value]:
        if isinstance(primitive, Scan) and _runs_once(primitive):
            return self.single_step(primitive, operands)
        if isinstance(primitive, Branch):
            primitive, operands = _with_weights_inside(primitive, operands)
        for rule in RULES:
            if result := rule(self.make, primitive, operands):
                return [result]
        return [self.folded(value) for value in map_regions(primitive, simplify).apply(*operands)]

    def folded(self, value: Value) -> Value:
        size, is_leaf = value.type.size, isinstance(value.primitive, Constant)
        if is_leaf or value.node.depends & ~Depends.SIZES or not is_at_least(LARGEST_FOLDED, size):
            return value
        if _is_widened_matrix(value):
            return value
        array = known_value(value)
        return value if array is None or array.dtype == object else self.make(Constant(array))

    def single_step(self, scan: Scan, operands: Operands) -> list[Value]:
        carries, sequences, invariants = scan.split(operands)
        frames = [self.make(Reshape(x.shape[1:]), x) for x in sequences]
        results = inline(scan.body, [*carries, *frames, *invariants], self.build)
        stacks = [self.make(Reshape((1, *x.shape)), x) for x in results[scan.carries :]]
        return [*results[: scan.carries], *stacks]


def _is_widened_matrix(value: Value) -> bool:
    """Quantised weights keep their form, however few they are, so that their layer takes bytes."""
    for _ in range(LONGEST_DEQUANTISATION):
        if not isinstance(value.primitive, View | Elementwise):
            break
        value = value.node.inputs[0]
    if not isinstance(value.primitive, Cast) or sum(dim != 1 for dim in value.shape) < 2:
        return False
    return value.node.inputs[0].dtype.name in ("int8", "uint8")


def _runs_once(scan: Scan) -> bool:
    return (scan.first, scan.count, scan.trips) == (0, 1, None)


def _with_weights_inside(branch: Branch, operands: Operands) -> tuple[Branch, Operands]:
    """A region that is handed weights as inputs would rearrange them on every run."""
    condition, *arguments = operands
    variables = list(dict.fromkeys(x for x in arguments if not x.node.is_static))
    then, otherwise = (enclosed(x, arguments, variables) for x in (branch.then, branch.otherwise))
    return replace(branch, then=then, otherwise=otherwise), (condition, *variables)


def _drop_idle_view(make: Make, primitive: Primitive, operands: Operands) -> Value | None:
    if not isinstance(primitive, View):
        return None
    (x,) = operands
    match primitive:
        case Transpose(order):
            is_idle = order == tuple(range(x.rank))
        case Slice(axis, start, count, step):
            is_idle = (start, count, step) == (0, x.shape[axis], 1)
        case _:
            is_idle = primitive.result_shape(x.shape) == x.shape
    return x if is_idle else None


def _merge_views(make: Make, primitive: Primitive, operands: Operands) -> Value | None:
    match primitive, operands and operands[0].primitive:
        case Reshape(), Reshape():
            return make(primitive, *operands[0].node.inputs)
        case Transpose(outer), Transpose(inner):
            return make(Transpose(tuple(inner[axis] for axis in outer)), *operands[0].node.inputs)
    return None


def _drop_neutral_operand(make: Make, primitive: Primitive, operands: Operands) -> Value | None:
    if not isinstance(primitive, Elementwise) or primitive.function not in NEUTRAL_OPERANDS:
        return None
    neutral = NEUTRAL_OPERANDS[primitive.function]
    orders = [operands, operands[::-1]] if primitive.function in ("add", "mul") else [operands]
    for kept, other in orders:
        is_covered = all(dim in (1, own) for dim, own in zip(other.shape, kept.shape, strict=True))
        if is_covered and uniform_constant(other) == neutral:
            return kept
    return None


def _slice_one_part(make: Make, primitive: Primitive, operands: Operands) -> Value | None:
    """Reads from the part of a concat that holds the slice."""
    if not isinstance(primitive, Slice) or operands[0].primitive != Concat(primitive.axis):
        return None
    start = primitive.start
    for part in operands[0].node.inputs:
        if _lies_within(replace(primitive, start=start), part.shape[primitive.axis]):
            return make(replace(primitive, start=start), part)
        start -= part.shape[primitive.axis]
    return None


def _slice_past_overwrites(make: Make, primitive: Primitive, operands: Operands) -> Value | None:
    """Skips the patches that a slice does not see, so that it need not wait for them."""
    if not isinstance(primitive, Slice) or primitive.step != 1:
        return None
    source = operands[0]
    while isinstance(source.primitive, Overwrite):
        base, patch = source.node.inputs
        start, count = source.primitive.box(patch.shape)[primitive.axis]
        is_apart = is_at_least(primitive.start, start + count) or is_at_least(
            start, primitive.start + primitive.count
        )
        if not is_apart:
            break
        source = base
    return None if source is operands[0] else make(primitive, source)


def _concat_as_pad(make: Make, primitive: Primitive, operands: Operands) -> Value | None:
    """Joining a constant on is padding, which can stream."""
    if not isinstance(primitive, Concat):
        return None
    for end, rest in ((0, operands[1:]), (-1, operands[:-1])):
        if rest and (number := uniform_constant(operands[end])) is not None:
            amount = operands[end].shape[primitive.axis]
            if is_at_least(amount, 0):
                inner = rest[0] if len(rest) == 1 else make(primitive, *rest)
                before, after = (amount, 0) if end == 0 else (0, amount)
                return make(Pad(primitive.axis, before, after, "constant", number.item()), inner)
    return None


def _lies_within(part: Slice, length: Dim) -> bool:
    ends = (part.start, part.start + (part.count - 1) * part.step)
    return all(is_at_least(end, 0) and is_at_least(length - 1, end) for end in ends)


RULES: list[Rule] = [
    _drop_idle_view,
    _merge_views,
    _drop_neutral_operand,
    _slice_one_part,
    _slice_past_overwrites,
    _concat_as_pad,
]
