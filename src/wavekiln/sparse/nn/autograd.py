"""The operators' modes as PyTorch's forward and backward passes."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from wavekiln.ir import Array
from wavekiln.model.feeds import as_array
from wavekiln.sparse.convolution import BlockSparseConv
from wavekiln.sparse.edge_bias import EdgeBias
from wavekiln.sparse.kernels import check_device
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
        return torch.from_numpy(operator.fprop(_array(weight), _array(x)))

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight, x, dy = map(_array, (*context.saved_tensors, gradient))
        _, needs_weight, needs_x = context.needs_input_grad
        dweight = context.operator.updat(dy, x, dtype=weight.dtype) if needs_weight else None
        return _gradients(dweight, context.operator.bprop(weight, dy) if needs_x else None)


class _Normalization(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, operator: Normalizer, weight: Tensor, gain: Tensor | None) -> Tensor:
        context.operator = operator
        context.save_for_backward(weight, gain)
        return torch.from_numpy(operator.forward(_array(weight), gain, EPSILON))

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight, gain = context.saved_tensors
        return _gradients(
            *context.operator.backward(_array(gradient), _array(weight), gain, EPSILON)
        )


class _EdgeCorrection(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, operator: EdgeBias, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        context.operator = operator
        context.save_for_backward(x, gain)
        return torch.from_numpy(operator.fprop(*map(_array, (x, gain, bias))))

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _gradients(*context.operator.bprop(*map(_array, (gradient, *context.saved_tensors))))


def _applied(function: Any, *arguments: object) -> Tensor:
    result: Tensor = function.apply(*arguments)
    return result


def _array(tensor: Tensor) -> Array:
    check_device(tensor.device)
    return as_array(str(tensor.dtype), tensor)


def _gradients(*arrays: Array | None) -> tuple[Tensor | None, ...]:
    """The operator comes first among the arguments, and has none."""
    return None, *(None if x is None else torch.from_numpy(x) for x in arrays)
