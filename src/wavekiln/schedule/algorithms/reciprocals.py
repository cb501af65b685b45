"""Divides by a constant through its reciprocal, wherever the last bit cannot matter."""

import math

import numpy as np

from wavekiln.ir import Graph, Node, Value
from wavekiln.primitives import Elementwise, Reduce, View
from wavekiln.primitives.known import uniform_constant
from wavekiln.schedule.algorithms.matching import Replacement

APPROXIMATED = {"exp", "tanh", "sigmoid", "erf"}
CONTINUOUS = {"add", "sub", "mul", "neg", "abs", "max", "min"}
FARTHEST = 8  # The search follows at most so many nodes.


def match_division(node: Node, graph: Graph) -> Replacement | None:
    if node.primitive != Elementwise("div") or node.outputs[0].dtype != np.float32:
        return None
    (dividend, divisor), (quotient,) = node.inputs, node.outputs
    number = uniform_constant(divisor)
    if number is None or not 2.0**-60 < abs(number) < 2.0**60 or dividend.shape != quotient.shape:
        return None
    is_exact = abs(math.frexp(number)[0]) == 0.5
    if is_exact or _ends_in_approximations(quotient, graph, FARTHEST):
        return lambda new: new(dividend) * np.float32(1 / float(number))
    return None


def _ends_in_approximations(value: Value, graph: Graph, depth: int) -> bool:
    def is_harmless(user: Node) -> bool:
        match user.primitive:
            case Elementwise(function) if function not in CONTINUOUS:
                return function in APPROXIMATED
            case Elementwise() | Reduce() | View():
                return _ends_in_approximations(user.outputs[0], graph, depth - 1)
        return False

    users = graph.users[value]
    return (
        depth > 0 and value not in graph.outputs and len(users) < 4 and all(map(is_harmless, users))
    )
