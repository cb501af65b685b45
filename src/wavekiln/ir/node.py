"""Nodes, values and the trace that gathers them. Nodes never change: a pass makes new ones."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wavekiln.errors import ModelError
from wavekiln.ir.tracing import current_origin, serials
from wavekiln.symbolic import Dim, Expression, Shape, Symbol, product, with_dim

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]


@dataclass(frozen=True)
class TensorType:
    dtype: DType
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    def with_dim(self, axis: int, dim: Dim) -> TensorType:
        return TensorType(self.dtype, with_dim(self.shape, axis, dim))

    def __str__(self) -> str:
        return f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"


class Depends(enum.IntFlag):
    """What must be known before a value is."""

    NOTHING = 0
    PARAMETERS = 1
    SIZES = 2
    INPUTS = 4


@dataclass(frozen=True)
class Primitive:
    """An operation; its fields are its attributes."""

    depends: ClassVar[Depends] = Depends.NOTHING

    @property
    def is_effect(self) -> bool:
        """Whether it stays in the graph although nothing reads its results."""
        return bool(self.binds())

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        """The shape rule: the types of the results, or a ModelError."""
        raise NotImplementedError

    def evaluate(self, *inputs: Array) -> Array:
        """The NumPy reference, once all dims among the attributes are integers."""
        raise NotImplementedError

    def carry_axis(self, operand: int, axis: int) -> int | None:
        """The result's axis on which position i reads only position i of this operand's axis."""
        return None

    def binds(self) -> tuple[Symbol, ...]:
        """The symbols that get their values when this runs."""
        return ()

    def apply(self, *inputs: Value) -> tuple[Value, ...]:
        return Node(self, inputs).outputs

    def __call__(self, *inputs: Value) -> Value:
        (result,) = Node(self, inputs).outputs
        return result

    def expressions(self) -> Iterator[Expression]:
        """The symbolic dims among the attributes."""
        for attribute in vars(self).values():
            for item in attribute if isinstance(attribute, tuple) else (attribute,):
                if isinstance(item, Expression):
                    yield item

    def map_dims(self, change: Callable[[Dim], Dim]) -> Self:
        def changed(item: Any) -> Any:
            if isinstance(item, tuple):
                return tuple(map(changed, item))
            return change(item) if isinstance(item, Expression) else item

        if not any(self.expressions()):
            return self
        return dataclasses.replace(self, **{k: changed(v) for k, v in vars(self).items()})

    def expect(self, condition: bool, problem: str, *inputs: TensorType) -> None:
        if not condition:
            operands = f", got {' and '.join(map(str, inputs))}" if inputs else ""
            raise ModelError(f"{type(self).__name__.lower()} {problem}{operands}")


class Node:
    __slots__ = ("depends", "inputs", "origin", "outputs", "primitive", "serial")

    def __init__(self, primitive: Primitive, inputs: tuple[Value, ...]) -> None:
        self.primitive, self.inputs = primitive, inputs
        self.origin, self.serial = current_origin.get(), next(serials)
        types = primitive.infer(*(value.type for value in inputs))
        self.outputs = tuple(Value(self, result) for result in types)
        depends = int(primitive.depends)
        for value in inputs:
            depends |= value.node.depends
        self.depends: int = depends | int(Depends.SIZES) * any(primitive.expressions())
        if primitive.is_effect:
            current_trace().effects.append(self)

    @property
    def is_static(self) -> bool:
        """Whether the compiler can compute it, given the weights."""
        return self.depends <= Depends.PARAMETERS


class Value:
    __slots__ = ("__weakref__", "node", "type")

    def __init__(self, node: Node, type: TensorType) -> None:
        self.node, self.type = node, type

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def primitive(self) -> Primitive:
        return self.node.primitive

    def __repr__(self) -> str:
        return f"<{type(self.primitive).__name__} {self.type}>"


class Trace:
    """The making of one graph or region. It gathers the nodes that no value leads to."""

    def __init__(self) -> None:
        self.start = next(serials)
        self.parent = _current_trace.get()
        self.effects: list[Node] = []
        self.measured: dict[Value, Shape] = dict(self.parent.measured) if self.parent else {}
        # What the models called so far expect of a signal, by its count of samples.
        self.sample_rates: dict[Dim, float] = {}

    def __enter__(self) -> Self:
        _current_trace.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current_trace.set(self.parent)


_current_trace: ContextVar[Trace | None] = ContextVar("trace", default=None)


def current_trace() -> Trace:
    trace = _current_trace.get()
    assert trace is not None, "checks and data-dependent sizes can only be made inside a Trace"
    return trace
