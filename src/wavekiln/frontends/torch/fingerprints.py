"""Tells whether two runs made the same computation, whatever lines it came from."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from wavekiln.ir import Constant, Graph, Input, Node, Value
from wavekiln.ir.graph import ancestors, regions_of
from wavekiln.primitives import View


class Fingerprints:
    """Numbers values so that equal numbers mean equal results."""

    def __init__(self) -> None:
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
                identity = (value.type, ("full", fills[value]) if value in fills else what)
                known[value] = self._numbers.setdefault(identity, len(self._numbers))
        return known

    def _attributes(self, node: Node) -> Hashable:
        if not regions_of(node.primitive):
            return node.primitive
        attributes = vars(node.primitive).values()
        return tuple(self._region(x) if isinstance(x, Graph) else x for x in attributes)

    def _region(self, graph: Graph) -> Hashable:
        inputs = {value: ("argument", place) for place, value in enumerate(graph.inputs)}
        return tuple(self.of(graph.outputs, inputs)), tuple(x.primitive for x in graph.effects)
