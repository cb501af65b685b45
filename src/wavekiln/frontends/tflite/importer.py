"""Runs the operations of a subgraph on traced values, which adds their primitives to the graph."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from wavekiln.errors import Error, ModelError, UnsupportedError
from wavekiln.frontends.limits import DEEPEST_NESTING, check_node_count, check_shape
from wavekiln.frontends.refusals import UnsupportedNodesError
from wavekiln.frontends.tflite.files import Declaration, ModelFile, Operation, Subgraph
from wavekiln.frontends.tflite.registry import OPERATORS, Item, Site
from wavekiln.frontends.tflite.tensors import Grid, Handle, Tensor, stored, stored_array
from wavekiln.frontends.tflite.variables import Variables
from wavekiln.ir import origin
from wavekiln.operators.traced import Traced

LARGEST_VARIABLE = 1 << 26  # elements


class Importer:
    def __init__(self, file: ModelFile, variables: Variables) -> None:
        self.file, self.variables = file, variables
        self._stored: dict[Declaration, Traced] = {}
        self._counter = itertools.count()
        self._depth = 0

    def run(self, graph: Subgraph, arguments: Sequence[Item]) -> list[Item]:
        """Goes on past an unsupported operation, to name the others too."""
        if len(arguments) != len(graph.inputs):
            raise ModelError(f"a subgraph takes {len(graph.inputs)} inputs, not {len(arguments)}")
        if self._depth > DEEPEST_NESTING:
            raise ModelError(f"subgraphs are nested more than {DEEPEST_NESTING} deep")
        items = dict(zip(graph.inputs, arguments, strict=True))
        for index, item in items.items():
            _check(graph.tensors[index], item)
        problems: list[str] = []
        missing: set[int] = set()
        for operation in graph.operations:
            label = _label(operation, graph)
            # A variable may lack its value only because of an earlier refusal.
            if missing.isdisjoint(operation.inputs) and not (problems and _has_effects(operation)):
                try:
                    self._run_operation(operation, graph, items)
                    continue
                except UnsupportedNodesError as error:
                    problems += (f"{label}: {problem}" for problem in error.problems)
                except UnsupportedError as error:
                    problems.append(f"{label}: {error}")
            problems += self._evident_problems(operation, graph, set())
            missing.update(operation.outputs)
        if problems:
            raise UnsupportedNodesError(problems)
        return [self._look_up(index, graph, items) for index in graph.outputs]

    def _run_operation(self, operation: Operation, graph: Subgraph, items: dict[int, Item]) -> None:
        check_node_count(next(self._counter))
        if reason := _refusal(operation, graph):
            raise UnsupportedError(reason)
        outputs, inner = (
            [Grid(graph.tensors[index]) for index in indices]
            for indices in (operation.outputs, operation.intermediates)
        )
        site = Site(outputs, inner, self.variables, self.file, self.run)
        self._depth += 1
        try:
            name = outputs[0].declaration.name if outputs else operation.name
            with origin(name), np.errstate(all="ignore"):
                inputs = [self._argument(index, graph, items) for index in operation.inputs]
                results = OPERATORS[operation.name](inputs, operation.options, site)
            if len(results) != len(outputs):
                raise ModelError(f"it has {len(results)} outputs, not {len(outputs)}")
            for index, result in zip(operation.outputs, results, strict=True):
                _check(graph.tensors[index], result)
                if index not in graph.inputs:  # where the graph is cut, the input stays
                    items[index] = result
        except UnsupportedError:
            raise
        except Error as error:
            raise ModelError(f"{_label(operation, graph)}: {error}") from None
        except (ArithmeticError, LookupError, MemoryError, TypeError, ValueError) as error:
            message = f"{_label(operation, graph)}: its inputs or options do not fit ({error})"
            raise ModelError(message) from error
        finally:
            self._depth -= 1

    def _argument(
        self, index: int, graph: Subgraph, items: dict[int, Item]
    ) -> Tensor | Handle | None:
        if index < 0:
            return None
        item = self._look_up(index, graph, items)
        return item if isinstance(item, Handle) else Tensor(graph.tensors[index], item)

    def _look_up(self, index: int, graph: Subgraph, items: dict[int, Item]) -> Item:
        tensor = graph.tensors[index]
        if index in items:
            return items[index]
        if tensor.is_variable:
            if tensor not in self.variables.first:
                grid = Grid(tensor)
                if np.prod(tensor.shape) > LARGEST_VARIABLE:
                    raise ModelError(f"the variable {tensor.name!r} is too large")
                zero = grid.zero if grid.dtype == np.int8 else 0
                self.variables.first[tensor] = np.full(tensor.shape, zero, grid.dtype)
            return self.variables.read(tensor)
        if tensor.content is None and 0 not in tensor.shape:
            raise ModelError(f"nothing defines {tensor.name!r}")
        if tensor not in self._stored:
            self._stored[tensor] = stored(stored_array(tensor))
        return self._stored[tensor]

    def _evident_problems(
        self, operation: Operation, graph: Subgraph, seen: set[int]
    ) -> Iterator[str]:
        label = _label(operation, graph)
        if reason := _refusal(operation, graph):
            yield f"{label}: {reason}"
        for name, index in operation.options.items():
            if name.endswith("subgraph_index") and index not in seen:
                inner = self.file.subgraph(index)
                seen.add(index)
                for step in inner.operations if len(seen) <= DEEPEST_NESTING else ():
                    yield from (f"{label}: {x}" for x in self._evident_problems(step, inner, seen))


def _has_effects(operation: Operation) -> bool:
    return operation.name in ("ASSIGN_VARIABLE", "CALL_ONCE", "IF", "READ_VARIABLE", "WHILE")


def _refusal(operation: Operation, graph: Subgraph) -> str | None:
    operator = OPERATORS.get(operation.name)
    return operator.refusal(operation, graph) if operator else "the operator is not supported"


def _label(operation: Operation, graph: Subgraph) -> str:
    names = [repr(graph.tensors[index].name) for index in operation.outputs[:1]]
    return " ".join([operation.name, *names])


def _check(tensor: Declaration, item: Item) -> None:
    if isinstance(item, Handle):
        if tensor.type != "resource":
            raise ModelError(f"{tensor.name!r} is {tensor.type}, but gets a variable's handle")
        return
    check_shape(item.shape)
    if tensor.type == "int4":
        raise UnsupportedError(f"{tensor.name!r} is int4, which only stored weights can be")
    if item.dtype != Grid(tensor).dtype:
        raise ModelError(f"{tensor.name!r} is declared as {tensor.type}, but is {item.dtype}")
