"""The instruction sets that kernels are generated for."""

import importlib
import platform
from dataclasses import replace
from functools import cache
from pathlib import Path

from wavekiln.codegen.targets.amx import AMX
from wavekiln.codegen.targets.avx2 import AVX2
from wavekiln.codegen.targets.avx512 import AVX512, AVX512_VNNI
from wavekiln.codegen.targets.cortex import CORTEX_M4, CORTEX_M7, CORTEX_M33
from wavekiln.codegen.targets.helium import CORTEX_M55
from wavekiln.codegen.targets.neon import NEON, NEON_DOT
from wavekiln.codegen.targets.portable import PORTABLE
from wavekiln.codegen.targets.target import Target
from wavekiln.codegen.targets.wasm import WASM
from wavekiln.errors import InputError
from wavekiln.schedule.machine import host_processor

__all__ = [
    "TARGETS",
    "Target",
    "find_target",
    "host_identity",
    "own_architecture_targets",
    "runs_here",
]

TARGETS: dict[str, Target] = {
    target.name: target
    for target in (
        AMX,
        AVX512_VNNI,
        AVX512,
        AVX2,
        NEON_DOT,
        NEON,
        WASM,
        CORTEX_M55,
        CORTEX_M33,
        CORTEX_M7,
        CORTEX_M4,
        PORTABLE,
    )
}
"""Every target by name, fastest first."""

_ARCHITECTURE_ALIASES = {"amd64": "x86_64", "arm64": "aarch64"}


def find_target(name: str) -> Target:
    """The target of that name; "native" is this machine's fastest, with its caches."""
    if name == "native":
        fastest = next(x for x in TARGETS.values() if x.is_automatic and runs_here(x))
        return replace(fastest, processor=host_processor())
    if name == "cuda":
        raise InputError(
            "a model cannot have the target 'cuda'; WaveNet and the block-sparse operators "
            "run on a GPU with device='cuda'"
        )
    if name not in TARGETS:
        raise InputError(f"unknown target {name!r}; choose from native, {', '.join(TARGETS)}")
    return TARGETS[name]


def runs_here(target: Target) -> bool:
    """Whether this processor and operating system can execute the target's instructions."""
    if not _is_own_architecture(target):
        return False
    present = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__
    return all(present[x] if x in present else x in _linux_features() for x in target.cpu_features)


def host_identity() -> str:
    """Tells apart the computers that share a cache, since timings hold for one alone."""
    native = find_target("native")
    return repr((platform.node(), native.name, native.processor))


def own_architecture_targets() -> list[str]:
    """The automatic targets for processors of this machine's architecture, fastest first."""
    return [name for name, x in TARGETS.items() if x.is_automatic and _is_own_architecture(x)]


def _is_own_architecture(target: Target) -> bool:
    machine = platform.machine().lower()
    return target.architecture in (None, _ARCHITECTURE_ALIASES.get(machine, machine))


@cache
def _linux_features() -> frozenset[str]:
    listing = Path("/proc/cpuinfo")
    return frozenset(listing.read_text().upper().split() if listing.exists() else ())
