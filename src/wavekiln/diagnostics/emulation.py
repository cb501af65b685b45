"""Runs a bundle for another architecture under an emulator."""

import io
import struct
from collections.abc import Iterator, Sequence
from importlib.resources import files

import numpy as np

from wavekiln.bundle import Bundle, Manifest, TensorInfo
from wavekiln.codegen.targets import find_target
from wavekiln.errors import InputError, ModelError, UnsupportedError
from wavekiln.ir import Array
from wavekiln.ir.interface import MOST_AXES
from wavekiln.model.calls import Tensors, checked_feeds, join_results, split_into_calls
from wavekiln.model.feeds import Feeds
from wavekiln.toolchain.architectures import ARCHITECTURES
from wavekiln.toolchain.cross import cross_compiler, find_emulator, run_emulated

# As in emulated_host.c.
ALIGNMENT, OUT_OF_MEMORY = 64, 5
REQUEST, STATUS = struct.Struct("<3q"), struct.Struct("<q")
TENSOR = struct.Struct(f"<qi4x{MOST_AXES}q")


def run_emulated_bundle(bundle: Bundle, feeds: Feeds) -> Tensors:
    """Like `Model.run`. A stream gets its signal in uneven pieces, and then a flush."""
    manifest = bundle.manifest
    calls = split_into_calls(manifest, checked_feeds(manifest, feeds))
    return join_results(manifest, run_emulated_calls(bundle, calls))


def run_emulated_calls(
    bundle: Bundle, calls: Sequence[Feeds], architecture: str | None = None
) -> list[Tensors]:
    """The outputs of each call on one instance; for a stream, those of its flushes follow.

    A portable bundle can be given any `architecture`.
    """
    architecture = architecture or emulated_architecture(bundle.manifest.target)
    host = files("wavekiln.diagnostics").joinpath("emulated_host.c").read_text("utf-8")
    request = b"".join(part + bytes(-len(part) % ALIGNMENT) for part in _request(bundle, calls))
    reply = run_emulated(bundle.sources | {"emulated_host.c": host}, architecture, request)
    return list(_results(bundle.manifest, io.BytesIO(reply)))


def emulated_architecture(target: str) -> str:
    """Raises an error that names whatever is missing to run the target's code."""
    architecture = find_target(target).architecture or next(iter(ARCHITECTURES))
    if architecture not in ARCHITECTURES:
        raise UnsupportedError(
            f"Wavekiln has no emulator for the target {target!r}; use a processor that runs it"
        )
    cross_compiler(architecture)
    find_emulator(architecture)
    return architecture


def _request(bundle: Bundle, calls: Sequence[Feeds]) -> Iterator[bytes]:
    yield REQUEST.pack(len(bundle.weights), len(calls), bundle.manifest.block is not None)
    yield bytes(bundle.weights)
    for feeds in calls:
        for array in checked_feeds(bundle.manifest, feeds).values():
            yield TENSOR.pack(
                array.nbytes, array.ndim, *array.shape, *[0] * (MOST_AXES - array.ndim)
            )
            yield array.tobytes()


def _results(manifest: Manifest, reply: io.BytesIO) -> Iterator[Tensors]:
    while word := reply.read(STATUS.size):
        (status,) = STATUS.unpack(word)
        if not status:
            yield {info.name: _read_tensor(info, reply) for info in manifest.outputs}
        elif problem := reply.read().decode(errors="replace"):
            raise InputError(problem)
        elif status == OUT_OF_MEMORY:
            raise UnsupportedError(
                f"an instance needs {manifest.report.instance_bytes:,} bytes, "
                f"more than the emulator of {manifest.target} has left"
            )
        else:
            raise ModelError(f"the emulated model does not start: its status is {status}")


def _read_tensor(info: TensorInfo, reply: io.BytesIO) -> Array:
    size, rank, *dims = TENSOR.unpack(reply.read(TENSOR.size))
    return np.frombuffer(reply.read(size), info.dtype).reshape(dims[:rank]).copy()
