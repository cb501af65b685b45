"""The formula or the steps for each primitive that has no region."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial, singledispatch
from typing import cast

import numpy as np

from wavekiln import primitives
from wavekiln.ir import DType, Node, Primitive
from wavekiln.primitives.reduction import UnpackingContract, WideningContract, identity
from wavekiln.schedule.lower.builder import Lazy, StepBuilder
from wavekiln.schedule.program.buffers import Buffer, Role, Ties
from wavekiln.schedule.program.formulas import (
    BOOL,
    BYTES,
    COSTLY_FUNCTIONS,
    FLOAT32,
    INT32,
    INT64,
    LANE_INTEGERS,
    Access,
    Apply,
    Formula,
    Literal,
    Lookup,
    Product,
    Reduction,
    has_reduction,
    is_vector_step,
    is_vectorizable,
    reductions,
    transform,
    walk,
)
from wavekiln.schedule.program.steps import Invoke, MaskHistory, SortRows
from wavekiln.symbolic import Dim, dim_min, product, with_dim
from wavekiln.tensor import Pattern

# Past these, a formula is stored: it would spill registers and slow the C compiler down.
LARGEST_FORMULA = 120
MOST_REDUCTIONS = 4
MESSAGE_BYTES = 512  # WK_PACKED_MESSAGE_SIZE


@singledispatch
def lower_primitive(primitive: Primitive, builder: StepBuilder, operands: list[Lazy]) -> Lazy:
    raise AssertionError(f"{type(primitive).__name__} has no kernel")


def view_of(view: primitives.View, tensor: Lazy, ties: Ties) -> Lazy | None:
    if isinstance(view, primitives.Reshape):
        return tensor.reshaped(view.shape, ties)
    return tensor.viewed(lambda pattern: cast(Pattern, view.view(pattern)))


@lower_primitive.register
def _view(view: primitives.View, builder: StepBuilder, operands: list[Lazy]) -> Lazy:
    (tensor,) = operands
    for margin in view.margins(tensor.shape):
        builder.check(margin, f"the inputs' sizes do not suit its {type(view).__name__.lower()}")
    if isinstance(view, primitives.Window | primitives.Broadcast):  # These repeat elements.
        tensor = builder.computed(tensor)
    if result := view_of(view, tensor, builder.ties):
        return result
    return cast(Lazy, view_of(view, Lazy.of(builder.copied(tensor)), builder.ties))


def elementwise(
    node: Node, builder: StepBuilder, operands: list[Lazy], is_private: Sequence[bool]
) -> Lazy:
    """`is_private` tells the operands that nothing else reads."""
    primitive, (result,) = node.primitive, node.outputs
    function = primitive.function if isinstance(primitive, primitives.Elementwise) else "cast"
    if len({part for x in operands for part in reductions(x.formula)}) > 1:
        operands = [*(_with_codes_stored(builder, x) for x in operands[:-1]), operands[-1]]
    whole = Apply(function, tuple(x.formula for x in operands), result.dtype)
    is_crowded = whole.size > LARGEST_FORMULA or len(reductions(whole)) > MOST_REDUCTIONS
    ready: dict[Lazy, Lazy] = {}
    for operand in dict.fromkeys(operands):
        tensor = (
            builder.computed(operand) if is_crowded or operand.shape != result.shape else operand
        )
        # One step that the vector layer lacks would make the whole kernel scalar.
        if is_vector_step(whole) and result.dtype == FLOAT32:
            tensor = _vectorizable(builder, tensor)
        elif not is_vector_step(whole) and _is_vector_work(tensor.formula):
            tensor = builder.computed(tensor)
        ready[operand] = tensor.viewed(lambda pattern: pattern.broadcast(result.shape))
    formulas = tuple(ready[operand].formula for operand in operands)
    formula: Formula = Apply(function, formulas, result.dtype)
    if function == "add" and formulas[0] != formulas[1]:
        sums = [
            part
            for part, is_own in zip(formulas, is_private, strict=True)
            if isinstance(part, Reduction) and part.function == "add" and is_own
        ]
        if len(sums) == 2:  # One follows the other, so that they share their registers.
            formula = replace(sums[0], initial=_starting_from(sums[1], sums[0].initial))
        elif sums:
            formula = _starting_from(sums[0], formulas[formulas[0] is sums[0]])
    return Lazy(formula, result.shape, _origins(list(ready.values())))


def _with_codes_stored(builder: StepBuilder, tensor: Lazy) -> Lazy:
    """A kernel has dots for one product only. Another's results are smallest as bytes."""

    @cache
    def stored(part: Formula) -> Formula:
        sums = reductions(part) if part.dtype in BYTES else []
        if not any(x.product and x.product.is_of_bytes for x in sums):
            return part
        return builder.computed(replace(tensor, formula=part)).formula

    return replace(tensor, formula=transform(tensor.formula, stored))


