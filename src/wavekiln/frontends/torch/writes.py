"""Carries a write into a view back to the tensor that it views."""

from collections.abc import Callable, Sequence

from wavekiln import ir
from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.tensors import Value
from wavekiln.ir import Input, Node, Trace
from wavekiln.ir.graph import ancestors, free_values
from wavekiln.ir.rewrite import replay
from wavekiln.operators.complex import TracedComplex
from wavekiln.operators.indexing import scatter
from wavekiln.operators.shapes import concatenate, stack
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced, apply
from wavekiln.primitives import Elementwise, Gather, Overwrite, Pad, Reshape, Slice, Transpose
from wavekiln.symbolic import is_at_least


def written_through(view: Callable[[Value], Value], whole: Value, part: Value) -> Value:
    """`whole`, changed so that `view(whole)` is `part`."""
    with Trace():
        start = _stand_in(whole)
        ends = _parts(view(start))
    starts, results = [x.value for x in _parts(start)], _parts(whole)
    for end, new in zip(ends, _parts(part), strict=True):
        steps: list[Node] = []
        value = end.value
        while isinstance(value.primitive, Reshape | Transpose | Slice) or _picks_a_row(value.node):
            steps.insert(0, value.node)
            value = value.node.inputs[0]
        if value not in starts or any(getattr(x.primitive, "step", 1) < 1 for x in steps):
            return _scattered(starts, ends, whole, part)
        results[starts.index(value)] = _undone(steps, results[starts.index(value)], new)
    return TracedComplex(*results) if isinstance(whole, TracedComplex) else results[0]


def _parts(value: Value) -> list[Traced]:
    return [value.real, value.imag] if isinstance(value, TracedComplex) else [value]


def _stand_in(value: Value) -> Value:
    if isinstance(value, TracedComplex):
        return TracedComplex(*(apply(Input(x.dtype, x.shape)) for x in (value.real, value.imag)))
    return apply(Input(value.dtype, value.shape))


def _picks_a_row(node: Node) -> bool:
    return isinstance(node.primitive, Gather) and [x.rank for x in node.inputs[1:]] == [0]


def _undone(steps: Sequence[Node], whole: Traced, part: Traced) -> Traced:
    """Retraces slices, transposes and reshapes, which keeps the result able to stream."""
    sources = [whole]
    for step in steps[:-1]:
        sources.append(apply(step.primitive, sources[-1], *map(Traced, step.inputs[1:])))
    for step, source in zip(steps[::-1], sources[::-1], strict=False):
        match step.primitive:
            case Slice() as chosen:
                part = _with_slice(source, chosen, part)
            case Transpose(order):
                part = part.transpose([order.index(axis) for axis in range(part.ndim)])
            case Gather():
                part = scatter(source, [Traced(step.inputs[1])], part)
            case _:
                part = part.reshape(source.shape)
    return part


def _with_slice(whole: Traced, chosen: Slice, part: Traced) -> Traced:
    axis, start, length = chosen.axis, chosen.start, whole.shape[chosen.axis]
    if chosen.step > 1:
        # Each written element leads a group of `step`, whose other elements stay.
        end = start + chosen.count * chosen.step
        spare = end - length
        padded = whole if is_at_least(0, spare) else apply(Pad(axis, 0, chosen.step), whole)
        grouped = (*part.shape[: axis + 1], chosen.step, *part.shape[axis + 1 :])
        groups = padded.narrow(axis, start, end - start).reshape(grouped)
        kept = [groups.narrow(axis + 1, n, 1).reshape(part.shape) for n in range(1, chosen.step)]
        joined = stack([part, *kept], axis + 1).reshape(
            whole.value.type.with_dim(axis, end - start).shape
        )
        return _with_slice(padded, Slice(axis, start, end - start), joined).narrow(axis, 0, length)
    if isinstance(start, int) and isinstance(length, int) and isinstance(chosen.count, int):
        starts = tuple(start if place == axis else 0 for place in range(whole.ndim))
        return apply(Overwrite(starts), whole, part)
    end = start + chosen.count
    return concatenate(
        [whole.narrow(axis, 0, start), part, whole.narrow(axis, end, length - end)], axis
    )


def _scattered(
    starts: Sequence[ir.Value], ends: Sequence[Traced], whole: Value, part: Value
) -> Value:
    """The view of each element's own place tells where each written one belongs."""
    flat = stack(_parts(whole))
    places = iota(flat.size).reshape(flat.shape)
    values = {start: places[number].value for number, start in enumerate(starts)}
    youngest = max(start.node.serial for start in starts)
    nodes = ancestors((x.value.node for x in ends), lambda node: node.serial > youngest)
    values |= {x: x for x in free_values(nodes, []) if x not in values}
    if any(x.primitive == Elementwise("neg") and x.outputs[0].dtype.kind == "f" for x in nodes):
        raise UnsupportedError("cannot write through a conjugated view")
    replay(nodes, values)
    chosen = stack([Traced(values[end.value]) for end in ends])
    result = scatter(flat.reshape((-1,)), [chosen], stack(_parts(part))).reshape(flat.shape)
    return TracedComplex(result[0], result[1]) if isinstance(whole, TracedComplex) else result[0]
