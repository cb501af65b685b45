"""Copies an imported network into the graph that is being made."""

from collections.abc import Mapping, Sequence

from wavekiln.errors import InputError
from wavekiln.ir import Network, Primitive, Value, origin
from wavekiln.ir.interface import TIME
from wavekiln.ir.rewrite import Builder, copy_node, inline, map_regions, rewrite, substituting
from wavekiln.ir.tracing import current_origin
from wavekiln.operators.traced import Traced
from wavekiln.symbolic import Dim, substitute


def inlined(
    network: Network, arguments: Mapping[str, Traced], length: Dim, label: str = ""
) -> tuple[Traced, ...]:
    """The results for a signal of `length` frames.

    `arguments` are in the inputs' order, and `label` goes before each node's origin.
    """
    graph, resized = network.graph, {TIME: length}
    operands = []
    for (name, argument), own in zip(arguments.items(), graph.inputs, strict=True):
        shape = tuple(substitute(dim, resized) for dim in own.shape)
        if argument.shape != shape:
            raise InputError(f"{name!r} needs the shape {shape}, not {argument.shape}")
        if argument.dtype.kind == "f" and own.dtype.kind != "f":
            raise InputError(f"{name!r} needs the type {own.dtype}, not {argument.dtype}")
        operands.append(argument.astype(own.dtype).value)
    return tuple(map(Traced, inline(graph, operands, _labelling(label, substituting(resized)))))


def _labelling(label: str, build: Builder) -> Builder:
    def labelled(primitive: Primitive, operands: tuple[Value, ...]) -> Sequence[Value]:
        primitive = map_regions(primitive, lambda x: rewrite(x, _labelling(label, copy_node)))
        with origin(label + current_origin.get()):
            return build(primitive, operands)

    return labelled
