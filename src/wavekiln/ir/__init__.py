"""Graphs of primitives over tensors with symbolic shapes."""

from wavekiln.ir.graph import Graph, Network
from wavekiln.ir.leaves import Constant, Input, Parameter
from wavekiln.ir.node import (
    Array,
    Depends,
    DType,
    Node,
    Primitive,
    TensorType,
    Trace,
    Value,
    current_trace,
)
from wavekiln.ir.tracing import origin

__all__ = [
    "Array",
    "Constant",
    "DType",
    "Depends",
    "Graph",
    "Input",
    "Network",
    "Node",
    "Parameter",
    "Primitive",
    "TensorType",
    "Trace",
    "Value",
    "current_trace",
    "origin",
]
