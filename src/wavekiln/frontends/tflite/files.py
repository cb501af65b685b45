"""Reads a `.tflite` file into plain records, so that damage shows here and nowhere later."""

import inspect
import re
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import flatbuffers
import numpy as np
import tflite

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.limits import MOST_NODES, check_shape
from wavekiln.impostors import impostor
from wavekiln.ir import Array

SCHEMA_VERSION = 3
MOST_ITEMS = 16 * MOST_NODES  # in all lists and names, which a file may share among its tables
TABLE_ITEMS = 32  # what one table counts for
DAMAGED = "the file is truncated, damaged or not a TFLite model"

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Declaration:
    """What the file says of a tensor."""

    name: str
    type: str  # the schema's name, in lower case
    shape: tuple[int, ...]
    open_axes: frozenset[int]
    content: memoryview | None
    scales: Array
    zero_points: Array
    channel_axis: int
    is_variable: bool
    obstacle: str | None  # why it cannot be read


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    inputs: tuple[int, ...]  # -1 where one is omitted
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options: Mapping[str, Any]
    chosen: tuple[str, ...]  # the options that do not have their defaults


@dataclass(frozen=True, eq=False)
class Subgraph:
    tensors: Sequence[Declaration]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operations: Sequence[Operation]


@dataclass(frozen=True)
class Signature:
    key: str
    subgraph: int
    inputs: Mapping[int, str]  # names, by tensor
    outputs: Mapping[int, str]


@dataclass(frozen=True)
class ModelFile:
    subgraphs: Sequence[Subgraph]
    signatures: Sequence[Signature]

    def subgraph(self, index: int) -> Subgraph:
        if not 0 <= index < len(self.subgraphs):
            raise ModelError(f"the file has no subgraph {index}")
        return self.subgraphs[index]


def read_model(path: Path) -> ModelFile:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read the file: {error.strerror}") from None
    if content[4:8] != b"TFL3":
        description = impostor(content)
        raise ModelError(f"the file is {description}" if description else DAMAGED)
    try:
        return _Reader(content).model()
    except (struct.error, ArithmeticError, LookupError, TypeError, ValueError):
        raise ModelError(DAMAGED) from None


