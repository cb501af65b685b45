"""CUDA C++ to machine code. This needs neither a GPU nor a driver."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

from wavekiln.cuda.sources import kernel_file
from wavekiln.errors import Error, ToolchainError, install_hint
from wavekiln.toolchain.cache import cached_bytes, digest

INSTALL = install_hint("cuda")


def whole_source(source: str) -> str:
    return kernel_file("hardware.cuh") + "\n" + source


def cached_cubin(source: str, architecture: int) -> bytes:
    with _explaining_failures():
        from cuda.bindings import nvrtc

        version = nvrtc.nvrtcVersion()[1:]
    key = digest(whole_source(source), f"sm_{architecture} {version}")
    return cached_bytes("cubins", key, lambda: compile_cubin(source, architecture)[0])


def compile_cubin(source: str, architecture: int) -> tuple[bytes, str]:
    """Also returns the assembler's report on each kernel's registers and spills."""
    report = io.StringIO()
    with _explaining_failures():
        from cuda.core import Program, ProgramOptions

        options = ProgramOptions(arch=f"sm_{architecture}", std="c++17", ptxas_options=["-v"])
        code = Program(whole_source(source), "c++", options).compile("cubin", logs=report).code
    return bytes(code), report.getvalue()


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (ImportError, RuntimeError) as error:
        raise ToolchainError(f"cannot load CUDA's compiler: {error}; {INSTALL}") from error
    except Exception as error:  # cuda-core's own errors share no public base
        raise ToolchainError(f"CUDA's compiler failed: {error}") from error
