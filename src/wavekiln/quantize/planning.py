"""Decides which tensors become 8-bit."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from onnx import NodeProto

from wavekiln.errors import InputError, UnsupportedError
from wavekiln.frontends.onnx.layers import kind_of
from wavekiln.quantize.editing import Draft, input_at
from wavekiln.quantize.layers import PRODUCTS, QuantizableLayer, absorb_followers, find_layer

# These only pick and move numbers, so the result keeps the grid of the input.
MOVING = (
    "Flatten", "GlobalMaxPool", "Identity", "MaxPool", "Reshape", "Slice", "Squeeze", "Transpose",
    "Unsqueeze",
)  # fmt: skip
JOINING = ("Add", "Concat")
# These work on 8 bits too, but their result needs a grid of its own.
MIXING = (*JOINING, "AveragePool", "Clip", "GlobalAveragePool", "ReduceMean", "Relu")


@dataclass(frozen=True)
class Clamp:
    node: NodeProto
    low: float
    high: float


@dataclass(frozen=True)
class Unit:
    """A node that reads 8-bit tensors and makes one."""

    node: NodeProto
    sources: tuple[str, ...]
    result: str  # after the clamp
    layer: QuantizableLayer | None = None
    clamp: Clamp | None = None

    @property
    def keeps_grid(self) -> bool:
        return kind_of(self.node) in MOVING


@dataclass(frozen=True)
class Plan:
    units: list[Unit]
    absorbed: list[NodeProto]  # by the units' layers and clamps
    left: list[NodeProto]  # the products that stay in float

    @property
    def measured(self) -> list[str]:
        """The tensors that need a grid of their own."""
        inherited = {unit.result for unit in self.units if unit.keeps_grid}
        names = (name for unit in self.units for name in (*unit.sources, unit.result))
        return [name for name in dict.fromkeys(names) if name not in inherited]


def make_plan(draft: Draft, skip: Iterable[str]) -> Plan:
    layers = {id(layer.node): layer for layer in _chosen_layers(draft, list(skip))}
    absorbed = {id(x): x for layer in layers.values() for x in absorb_followers(draft, layer)}
    narrow = {layer.node.input[0] for layer in layers.values()}
    wanted = set(narrow)  # rounding pays only on the way to a layer
    for node in reversed(draft.nodes):
        if node.output[0] in wanted:
            wanted.update(_data_inputs(node))
    units = []
    for node in draft.nodes:
        layer = layers.get(id(node))
        sources = (node.input[0],) if layer else _data_inputs(node)
        is_between_layers = sources and narrow.issuperset(sources) and node.output[0] in wanted
        if id(node) in absorbed or not (layer or is_between_layers):
            continue
        result = layer.result if layer else node.output[0]
        clamp = None if kind_of(node) in MOVING else _clamp_after(draft, result)
        if clamp:
            absorbed[id(clamp.node)], result = clamp.node, clamp.node.output[0]
        units.append(Unit(node, sources, result, layer, clamp))
        narrow.add(result)
    products = (*PRODUCTS, "ConvTranspose", "Einsum", "GRU", "LSTM", "RNN")
    left = [node for node in draft.nodes if kind_of(node) in products and id(node) not in layers]
    return Plan(units, list(absorbed.values()), left)


def _chosen_layers(draft: Draft, skip: list[str]) -> list[QuantizableLayer]:
    layers = [layer for node in draft.nodes if (layer := find_layer(draft, node))]
    if not layers:
        raise UnsupportedError(
            "its main graph has no Conv, Gemm or MatMul with stored float32 weights to quantise"
        )
    for pattern in skip:
        if not any(_matches(layer, pattern) for layer in layers):
            raise InputError(f"no layer to skip is called {pattern!r}; one is {layers[0].name!r}")
    if chosen := [x for x in layers if not any(_matches(x, pattern) for pattern in skip)]:
        return chosen
    raise InputError("every layer is skipped, so there is nothing to quantise")


def _matches(layer: QuantizableLayer, pattern: str) -> bool:
    plain = pattern.replace("[", "[[]").replace("?", "[?]")  # only * is special
    return any(name and fnmatchcase(name, plain) for name in (layer.name, layer.node.name))


def _data_inputs(node: NodeProto) -> tuple[str, ...]:
    """Nothing for a node that cannot work on 8 bits."""
    if kind_of(node) not in (*MOVING, *MIXING) or any(node.output[1:]):
        return ()
    return tuple(node.input if kind_of(node) in JOINING else node.input[:1])


def _clamp_after(draft: Draft, name: str) -> Clamp | None:
    node = draft.only_reader(name)
    if node is None or kind_of(node) not in ("Relu", "Clip") or node.input[0] != name:
        return None
    bounds = [0.0 if kind_of(node) == "Relu" else -math.inf, math.inf]
    for place in (0, 1):
        if bound := input_at(node, 1 + place):
            if (array := draft.constant(bound)) is None:
                return None
            bounds[place] = float(array.item())
    return Clamp(node, *bounds)
