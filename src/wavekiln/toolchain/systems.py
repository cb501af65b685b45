"""Builds a shared library for a desktop system: this one with its own compiler, others with zig."""

import platform
import struct
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from wavekiln.errors import InputError, ToolchainError
from wavekiln.toolchain.build import build, build_library
from wavekiln.toolchain.compilers import COMPILE_FLAGS, INSTALL_ZIG, Compiler, find_zig

# By system and architecture, with the oldest release that the library then runs on.
_TRIPLES = {
    "linux": {"x86_64": "x86_64-linux-gnu.2.17"},
    "windows": {"x86_64": "x86_64-windows-gnu"},
    "macos": {"x86_64": "x86_64-macos.10.13", "aarch64": "aarch64-macos.11.0"},
}
_SLICE_ALIGNMENT_BITS = 14  # Apple's processors have pages of 16 KiB.


class System(NamedTuple):
    name: str
    architectures: tuple[str, ...]
    is_cross_built: bool


def find_system(name: str | None) -> System:
    """None is this machine. "macos" is always both of its processors."""
    own = {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")
    if name is None or name == own == "linux":
        machine = platform.machine().lower()
        return System(own, ({"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine),), False)
    if name not in _TRIPLES:
        raise InputError(f"unknown system {name!r}; choose from {', '.join(_TRIPLES)}")
    return System(str(name), tuple(_TRIPLES[name]), True)


def system_compilers(system: System) -> list[Compiler]:
    """One for each architecture of a system that is cross-built."""
    if not (zig := find_zig()):
        raise ToolchainError(f"building for {system.name} needs ziglang; {INSTALL_ZIG}")
    commands = ((zig, "cc", "-target", triple) for triple in _TRIPLES[system.name].values())
    # Otherwise a Mach-O library names itself after the temporary file that it was linked into.
    naming = ("-Wl,-install_name,plug-in",) if system.name == "macos" else ()
    return [
        Compiler(
            f"zig cc for {command[-1]}",
            (*command, "-g0", "-fvisibility=hidden", *COMPILE_FLAGS),
            (*command, "-O2", "-shared", "-s", *naming),
        )
        for command in commands
    ]


def library_for(system: System, files: Mapping[str, str]) -> bytes:
    """The C must mark what it exports."""
    if not system.is_cross_built:
        return build_library(files).read_bytes()
    libraries = []
    for compiler in system_compilers(system):
        with TemporaryDirectory(prefix="wavekiln-") as folder:
            build(compiler, files, library := Path(folder, "plug-in"))
            libraries.append(library.read_bytes())
    return _universal(libraries) if system.name == "macos" else libraries[0]


def _universal(libraries: Sequence[bytes]) -> bytes:
    """Mach-O's fat file: a big-endian table of processors, and each one's library as it is."""
    alignment = 1 << _SLICE_ALIGNMENT_BITS
    table, body = struct.pack(">II", 0xCAFEBABE, len(libraries)), b""
    for library in libraries:
        body += bytes(-len(body) % alignment)
        processor = struct.unpack_from("<II", library, 4)
        place = (alignment + len(body), len(library), _SLICE_ALIGNMENT_BITS)
        table += struct.pack(">5I", *processor, *place)
        body += library
    return table.ljust(alignment, b"\0") + body
