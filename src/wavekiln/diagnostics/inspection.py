"""What a model is made of. Nothing here needs a C compiler."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from wavekiln.bundle import Manifest
from wavekiln.compiler.driver import make_bundle
from wavekiln.compiler.options import Options
from wavekiln.compiler.sources import import_network
from wavekiln.errors import InputError, naming_the_file


def describe(manifest: Manifest) -> dict[str, Any]:
    """The manifest as plain data, with the figures that follow from it."""
    block, rate, multiply_adds = manifest.block, manifest.sample_rate, manifest.report.multiply_adds
    latency = manifest.sound_latency if manifest.channels else None
    document = dataclasses.asdict(manifest)
    report = document.pop("report")
    derived = {
        "targets": manifest.targets,
        "latency_frames": latency,
        "latency_seconds": latency / rate if latency is not None and rate else None,
        "real_time_multiply_adds": multiply_adds * rate / block
        if multiply_adds is not None and block and rate
        else None,
    }
    return {**document, **derived, **report}


def multiply_adds_at(
    source: Any, options: Options, shapes: Mapping[str, Sequence[int]]
) -> int | None:
    """Per call on inputs of these shapes; None if their values decide."""
    request = dataclasses.replace(options.request, shapes={**options.request.shapes, **shapes})
    bundle = make_bundle(source, dataclasses.replace(options, request=request))
    return bundle.manifest.report.multiply_adds


def graph_text(source: Any, options: Options, stage: str) -> str:
    """The graph, the program or the loops after the stage of that name."""
    from wavekiln.compiler.stages import printed_stages

    passed = []
    with naming_the_file(source):
        for name, text in printed_stages(import_network(source, options), options):
            if name == stage:
                return text()
            passed.append(name)
        raise InputError(f"this model has no stage {stage!r}, only {', '.join(passed)}")
