"""Runs a bundle on this processor if it can, and otherwise under an emulator."""

from collections.abc import Sequence

from wavekiln.bundle import Bundle
from wavekiln.codegen.targets import find_target, runs_here
from wavekiln.diagnostics.emulation import run_emulated_calls
from wavekiln.model import Model
from wavekiln.model.calls import Tensors, join_results, split_into_calls


def is_emulated(target: str) -> bool:
    return not runs_here(find_target(target))


def run_calls(bundle: Bundle, calls: Sequence[Tensors]) -> list[Tensors]:
    """The outputs of each call on one instance; for a stream, those of its flush follow."""
    if is_emulated(bundle.manifest.target):
        return run_emulated_calls(bundle, calls)
    stream = Model(bundle).stream()
    results = [stream.push(feeds) for feeds in calls]
    return results if bundle.manifest.block is None else [*results, stream.flush()]


def run_whole(bundle: Bundle, feeds: Tensors) -> Tensors:
    manifest = bundle.manifest
    return join_results(manifest, run_calls(bundle, split_into_calls(manifest, feeds)))
