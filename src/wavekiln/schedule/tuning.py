"""The table through which measurements overrule the cost function."""

from dataclasses import dataclass
from typing import TypeAlias

from wavekiln.schedule.cost.profiles import profile_of, sites
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import typical
from wavekiln.schedule.program.steps import Kernel
from wavekiln.toolchain.cache import digest


@dataclass(frozen=True)
class Candidate:
    """One schedule of a kernel."""

    rank: int = 0  # The register tile has this rank among the estimates.
    cache_scale: float = 1  # The loops are blocked for caches this many times as large.
    prefetches: bool = True


DEFAULT = Candidate()  # This is the cost function's own choice.
# Candidates by `tuning_key`, as pairs, so that settings stay hashable.
Tuning: TypeAlias = tuple[tuple[str, Candidate], ...]


def tuning_key(kernel: Kernel, machine: Machine) -> str:
    """The key is equal for kernels that differ only in their addresses."""
    strides = [tuple(map(typical, access.pattern.strides)) for access in sites(kernel)]
    return digest(repr((profile_of(kernel, machine), strides)))
