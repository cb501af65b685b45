"""Tensors that neither data nor an open size decides, as parameters and constants of the graph."""

import numpy as np
import torch

from wavekiln.errors import ModelError
from wavekiln.frontends.torch.tensors import Tracked, Value, to_array
from wavekiln.ir import Array, Parameter
from wavekiln.operators.complex import TracedComplex
from wavekiln.operators.traced import Traced, apply, constant


class Statics:
    """It outlasts the runs of one import, so that they all share each parameter."""

    def __init__(self) -> None:
        self._parameters: dict[tuple[int, int, str], Parameter] = {}

    def lift(self, tracked: Tracked) -> Value:
        example = tracked.example
        if example.is_quantized:
            from wavekiln.frontends.torch.operators.quantized import dequantized

            return dequantized(example, self._lifted(tracked, "", example.int_repr()))
        if example.is_complex():
            example = example.resolve_conj()
            parts = (self._lifted(tracked, x, getattr(example, x)) for x in ("real", "imag"))
            return TracedComplex(*parts)
        return self._lifted(tracked, "", example.to_dense() if example.is_sparse else example)

    def _lifted(self, tracked: Tracked, part: str, tensor: torch.Tensor) -> Traced:
        shape = tuple(tensor.shape)
        if 0 in tensor.stride():  # What `expand` repeats is stored once.
            tensor = tensor[tuple(slice(None if step else 1) for step in tensor.stride())]
        array = to_array(tensor)
        if not tracked.root.is_weight or (
            array.dtype.kind != "f" and not tracked.example.is_quantized
        ):
            return constant(_without_repeats(array)).broadcast_to(shape)
        key = (tracked.key, tracked.root.key, part)
        known = self._parameters.get(key)
        if known is None or not _are_same(known.array, array):
            if array.ndim > 1 and array.dtype.kind == "f" and np.isnan(array).all():
                raise ModelError(f"its weights of the shape {shape} are NaN")
            known = self._parameters[key] = Parameter(array)
        return apply(known).broadcast_to(shape)


def _are_same(first: Array, second: Array) -> bool:
    bits = f"u{first.itemsize}"
    return first.dtype == second.dtype and np.array_equal(first.view(bits), second.view(bits))


def _without_repeats(array: Array) -> Array:
    if array.size > 1 and array.tobytes() == array.flat[:1].tobytes() * array.size:
        return array.flat[:1].reshape((1,) * array.ndim)
    return array
