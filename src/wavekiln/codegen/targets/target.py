"""What a target must say about its instruction set."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from wavekiln.schedule.machine import DESKTOP, Machine, Processor
from wavekiln.schedule.matrix_unit import MatrixUnit


@dataclass(frozen=True)
class Target:
    """An instruction set, as the generated C sees it."""

    name: str
    lanes: int
    """Floats in one vector."""
    registers: int
    """Vector registers."""
    architecture: str | None
    """"x86_64", a key of `toolchain.architectures.ARCHITECTURES`, or None for any."""
    vector_type: str
    mask_type: str
    operations: Mapping[str, str] = field(compare=False, repr=False)
    """For the names of `layer.c` and `integers.c`: an expression, indented lines or a typedef."""
    includes: str = field(default="", repr=False)
    """C that declares the intrinsics."""
    compiler_features: tuple[str, ...] = ()
    """What the `target` attribute of GCC and Clang must enable."""
    cpu_features: tuple[str, ...] = ()
    """What the processor must have, as NumPy names it, or else as Linux does in capitals."""
    byte_type: str = "uint8"
    """The bytes that `i_dot` multiplies by int8 weights."""
    has_byte_dot: bool = False
    """Whether `i_dot` is one instruction."""
    scalar_dot_bytes: int = 0
    """The bytes that `b_dot` sums into one number, if that takes the place of `i_dot`."""
    has_load_runs: bool = False
    """Whether it has Arm's `vldm`, for the functions of `load_runs.py`."""
    groups: tuple[int, ...] = ()
    """The counts of floats that `v_splat_group` repeats as fast as one, largest first."""
    pointer_bits: int = 64
    processor: Processor = field(default=DESKTOP, compare=False)
    """The kind of core to schedule for. The code runs on any that has the instructions."""
    scalar_maths: str | None = None
    """A file under `codegen/` whose definitions replace their namesakes in `maths/`."""
    matrix_unit: MatrixUnit | None = field(default=None, compare=False, repr=False)
    matrix_layer: str | None = None
    """A file under `codegen/` with the `m_` functions that work the matrix unit."""
    is_automatic: bool = True
    """Whether `native` and a plug-in's default targets may take it."""

    @cached_property
    def machine(self) -> Machine:
        return Machine(
            **vars(self.processor),
            lanes=self.lanes,
            registers=self.registers,
            byte_type=self.byte_type,
            has_byte_dot=self.has_byte_dot,
            scalar_dot_bytes=self.scalar_dot_bytes,
            has_load_runs=self.has_load_runs,
            groups=self.groups,
            pointer_bits=self.pointer_bits,
            matrix_unit=self.matrix_unit,
        )