def _starting_from(total: Reduction, addend: Formula) -> Reduction:
    """A sum that starts from a bias or from another sum needs no register for that."""
    start = total.initial
    if isinstance(start, Reduction) and start.function == "add":
        return replace(total, initial=_starting_from(start, addend))
    if (zero := Literal.of(0, total.dtype)) in (start, addend):
        return replace(total, initial=addend if start == zero else start)
    return replace(total, initial=Apply("add", (start, addend), total.dtype))


def _vectorizable(builder: StepBuilder, tensor: Lazy) -> Lazy:
    if is_vectorizable(tensor.formula) or not tensor.formula.axes:
        return tensor
    if tensor.dtype != BOOL:
        return builder.computed(tensor)
    numbers = builder.computed(replace(tensor, formula=Apply("cast", (tensor.formula,), FLOAT32)))
    return replace(numbers, formula=Apply("lt", (Literal.of(0, FLOAT32), numbers.formula), BOOL))


def _is_vector_work(formula: Formula) -> bool:
    return formula.dtype in (FLOAT32, *LANE_INTEGERS) and any(
        isinstance(part, Reduction)
        or (isinstance(part, Apply) and part.function in COSTLY_FUNCTIONS)
        for part in walk(formula)
    )


def _origins(tensors: Sequence[Lazy]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(origin for tensor in tensors for origin in tensor.origins))


@lower_primitive.register
def _reduce(reduce: primitives.Reduce, builder: StepBuilder, operands: list[Lazy]) -> Lazy:
    (tensor,) = operands
    if has_reduction(tensor.formula):
        tensor = builder.computed(tensor)
    kept = [axis for axis in range(len(tensor.shape)) if axis not in reduce.axes]
    body = tensor.viewed(lambda pattern: pattern.permute([*kept, *reduce.axes]))
    return _reduced(reduce.function, body, len(kept))


@lower_primitive.register
def _contract(contract: primitives.Contract, builder: StepBuilder, operands: list[Lazy]) -> Lazy:
    left, right = (builder.computed(operand) for operand in operands)
    extents = contract.extents(left.shape, right.shape)
    dtype = contract.dtype if isinstance(contract, WideningContract) else left.dtype

    sides = ((left, contract.left), (right, contract.right))
    body = Apply("mul", tuple(_spread(*side, extents, dtype) for side in sides), dtype)
    return _reduced("add", Lazy(body, tuple(extents.values())), len(contract.result))


@lower_primitive.register
def _unpacking(contract: UnpackingContract, builder: StepBuilder, operands: list[Lazy]) -> Lazy:
    data, packed, scales, zeros = (builder.computed(operand) for operand in operands)
    extents, count = contract.extents(data.shape[1:], packed.shape), cast(int, data.shape[0])
    bits = 8 // count

    def real(function: str, *operands: Formula) -> Formula:
        return Apply(function, operands, FLOAT32)

    byte = _spread(packed, contract.right, extents, INT32)
    scale, zero = (_spread(x, contract.right, extents, FLOAT32) for x in (scales, zeros))
    offset = real("neg", real("mul", zero, scale))
    shifts = (Literal.of(place * bits, INT32) for place in range(1, count))
    rests = [
        real("cast", x) for x in (byte, *(Apply("shift_down", (byte, n), INT32) for n in shifts))
    ]
    terms = []
    for place, code in enumerate(rests):
        if place + 1 < count:  # One exact multiply-add takes the higher codes off.
            code = real("add", code, real("mul", rests[place + 1], Literal.of(-(2**bits), FLOAT32)))
        part = data.viewed(partial(_at, place))
        weight = real("add", real("mul", code, scale), offset)
        terms.append(real("mul", _spread(part, contract.left, extents, FLOAT32), weight))
    body = functools.reduce(partial(real, "add"), terms)
    return _reduced("add", Lazy(body, tuple(extents.values())), len(contract.result))


