"""Builds a program for another architecture with zig and runs it under QEMU."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from wavekiln.errors import ToolchainError
from wavekiln.toolchain.build import build
from wavekiln.toolchain.compilers import COMPILE_FLAGS, INSTALL_ZIG, Compiler, find_zig
from wavekiln.toolchain.process import run_program


class Architecture(NamedTuple):
    """To add one, list it below and write its system calls in startup/NAME.h."""

    zig_target: str
    emulator: str


ARCHITECTURES = {"aarch64": Architecture("aarch64-linux-musl", "qemu-aarch64")}

_STARTUP = Path(__file__).with_name("startup")


def run_emulated(files: Mapping[str, str], architecture: str, stdin: bytes) -> bytes:
    """Runs a program on `stdin` and returns what it wrote. `files` must define

        int wk_main(const unsigned char *input, size_t size, void (*write)(const void *, size_t));

    which returns 0 on success. `input` is aligned to a page. Of libc, the program has the headers,
    `memcpy`, `memmove`, `memset` and `memcmp`.
    """
    if architecture not in ARCHITECTURES:
        raise ToolchainError(f"cannot emulate {architecture!r}; known: {', '.join(ARCHITECTURES)}")
    zig_target, emulator_name = ARCHITECTURES[architecture]
    if not (zig := find_zig()):
        raise ToolchainError(f"building for {architecture} needs ziglang; {INSTALL_ZIG}")
    if not (emulator := shutil.which(emulator_name) or shutil.which(f"{emulator_name}-static")):
        raise ToolchainError(
            f"running {architecture} code needs {emulator_name}; install the package qemu-user"
        )

    # The bare linker and our own start-up code spare zig from building a libc.
    compiler = Compiler(
        f"zig cc -target {zig_target}",
        (zig, "cc", "-target", zig_target, "-g0", "-fno-stack-protector", *COMPILE_FLAGS),
        (zig, "ld.lld", "-static"),
    )
    startup = {
        "wk_startup.c": (_STARTUP / "startup.c").read_text(),
        "wk_system_calls.h": (_STARTUP / f"{architecture}.h").read_text(),
    }
    with TemporaryDirectory(prefix="wavekiln-") as folder:
        program = Path(folder, "program")
        build(compiler, {**files, **startup}, program)
        command = [emulator, str(program)]
        return run_program(f"the {architecture} program under {emulator_name}", command, stdin)
