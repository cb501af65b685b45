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


def _cortex(processor: str, board: str, board_memory: int) -> Architecture:
    flags = ("-target", "thumb-freestanding-eabihf", f"-mcpu={processor}")
    # Through the driver, since 64-bit division and some conversions are in the compiler's library.
    link = ("cc", *flags, "-O2", "-T", str(STARTUP / "cortex.ld"))
    no_devices = ("-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none")
    return Architecture(
        (*flags, f'-DWK_BOARD_MEMORY="{board_memory:#x}"'),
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
    "cortex-m4": _cortex("cortex_m4+vfp4d16sp", "mps2-an386", 0x21000000),
    "cortex-m7": _cortex("cortex_m7+fp_armv8d16", "mps2-an500", 0x60000000),
}
