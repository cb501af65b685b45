"""What a bundle says about itself, and its JSON form."""

import dataclasses
import types
import typing
from dataclasses import dataclass
from typing import Any, TypeVar

from wavekiln.errors import ModelError

FORMAT_KEY, FORMAT_VERSION = "wavekiln_bundle", 1
Record = TypeVar("Record")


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
    size: float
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
    sample_rate: float | None = None
    channels: tuple[int, ...] | None = None  # in and out, if it turns sound into sound
    python_operators: tuple[str, ...] = ()  # custom ones, which only a hook can run
    threads: int = 1
    variants: tuple[Variant, ...] = ()  # none unless there are several
    lead: int = 0  # the frames of silence that `process` puts before the sound

    @property
    def targets(self) -> list[str]:
        """The best first."""
        return list(dict.fromkeys(x.target for x in self.variants)) or [self.target]

    @property
    def most_kernels(self) -> int:
        return max((len(x.report.kernels) for x in self.variants), default=len(self.report.kernels))

    def of_variant(self, number: int) -> "Manifest":
        """As if the bundle held no other."""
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
        """Of `process`, which also waits for a hop to fill."""
        return (self.outputs[0].delay or 0) - self.lead + (self.hop or 1) - 1


def from_json(kind: type[Record], data: Any, where: str) -> Record:
    """`data` as a dataclass, checked against its annotations. Unknown keys are ignored."""
    if not isinstance(data, dict):
        raise ModelError(f"{where} is not an object")
    fields = {}
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        if field.name in data:
            fields[field.name] = _checked(field.type, data[field.name], f"{where}.{field.name}")
        elif field.default is dataclasses.MISSING:
            raise ModelError(f"{where} lacks {field.name}")
    return kind(**fields)


def _checked(kind: Any, data: Any, where: str) -> Any:
    if dataclasses.is_dataclass(kind):
        return from_json(kind, data, where)  # type: ignore[arg-type]
    for choice in typing.get_args(kind) if isinstance(kind, types.UnionType) else [kind]:
        if typing.get_origin(choice) is tuple and isinstance(data, list):
            return tuple(_checked(typing.get_args(choice)[0], item, where) for item in data)
        if type(data) is choice or (choice is float and type(data) is int):
            return data
    raise ModelError(f"{where} has the wrong type")
