"""Holds a compiled model against the NumPy reference of the graph that was imported."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wavekiln.bundle import Bundle, Manifest
from wavekiln.compiler.driver import Progress, bundle_network, ignore_progress
from wavekiln.compiler.options import Options
from wavekiln.compiler.sources import import_network, import_usual_case
from wavekiln.diagnostics.bisection import Culprit, first_difference
from wavekiln.diagnostics.comparison import TOLERANCE, Difference, difference
from wavekiln.diagnostics.emulation import emulated_architecture
from wavekiln.diagnostics.trial import is_emulated, run_calls, run_whole
from wavekiln.errors import InputError, naming_the_file
from wavekiln.ir import Network
from wavekiln.model.calls import Tensors, checked_feeds, frame_count
from wavekiln.model.feeds import Feeds
from wavekiln.model.noise import noise_feeds, signal_length
from wavekiln.passes.call_counts import at_call
from wavekiln.passes.state import growing_axes
from wavekiln.primitives import Branch
from wavekiln.primitives.reference import run_reference
from wavekiln.symbolic import Dim, Symbol, evaluate

CALLS_WITH_STATE = 4


@dataclass(frozen=True)
class Verification:
    target: str
    is_emulated: bool
    frames: int | None  # None unless it streams
    calls: int | None  # None if it streams
    tolerance: float
    outputs: dict[str, Difference]

    @property
    def passed(self) -> bool:
        return all(found.is_within(self.tolerance) for found in self.outputs.values())


class Verifier:
    """`check` compares the outputs; where they differ, `find_culprit` names the node."""

    def __init__(self, source: Any, options: Options, progress: Progress = ignore_progress) -> None:
        if is_emulated(options.target.name):
            emulated_architecture(options.target.name)
        with naming_the_file(source):
            progress("importing", 0)
            self._network = import_network(source, options)
            progress("generating C", 0.1)
            self.bundle: Bundle = bundle_network(self._network, options)
        self._source, self._options = source, options
        self._state = {} if self.bundle.manifest.block else options.request.state
        self._network, own = _with_named_state(self._network)
        self._state = {**self._state, **own}

    def noise(self, length: int | None = None, seed: int = 0) -> Tensors:
        manifest = self.bundle.manifest
        if manifest.block:
            length = length or signal_length(manifest)
        return noise_feeds(manifest, length, seed, batch=2)

    def check(
        self, feeds: Feeds, tolerance: float = TOLERANCE, progress: Progress = ignore_progress
    ) -> Verification:
        """A model with `state` gets `feeds` several times, so that the state matters."""
        manifest = self.bundle.manifest
        tensors = checked_feeds(manifest, feeds)
        progress("compiling C", 0.3)
        got = (
            run_calls(self.bundle, [tensors] * CALLS_WITH_STATE)
            if self._state
            else [run_whole(self.bundle, tensors)]
        )
        progress("running the reference", 0.7)
        want = [results for _, results in self._reference_calls(tensors)]
        _warn_of_empty_evidence(manifest, want)
        return Verification(
            manifest.target,
            is_emulated(manifest.target),
            frame_count(manifest, tensors) if manifest.block else None,
            None if manifest.block else len(want),
            tolerance,
            {info.name: _worst(info.name, got, want) for info in manifest.outputs},
        )

    def find_culprit(
        self, feeds: Feeds, tolerance: float = TOLERANCE, progress: Progress = ignore_progress
    ) -> Culprit | None:
        """None if no single call differs. State comes from the reference, so errors stay apart."""
        options = replace(self._options, request=replace(self._options.request, state={}))
        for arguments, _ in self._reference_calls(checked_feeds(self.bundle.manifest, feeds)):
            network = self._case_for(arguments)
            if found := first_difference(network, options, arguments, tolerance, progress):
                return found
        return None

    def _case_for(self, arguments: Tensors) -> Network:
        """Bisection does not look into branches, so it gets the usual case alone if that fits."""
        if not any(isinstance(node.primitive, Branch) for node in self._network.graph.nodes):
            return self._network
        usual, _ = _with_named_state(import_usual_case(self._source, self._options))
        try:
            _reference(usual, arguments)
        except InputError:
            return self._network
        return usual

    def _reference_calls(self, feeds: Tensors) -> list[tuple[Tensors, Tensors]]:
        """The arguments and results of each call, with the state among both."""
        network, state = self._network, _zeros(self._network, self._state)
        calls, growing = [], growing_axes(network, self._state)
        for call in range(CALLS_WITH_STATE if state else 1):
            arguments = feeds | state
            results = _reference(replace(network, graph=at_call(network.graph, call)), arguments)
            state = {
                fed: results[x] if fed in growing else results[x].reshape(state[fed].shape)
                for x, fed in self._state.items()
            }
            calls.append((arguments, results))
        return calls


def _with_named_state(network: Network) -> tuple[Network, dict[str, str]]:
    """What the model keeps by itself as ports, and which output feeds which input."""
    count = len(network.graph.inputs) - len(network.input_names)
    names = tuple(f"\0state {place}" for place in range(count))  # no model's name holds a NUL
    inputs, outputs = network.input_names + names, network.output_names + names
    return replace(network, input_names=inputs, output_names=outputs), {x: x for x in names}


def _reference(network: Network, arguments: Tensors) -> Tensors:
    sizes: dict[Symbol, Dim] = {}
    arrays = run_reference(network.graph, [arguments[x] for x in network.input_names], sizes)
    return {
        name: array.reshape(
            array.shape[: evaluate(network.open_ranks.get(name, array.ndim), sizes)]
        )
        for name, array in zip(network.output_names, arrays, strict=True)
    }


def _zeros(network: Network, state: Mapping[str, str]) -> Tensors:
    return {
        name: np.zeros([dim if isinstance(dim, int) else 0 for dim in value.shape], value.dtype)
        for name, value in zip(network.input_names, network.graph.inputs, strict=True)
        if name in state.values()
    }


def _worst(name: str, got: Sequence[Tensors], want: Sequence[Tensors]) -> Difference:
    differences = (difference(a[name], b[name]) for a, b in zip(got, want, strict=True))
    return max(differences, key=lambda found: found.error)


def _warn_of_empty_evidence(manifest: Manifest, want: Sequence[Tensors]) -> None:
    for info in manifest.outputs:
        if not any(np.isfinite(results[info.name]).any() for results in want):
            warnings.warn(
                f"the reference's {info.name!r} has no finite value, so these inputs show little",
                stacklevel=3,
            )
