"""The instruction sets that kernels are generated for."""

import importlib
import platform
from dataclasses import replace

from wavekiln.codegen.targets.avx2 import AVX2
from wavekiln.codegen.targets.avx512 import AVX512, AVX512_VNNI
from wavekiln.codegen.targets.cortex import CORTEX_M4, CORTEX_M7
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
    for target in (AVX512_VNNI, AVX512, AVX2, NEON_DOT, NEON, WASM, CORTEX_M7, CORTEX_M4, PORTABLE)
}
"""Every target by name, fastest first."""

_ARCHITECTURE_ALIASES = {"amd64": "x86_64", "arm64": "aarch64"}


def find_target(name: str) -> Target:
    """The target of that name; "native" is this machine's fastest, with its caches."""
    if name == "native":
        return replace(next(filter(runs_here, TARGETS.values())), processor=host_processor())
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
    if target.name not in own_architecture_targets():
        return False
    present = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__
    return all(present.get(feature, False) for feature in target.cpu_features)


def host_identity() -> str:
    """Tells apart the computers that share a cache, since timings hold for one alone."""
    native = find_target("native")
    return repr((platform.node(), native.name, native.processor))


def own_architecture_targets() -> list[str]:
    """The targets for processors of this machine's architecture, old and new, fastest first."""
    machine = platform.machine().lower()
    fitting = (None, _ARCHITECTURE_ALIASES.get(machine, machine))
    return [name for name, target in TARGETS.items() if target.architecture in fitting]
