"""Runs a function of traced values through the NumPy reference."""

import numpy as np

from wavekiln.ir import Graph, Input, Trace
from wavekiln.ir.verifier import verify
from wavekiln.operators.traced import Traced
from wavekiln.primitives.reference import run_reference
from wavekiln.symbolic import Symbol


def noise(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def trace(function, *arrays, open_axes=()):
    """`open_axes` of the first array become symbols."""
    with Trace() as tracing:
        shapes = [list(array.shape) for array in arrays]
        for axis in open_axes:
            shapes[0][axis] = Symbol(f"axis{axis}", low=1).dim
        inputs = [Input(a.dtype, tuple(shape))() for a, shape in zip(arrays, shapes, strict=True)]
        results = function(*map(Traced, inputs))
    results = [results] if isinstance(results, Traced) else results
    graph = Graph(tuple(inputs), tuple(x.value for x in results), tuple(tracing.effects))
    verify(graph, "tracing")
    return graph


def run_traced(function, *arrays, open_axes=()):
    results = run_reference(trace(function, *arrays, open_axes=open_axes), arrays)
    return results[0] if len(results) == 1 else results


def primitive_names(graph):
    return {type(node.primitive).__name__ for node in graph.nodes}