def _at(place: int, pattern: Pattern) -> Pattern:
    return pattern.select(0, place)


def _spread(tensor: Lazy, labels: Sequence[int], extents: dict[int, Dim], dtype: DType) -> Formula:
    """An operand of a contraction, over all of that one's axes."""

    def view(pattern: Pattern) -> Pattern:
        pairs = list(zip(labels, pattern.strides, strict=True))
        strides = (sum(stride for own, stride in pairs if own == label) for label in extents)
        return Pattern(extents.values(), strides, pattern.offset)

    formula = tensor.viewed(view).formula
    return formula if formula.dtype == dtype else Apply("cast", (formula,), dtype)


def _reduced(function: str, body: Lazy, rank: int) -> Lazy:
    """Combines the axes of `body` after the first `rank`."""
    shape, start = body.shape[:rank], Literal.of(identity(function, body.dtype), body.dtype)
    axes = [axis for axis, dim in enumerate(body.shape) if axis < rank or dim != 1]
    body = body.viewed(lambda pattern: pattern.permute(axes))
    if not (extents := body.shape[rank:]):
        return body
    term = Product.of(body.formula) if function == "add" else body.formula
    formula = start if 0 in extents else Reduction(function, extents, term, start, rank)
    return Lazy(formula, shape, body.origins)


@lower_primitive.register
def _concat(concat: primitives.Concat, builder: StepBuilder, operands: list[Lazy]) -> Lazy:
    return _joined(builder, operands, concat.axis)


def _joined(builder: StepBuilder, operands: list[Lazy], axis: int, margin: int = 0) -> Lazy:
    first = operands[0]
    length = sum(part.shape[axis] for part in operands)
    shape = with_dim(first.shape, axis, length)
    whole = Access.whole(Buffer(first.dtype, shape, margin=(axis, margin) if margin else None))
    start: Dim = 0
    for part in operands:
        builder.store(part, _part(whole, axis, start, part.shape[axis]))
        start += part.shape[axis]
    return Lazy.of(whole)


@lower_primitive.register
def _pad(pad: primitives.Pad, builder: StepBuilder, operands: list[Lazy]) -> Lazy:
    (tensor,), axis = operands, pad.axis
    length = tensor.shape[axis]
    if pad.mode != "constant":
        tensor = builder.computed(tensor)
        for amount in (pad.before, pad.after):
            needed = amount + 1 if pad.mode == "reflect" else 1
            builder.check(length - needed, f"its input is too short for {pad.mode} padding")

    def border(count: Dim, edge: Dim, mirrored: Dim) -> Lazy:
        if pad.mode == "constant":
            return Lazy(Literal.of(pad.value, tensor.dtype), with_dim(tensor.shape, axis, count))
        start, step = (edge, 0) if pad.mode == "edge" else (mirrored, -1)
        return tensor.viewed(lambda pattern: pattern.stepped(axis, start, count, step))

    parts = [border(pad.before, 0, pad.before), tensor, border(pad.after, length - 1, length - 2)]
    margin = dim_min(pad.before, pad.after) if pad.mode == "constant" else 0
    return _joined(builder, parts, axis, margin if isinstance(margin, int) else 0)


@lower_primitive.register
def _overwrite(overwrite: primitives.Overwrite, builder: StepBuilder, operands: list[Lazy]) -> Lazy:
    base, patch = operands[0], builder.computed(operands[1])
    box = whole = builder.copied(base, Buffer(base.dtype, base.shape, is_mutable=True))
    for axis, (start, count) in enumerate(overwrite.box(patch.shape)):
        box = _part(box, axis, start, count)
    builder.store(patch, box)
    return Lazy.of(whole)


@lower_primitive.register
def _history(history: primitives.History, builder: StepBuilder, operands: list[Lazy]) -> Lazy:
    (tensor,), axis = operands, history.axis
    shape = with_dim(tensor.shape, axis, history.keep + tensor.shape[axis])
    whole = Access.whole(Buffer(tensor.dtype, shape, Role.HISTORY, history=history))
    builder.store(tensor, _part(whole, axis, history.keep, tensor.shape[axis]))
    if history.padding and product(shape) != 0:
        builder.steps.append(MaskHistory(whole))
    return Lazy.of(whole)


