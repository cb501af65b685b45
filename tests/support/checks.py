"""Comparisons and small models that many tests share."""

import numpy as np

import wavekiln as wk
from wavekiln.compiler.options import checked_options
from wavekiln.compiler.sources import import_network
from wavekiln.primitives.reference import run_reference


def assert_close(got, want, tolerance=1e-4):
    """Same shape and dtype; floats agree to `tolerance` of the peak."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want)
        return
    peak = np.abs(want[np.isfinite(want)]).max(initial=1e-3)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * float(peak))


def imported(source, **options):
    return import_network(source, checked_options(**options))


def assert_matches_reference(function, *arrays, tolerance=1e-5, **options):
    """Compiles `function`, checks one run, and returns the model."""
    model = wk.compile(function, example=arrays, **options)
    graph = imported(function, example=arrays, **options).graph
    results = model.run(dict(zip(model.inputs, arrays, strict=True))).values()
    for got, want in zip(results, run_reference(graph, arrays), strict=True):
        assert_close(got, want, tolerance)
    return model
