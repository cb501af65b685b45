"""Runs the steps of a block on traced values, which adds their primitives to the graph."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import onnx

from wavekiln.errors import Error, ModelError, UnsupportedError
from wavekiln.frontends.limits import DEEPEST_NESTING, check_node_count, check_shape
from wavekiln.frontends.onnx.open_sequences import READERS, OpenSequence
from wavekiln.frontends.onnx.registry import Item, Operator, Site, find_operator
from wavekiln.frontends.onnx.schedule import (
    Block,
    Initializers,
    Step,
    check_closed,
    schedule,
    schedule_subgraph,
)
from wavekiln.frontends.onnx.schemas import Attributes, find_schema
from wavekiln.frontends.onnx.tensors import TensorReader, check_narrow_codes, check_weights
from wavekiln.frontends.refusals import UnsupportedNodesError
from wavekiln.ir import origin
from wavekiln.operators.custom import CUSTOM_OPERATORS
from wavekiln.operators.traced import Traced


@dataclass(frozen=True)
class Scope:
    """What the names in a block mean."""

    opsets: Mapping[str, int]
    attributes: Attributes = field(default_factory=dict)  # of the function call around it
    prefix: str = ""  # of the names of its nodes
    depth: int = 0
    parent: Scope | None = None
    initializers: Initializers = field(default_factory=dict)
    items: dict[str, Item] = field(default_factory=dict)


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    opsets = {_domain(entry.domain): entry.version for entry in owner.opset_import}
    if opsets.get("", 0) > (newest := onnx.defs.onnx_opset_version()):
        raise UnsupportedError(
            f"opset {opsets['']} is too new: the installed onnx package knows up to {newest}"
        )
    return opsets


class Importer:
    def __init__(self, model: onnx.ModelProto, reader: TensorReader) -> None:
        self.reader = reader
        self.functions = {(_domain(x.domain), x.name, x.overload): x for x in model.functions}
        self.indices = itertools.count()

    def run(self, block: Block, outer: Scope, *arguments: Item) -> list[Item]:
        """Goes on past an unsupported node, to name the others too."""
        if len(arguments) != len(block.inputs):
            raise ModelError(f"a subgraph takes {len(block.inputs)} inputs, not {len(arguments)}")
        if outer.depth > DEEPEST_NESTING:
            raise ModelError(f"functions and subgraphs are nested more than {DEEPEST_NESTING} deep")
        given = dict(zip(block.inputs, arguments, strict=True))
        scope = replace(
            outer, depth=outer.depth + 1, parent=outer, initializers=block.initializers, items=given
        )
        problems: list[str] = []
        missing: set[str] = set()
        for step in block.steps:
            if missing.isdisjoint(step.reads):
                try:
                    self._run_step(step, scope)
                    continue
                except UnsupportedNodesError as error:
                    problems += (f"{step}: {problem}" for problem in error.problems)
                except UnsupportedError as error:
                    problems.append(f"{step}: {error}")
            problems += self._evident_problems(step, scope)
            missing.update(filter(None, step.node.output))
        if problems:
            raise UnsupportedNodesError(problems)
        results = [self._look_up(name, scope) for name in block.outputs]
        check_narrow_codes(None, results)
        return results

    def _run_step(self, step: Step, scope: Scope) -> None:
        names = tuple(step.node.output)
        try:
            with origin(scope.prefix + step.name):
                results = self._results(step, scope)
            if any(names[len(results) :]):
                raise ModelError(f"it has {len(results)} outputs, not {len(names)}")
            for name, result in zip(names, results, strict=False):
                if isinstance(result, Traced):
                    check_shape(result.shape)
                scope.items.setdefault(name, result)  # where the graph is cut, the input stays
        except UnsupportedError:
            raise
        except Error as error:
            raise ModelError(f"{step}: {error}") from None
        except (ArithmeticError, LookupError, MemoryError, TypeError, ValueError) as error:
            raise ModelError(f"{step}: its inputs or attributes do not fit ({error})") from error

    def _results(self, step: Step, scope: Scope) -> Sequence[Item]:
        node, domain = step.node, _domain(step.node.domain)
        check_node_count(index := next(self.indices))
        if reason := self._refusal(step, scope):
            raise UnsupportedError(reason)
        names = list(node.input)
        while names and not names[-1]:
            names.pop()
        inputs = [self._look_up(name, scope) if name else None for name in names]
        check_weights(node.op_type, dict(zip(names, inputs, strict=True)))
        check_narrow_codes(node.op_type, inputs)
        attributes = _resolved_attributes(node, scope)
        if function := self.functions.get((domain, node.op_type, node.overload)):
            defaults = {attribute.name: attribute for attribute in function.attribute_proto}
            return self._call(function, step, inputs, {**defaults, **attributes}, scope)

        if node.op_type not in READERS and any(isinstance(x, OpenSequence) for x in inputs):
            raise UnsupportedError("the length of its sequence must be known at compile time")
        opset = scope.opsets[domain]
        schema = find_schema(domain, node.op_type, opset)
        if schema:
            schema.check(inputs, attributes)
        if operator := _built_in(domain, node.op_type, opset):
            values = {
                name: self._decoded(x, step.subgraphs.get(name), scope)
                for name, x in attributes.items()
            }
            if not schema:
                operator.check(inputs, values)
            site = Site(scope.prefix + step.name, opset, tuple(node.output), index)
            return operator(inputs, values, site)
        if not (schema and schema.has_body):
            values = {name: self._decoded(x, None, scope) for name, x in attributes.items()}
            return CUSTOM_OPERATORS[f"{domain}.{node.op_type}"].apply(inputs, values)
        body = schema.body(node, inputs, attributes, opset)
        return self._call(body, step, inputs, {**schema.defaults(), **attributes}, scope)

    def _call(
        self,
        function: onnx.FunctionProto,
        step: Step,
        inputs: Sequence[Item],
        attributes: Attributes,
        caller: Scope,
    ) -> list[Item]:
        wanted = [a for a, b in zip(function.output, step.node.output, strict=False) if b]
        block = schedule(function.node, function.input, wanted, {})
        check_closed(block)
        opsets = {**caller.opsets, **opsets_of(function)}
        scope = Scope(opsets, attributes, f"{caller.prefix}{step.name}/", caller.depth)
        omitted = [None] * (len(function.input) - len(inputs))
        results = dict(zip(wanted, self.run(block, scope, *inputs, *omitted), strict=True))
        return [results.get(name) for name in function.output]

    def _refusal(self, step: Step, scope: Scope) -> str | None:
        """Why the node is not supported, as far as that shows without its inputs."""
        node, domain = step.node, _domain(step.node.domain)
        if (domain, node.op_type, node.overload) in self.functions:
            return None
        if domain not in scope.opsets:
            return "the operator is not supported: the model imports no opset of its domain"
        opset, names = scope.opsets[domain], list(_resolved_attributes(node, scope))
        if operator := _built_in(domain, node.op_type, opset):
            unknown = operator.unknown_attributes(names)
        elif (schema := find_schema(domain, node.op_type, opset)) and schema.has_body:
            unknown = [name for name in names if name not in schema.attributes]
        elif custom := CUSTOM_OPERATORS.get(f"{domain}.{node.op_type}"):
            unknown = [name for name in names if name not in custom.rule.attributes]
        elif domain == "com.microsoft.nchwc":
            return (
                "its weights are ordered for one processor, which the file does not name; "
                "save the model at ONNX Runtime's level ORT_ENABLE_EXTENDED"
            )
        else:
            return f"the operator is not supported in opset {opset}"
        return f"the attribute {unknown[0]!r} is not supported" if unknown else None

    def _evident_problems(self, step: Step, scope: Scope) -> Iterator[str]:
        if reason := self._refusal(step, scope):
            yield f"{step}: {reason}"
        for block in step.subgraphs.values():
            for inner in block.steps:
                yield from (f"{step}: {x}" for x in self._evident_problems(inner, scope))

    def _look_up(self, name: str, innermost: Scope) -> Item:
        scope: Scope | None = innermost
        while scope:
            if name not in scope.items and name in scope.initializers:
                scope.items[name] = self.reader.initializer(scope.initializers[name])
            if name in scope.items:
                return scope.items[name]
            scope = scope.parent
        raise ModelError(f"nothing defines {name!r}")

    def _decoded(self, attribute: onnx.AttributeProto, block: Block | None, scope: Scope) -> object:
        def decoded(value: object) -> object:
            match value:
                case bytes():
                    return value.decode(errors="replace")
                case onnx.TensorProto() | onnx.SparseTensorProto():
                    return self.reader.read(value)
                case onnx.GraphProto():
                    return partial(self.run, block or schedule_subgraph(value), scope)
            return value

        # If `decoded` called itself, that cycle would keep the whole file in memory.
        value = onnx.helper.get_attribute_value(attribute)
        return tuple(map(decoded, value)) if isinstance(value, list) else decoded(value)


def _built_in(domain: str, name: str, opset: int) -> Operator | None:
    """Outside the standard domain, the user's own definition comes first."""
    is_custom = domain and f"{domain}.{name}" in CUSTOM_OPERATORS
    return None if is_custom else find_operator(domain, name, opset)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _resolved_attributes(node: onnx.NodeProto, scope: Scope) -> Attributes:
    """In a function, an attribute may stand for one of the call's, and vanishes without it."""
    return {
        x.name: scope.attributes[x.ref_attr_name] if x.ref_attr_name else x
        for x in node.attribute
        if not x.ref_attr_name or x.ref_attr_name in scope.attributes
    }
