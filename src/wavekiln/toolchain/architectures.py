"""How to build and run a program for each architecture that can be emulated."""

from pathlib import Path
from typing import NamedTuple

STARTUP = Path(__file__).with_name("startup")


class Architecture(NamedTuple):
    flags: tuple[str, ...]
    """The flags that make `zig cc` compile for this architecture."""
    link: tuple[str, ...]
    """Arguments to `zig`. A bare linker spares zig from building its own libraries."""
    system: str
    """The header in `startup/` that starts a program, and reaches its input and output."""
    emulator: tuple[str, ...]
    """The command that runs the program whose path is appended."""
    package: str
    """Debian's package of the emulator."""


class _Board(NamedTuple):
    """Where it has room: 4 MiB for code and 16 MiB of memory."""

    vectors: int
    code: int
    memory: int
    stack_top: int


_BOARDS = {
    "mps2-an386": _Board(0, 0x40, 0x21000000, 0x20400000),
    "mps2-an500": _Board(0, 0x40, 0x60000000, 0x20400000),
    "mps2-an505": _Board(0x10000000, 0x10000040, 0x80000000, 0x38400000),
    "mps3-an547": _Board(0, 0x21000000, 0x60000000, 0x20080000),
}
_RISCV32 = ("-target", "riscv32-freestanding", "-mcpu=generic_rv32+m+c")


def _cortex(processor: str, board: str) -> Architecture:
    flags = ("-target", "thumb-freestanding-eabihf", f"-mcpu={processor}")
    # Through the driver, since 64-bit division and some conversions are in the compiler's library.
    link = ("cc", *flags, "-O2", "-T", str(STARTUP / "cortex.ld"))
    no_devices = ("-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none")
    places = (f'-DWK_BOARD_{x.upper()}="{at:#x}"' for x, at in _BOARDS[board]._asdict().items())
    return Architecture(
        (*flags, *places),
        link,
        "cortex.h",
        # With -icount, the board's clock counts instructions.
        ("qemu-system-arm", "-M", board, *no_devices, "-semihosting", "-icount", "0", "-kernel"),
        "qemu-system-arm",
    )


ARCHITECTURES = {
    "aarch64": Architecture(
        ("-target", "aarch64-linux-musl"),
        ("ld.lld", "-static"),
        "aarch64.h",
        ("qemu-aarch64",),
        "qemu-user",
    ),
    "wasm32": Architecture(
        ("-target", "wasm32-freestanding", "-msimd128"),
        ("wasm-ld", "--stack-first", "-z", "stack-size=1048576"),
        "wasm32.h",
        ("node", str(STARTUP / "wasm32.cjs")),
        "nodejs",
    ),
    "cortex-m4": _cortex("cortex_m4+vfp4d16sp", "mps2-an386"),
    "cortex-m7": _cortex("cortex_m7+fp_armv8d16", "mps2-an500"),
    "cortex-m33": _cortex("cortex_m33+dsp+fp_armv8d16sp", "mps2-an505"),
    "cortex-m55": _cortex("cortex_m55+mve_fp+fp_armv8d16", "mps3-an547"),
    # This has no floating-point unit, like the ESP32-C3. The compiler's library stands in for one.
    "riscv32": Architecture(
        _RISCV32, ("cc", *_RISCV32, "-O2"), "riscv32.h", ("qemu-riscv32",), "qemu-user"
    ),
}
