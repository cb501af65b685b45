"""A bundle built into a library, and its instances."""

import ctypes
import weakref
from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np

from wavekiln.bundle import Bundle, Manifest
from wavekiln.bundle.weights import aligned_weights
from wavekiln.codegen.targets import TARGETS, runs_here
from wavekiln.errors import Error, ModelError, UnsupportedError
from wavekiln.ir import Array
from wavekiln.toolchain.build import Progress, build_library

if TYPE_CHECKING:
    from wavekiln.runtime._bridge import Function

# Less work than this, about 50 microseconds, is not worth handing the GIL over for.
QUICK_MULTIPLY_ADDS = 2e6

_NOT_SUPPORTED = 7
_INIT_PROBLEMS = {
    8: "the weights file is damaged: its length or checksum is wrong",
    9: "the weights file has a format that this bundle does not read",
    10: "the weights file belongs to a model of another architecture or other options",
}


def runnable_target(manifest: Manifest) -> str | None:
    """The best one for this processor."""
    return next((x for x in manifest.targets if x in TARGETS and runs_here(TARGETS[x])), None)


class Engine:
    def __init__(self, bundle: Bundle, progress: Progress | None = None) -> None:
        manifest = bundle.manifest
        if runnable_target(manifest) is None:
            targets = " or ".join(map(repr, manifest.targets))
            raise UnsupportedError(
                f"this processor cannot run the target {targets}; the model can only be saved"
            )
        runtime = files("wavekiln.runtime")
        threads = f"#define WK_THREAD_COUNT {manifest.threads}\n" * (manifest.threads > 1)
        entries = {
            "packed_entries.c": threads + runtime.joinpath("packed_entries.c").read_text("utf-8"),
            "wk_packed.h": runtime.joinpath("include/wk_packed.h").read_text("utf-8"),
        }
        path = build_library(bundle.sources | entries, progress)
        from wavekiln.runtime._bridge import Library  # the GPU's check runs without the bridge

        self.library = Library(path)
        if threads:
            # Workers can outlive the interpreter's objects, and ctypes never unloads their code.
            ctypes.CDLL(str(path))
        self.weights = aligned_weights(bundle.weights)
        self.instance_bytes: int = self.library.function("wk_size")()
        self.quick_elements = min(
            _quick_elements(manifest.of_variant(n)) for n in range(len(manifest.variants) or 1)
        )


class Instance:
    """`seconds` gathers the time per kernel of a profiled build."""

    def __init__(self, engine: Engine, seconds: Array | None = None) -> None:
        self._engine, self._seconds = engine, seconds
        try:
            self._memory = np.zeros(engine.instance_bytes, np.uint8)
        except MemoryError:
            raise Error(
                f"an instance needs {engine.instance_bytes} bytes, which are not free"
            ) from None
        if status := self.function("init")(engine.weights, engine.quick_elements, seconds):
            if status == _NOT_SUPPORTED:
                raise UnsupportedError(
                    "the system does not let this process use the processor's matrix unit; "
                    "choose another target"
                )
            raise ModelError(
                _INIT_PROBLEMS.get(status, f"the model fails on silence, with status {status}")
            )
        self._finalizer = weakref.finalize(self, self.function("close"))
        self._finalizer.atexit = False
        self.run, self.flush, self.reset = map(self.function, ("run_once", "flush", "reset"))

    def close(self) -> None:
        if self._finalizer.alive:
            self.function("close")()  # fails while another thread is at work in it
            self._finalizer.detach()

    def function(self, name: str, *leading: object) -> "Function":
        return self._engine.library.function(f"wk_{name}").bind(self._memory, *leading)


def _quick_elements(manifest: Manifest) -> float:
    """The most input elements of a quick call."""
    elements = 1
    if manifest.report.multiply_adds is None:
        return 0
    for tensor in manifest.inputs:
        dims = (dim if isinstance(dim, int) else manifest.block or 1 for dim in tensor.shape)
        elements += int(np.prod(list(dims)))
    return elements * QUICK_MULTIPLY_ADDS / (manifest.report.multiply_adds + 10 * elements)
