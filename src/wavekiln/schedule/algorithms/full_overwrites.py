"""Joins the patches that replace all of a tensor, so that its old content is never copied."""

from wavekiln.ir import Graph, Node, Value
from wavekiln.operators.shapes import concatenate
from wavekiln.primitives import Overwrite
from wavekiln.schedule.algorithms.matching import Replacement, is_private
from wavekiln.symbolic import Dim, with_dim


def match_full_overwrite(node: Node, graph: Graph) -> Replacement | None:
    if not isinstance(node.primitive, Overwrite) or _is_link(value := node.outputs[0], graph):
        return None
    shape, first = value.shape, node.inputs[1].shape
    axis = next((a for a, dim in enumerate(shape) if dim != first[a]), 0)
    patches: dict[Dim, Value] = {}
    while isinstance(write := value.primitive, Overwrite):
        value, patch = value.node.inputs
        if not shape or with_dim(patch.shape, axis, shape[axis]) != shape:
            return None
        if patches.setdefault(write.starts[axis], patch) is not patch:
            return None
        if not _is_link(value, graph):
            break
    parts: list[Value] = []
    end: Dim = 0
    while end in patches:
        parts.append(patches.pop(end))
        end += parts[-1].shape[axis]
    if patches or end != shape[axis]:
        return None
    return lambda new: concatenate([new(part) for part in parts], axis)


def _is_link(value: Value, graph: Graph) -> bool:
    """Whether only the next patch sees this value."""
    if not is_private(value, graph):
        return False
    (user,) = graph.users[value]
    return isinstance(user.primitive, Overwrite) and user.inputs[1] is not value
