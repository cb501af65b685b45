"""From a TFLite file and a request to a network: its inputs, its outputs and where it is cut."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wavekiln.errors import InputError, ModelError, UnsupportedError
from wavekiln.frontends.request import DeclaredDim, Request
from wavekiln.frontends.tflite.files import Declaration, ModelFile, Signature, Subgraph, read_model
from wavekiln.frontends.tflite.importer import Importer
from wavekiln.frontends.tflite.tensors import Grid, stored
from wavekiln.frontends.tflite.variables import Variables
from wavekiln.ir import Graph, Input, Network, Trace
from wavekiln.operators.traced import Traced


def import_tflite(path: Path, request: Request) -> Network:
    file = read_model(path)
    signature = _signature(file, request.signature)
    graph = file.subgraph(signature.subgraph)
    own = _ports(graph, graph.inputs, signature.inputs)
    outputs = _ports(graph, graph.outputs, signature.outputs)
    tensors = {x.name: index for index, x in enumerate(graph.tensors)} | own | outputs
    if request.outputs is not None:
        outputs = _named(request.outputs, tensors)
    if not outputs:
        raise ModelError("the graph has no outputs")
    inputs = own if request.inputs is None else _named(request.inputs, tensors | own)
    graph, needed = _pruned(graph, set(inputs.values()), tuple(outputs.values()))
    # Beside the inputs that the request lists, the model's own stay where they are needed.
    inputs |= {
        name: index
        for name, index in own.items()
        if index not in inputs.values() and (index in needed or name in request.values)
    }
    graph = replace(graph, inputs=tuple(inputs.values()))
    for name in (*inputs, *outputs):
        if "\0" in name:
            raise ModelError(f"the name {name!r} holds a NUL, at which C would end it")
    declared = {name: graph.tensors[index] for name, index in inputs.items()}
    shapes = request.input_shapes({name: _dims(name, x, request) for name, x in declared.items()})
    dtypes = {name: Grid(tensor).dtype for name, tensor in declared.items()}

    def traced(fixed: frozenset[Hashable] | None) -> tuple[Graph, Variables]:
        variables = Variables(fixed)
        with Trace() as trace:
            ports = {name: Input(dtypes[name], shape)() for name, shape in shapes.items()}
            arguments = [
                Traced(ports[name]) if name in ports else stored(request.value_as(name, dtype))
                for name, dtype in dtypes.items()
            ]
            items = Importer(file, variables).run(graph, arguments)
            results = [item.value for item in items if isinstance(item, Traced)]
            if len(results) < len(items):
                raise UnsupportedError("a variable's handle cannot be an output")
            old, new = variables.state()
        return Graph((*ports.values(), *old), (*results, *new), tuple(trace.effects)), variables

    result, variables = traced(frozenset() if request.is_called_repeatedly else None)
    if variables.unchanged:
        result, _ = traced(variables.unchanged)
    return Network(result, tuple(shapes), tuple(outputs))


def _signature(file: ModelFile, key: str | None) -> Signature:
    if key is None:
        return next((x for x in file.signatures if x.subgraph == 0), Signature("", 0, {}, {}))
    for signature in file.signatures:
        if signature.key == key:
            return signature
    known = ", ".join(repr(x.key) for x in file.signatures) or "none"
    raise InputError(f"signature names {key!r}, but the file has {known}")


def _ports(graph: Subgraph, indices: Sequence[int], names: Mapping[int, str]) -> dict[str, int]:
    """Under the signature's names, or else the tensors', which need not be there or differ."""
    ports: dict[str, int] = {}
    for index in indices:
        name = names.get(index) or graph.tensors[index].name or f"tensor_{index}"
        ports[f"{name}_{len(ports)}" if name in ports else name] = index
    if len(ports) < len(indices):
        raise ModelError("its inputs or outputs cannot be told apart by their names")
    return ports


def _named(names: Sequence[str], tensors: Mapping[str, int]) -> dict[str, int]:
    for name in names:
        if name not in tensors:
            raise InputError(f"cannot cut the graph at {name!r}: no tensor has that name")
    return {name: tensors[name] for name in names}


def _pruned(
    graph: Subgraph, given: set[int], outputs: tuple[int, ...]
) -> tuple[Subgraph, set[int]]:
    """With only what the outputs and the variables need, and the tensors that this reads."""
    needed, kept = set(outputs), []
    for operation in reversed(graph.operations):
        results = set(operation.outputs) - given
        may_assign = not operation.outputs or (results and operation.name in ("IF", "WHILE"))
        if may_assign or results & needed:
            needed.update(operation.inputs)
            kept.append(operation)
    return replace(graph, outputs=outputs, operations=kept[::-1]), needed


def _dims(name: str, tensor: Declaration, request: Request) -> Sequence[DeclaredDim]:
    """As in LiteRT, an open dim has the size that the file stores, until it is given another."""
    is_given = name in request.shapes or name in request.values or request.gives_every_shape
    return [
        None if is_given and axis in tensor.open_axes else dim
        for axis, dim in enumerate(tensor.shape)
    ]
