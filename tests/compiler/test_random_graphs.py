"""Random graphs, compiled for every target, against the NumPy reference."""

import pytest
from support import emulation
from support.checks import assert_close, imported
from support.random_graphs import draw

import wavekiln as wk
from wavekiln.codegen.targets import TARGETS, runs_here
from wavekiln.diagnostics.emulation import run_emulated_bundle
from wavekiln.primitives.reference import run_reference

SEEDS = {
    "avx2": range(24),
    "portable": range(24, 36),
    "avx512": range(36, 45),
    "neon": range(45, 51),
}


@pytest.mark.parametrize(("name", "seed"), [(name, seed) for name in SEEDS for seed in SEEDS[name]])
def test_random_graph(name, seed, monkeypatch):
    target = TARGETS[name]
    is_emulated = target.architecture == "aarch64" and not runs_here(target)
    if is_emulated:
        emulation.require("qemu-aarch64")
    else:
        flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", *emulation.host_flags(target)]
        monkeypatch.setenv("CC", " ".join(["cc", *flags]))
        monkeypatch.setattr("wavekiln.model.native.runs_here", lambda target: True)
    function, shapes, cases = draw(seed)
    options = {"example": cases[0], "shapes": shapes, "target": name}
    model, graph = wk.compile(function, **options), imported(function, **options).graph
    for arguments in cases[:1] if is_emulated else cases:
        feeds = dict(zip(model.inputs, arguments, strict=True))
        results = run_emulated_bundle(model.bundle, feeds) if is_emulated else model.run(feeds)
        for got, want in zip(results.values(), run_reference(graph, arguments), strict=True):
            assert_close(got, want)
