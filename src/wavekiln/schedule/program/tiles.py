"""A kernel's register tile."""

import enum
from dataclasses import dataclass, field

from wavekiln.schedule.matrix_unit import MatrixFormat, MatrixUnit
from wavekiln.symbolic import Dim, ceil_divide, dim_max

QUAD = 4  # One lane multiplies so many bytes in a step.
HELD_TAPS = 8  # Windows that share their loads keep the weights of so many taps in registers.


class MatrixJob(enum.Enum):
    PACK_LEFT = enum.auto()
    PACK_RIGHT = enum.auto()
    MULTIPLY = enum.auto()


@dataclass(frozen=True)
class MatrixTiling:
    """A kernel's part in a product on the matrix unit."""

    job: MatrixJob
    unit: MatrixUnit = field(repr=False)
    format: MatrixFormat = field(repr=False)
    joined: int = 1  # The last so many axes are walked as one run of rows.
    has_windows: bool = False  # Several taps read the same rows.


@dataclass(frozen=True)
class Tiling:
    """How a kernel's loops are cut into register tiles of `rows` by `vectors` vectors."""

    lanes: int = 1
    vector_axis: int | None = None  # Past the kernel's rank, it is a reduced axis.
    vectors: int = 1
    row_axis: int | None = None
    rows: int = 1
    overlapped_rest: int = 0  # So many last rows take a whole tile, which makes some others again.
    chains: int = 1  # An element has so many partial sums, to hide the latency of each step.
    unrolled: int = 0  # A last reduced axis that is at most this long is written out.
    quad_axis: int | None = None  # Along this reduced axis, four bytes multiply at once.
    scalar_dot_bytes: int = 0  # If any, so many replace a quad, and each lane sums in a scalar.
    group: int = 1  # An output of a narrow layer has so many lanes, which take neighbouring terms.
    is_transposing: bool = False  # A square tile loads along its rows, and shuffles.
    is_symmetric: bool = False  # No weight of a product of bytes is -128.
    slide: int = 0  # If rows share their loads, their windows lie so many taps apart.
    run_registers: int = 0  # If any, they take the operands of a sum's last axis, loaded in runs.
    block_axis: int | None = None  # All vectors pass over one block of it while that is cached.
    block: int = 0
    prefetch: int = 0  # Each step of a sum asks for so many bytes of the next vectors' weights.
    stretch: int = 0  # After so many steps, a long sum moves its partial sums to a total.
    is_general: bool = False  # The code takes any lengths, so that layers can share it.
    fills_padding: bool = False  # The last vector is stored whole, past the end of its buffer.
    matrix: MatrixTiling | None = None

    def block_length(self, length: Dim) -> Dim:
        """Blocks of whole tiles share `length` evenly, since each one reads all the weights."""
        assert self.block_axis is not None
        count = dim_max((length + self.block // 2) // self.block, 1)
        width = self.width(self.block_axis)
        return ceil_divide(length, count * width) * width

    def width(self, axis: int) -> int:
        if axis == self.vector_axis:
            return self.vectors * self.lanes
        return self.rows if axis == self.row_axis else self.depth if axis == self.quad_axis else 1

    @property
    def depth(self) -> int:
        """The terms that one output adds in a step."""
        return self.group if self.quad_axis is None else self.scalar_dot_bytes or QUAD


UNTILED = Tiling()
