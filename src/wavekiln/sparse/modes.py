"""The three products as traced functions: each is one loop that fetches a tile and contracts it.

Signals are [batch, channels, ...] and weights are [cells, rows, columns, taps...].
"""

from collections.abc import Sequence
from dataclasses import dataclass

from wavekiln.operators.control import Tensors, scan
from wavekiln.operators.convolution import conv, windows
from wavekiln.operators.indexing import gather, scatter, take
from wavekiln.operators.products import contract
from wavekiln.operators.shapes import full, moveaxis, pad_axis
from wavekiln.operators.traced import Traced
from wavekiln.operators.transposed_convolution import conv_transpose
from wavekiln.sparse.geometry import Window
from wavekiln.sparse.tiles import Tiling


@dataclass(frozen=True)
class Modes:
    tiling: Tiling
    window: Window
    margins: Sequence[tuple[int, int]]
    is_gated: bool  # the tables then lack some blocks, and differ from call to call
    run: int = 1  # channels always come in aligned runs this long, which are copied as one

    def product(self, weights: Traced, x: Traced, tables: Tensors) -> Traced:
        """The convolution or its adjoint, as the tiling says. `tables` are those of `Tiles`."""
        weights, x = self._with_spare(weights, 0), self._in_runs(x)
        count = self.tiling.target_count

        def of_tile(sources: Traced, cells: Traced) -> Traced:
            return self._dense(self._channels(x, sources), self._fetch(weights, cells))

        if self.tiling.is_in_order and not self.is_gated:
            _, (parts,) = scan(lambda _, tile: ([], [of_tile(*tile)]), [], tables[1:])
            return moveaxis(parts, 0, 1).reshape(x.shape[0], count, *parts.shape[3:])

        batch, _, *space = of_tile(tables[1][0], tables[2][0]).shape

        def add_tile(totals: Tensors, tile: Tensors) -> tuple[Tensors, Tensors]:
            part = of_tile(*tile[1:]).reshape(batch, tile[0].size // self.run, self.run, *space)
            return [scatter(totals[0], [self._runs(tile[0])], moveaxis(part, 1, 0), "add")], []

        zeros = full((count // self.run + self._has_spares, batch, self.run, *space), 0, x.dtype)
        (total,), _ = scan(add_tile, [zeros], tables)
        return moveaxis(total[: count // self.run], 0, 1).reshape(batch, count, *space)

    def weight_gradient(self, dy: Traced, x: Traced, tables: Tensors) -> Traced:
        """`dy` has the rows' channels. `tables` are the tiles' targets, sources and slots."""
        dy, x, window = self._in_runs(dy), self._in_runs(x), self.window
        rows, columns = self.tiling.layout.cell
        places, taps = "dhw"[: window.rank], "trs"[: window.rank]

        def of_tile(_: Tensors, tile: Tensors) -> tuple[Tensors, Tensors]:
            own = self._channels(x, tile[1])
            for axis, margin in enumerate(self.margins):
                own = pad_axis(own, 2 + axis, *margin)
            for axis, size in enumerate(window.taps):
                own = windows(own, 2 + axis, size, window.strides[axis], window.dilations[axis])
            gradient = contract(
                self._channels(dy, tile[0]), f"nk{places}", own, f"nc{places}{taps}", f"kc{taps}"
            )
            grid = gradient.reshape(-1, rows, own.shape[1] // columns, columns, *window.taps)
            return [], [moveaxis(grid, 2, 1)]

        _, (grids,) = scan(of_tile, [], tables[:2])
        cells = grids.reshape(-1, rows, columns, *window.taps)
        return gather(pad_axis(cells, 0, 0, int(self.is_gated)), tables[2:])

    @property
    def _has_spares(self) -> bool:
        return self.is_gated or self.tiling.has_spares

    def _with_spare(self, x: Traced, axis: int) -> Traced:
        """Spare weights and spare channels are both zero, so no infinity leaks through them."""
        return pad_axis(x, axis, 0, int(self._has_spares))

    def _in_runs(self, x: Traced) -> Traced:
        batch, count, *space = x.shape
        return self._with_spare(x.reshape(batch, count // self.run, self.run, *space), 1)

    def _runs(self, channels: Traced) -> Traced:
        return channels if self.run == 1 else channels[:: self.run] // self.run

    def _channels(self, runs: Traced, chosen: Traced) -> Traced:
        batch, _, _, *space = runs.shape
        return take(runs, self._runs(chosen), 1).reshape(batch, chosen.size, *space)

    def _fetch(self, weights: Traced, cells: Traced) -> Traced:
        """One tile's weights: [rows, columns, taps...]."""
        grid = gather(weights, [cells.T if self.tiling.is_adjoint else cells])
        return moveaxis(grid, 2, 1).reshape(grid.shape[0] * grid.shape[2], -1, *self.window.taps)

    def _dense(self, x: Traced, weights: Traced) -> Traced:
        strides, dilations = self.window.strides, self.window.dilations
        if self.tiling.is_adjoint:
            return conv_transpose(
                x, weights, strides=strides, dilations=dilations, crops=self.margins
            )
        return conv(x, weights, strides=strides, dilations=dilations, pads=self.margins)
