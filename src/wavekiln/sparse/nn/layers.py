"""The layers and their parameters."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter, functional

from wavekiln.errors import InputError
from wavekiln.sparse import convolution, edge_bias
from wavekiln.sparse.filters import Filters
from wavekiln.sparse.geometry import PerAxis, Sizes, Window
from wavekiln.sparse.layout import Bck
from wavekiln.sparse.matmul import BlockSparseMatMul
from wavekiln.sparse.nn import autograd
from wavekiln.sparse.nn.exported import ExportedTiles, is_exporting
from wavekiln.sparse.normalization import Normalizer
from wavekiln.sparse.tiles import Tiling


class _SparseLayer(torch.nn.Module):
    def __init__(
        self, shape: Sizes, tiling: Tiling, bias: bool, normalizer: Normalizer | None, gain: bool
    ) -> None:
        super().__init__()
        if gain and not normalizer:
            raise InputError("a gain needs normalize=True")
        # PyTorch's rule for dense layers, with the average number of weights that an output has.
        bound = math.sqrt(tiling.target_count / math.prod(shape))
        self.weight = Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.bias = (
            Parameter(torch.empty(tiling.target_count).uniform_(-bound, bound)) if bias else None
        )
        self.gain = Parameter(torch.ones(normalizer.count)) if normalizer and gain else None
        self.normalizer = normalizer
        self.tiles = ExportedTiles(tiling, normalizer)

    def effective_weight(self) -> Tensor:
        """After normalisation, if the layer has it."""
        if self.normalizer:
            return autograd.normalized(self.normalizer, self.weight, self.gain)
        return self.weight

    def extra_repr(self) -> str:
        tiling = self.tiles.tiling
        return f"{tiling.source_count}, {tiling.target_count}, blocks={len(tiling.layout.rows)}"


class BlockSparseConv(_SparseLayer):
    """On [N, C, ...], with as many spatial axes as `trs` has. Each size of input compiles once."""

    def __init__(
        self,
        bck: Bck,
        trs: PerAxis,
        *,
        strides: PerAxis = 1,
        dilations: PerAxis = 1,
        padding: str | PerAxis = "SAME",
        transposed: bool = False,
        bias: bool = True,
        normalize: bool = False,
        gain: bool = False,
    ) -> None:
        window = Window.read(trs, strides, dilations)
        filters = Filters(bck, window.taps, transposed)
        if gain:
            filters.check_takes_gain()
        normalizer = filters.normalizer if normalize else None
        super().__init__(filters.shape, filters.tiling(transposed), bias, normalizer, gain)
        self.window, self.filters, self.padding = window, filters, window.padding(padding)
        self._operators: dict[Sizes, convolution.BlockSparseConv] = {}

    def operator(self, dhw: Sizes) -> convolution.BlockSparseConv:
        """The kernels for inputs of this size."""
        if len(dhw) != self.window.rank:
            raise InputError(f"x needs {self.window.rank} axes after [N, C], not {len(dhw)}")
        if dhw not in self._operators:
            self._operators[dhw] = convolution.BlockSparseConv(
                self.filters,
                self.window.taps,
                dhw,
                strides=self.window.strides,
                dilations=self.window.dilations,
                padding=self.padding,
                transposed=self.filters.transposed,
            )
        return self._operators[dhw]

    def forward(self, x: Tensor) -> Tensor:
        if is_exporting():
            y = self.tiles.add_up(self._grouped(self.tiles.fetch(x, 1)), 1)
        else:
            y = autograd.product(self.operator(tuple(x.shape[2:])), self.effective_weight(), x)
        return y if self.bias is None else y + self.bias.reshape(-1, *[1] * self.window.rank)

    def _grouped(self, x: Tensor) -> Tensor:
        window, groups = self.window, self.tiles.count
        weight = self.tiles.weights(self.weight, self.gain).flatten(0, 1)
        weight = weight.reshape(*weight.shape[:2], *window.taps)
        name = f"conv{'_transpose' * self.filters.transposed}{window.rank}d"
        options = {"stride": window.strides, "dilation": window.dilations, "groups": groups}
        if not self.filters.transposed:
            y: Tensor = getattr(functional, name)(x, weight, padding=self.padding, **options)
            return y
        ends: list[int] = []
        for pad, taps, span, stride in zip(
            self.padding, window.taps, window.spans, window.strides, strict=True
        ):
            ends = [-pad, stride + taps - taps % 2 - pad - span, *ends]
        return functional.pad(getattr(functional, name)(x, weight, **options), ends)


class BlockSparseLinear(_SparseLayer):
    """On [..., features]. `layout` is a 0/1 matrix [input blocks, output blocks]."""

    def __init__(
        self,
        layout: Any,
        block_size: int = 32,
        *,
        bias: bool = True,
        normalize: bool = False,
        gain: bool = False,
    ) -> None:
        operator = BlockSparseMatMul(layout, block_size, feature_axis=1)
        normalizer = operator.normalizer if normalize else None
        super().__init__(operator.weight_shape, operator.tiling(True), bias, normalizer, gain)
        self.operator = operator

    def forward(self, x: Tensor) -> Tensor:
        rest, axis = x.shape[:-1], x.ndim - 1
        if is_exporting():
            weights = self.tiles.weights(self.weight, self.gain)[..., 0]
            fetched = self.tiles.fetch(x, axis).reshape(*rest, *weights.shape[:2])
            parts = torch.einsum("...ti,tio->...to", fetched, weights)
            y = self.tiles.add_up(parts.flatten(axis), axis)
        else:
            y = autograd.product(self.operator, self.effective_weight(), x.reshape(-1, x.shape[-1]))
            y = y.reshape(*rest, self.operator.output_features)
        return y if self.bias is None else y + self.bias


class EdgeBias(torch.nn.Module):
    """The parameters for `operator`. They start as the identity."""

    group_of: Tensor

    def __init__(self, operator: edge_bias.EdgeBias, channels: int) -> None:
        super().__init__()
        self.operator, groups = operator, operator.groups
        shape = (groups, channels) if operator.channels_last else (channels, groups)
        self.gain, self.bias = Parameter(torch.ones(shape)), Parameter(torch.zeros(shape))
        table = np.ravel(operator.group_of % (groups + 1))
        self.register_buffer("group_of", torch.from_numpy(table), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if not is_exporting():
            return autograd.edge_corrected(self.operator, x, self.gain, self.bias)
        if not self.operator.groups:
            return x
        return x * self._spread(self.gain, 1) + self._spread(self.bias, 0)

    def _spread(self, parameter: Tensor, interior: float) -> Tensor:
        is_last, mpq = self.operator.channels_last, self.operator.mpq
        padded = functional.pad(parameter, [0, 0] * is_last + [0, 1], value=interior)
        spread = padded.index_select(0 if is_last else 1, self.group_of)
        return spread.reshape((*mpq, -1) if is_last else (-1, *mpq))
