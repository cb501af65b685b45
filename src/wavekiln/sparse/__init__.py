"""Block-sparse operators, PyTorch layers over them, and pruning."""

import importlib
from typing import TYPE_CHECKING, Any

from wavekiln.sparse.convolution import BlockSparseConv
from wavekiln.sparse.edge_bias import EdgeBias
from wavekiln.sparse.matmul import BlockSparseMatMul
from wavekiln.sparse.pruning.effect import Effect, compare
from wavekiln.sparse.pruning.masks import PrunedLayer, best_block
from wavekiln.sparse.pruning.one_shot import Pruned, prune
from wavekiln.sparse.pruning.plot import plot_layouts

if TYPE_CHECKING:
    from wavekiln.sparse import nn as nn
    from wavekiln.sparse.pruning.gradual import GradualPruner as GradualPruner

__all__ = [
    "BlockSparseConv",
    "BlockSparseMatMul",
    "EdgeBias",
    "Effect",
    "Pruned",
    "PrunedLayer",
    "best_block",
    "compare",
    "plot_layouts",
    "prune",
]


def __getattr__(name: str) -> Any:
    """The two names that import PyTorch, which is optional."""
    if name == "nn":
        return importlib.import_module(f"{__name__}.nn")
    if name == "GradualPruner":
        return importlib.import_module(f"{__name__}.pruning.gradual").GradualPruner
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
