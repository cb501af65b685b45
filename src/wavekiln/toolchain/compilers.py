"""Finds the C compiler and says how to call it. Finding one starts no process."""

import os
import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from wavekiln.errors import ToolchainError, install_hint
from wavekiln.toolchain.cache import digest
from wavekiln.toolchain.process import run_program

# Nothing here may tie the code to this machine or change its results.
COMPILE_FLAGS = ("-O2", "-std=c99", "-fPIC")

INSTALL_ZIG = install_hint("toolchain")
_ADVICE = f"set CC to a working compiler, install gcc or clang, or, {INSTALL_ZIG}"


class NoCompilerError(ToolchainError):
    """No compiler was found, or the chosen one cannot compile anything."""


class Compiler(NamedTuple):
    """Two commands, each starting with an absolute path, that lack only their files."""

    name: str
    compile_command: tuple[str, ...]
    link_command: tuple[str, ...]

    def identity(self) -> str:
        """Changes with the flags and whenever the program is replaced."""
        program = Path(self.compile_command[0]).resolve()
        status = program.stat()
        stamp = f"{program} {status.st_size} {status.st_mtime_ns}"
        return digest(stamp, *self.compile_command, "", *self.link_command)

    def compile(self, source: Path, output: Path) -> None:
        arguments = [f"-I{source.parent}", "-c", str(source), "-o", str(output)]
        run_program(f"the C compiler '{self.name}'", [*self.compile_command, *arguments])

    def link(self, objects: list[Path], output: Path) -> None:
        arguments = [*map(str, objects), "-o", str(output)]
        run_program(f"the linker of '{self.name}'", [*self.link_command, *arguments])

    def check(self, folder: Path) -> None:
        """Raises NoCompilerError unless a trivial file compiles. Works in `folder`."""
        source, output = folder / "probe.c", folder / "probe.o"
        source.write_text("int probe;\n")
        try:
            self.compile(source, output)
        except ToolchainError as error:
            summary, newline, details = str(error).partition("\n")
            raise NoCompilerError(f"{summary}; {_ADVICE}{newline}{details}") from error
        if not output.exists():
            raise NoCompilerError(f"the C compiler '{self.name}' writes no output; {_ADVICE}")


def find_compiler() -> Compiler:
    """`CC`, which may hold arguments; else cc, gcc or clang; else the ziglang package."""
    if setting := os.environ.get("CC", "").strip():
        try:
            name, *arguments = shlex.split(setting)
        except ValueError as error:
            raise NoCompilerError(f"cannot read the C compiler from CC: {error}") from error
        if program := shutil.which(name):
            return _system_compiler(setting, program, *arguments)
        raise NoCompilerError(f"the C compiler '{name}', set in CC, was not found; {_ADVICE}")
    for name in ("cc", "gcc", "clang"):
        if program := shutil.which(name):
            return _system_compiler(name, program)
    if zig := find_zig():
        return _zig_compiler(zig)
    raise NoCompilerError(f"no C compiler was found; {_ADVICE}")


def find_zig() -> str | None:
    """The program inside the ziglang package, if that is installed."""
    package = find_spec("ziglang")
    if package is None or package.origin is None:
        return None
    return shutil.which("zig", path=Path(package.origin).parent)


def _system_compiler(name: str, program: str, *arguments: str) -> Compiler:
    command = (str(Path(program).absolute()), *arguments)
    # A library must call its own functions, not namesakes that the process already has.
    own_symbols_first = ("-Wl,-Bsymbolic",) if sys.platform == "linux" else ()
    return Compiler(name, (*command, *COMPILE_FLAGS), (*command, "-shared", *own_symbols_first))


def _zig_compiler(zig: str) -> Compiler:
    # Unlike other compilers, zig defaults to this machine's instructions and to debug information.
    compile_command = (zig, "cc", "-mcpu=baseline", "-g0", *COMPILE_FLAGS)
    # The bare linker spares zig from building its own libraries; the process supplies libc.
    linker = ("ld.lld", "-Bsymbolic") if sys.platform == "linux" else ("cc",)
    return Compiler("zig cc", compile_command, (zig, *linker, "-shared"))