@lower_primitive.register
def _archive(archive: primitives.Archive, builder: StepBuilder, operands: list[Lazy]) -> Lazy:
    (tensor,) = operands
    length = archive.start + tensor.shape[0]
    shape = with_dim(tensor.shape, 0, archive.capacity or length)
    # One that grows keeps its frames in place only if time is outermost.
    whole = Access.whole(Buffer(tensor.dtype, shape, Role.STATE, is_dense=not archive.capacity))
    builder.store(tensor, _part(whole, 0, archive.start, tensor.shape[0]))
    return Lazy.of(_part(whole, 0, 0, length))


@lower_primitive.register
def _gather(_: primitives.Gather, builder: StepBuilder, operands: list[Lazy]) -> Lazy:
    data, *indices = operands
    selection = _selection(builder, builder.in_memory(data), indices)
    return Lazy.of(builder.copied(Lazy.of(selection)))


@lower_primitive.register
def _scatter(scatter: primitives.Scatter, builder: StepBuilder, operands: list[Lazy]) -> Lazy:
    data, updates, *indices = operands
    updates = builder.computed(updates)
    whole = builder.copied(data, Buffer(data.dtype, data.shape, is_mutable=True))
    selection = _selection(builder, whole, indices)
    if scatter.function:
        combined = Apply(scatter.function, (selection, updates.formula), data.dtype)
        updates = replace(updates, formula=combined)
    builder.store(updates, selection)
    return Lazy.of(whole)


def _selection(builder: StepBuilder, data: Access, indices: Sequence[Lazy]) -> Access:
    """`data[indices...]`."""
    dims, strides, count = data.pattern.dims, data.pattern.strides, len(indices)
    shapes = zip(*(index.shape for index in indices), strict=True)
    front = [next((dim for dim in choices if dim != 1), 1) for choices in shapes]
    rest = dims[count:]
    lookups = []
    for index, length, stride in zip(indices, dims, strides, strict=False):
        builder.check(dim_min(length, 1) - dim_min(product(front), 1), "it indexes an empty axis")
        index = builder.computed(index) if has_reduction(index.formula) else index
        spread = index.viewed(
            lambda pattern: pattern.broadcast(front).extended(rest, [0] * len(rest))
        )
        lookups.append(Lookup(spread.formula, length, stride))
    pattern = Pattern(front, [0] * len(front), data.pattern.offset).extended(rest, strides[count:])
    return Access(data.buffer, pattern, tuple(lookups))


@lower_primitive.register
def _sort(sort: primitives.Sort, builder: StepBuilder, operands: list[Lazy]) -> Lazy:
    (tensor,) = operands
    keys = builder.copied(tensor, Buffer(tensor.dtype, tensor.shape, is_dense=True))
    indices = Access.whole(Buffer(INT64, (*tensor.shape[:-1], sort.count), is_dense=True))
    builder.steps.append(SortRows(keys, indices, sort.is_descending))
    return Lazy.of(indices)


def packed_call(
    call: primitives.PackedCall, builder: StepBuilder, operands: list[Lazy]
) -> list[Lazy]:
    inputs = tuple(builder.copied(x, Buffer(x.dtype, x.shape, is_dense=True)) for x in operands)
    results = tuple(Access.whole(Buffer(x.dtype, x.shape, is_dense=True)) for x in call.results)
    message = Access.whole(Buffer(np.dtype(np.uint8), (MESSAGE_BYTES,), is_dense=True))
    builder.steps.append(Invoke(call, inputs, results, message))
    return [Lazy.of(result) for result in results]


@lower_primitive.register
def _iota(iota: primitives.Iota, builder: StepBuilder, operands: list[Lazy]) -> Lazy:
    builder.check(iota.count, "a range has a negative length")
    return Lazy.of(Access(None, Pattern([iota.count], [1])))


@lower_primitive.register
def _sizes(sizes: primitives.Sizes, builder: StepBuilder, operands: list[Lazy]) -> Lazy:
    parts = [Lazy.of(Access(None, Pattern([1], [0], dim))) for dim in sizes.dims]
    return parts[0] if len(parts) == 1 else _concat(primitives.Concat(0), builder, parts)


def _part(whole: Access, axis: int, start: Dim, count: Dim) -> Access:
    return whole.viewed(whole.pattern.stepped(axis, start, count))
