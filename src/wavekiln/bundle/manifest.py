"""What a bundle says about itself, and its JSON form."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from wavekiln.errors import ModelError

FORMAT_KEY, FORMAT_VERSION = "wavekiln_bundle", 1


@dataclass(frozen=True)
class TensorInfo:
    name: str
    dtype: str
    shape: tuple[int | str, ...]  # an open dim is its formula
    time_axis: int | None = None
    rate: int | None = None  # frames per hop
    delay: int | None = None  # in its own frames


@dataclass(frozen=True)
class KernelReport:
    function: str
    nodes: tuple[str, ...]  # of the source model
    tile: str


@dataclass(frozen=True)
class SparseLayer:
    nodes: tuple[str, ...]
    block: tuple[int, ...]  # outputs by inputs
    density: float  # the share of blocks that are not zero
    is_used: bool  # False where the dense kernel is faster


@dataclass(frozen=True)
class Report:
    multiply_adds: int | None  # per run, or per block of a stream, zeros too; None if open
    weight_bytes: int
    state_bytes: int
    arena_bytes: int
    instance_bytes: int  # state, arena and the runtime's own
    needs_allocation: bool
    kernels: tuple[KernelReport, ...]  # one per call, in order
    sparse_layers: tuple[SparseLayer, ...] = ()
    live_bytes: int | None = None  # the largest sum of live tensors, which the arena must hold
    code_bytes: int | None = None  # with its constants; None unless it was measured
    code_compiler: str | None = None


@dataclass(frozen=True)
class Variant:
    target: str
    size: int | float
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    report: Report


@dataclass(frozen=True)
class Manifest:
    """With variants: the first one's target and kernels, the memory of all, and dims as text."""

    target: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    report: Report
    has_state: bool = False
    hop: int | None = None  # None unless it streams
    block: int | None = None
    sample_rate: int | float | None = None  # `int` keeps decoding from turning 48000 into 48000.0
    channels: tuple[int, ...] | None = None  # in and out, if it turns sound into sound
    python_operators: tuple[str, ...] = ()  # custom ones, which only a hook can run
    threads: int = 1
    variants: tuple[Variant, ...] = ()  # none unless there are several
    lead: int = 0  # the frames of silence that `process` puts before the sound
    # At least the frames for which a sample can be heard after it went in. None if it never ends.
    receptive_field: int | None = None

    @property
    def targets(self) -> list[str]:
        """The targets of all variants, with the fastest first."""
        return list(dict.fromkeys(x.target for x in self.variants)) or [self.target]

    @property
    def most_kernels(self) -> int:
        return max((len(x.report.kernels) for x in self.variants), default=len(self.report.kernels))

    def of_variant(self, number: int) -> "Manifest":
        """Returns the manifest that the bundle would have with only this variant."""
        if not self.variants:
            return self
        own = self.variants[number]
        return dataclasses.replace(
            self,
            target=own.target,
            inputs=own.inputs,
            outputs=own.outputs,
            report=own.report,
            variants=(),
        )

    @property
    def sound_latency(self) -> int:
        """The latency of `process` in frames, including the wait for a hop to fill."""
        return (self.outputs[0].delay or 0) - self.lead + (self.hop or 1) - 1


def decode_manifest(document: dict[str, Any]) -> Manifest:
    """Checks the parsed JSON against the annotations above. Unknown keys are ignored."""
    import msgspec  # Only opening a stored bundle pays for this import.

    try:
        return msgspec.convert(document, Manifest)
    except msgspec.ValidationError as error:
        raise ModelError(f"the manifest is damaged: {error}") from None
