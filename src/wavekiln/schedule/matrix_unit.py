"""A unit that multiplies whole tiles of two matrices, as the scheduler sees it."""

from dataclasses import dataclass, replace

FULL_BITS = 24
USUAL_BITS = 16  # These keep a layer within 1e-5 of its peak. Only fast maths may take fewer.


@dataclass(frozen=True, kw_only=True)
class MatrixFormat:
    """One way to hand numbers to the unit. Its `name` ends the names of its C functions.

    A tile of the left operand holds `depth` terms for each row, a piece after the other. Each piece
    of the right one is a tile that holds `group` terms for each column, then the next `group`.
    """

    name: str
    source: str  # The left operand has this type in the model.
    stored: str  # It has this type in a tile; uint16 holds bfloat16.
    pieces: int = 1  # A number is the sum of so many pieces.
    depth: int  # One instruction adds so many terms to each sum.
    group: int
    bits: int = FULL_BITS  # It keeps so many bits of a float32's significand.
    packing_cycles: float  # This packs the `depth` terms of one row or column.
    strided_vectors: float  # Packing those from strided memory costs so many gathers more.

    @property
    def products(self) -> int:
        """Counts the products of pieces, but for those as small as the pieces' rounding errors."""
        return self.pieces * (self.pieces + 1) // 2

    @property
    def row_elements(self) -> int:
        return self.pieces * self.depth


@dataclass(frozen=True, kw_only=True)
class MatrixUnit:
    """A tile of sums has `rows` rows of one vector each. Times are in cycles."""

    rows: int
    block: tuple[int, int]  # It holds so many tiles of sums at once, down and across.
    formats: tuple[MatrixFormat, ...]
    multiply_cycles: float
    multiply_latency: float  # A tile of sums must wait this long for its next product.
    load_cycles: float  # This loads a tile from the second cache.
    store_cycles: float
    start_cycles: float  # A kernel takes this long to claim the unit and to give it back.

    def keeping(self, bits: int) -> "MatrixUnit":
        """Drops the formats that keep fewer bits."""
        return replace(self, formats=tuple(x for x in self.formats if x.bits >= bits))
