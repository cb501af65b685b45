"""Compiles for any target and runs the result: on this processor, through SIMDe or emulated."""

from functools import partial

import pytest
from support import emulation
from support.checks import assert_close, imported

import wavekiln as wk
from wavekiln.codegen.targets import TARGETS
from wavekiln.diagnostics.emulation import run_emulated_bundle
from wavekiln.primitives.reference import run_reference

_SLOW = ("neon", "wasm", "cortex-m7", "cortex-m55")
EVERY_TARGET = [
    pytest.param(name, marks=[pytest.mark.slow] * (name in (*_SLOW, "avx512", "amx")))
    for name in TARGETS
    if name not in ("cortex-m4", "cortex-m33")  # These have the instructions of cortex-m7.
]


def runner(source, target, monkeypatch, **options):
    """A function from feeds to results. The C must compile without a warning."""
    target = TARGETS[target] if isinstance(target, str) else target
    if emulation.needs_emulator(target):
        emulation.require_emulator(target.name)
        return partial(run_emulated_bundle, wk.compile(source, target=target, **options).bundle)
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", *emulation.host_flags(target)]
    monkeypatch.setenv("CC", " ".join(["cc", *flags]))
    monkeypatch.setattr("wavekiln.model.native.runs_here", lambda target: True)
    return wk.compile(source, target=target, **options).run


def assert_right_on(target, monkeypatch, function, cases, tolerance=1e-4, **options):
    """Holds each tuple of arguments in `cases` against the reference."""
    network = imported(function, example=cases[0], **options)
    run = runner(function, target, monkeypatch, example=cases[0], **options)
    for arguments in cases:
        results = run(dict(zip(network.input_names, arguments, strict=True))).values()
        for got, want in zip(results, run_reference(network.graph, arguments), strict=True):
            assert_close(got, want, tolerance)
