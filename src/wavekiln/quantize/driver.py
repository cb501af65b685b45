"""`quantize`, and its result."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from wavekiln.compiler import compile
from wavekiln.compiler.driver import Progress, ignore_progress
from wavekiln.compiler.kinds import is_sound_model
from wavekiln.errors import InputError, UnsupportedError, naming_the_file
from wavekiln.files import protecting, replace_file
from wavekiln.frontends.onnx.copies import self_contained_copy
from wavekiln.frontends.request import DimRequest
from wavekiln.model import Model
from wavekiln.quantize.calibration import Runs, least_error_ranges, observed_ranges
from wavekiln.quantize.comparison import OutputError, compare_runs
from wavekiln.quantize.grids import Grid
from wavekiln.quantize.planning import make_plan
from wavekiln.quantize.preparing import prepared
from wavekiln.quantize.rewriting import rewrite
from wavekiln.quantize.samples import Trials, listed_samples

CHOICES = {"activations": ("int8", "uint8"), "method": ("minmax", "mse"), "weight_bits": (7, 8)}


@dataclass(frozen=True, eq=False)
class Quantized:
    model: onnx.ModelProto
    layers: list[str]  # by their weights' names
    float_layers: list[str]  # the products that were left, by their nodes' names
    errors: dict[str, OutputError]
    calls: int  # over which the errors were measured
    source_bytes: int
    _input_files: tuple[Path, ...] = ()  # the model's file and its external data

    def __repr__(self) -> str:
        return (
            f"<Quantized: {len(self.layers)} layers in 8 bits, {len(self.float_layers)} in float>"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        with protecting(*self._input_files), replace_file(path) as temporary:
            temporary.write_bytes(self.model.SerializeToString())


def quantize(
    source: str | os.PathLike[str] | onnx.ModelProto,
    samples: Any,
    *,
    test: Any = None,
    method: str = "minmax",
    activations: str = "uint8",
    weight_bits: int = 8,
    skip: Iterable[str] = (),
    shapes: Mapping[str, Sequence[DimRequest]] | None = None,
    values: Mapping[str, Any] | None = None,
    state: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> Quantized:
    """Calibrates on `samples`, and measures the error on `test`, or else on the same.

    A sample is a dict of inputs, or an array for the only input. docs/quantize.md has the rest.
    """
    check_choices(method=method, activations=activations, weight_bits=weight_bits)
    if not isinstance(source, str | os.PathLike | onnx.ModelProto):
        raise InputError(f"expected a path or an ONNX model, not {type(source).__name__}")
    report = progress or ignore_progress
    trials = Trials(listed_samples(samples), state or {})
    tests = trials if test is None else Trials(listed_samples(test), trials.state)

    def built(model: onnx.ModelProto, role: str, outputs: list[str] | None = None) -> Model:
        def staged(stage: str, share: float) -> None:
            report(f"{role}: {stage}", share)

        with naming_the_file(source):
            return compile(model, shapes=shapes, values=values, outputs=outputs, progress=staged)

    def runs(these: Trials, model: Model, stage: str) -> Runs:
        return these.run(model, lambda share: report(stage, share))

    with naming_the_file(source), protecting(source) as input_files:
        if is_sound_model(source):
            raise UnsupportedError("only ONNX models can be quantised")
        original = self_contained_copy(
            source if isinstance(source, onnx.ModelProto) else Path(source)
        )
    # Compiling comes first, so that the editing below only ever meets a valid model.
    exact, source_bytes = built(original, "float model"), original.ByteSize()
    _check_state(exact, trials.state)
    with naming_the_file(source):
        draft = prepared(original, activations)
        plan = make_plan(draft, [skip] if isinstance(skip, str) else skip)
    probe = built(draft.finished(), "probe", [*plan.measured, *trials.state])
    ranges = observed_ranges(runs(trials, probe, "calibrating"), plan.measured)
    if method == "mse":
        ranges = least_error_ranges(runs(trials, probe, "narrowing ranges"), ranges)
    grids = {name: Grid.spanning(*ends) for name, ends in ranges.items()}
    model = rewrite(draft, plan, grids, activations, weight_bits)
    rounded = built(model, "8-bit model")
    errors, calls = compare_runs(runs(tests, exact, "comparing"), runs(tests, rounded, "comparing"))
    layers = [unit.layer.name for unit in plan.units if unit.layer]
    left = [node.name or f"{node.op_type} {''.join(node.output[:1])}" for node in plan.left]
    return Quantized(model, layers, left, errors, calls, source_bytes, tuple(input_files))


def check_choices(**given: object) -> None:
    for name, choices in CHOICES.items():
        if given[name] not in choices:
            allowed = " or ".join(map(repr, choices))
            raise InputError(f"{name} must be {allowed}, not {given[name]!r}")


def _check_state(model: Model, state: Mapping[str, str]) -> None:
    for output, fed in state.items():
        if output not in model.outputs or fed not in model.inputs:
            raise InputError(
                f"state feeds {output!r} to {fed!r}, but the outputs are {list(model.outputs)} "
                f"and the inputs {list(model.inputs)}"
            )
