"""The layers in standard operators, which is what `compile` and PyTorch's exporters get to see.

Each tile is one group of a grouped product, so the exported model holds only the non-zero blocks.
"""

import numpy as np
import torch
from torch import Tensor

from wavekiln.frontends.torch.conditions import current_conditions
from wavekiln.ir import Array
from wavekiln.sparse.normalization import EPSILON, Normalizer
from wavekiln.sparse.tiles import Tiling


def is_exporting() -> bool:
    is_compiling = current_conditions.get() is not None
    return bool(is_compiling or torch.jit.is_tracing() or torch.compiler.is_exporting())  # type: ignore[attr-defined,no-untyped-call]


class ExportedTiles(torch.nn.Module):
    sources: Tensor
    cells: Tensor
    terms: Tensor
    units: Tensor

    def __init__(self, tiling: Tiling, normalizer: Normalizer | None) -> None:
        super().__init__()
        tiles = tiling.tiles
        self.tiling, self.normalizer, self.count = tiling, normalizer, len(tiles.cells)
        terms = _terms_of_sums(tiles.targets.ravel(), tiling.target_count)
        self.term_count = terms.shape[1]
        self.has_spare_terms = bool((terms == tiles.targets.size).any())
        tables = {
            "sources": tiles.sources,
            "cells": tiles.cells.swapaxes(1, 2) if tiling.is_adjoint else tiles.cells,
            "terms": terms,
            "units": normalizer.units if normalizer else np.zeros(0, np.int64),
        }
        self.grid = tables["cells"].shape
        for name, table in tables.items():
            self.register_buffer(name, torch.from_numpy(table.flatten()), persistent=False)

    def weights(self, weight: Tensor, gain: Tensor | None) -> Tensor:
        """Returns the weights as [tiles, rows, columns, taps]."""
        layout = self.tiling.layout
        if self.normalizer:
            weight = self._normalized(self.normalizer, weight, gain)
        cells = _with_spare(weight.reshape(layout.cell_count, -1), 0, self.tiling.has_spares)
        grid = cells.index_select(0, self.cells).reshape(*self.grid, *layout.cell, -1)
        rows, columns = (a * b for a, b in zip(self.grid[1:], layout.cell, strict=True))
        return grid.transpose(2, 3).reshape(self.count, rows, columns, -1)

    def fetch(self, x: Tensor, axis: int) -> Tensor:
        """The channels that the tiles read, one tile after the other."""
        return _with_spare(x, axis, self.tiling.has_spares).index_select(axis, self.sources)

    def add_up(self, parts: Tensor, axis: int) -> Tensor:
        """Sums the channels that the tiles write into the layer's output channels."""
        if self.tiling.is_in_order:
            return parts
        terms = _with_spare(parts, axis, self.has_spare_terms).index_select(axis, self.terms)
        shape = (*terms.shape[:axis], self.tiling.target_count, self.term_count)
        return terms.reshape(*shape, *terms.shape[axis + 1 :]).sum(axis + 1)

    def _normalized(self, normalizer: Normalizer, weight: Tensor, gain: Tensor | None) -> Tensor:
        count, outputs = normalizer.units.shape
        cells = weight.reshape(count, normalizer.before, outputs, -1)
        terms = (cells * cells).sum((1, 3)).flatten()
        squares = weight.new_zeros(normalizer.count).scatter_add(0, self.units, terms)
        scales = (1 if gain is None else gain) / squares.clamp(min=EPSILON).sqrt()
        return cells * scales.index_select(0, self.units).reshape(count, 1, outputs, 1)


def _with_spare(x: Tensor, axis: int, is_needed: bool) -> Tensor:
    return torch.nn.functional.pad(x, [0, 0] * (x.ndim - 1 - axis) + [0, 1]) if is_needed else x


def _terms_of_sums(targets: Array, count: int) -> Array:
    """For each channel, its places in `targets`, filled up with the place past the last."""
    places = np.argsort(targets, kind="stable")[: np.count_nonzero(targets < count)]
    channels = targets[places]
    ranks = np.arange(len(places)) - np.searchsorted(channels, channels)
    terms = np.full((count, ranks.max() + 1), len(targets))
    terms[channels, ranks] = places
    return terms
