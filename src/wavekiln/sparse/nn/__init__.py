"""PyTorch layers whose forward and backward passes run in generated C."""

from wavekiln.sparse.nn.layers import BlockSparseConv, BlockSparseLinear, EdgeBias

__all__ = ["BlockSparseConv", "BlockSparseLinear", "EdgeBias"]
