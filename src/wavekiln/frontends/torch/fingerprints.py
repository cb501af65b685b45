"""Tells whether two runs made the same computation, whatever lines it came from."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache, partial

from wavekiln.ir import Constant, Graph, Input, Node, Value
from wavekiln.ir.graph import ancestors, regions_of
from wavekiln.primitives import Concat, Pad, Slice, View
from wavekiln.symbolic import Dim, Shape, Symbol, substitute


class Fingerprints:
    """Numbers values so that equal numbers mean equal results."""

    def __init__(self, bindings: Mapping[Symbol, Dim] | None = None) -> None:
        """With `bindings`, only the results for those sizes need be equal."""
        self._resized = cache(partial(substitute, bindings=bindings)) if bindings else None
        self._numbers: dict[Hashable, int] = {}

    def of(self, values: Sequence[Value], inputs: Mapping[Value, Hashable]) -> list[int]:
        """`inputs` says what each input is. One that is given a number is full of that number."""
        known = self._walk((value.node for value in values), inputs)
        return [known[value] for value in values]

    def _walk(self, roots: Iterable[Node], inputs: Mapping[Value, Hashable]) -> dict[Value, int]:
        known: dict[Value, int] = {}
        fills: dict[Value, Hashable] = {}
        for node in ancestors(roots, lambda node: True):
            primitive, key = node.primitive, None
            if (source := self._unchanged_operand(node)) is not None:
                known[node.outputs[0]] = known[source]
                continue
            if isinstance(primitive, Input):
                key = inputs.get(node.outputs[0], node.outputs[0])
                fills |= {node.outputs[0]: key} if isinstance(key, int) else {}
            elif isinstance(primitive, Constant):
                array = primitive.array
                key = array.tobytes()
                fills |= {node.outputs[0]: array.item()} if array.size == 1 else {}
            elif isinstance(primitive, View) and node.inputs[0] in fills:
                fills[node.outputs[0]] = fills[node.inputs[0]]
            for place, value in enumerate(node.outputs):
                operands = tuple(known[operand] for operand in node.inputs)
                what = (self._attributes(node) if key is None else key, operands, place)
                identity = (
                    value.dtype,
                    self._shape(value),
                    ("full", fills[value]) if value in fills else what,
                )
                known[value] = self._numbers.setdefault(identity, len(self._numbers))
        return known

    def _shape(self, value: Value) -> Shape:
        return tuple(map(self._resized, value.shape)) if self._resized else value.shape

    def _unchanged_operand(self, node: Node) -> Value | None:
        """Of a padding, a join or a slice that the bindings leave with nothing to do."""
        primitive = node.primitive
        is_forward_slice = isinstance(primitive, Slice) and primitive.step == 1
        if not self._resized or not (is_forward_slice or isinstance(primitive, Pad | Concat)):
            return None
        shape = self._shape(node.outputs[0])
        return next((x for x in node.inputs if self._shape(x) == shape), None)

    def _attributes(self, node: Node) -> Hashable:
        primitive = node.primitive.map_dims(self._resized) if self._resized else node.primitive
        if not regions_of(primitive):
            return primitive
        attributes = vars(primitive).values()
        return tuple(self._region(x) if isinstance(x, Graph) else x for x in attributes)

    def _region(self, graph: Graph) -> Hashable:
        inputs = {value: ("argument", place) for place, value in enumerate(graph.inputs)}
        return tuple(self.of(graph.outputs, inputs)), tuple(x.primitive for x in graph.effects)
