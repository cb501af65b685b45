"""Builds and runs C for any target: on this processor if it can, else with SIMDe or an emulator.

Every function skips the calling test when a tool is missing, or in CI fails it.
"""

import importlib.util
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from support.tools import missing_tool

from wavekiln.codegen.targets import TARGETS, runs_here
from wavekiln.errors import ToolchainError
from wavekiln.toolchain import cross
from wavekiln.toolchain.architectures import ARCHITECTURES
from wavekiln.toolchain.build import compile_objects

_C_FOLDER = Path(__file__).parent / "c"

STRICT_FLAGS = ["-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror"]

# Objects built with these flags run on an AVX2 host, so they can also be loaded into Python.
_SIMDE_FLAGS = [
    *("-mavx2", "-mfma", "-Wno-psabi", "-include", str(_C_FOLDER / "avx512_on_avx2.h")),
    "-D_POSIX_C_SOURCE=200112L",  # that header comes before a file's own definition
]

SOFTWARE_TILES = ["-include", str(_C_FOLDER / "software_tiles.h"), "-D_POSIX_C_SOURCE=200112L"]

SYSTEM_DECLARATIONS = """
#include <stddef.h>
void read_input(void *data, size_t size);
void write_output(const void *data, size_t size);
void *end_of_memory(void);
"""
"""What `build_program` links in. Programs may use these and the four mem* functions."""


def run(command, stdin=b""):
    """The command's standard output; fails the test with its standard error."""
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=300)
    assert done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stderr.decode()}"
    return done.stdout


def require(program):
    return shutil.which(program) or missing_tool(f"{program} is not installed")


def zig(subcommand):
    if importlib.util.find_spec("ziglang") is None:
        missing_tool("the ziglang package is not installed")
    return [sys.executable, "-m", "ziglang", subcommand]


def cross_compiler(triple):
    """A command that compiles freestanding objects for a Zig target triple."""
    return [*zig("cc"), "-target", triple, "-ffreestanding", "-fno-sanitize=undefined"]


def needs_emulator(target):
    return target.architecture in ARCHITECTURES and not runs_here(target)


def require_emulator(target):
    """The compiler and the emulator's command, for a target or its name."""
    architecture = TARGETS.get(target, target).architecture
    try:
        return cross.cross_compiler(architecture), cross.find_emulator(architecture)
    except ToolchainError as missing:
        missing_tool(str(missing))


@cache
def _has_simde():
    probe = [require("cc"), "-E", "-x", "c", "-"]
    source = b"#include <simde/simde-common.h>"
    return subprocess.run(probe, input=source, capture_output=True).returncode == 0


def host_flags(target):
    """The compiler flags with which the target's C runs directly on this processor."""
    if runs_here(target):
        return []
    if target.name == "amx":
        return [*host_flags(TARGETS["avx512-vnni"]), *SOFTWARE_TILES]
    if not target.name.startswith("avx512") or not runs_here(TARGETS["avx2"]):
        pytest.skip(f"this processor cannot stand in for {target.name}")
    if not _has_simde():
        missing_tool("SIMDe is not installed (Debian: libsimde-dev)")
    return list(_SIMDE_FLAGS)


def build_program(target, sources, folder, flags=STRICT_FLAGS, compiler="cc"):
    """Builds C files, one of them with `int main(void)`; returns the command that runs them.

    `compiler` is used unless the target needs a cross-compiler.
    """
    if needs_emulator(target) and target.architecture != "aarch64":
        return _build_without_system(target, sources, folder, flags)
    if needs_emulator(target):
        launcher = [require("qemu-aarch64")]
        plain = [*cross_compiler("aarch64-linux-none"), "-fno-stack-protector"]
        linker, target_flags = [*zig("ld.lld"), "-static"], []
    else:
        launcher, plain = [], [require(compiler)]
        linker, target_flags = [*plain, *flags], host_flags(target)

    objects = [folder / f"{index}.o" for index in range(len(sources))]
    for source, output in zip(sources, objects, strict=True):
        run([*plain, *flags, *target_flags, "-c", source, "-o", output])
    run([*plain, "-O1", "-c", _C_FOLDER / "system.c", "-o", folder / "system.o"])
    run([*linker, *objects, folder / "system.o", "-o", folder / "program"])
    return [*launcher, folder / "program"]


def _build_without_system(target, sources, folder, flags):
    compiler, launcher = require_emulator(target)
    support = cross.startup_files(target.architecture)
    support["system.c"] = (_C_FOLDER / "emulated_system.c").read_text()
    objects = [folder / f"{index}.o" for index in range(len(sources))]
    for source, output in zip(sources, objects, strict=True):
        run([*compiler.compile_command, *flags, "-Dmain=test_main", "-c", source, "-o", output])
    compiler.link([*objects, *compile_objects(compiler, support)], folder / "program")
    return [*launcher, folder / "program"]
