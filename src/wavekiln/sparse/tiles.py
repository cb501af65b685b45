"""Cuts a layout into dense tiles of one shape, so that one small kernel serves any layout.

Blocks with the same list of targets are laid side by side. Each such band is cut into tiles, and
the last tile is filled up with spare entries: the number one past the last channel or cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wavekiln.ir import Array
from wavekiln.sparse.layout import Layout, swapped_if

# In multiply-adds per position: of fetching or storing one channel, and of starting a tile.
CHANNEL_COST, TILE_COST = 6, 32
MOST_TARGETS, MOST_SOURCES = 64, 256  # so that a tile's channels stay in the cache


@dataclass(frozen=True, eq=False)
class Tiles:
    targets: Array  # [tiles, channels written]
    sources: Array  # [tiles, channels read]
    cells: Array  # [tiles, cells along the targets, cells along the sources]

    def slots(self, cell_count: int) -> Array:
        """Where each cell lies in `cells`, flattened; one past the end if it is in no tile."""
        slots = np.full(cell_count + 1, self.cells.size)
        slots[self.cells.ravel()] = np.arange(self.cells.size)
        return slots[:-1]


class Tiling:
    """The targets are the layout's rows, or with `is_adjoint` its columns."""

    def __init__(self, layout: Layout, taps: int, is_adjoint: bool) -> None:
        self.layout, self.is_adjoint = layout, is_adjoint
        targets, sources = swapped_if(is_adjoint, layout.rows, layout.columns)
        self.target_count, self.source_count = swapped_if(
            is_adjoint, layout.row_count, layout.column_count
        )
        bands: dict[bytes, list[int]] = {}
        for block in sorted(range(len(targets)), key=lambda block: targets[block][0]):
            bands.setdefault(targets[block].tobytes(), []).append(block)
        band_sizes = [
            (len(targets[blocks[0]]), sum(len(sources[block]) for block in blocks))
            for blocks in bands.values()
        ]
        cell = swapped_if(is_adjoint, *layout.cell)
        self._height, self._width = _cheapest_shape(np.array(band_sizes) // cell, cell, taps)

        # A band is cut into rows of tiles, and each of those into columns of cells.
        rows, column_sources, column_cells = [], [], []
        for blocks in bands.values():
            own_sources = np.concatenate([sources[block] for block in blocks]).reshape(-1, cell[1])
            cells = np.concatenate([self._cells_of(block) for block in blocks], 1)
            rows += _cut(targets[blocks[0]], self._height * cell[0], self.target_count)
            for part in _cut(cells, self._height, layout.cell_count):
                column_sources.append(own_sources)
                column_cells.append(part.T)
        self._row_targets = np.stack(rows)
        self._column_rows = np.repeat(np.arange(len(rows)), list(map(len, column_cells)))
        self._column_sources, self._column_cells = map(
            np.concatenate, (column_sources, column_cells)
        )

    @cached_property
    def tiles(self) -> Tiles:
        return self._tiles_of(slice(None))

    @cached_property
    def has_spares(self) -> bool:
        return self.tiles.cells.size > self.layout.cell_count

    @cached_property
    def is_in_order(self) -> bool:
        """Whether the tiles' results, one after the other, are the whole result."""
        return np.array_equal(self.tiles.targets.ravel(), np.arange(self.target_count))

    def tiles_with(self, is_kept: Array) -> Tiles:
        """Only some blocks of a uniform layout."""
        return self._tiles_of(is_kept[self._column_cells[:, 0]])

    def _cells_of(self, block: int) -> Array:
        """Returns the numbers of the block's cells, as [targets, sources]."""
        layout = self.layout
        if layout.is_uniform:
            return np.array([[block]])
        cells = np.arange(*layout.starts[block : block + 2]).reshape(layout.sizes[block])
        return cells.T if self.is_adjoint else cells

    def _tiles_of(self, chosen: Array | slice) -> Tiles:
        rows, width = self._column_rows[chosen], self._width
        place = (np.arange(len(rows)) - np.searchsorted(rows, rows)) % width
        tile = np.cumsum(place == 0) - 1
        count = int(tile.max(initial=0)) + 1
        targets = np.full((count, self._row_targets.shape[1]), self.target_count)
        sources = np.full((count, width, self._column_sources.shape[1]), self.source_count)
        cells = np.full((count, self._height, width), self.layout.cell_count)
        targets[tile[place == 0]] = self._row_targets[rows[place == 0]]
        sources[tile, place] = self._column_sources[chosen]
        cells[tile, :, place] = self._column_cells[chosen]
        return Tiles(targets, sources.reshape(count, -1), cells)


def _cheapest_shape(bands: Array, cell: Sequence[int], taps: int) -> tuple[int, int]:
    """A tile's height and width in cells, for bands of these sizes in cells."""
    sizes, repeats = np.unique(bands, axis=0, return_counts=True)

    def cost(shape: tuple[int, int]) -> int:
        count = int((-(-sizes // shape)).prod(1) @ repeats)
        targets, sources = shape[0] * cell[0], shape[1] * cell[1]
        return count * (targets * sources * taps + CHANNEL_COST * (targets + sources) + TILE_COST)

    def sides(axis: int, most: int) -> range:
        return range(1, min(max(most // cell[axis], 1), sizes[:, axis].max()) + 1)

    return min(((h, w) for h in sides(0, MOST_TARGETS) for w in sides(1, MOST_SOURCES)), key=cost)


def _cut(table: Array, length: int, spare: int) -> list[Array]:
    filling = np.full((-len(table) % length, *table.shape[1:]), spare)
    return list(np.concatenate([table, filling]).reshape(-1, length, *table.shape[1:]))
