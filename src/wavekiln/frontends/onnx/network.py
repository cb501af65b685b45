"""From an ONNX model and a request to a network: its inputs, its outputs and where it is cut."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from wavekiln.errors import Error, InputError, ModelError, UnsupportedError
from wavekiln.frontends.limits import check_shape
from wavekiln.frontends.onnx.files import read_model
from wavekiln.frontends.onnx.importer import Importer, Scope, opsets_of
from wavekiln.frontends.onnx.limits import check_expansion
from wavekiln.frontends.onnx.registry import Item, element_type
from wavekiln.frontends.onnx.schedule import Block, check_closed, initializers_of, schedule
from wavekiln.frontends.onnx.tensors import TensorReader, stored
from wavekiln.frontends.request import DeclaredDim, Request
from wavekiln.ir import DType, Graph, Input, Network, Trace, Value
from wavekiln.operators.traced import Traced

NAMELESS_DIMS = ("", "?", "None", "-1")  # exporters write these for dims that need not agree


@dataclass(frozen=True)
class Declaration:
    dtype: DType
    dims: Sequence[DeclaredDim] | None


def import_onnx(source: Path | onnx.ModelProto, request: Request) -> Network:
    model = read_model(source) if isinstance(source, Path) else source
    if not model.HasField("graph"):
        raise ModelError("it has no graph, so it is truncated or not an ONNX model")
    if not model.opset_import:
        raise ModelError("it names no opset, so it is truncated or not an ONNX model")
    check_expansion(model)
    block = _cut(model.graph, request)
    declarations = _declarations(model, block.inputs)
    shapes = request.input_shapes({name: x.dims for name, x in declarations.items()})
    reader = TensorReader(source.parent if isinstance(source, Path) else None)
    with Trace() as trace:
        inputs = {name: Input(declarations[name].dtype, shape)() for name, shape in shapes.items()}
        arguments = [
            Traced(inputs[name])
            if name in inputs
            else stored(request.value_as(name, declarations[name].dtype))
            for name in block.inputs
        ]
        results = Importer(model, reader).run(block, Scope(opsets_of(model)), *arguments)
    outputs = tuple(map(_output_value, block.outputs, results))
    graph = Graph(tuple(inputs.values()), outputs, tuple(trace.effects))
    return Network(graph, tuple(inputs), block.outputs, is_self_contained=not reader.has_read_files)


def _cut(graph: onnx.GraphProto, request: Request) -> Block:
    """Beside the inputs that the request lists, the model's own stay where they are needed."""
    initializers = initializers_of(graph)
    own = [x.name for x in graph.input if x.name not in initializers or x.name in request.values]
    _check_names(graph, [*(request.inputs or ()), *(request.outputs or ())])
    outputs = [x.name for x in graph.output] if request.outputs is None else request.outputs
    if not outputs:
        raise ModelError("the graph has no outputs")
    inputs = own if request.inputs is None else request.inputs
    block = schedule(graph.node, inputs, list(dict.fromkeys(outputs)), initializers)
    check_closed(block, own)
    kept = [name for name in own if name in block.captures or name in request.values]
    block = replace(block, inputs=tuple(dict.fromkeys([*inputs, *kept])), captures=())
    for name in (*block.inputs, *block.outputs):
        if not isinstance(name, str):
            raise ModelError("the name of an input or output is not valid UTF-8")
        if "\0" in name:
            raise ModelError(f"the name {name!r} holds a NUL, at which C would end it")
    return block


def _check_names(graph: onnx.GraphProto, names: Sequence[str]) -> None:
    if names:
        made = (name for node in graph.node for name in node.output if name)
        tensors = {*made, *initializers_of(graph), *(x.name for x in graph.input)}
        for name in names:
            if name not in tensors:
                raise InputError(f"cannot cut the graph at {name!r}: no tensor has that name")


def _declarations(model: onnx.ModelProto, names: Sequence[str]) -> dict[str, Declaration]:
    types = {value.name: value.type for value in model.graph.input}
    if any(name not in types for name in names):
        types = {value.name: value.type for value in _inner_values(model)} | types
    declarations = {}
    for name in names:
        try:
            declarations[name] = _declaration(types.get(name, onnx.TypeProto()))
        except Error as error:
            raise type(error)(f"the input {name!r}: {error}") from None
    return declarations


def _inner_values(model: onnx.ModelProto) -> Iterable[onnx.ValueInfoProto]:
    """ONNX's own inference also sees past the nodes that a cut is meant to avoid."""
    try:
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        graph = model.graph
    describe = onnx.helper.make_tensor_value_info
    weights = [describe(x.name, x.data_type, x.dims) for x in graph.initializer]
    return [*graph.value_info, *graph.output, *weights]


def _declaration(declared: onnx.TypeProto) -> Declaration:
    kind = declared.WhichOneof("value")
    if kind is None:
        raise ModelError("the model does not give its type")
    if kind != "tensor_type":
        raise UnsupportedError(f"only tensors can be inputs, not the {kind.replace('_', ' ')}")
    tensor = declared.tensor_type
    dims = [_declared_dim(dim) for dim in tensor.shape.dim]
    check_shape(dims)
    return Declaration(element_type(tensor.elem_type), dims if tensor.HasField("shape") else None)


def _declared_dim(dim: onnx.TensorShapeProto.Dimension) -> DeclaredDim:
    if dim.HasField("dim_value"):
        return None if dim.dim_value == -1 else dim.dim_value
    return None if dim.dim_param in NAMELESS_DIMS else str(dim.dim_param)


def _output_value(name: str, item: Item) -> Value:
    if not isinstance(item, Traced):
        raise UnsupportedError(f"the output {name!r} is a sequence or an empty optional")
    return item.value
