"""The operators' modes as PyTorch's forward and backward passes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.utils.dlpack import from_dlpack

from wavekiln.cuda.device import gpu_index
from wavekiln.errors import InputError
from wavekiln.sparse.backends import Result
from wavekiln.sparse.convolution import BlockSparseConv
from wavekiln.sparse.devices import Operator
from wavekiln.sparse.edge_bias import EdgeBias
from wavekiln.sparse.matmul import BlockSparseMatMul
from wavekiln.sparse.normalization import EPSILON, Normalizer


def product(operator: BlockSparseConv | BlockSparseMatMul, weight: Tensor, x: Tensor) -> Tensor:
    return _applied(_Product, operator, weight, x)


def normalized(normalizer: Normalizer, weight: Tensor, gain: Tensor | None) -> Tensor:
    return _applied(_Normalization, normalizer, weight, gain)


def edge_corrected(operator: EdgeBias, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return _applied(_EdgeCorrection, operator, x, gain, bias)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, operator: Any, weight: Tensor, x: Tensor) -> Tensor:
        context.operator = operator
        context.save_for_backward(weight, x)
        return _tensor(operator.fprop(weight, x))

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight, x = context.saved_tensors
        _, needs_weight, needs_x = context.needs_input_grad
        dtype = f"f{weight.element_size()}" if weight.is_floating_point() else "f4"
        dweight = context.operator.updat(gradient, x, dtype=dtype) if needs_weight else None
        return _gradients(dweight, context.operator.bprop(weight, gradient) if needs_x else None)


class _Normalization(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, operator: Normalizer, weight: Tensor, gain: Tensor | None) -> Tensor:
        context.operator = operator
        context.save_for_backward(weight, gain)
        return _tensor(operator.forward(weight, gain, EPSILON))

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight, gain = context.saved_tensors
        return _gradients(*context.operator.backward(gradient, weight, gain, EPSILON))


class _EdgeCorrection(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, operator: EdgeBias, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        context.operator = operator
        context.save_for_backward(x, gain)
        return _tensor(operator.fprop(x, gain, bias))

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _gradients(*context.operator.bprop(gradient, *context.saved_tensors))


def _applied(function: Any, operator: Operator[Any], *tensors: Tensor | None) -> Tensor:
    result: Tensor = function.apply(operator.to(_device_of(*tensors)), *tensors)
    return result


def _device_of(*tensors: Tensor | None) -> str:
    devices = sorted({str(x.device) for x in tensors if x is not None})
    if len(set(map(gpu_index, devices))) > 1:
        raise InputError(f"the layer and its input are on different devices: {devices}")
    return devices[0]


def _tensor(array: Result) -> Tensor:
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else from_dlpack(array)


def _gradients(*arrays: Result | None) -> tuple[Tensor | None, ...]:
    """The operator comes first among the arguments, and has none."""
    return None, *(None if x is None else _tensor(x) for x in arrays)