class _Reader:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.root = tflite.Model.GetRootAs(content)
        self.items = 0

    def model(self) -> ModelFile:
        if (version := self.root.Version()) != SCHEMA_VERSION:
            raise UnsupportedError(f"its schema has version {version}, not {SCHEMA_VERSION}")
        self.buffers = self._tables(self.root, "Buffers", self._buffer)
        self.operators = self._tables(self.root, "OperatorCodes", self._operator_name)
        return ModelFile(
            self._tables(self.root, "Subgraphs", self._subgraph),
            self._tables(self.root, "SignatureDefs", self._signature),
        )

    def _count(self, items: int) -> None:
        self.items += items
        if self.items > MOST_ITEMS:
            raise ModelError(f"{DAMAGED}: its lists hold more than {MOST_ITEMS:,} items")

    def _tables(self, owner: Any, field: str, read: Callable[[Any], Item]) -> list[Item]:
        length = getattr(owner, f"{field}Length")()
        self._count(length * TABLE_ITEMS)
        return [read(getattr(owner, field)(index)) for index in range(length)]

    def _array(self, owner: Any, field: str) -> Array:
        length = getattr(owner, f"{field}Length")() if owner else 0
        self._count(length)
        return np.array(getattr(owner, f"{field}AsNumpy")() if length else ())

    def _numbers(self, owner: Any, field: str) -> tuple[int, ...]:
        return tuple(self._array(owner, field).tolist())

    def _text(self, text: bytes | None) -> str:
        self._count(len(text or b"") // TABLE_ITEMS)
        return (text or b"").decode(errors="replace")

    def _buffer(self, buffer: Any) -> memoryview | None:
        if buffer.Offset() > 1:  # large models keep their weights behind the flatbuffer
            return memoryview(self.content)[buffer.Offset() :][: buffer.Size()]
        return memoryview(buffer.DataAsNumpy()) if buffer.DataLength() else None

    def _operator_name(self, code: Any) -> str:
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        # The package's accessor ignores the newer field where the older one could hold the code.
        if offset := code._tab.Offset(10):
            number = max(number, struct.unpack_from("<i", self.content, code._tab.Pos + offset)[0])
        if number == tflite.BuiltinOperator.CUSTOM:
            return f"custom operator {self._text(code.CustomCode())!r}"
        return _names(tflite.BuiltinOperator).get(number, f"built-in operator {number}")

    def _subgraph(self, graph: Any) -> Subgraph:
        tensors = self._tables(graph, "Tensors", self._tensor)
        operations = self._tables(graph, "Operators", self._operation)
        inputs, outputs = self._numbers(graph, "Inputs"), self._numbers(graph, "Outputs")
        named = [*inputs, *outputs]
        for operation in operations:
            named += (*operation.outputs, *operation.intermediates)
            named += (index for index in operation.inputs if index != -1)
        if wrong := [index for index in named if not 0 <= index < len(tensors)]:
            raise ModelError(f"a subgraph of {len(tensors)} tensors uses tensor {wrong[0]}")
        return Subgraph(tensors, inputs, outputs, operations)

    def _tensor(self, tensor: Any) -> Declaration:
        shape, grid = self._numbers(tensor, "Shape"), tensor.Quantization()
        check_shape(shape)
        signature, obstacle = self._numbers(tensor, "ShapeSignature"), None
        if tensor.Sparsity():
            obstacle = "is stored in a sparse format"
        elif grid and grid.DetailsType():
            obstacle = "is quantised in blocks or by a custom scheme"
        return Declaration(
            self._text(tensor.Name()),
            _names(tflite.TensorType).get(tensor.Type(), f"number {tensor.Type()}").lower(),
            shape,
            frozenset(axis for axis, dim in enumerate(signature) if dim < 0),
            self.buffers[tensor.Buffer()] if tensor.Buffer() else None,
            self._array(grid, "Scale").astype(np.float32),
            self._array(grid, "ZeroPoint").astype(np.int64),
            grid.QuantizedDimension() if grid else 0,
            tensor.IsVariable(),
            obstacle,
        )

    def _operation(self, operator: Any) -> Operation:
        kind = _names(tflite.BuiltinOptions).get(operator.BuiltinOptionsType(), "NONE")
        options, chosen = {}, []
        if kind != "NONE" and (table := operator.BuiltinOptions()):
            options = self._options(kind, table)
            empty, known_fields = _empty_options(kind)
            defaults = self._options(kind, empty)
            chosen = [name for name, value in options.items() if value != defaults[name]]
            # No table has gained more than a few fields in all the years of the format.
            later = range(known_fields, known_fields + 8)
            chosen += [f"field {field}" for field in later if table.Offset(4 + 2 * field)]
        return Operation(
            self.operators[operator.OpcodeIndex()],
            self._numbers(operator, "Inputs"),
            self._numbers(operator, "Outputs"),
            self._numbers(operator, "Intermediates"),
            options,
            tuple(chosen),
        )

    def _options(self, kind: str, table: Any) -> dict[str, Any]:
        options, values = getattr(tflite, kind)(), dict[str, Any]()
        options.Init(table.Bytes, table.Pos)
        for field, name in _fields(kind).items():
            is_list = hasattr(options, f"{field}AsNumpy")
            value = self._numbers(options, field) if is_list else getattr(options, field)()
            values[name] = self._text(value) if isinstance(value, bytes) else value
        return values

    def _signature(self, signature: Any) -> Signature:
        def entry(port: Any) -> tuple[int, str]:
            return port.TensorIndex(), self._text(port.Name())

        return Signature(
            self._text(signature.SignatureKey()),
            signature.SubgraphIndex(),
            dict(self._tables(signature, "Inputs", entry)),
            dict(self._tables(signature, "Outputs", entry)),
        )


@cache
def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name[0] != "_"}


@cache
def _fields(kind: str) -> dict[str, str]:
    """The accessors of a table of options, and their names in the schema."""
    members = vars(getattr(tflite, kind))
    return {
        name: re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()
        for name, member in members.items()
        if inspect.isfunction(member) and not re.search("^Init$|(AsNumpy|Length|IsNone)$", name)
    }


@cache
def _empty_options(kind: str) -> tuple[Any, int]:
    """A table in which every option has its default, and how many fields the schema knows."""
    builder = flatbuffers.Builder(0)
    getattr(tflite, f"{kind}Start")(builder)
    fields = len(builder.current_vtable)
    builder.Finish(builder.EndObject())
    return getattr(tflite, kind).GetRootAs(builder.Output())._tab, fields
