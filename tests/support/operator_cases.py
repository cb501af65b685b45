"""A few small cases for every ONNX operator, joined into graphs that are compiled as one."""

import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from support.onnx_models import imported, noise, one_node, parse, run

import wavekiln as wk
from wavekiln.frontends.onnx.registry import OPERATORS
from wavekiln.ir import Graph, Network

CASES_PER_OPERATOR = 2
MOST_ELEMENTS = 40_000
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13}
# ONNX's results for these come from NumPy's generator, so ours are held against the reference.
_RANDOM = ("bernoulli", "training_dropout", "random")


@dataclass(frozen=True)
class Case:
    name: str
    operators: frozenset[str]
    network: Network
    arguments: list[np.ndarray]
    results: list[np.ndarray]


def operator_cases():
    """ONNX's own cases, and ours for the operators that have none that suits."""
    cases = [_against_reference(*own) for own in _own_models()]
    counts, seen = Counter(), set()
    for case in _onnx_cases():
        operators = _operators_in(case.model.graph)
        # A second case of one operator should differ in its types or attributes.
        variety = (
            *(value.type.tensor_type.elem_type for value in case.model.graph.input),
            *((x.op_type, *(a.name for a in x.attribute)) for x in case.model.graph.node),
        )
        wanted = CASES_PER_OPERATOR if len(operators) == 1 else 1
        is_wanted = variety not in seen and any(counts[name] < wanted for name in operators)
        if is_wanted and (found := _against_onnx(case)):
            cases.append(found)
            counts.update(operators)
            seen.add(variety)
    return cases


def supported_operators():
    """ONNX has no cases for ONNX Runtime's operators, which are tested against that runtime."""
    return {name for domain, name in OPERATORS if onnx.defs.has(name, domain)}


def joined(cases):
    """One network that computes all the cases side by side, and its feeds."""
    graphs = [case.network.graph for case in cases]
    graph = Graph(
        *(sum((getattr(x, part) for x in graphs), ()) for part in ("inputs", "outputs", "effects"))
    )
    inputs = tuple(f"{x.name}/{name}" for x in cases for name in x.network.input_names)
    outputs = tuple(f"{x.name}/{name}" for x in cases for name in x.network.output_names)
    arguments = (array for case in cases for array in case.arguments)
    return Network(graph, inputs, outputs), dict(zip(inputs, arguments, strict=True))


def _operators_in(graph):
    inner = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    own = frozenset(node.op_type for node in graph.node)
    return own.union(*map(_operators_in, inner))


def _onnx_cases():
    """Those with the fewest nodes first, and among them the largest, which fill whole vectors."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")

    def elements(case):
        return sum(_array(value).size for values in case.data_sets[0] for value in values)

    def suits(case):
        ports = [*case.model.graph.input, *case.model.graph.output]
        return (
            all(value.type.tensor_type.elem_type in _PLAIN_TYPES for value in ports)
            and not any(word in case.name for word in _RANDOM)
            and elements(case) <= MOST_ELEMENTS
        )

    return sorted(
        filter(suits, cases), key=lambda x: (len(x.model.graph.node), -elements(x), x.name)
    )


def _array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def _against_onnx(case):
    inputs, outputs = ([*map(_array, values)] for values in case.data_sets[0])
    feeds = {value.name: x for value, x in zip(case.model.graph.input, inputs, strict=True)}
    # Axes, pads and the like may have to be constants.
    small = {name: x for name, x in [*feeds.items()][1:] if x.ndim <= 1 and x.size <= 8}
    for values in ({}, small):
        try:
            network = imported(case.model, values=values)
        except wk.Error:
            continue
        arguments = [feeds[name] for name in network.input_names]
        return Case(case.name, _operators_in(case.model.graph), network, arguments, outputs)
    return None


def _against_reference(name, model, feeds):
    network = imported(model)
    results = [*run(network, feeds).values()]
    return Case(name, _operators_in(model.graph), network, [*feeds.values()], results)


def _own_models():
    x = {"x": np.abs(noise(3, 7)) / 4}
    for kind in ("Bernoulli", "RandomNormalLike", "RandomUniformLike", "Multinomial"):
        yield kind, one_node(kind, x, seed=3.0), x
    for kind in ("RandomNormal", "RandomUniform"):
        yield kind, one_node(kind, {}, shape=[3, 7], seed=3.0), {}
    feeds = {"x": noise(1, 3, 9, 9), "regions": np.float32([[0, 1, 1, 7, 6], [0, 0, 2, 4, 8]])}
    yield "MaxRoiPool", one_node("MaxRoiPool", feeds, pooled_shape=[2, 3]), feeds
    sequences = parse(
        """(float[3, 7] x, int64 i) => (float[3, 7] joined, float[1, 7] row, int64 length) {
            rows = SplitToSequence(x)
            fewer = SequenceErase(rows)
            row = SequenceAt(rows, i)
            more = SequenceInsert(fewer, row)
            mapped = SequenceMap<body = each (float[1, 7] a) => (float[1, 7] b) {
                b = Tanh(a)
            }>(more)
            joined = ConcatFromSequence<axis = 0>(mapped)
            maybe = Optional(x)
            surely = OptionalGetElement(maybe)
            pair = SequenceConstruct(x, surely)
            length = SequenceLength(pair)
            nothing = SequenceEmpty()
        }"""
    )
    yield "sequences", sequences, x | {"i": np.array(1)}
