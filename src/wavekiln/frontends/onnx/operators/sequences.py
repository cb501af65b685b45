"""Sequences and optionals. They exist only on import, as lists, open sequences and None."""

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.onnx.open_sequences import OpenSequence
from wavekiln.frontends.onnx.registry import (
    Item,
    Site,
    Subgraph,
    constant_int,
    known_array,
    operator,
)
from wavekiln.operators.dims import normalize_axis
from wavekiln.operators.indexing import take
from wavekiln.operators.shapes import concatenate, moveaxis, split, squeeze, stack
from wavekiln.operators.sizes import to_dims
from wavekiln.operators.traced import Traced, constant, lift
from wavekiln.symbolic import with_dim

LONGEST_SEQUENCE = 4096


@operator("SequenceEmpty")
def sequence_empty(*, dtype: int = 1) -> list[Traced]:
    return []


@operator("SequenceConstruct")
def sequence_construct(*tensors: Traced) -> list[Traced]:
    return list(tensors)


@operator("SequenceLength")
def sequence_length(sequence: list[Traced] | OpenSequence) -> Traced:
    if isinstance(sequence, OpenSequence):
        return lift(sum(run.shape[0] for run in sequence.all_runs()), "int64")
    return constant(len(sequence), "int64")


@operator("SequenceAt")
def sequence_at(sequence: list[Traced] | OpenSequence, position: Traced) -> Traced:
    """`position` must be constant, unless all elements have one shape."""
    if isinstance(sequence, OpenSequence):
        return take(sequence.joined(0, has_new_axis=True), position.reshape(()), 0)
    if known_array(position) is None and len({tensor.shape for tensor in sequence}) == 1:
        return take(stack(sequence), position.reshape(()), 0)
    return sequence[_place(sequence, position, len(sequence) - 1)]


@operator("SequenceInsert")
def sequence_insert(
    sequence: list[Traced] | OpenSequence, tensor: Traced, position: Traced | None = None
) -> list[Traced] | OpenSequence:
    """`position` must be constant."""
    if isinstance(sequence, OpenSequence):
        if position is not None:
            raise UnsupportedError("a sequence of unknown length can only be appended to")
        return sequence.extended(tensor[None])
    place = _place(sequence, position, len(sequence))
    return [*sequence[:place], tensor, *sequence[place:]]


@operator("SequenceErase")
def sequence_erase(sequence: list[Traced], position: Traced | None = None) -> list[Traced]:
    """`position` must be constant."""
    place = _place(sequence, position, len(sequence) - 1)
    return [*sequence[:place], *sequence[place + 1 :]]


def _place(sequence: list[Traced], position: Traced | None, last: int) -> int:
    place = last if position is None else constant_int(position, "position")
    if not -len(sequence) <= place <= last:
        raise ModelError(f"position {place} is outside a sequence of length {len(sequence)}")
    return place + len(sequence) if place < 0 else place


@operator("SplitToSequence")
def split_to_sequence(
    x: Traced, lengths: Traced | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Traced] | OpenSequence:
    """The number of parts must be known at compile time, unless each has length 1."""
    if lengths is not None and lengths.ndim:
        return split(x, to_dims(lengths), axis)
    whole = x.shape[normalize_axis(axis, x.ndim)]
    length = 1 if lengths is None else constant_int(lengths, "split")
    if length < 1:
        raise ModelError(f"a part cannot have length {length}")
    # PyTorch exports `unbind` with a split of 1, and relies on ONNX Runtime to drop the axis.
    keeps_axis = keepdims or length > 1
    if not isinstance(whole, int) and length == 1:
        rows = moveaxis(x, axis, 0)
        if keeps_axis:
            rows = rows.reshape((whole, *with_dim(x.shape, normalize_axis(axis, x.ndim), 1)))
        return OpenSequence((rows,))
    if not isinstance(whole, int) or whole > LONGEST_SEQUENCE * length:
        raise UnsupportedError(f"a sequence needs a fixed length of at most {LONGEST_SEQUENCE}")
    parts = split(x, [min(length, whole - start) for start in range(0, whole, length)], axis)
    return parts if keeps_axis else [squeeze(part, axis) for part in parts]


@operator("ConcatFromSequence")
def concat_from_sequence(
    sequence: list[Traced] | OpenSequence, *, axis: int, new_axis: int = 0
) -> Traced:
    if isinstance(sequence, OpenSequence):
        return sequence.joined(axis, bool(new_axis))
    if not sequence:
        raise ModelError("the sequence is empty")
    return stack(sequence, axis) if new_axis else concatenate(sequence, axis)


@operator("SequenceMap")
def sequence_map(
    sequence: list[Traced], *others: Traced | list[Traced], body: Subgraph, site: Site
) -> tuple[list[Item], ...]:
    columns = [x if isinstance(x, list) else [x] * len(sequence) for x in others]
    rows = [body(*arguments) for arguments in zip(sequence, *columns, strict=True)]
    return tuple([row[place] for row in rows] for place in range(len(site.outputs)))


@operator("Optional")
def optional(item: Item = None, *, type: object = None) -> Item:
    return item


@operator("OptionalHasElement")
def optional_has_element(item: Item = None) -> Traced:
    return constant(item is not None)


@operator("OptionalGetElement")
def optional_get_element(item: Item) -> Item:
    if item is None:
        raise ModelError("the optional is empty")
    return item
