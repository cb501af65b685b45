"""Graphs as text. Equal text means equal architectures, whatever the weights."""

import hashlib
from collections import Counter
from collections.abc import Iterator

import numpy as np

from wavekiln.ir.graph import Graph
from wavekiln.ir.leaves import Constant, Parameter
from wavekiln.ir.node import Array, Node, Value
from wavekiln.symbolic import Expression, Symbol, substitute, symbols_in

LONGEST_CONSTANT = 8


def format_graph(graph: Graph) -> str:
    printer = _Printer()
    lines = list(printer.graph_lines(graph))
    lines += [
        f"{name} is {x.low} to {x.high}{f', usually {x.usual}' if x.usual else ''}"
        for x, name in printer.symbols.items()
    ]
    return "\n".join(lines)


class _Printer:
    def __init__(self) -> None:
        self.values: dict[Value, str] = {}
        self.symbols: dict[Symbol, Expression] = {}
        self.namesakes: Counter[str] = Counter()
        self.parameters: dict[Parameter, int] = {}
        self.texts: dict[object, str] = {}

    def graph_lines(self, graph: Graph) -> Iterator[str]:
        yield f"graph({', '.join(map(self.declare, graph.inputs))}):"
        for node in graph.nodes:
            yield from (f"  {line}" for line in self.node_lines(node))
        yield f"  return {', '.join(self.values[value] for value in graph.outputs)}"

    def node_lines(self, node: Node) -> Iterator[str]:
        primitive = node.primitive
        words = [self.values[value] for value in node.inputs]
        regions = []
        if isinstance(primitive, Parameter):
            words.append(str(self.parameters.setdefault(primitive, len(self.parameters))))
        elif isinstance(primitive, Constant):
            words.append(_format_array(primitive.array))
        else:
            for name, attribute in vars(primitive).items():
                if isinstance(attribute, Graph):
                    regions.append(attribute)
                else:
                    words.append(f"{name}={self.format(attribute)}")
        results = f"{', '.join(map(self.declare, node.outputs))} = " if node.outputs else ""
        comment = f"  # {node.origin!r}" if node.origin else ""
        yield f"{results}{type(primitive).__name__.lower()}({', '.join(words)}){comment}"
        for region in regions:
            yield from (f"  {line}" for line in self.graph_lines(region))

    def declare(self, value: Value) -> str:
        self.values[value] = f"%{len(self.values)}"
        if (text := self.texts.get(value.type)) is None:
            text = self.texts[value.type] = self.format(value.dtype) + self.format(value.shape)
        return f"{self.values[value]}: {text}"

    def format(self, attribute: object) -> str:
        if isinstance(attribute, tuple):
            return f"[{', '.join(map(self.format, attribute))}]"
        if not isinstance(attribute, Expression | Symbol | np.dtype):
            return str(attribute)
        if attribute not in self.texts:  # these are slow to print, and they recur
            item = attribute.dim if isinstance(attribute, Symbol) else attribute
            self.texts[attribute] = str(
                self.renamed(item) if isinstance(item, Expression) else item
            )
        return self.texts[attribute]

    def renamed(self, dim: Expression) -> Expression:
        """Returns the dim with a distinct name for each of its symbols."""
        for symbol in symbols_in(dim):
            if symbol not in self.symbols:
                count = self.namesakes[symbol.name]
                self.namesakes[symbol.name] += 1
                name = f"{symbol.name}#{count}" if count else symbol.name
                self.symbols[symbol] = Symbol(name, symbol.low, symbol.high).dim
        result = substitute(dim, self.symbols)
        return result if isinstance(result, Expression) else dim


def _format_array(array: Array) -> str:
    if array.size <= LONGEST_CONSTANT:
        return str(array.tolist())
    return f"<{hashlib.sha256(array.tobytes()).hexdigest()[:32]}>"
