"""PyTorch modules, by way of PyTorch's ONNX exporters. PyTorch is imported only when needed."""

from wavekiln.frontends.torch.network import import_torch

__all__ = ["import_torch"]
