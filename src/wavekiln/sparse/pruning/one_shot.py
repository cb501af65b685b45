"""`prune`, and its result."""

import copy
import io
import math
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from wavekiln.compiler import compile
from wavekiln.compiler.kinds import is_sound_model
from wavekiln.errors import InputError, UnsupportedError, naming_the_file
from wavekiln.files import protecting, replace_file
from wavekiln.frontends.onnx.copies import self_contained_copy
from wavekiln.frontends.onnx.tensors import TensorReader
from wavekiln.model.feeds import Feeds
from wavekiln.sparse.pruning.effect import Effect, compare
from wavekiln.sparse.pruning.masks import (
    Block,
    PrunedLayer,
    blocks_to_prune,
    checked_sparsity,
    strongest_blocks,
)
from wavekiln.sparse.pruning.onnx_weights import onnx_weights
from wavekiln.sparse.pruning.plot import plot_layouts


@dataclass(frozen=True, eq=False)
class Pruned:
    model: Any  # an `onnx.ModelProto` or a PyTorch module
    layers: list[PrunedLayer]
    source: Any
    target: str
    _input_files: tuple[Path, ...] = ()  # the model's file and its external data

    def __repr__(self) -> str:
        return f"<Pruned: {len(self.layers)} layers, {self.sparsity:.1%} zeros>"

    @property
    def sparsity(self) -> float:
        """Over the layers that were pruned."""
        sizes = [math.prod(layer.weight.shape) for layer in self.layers]
        return float(np.average([layer.sparsity for layer in self.layers], weights=sizes))

    def measure(self, feeds: Feeds | None = None, seconds: float = 1.0, **options: Any) -> Effect:
        """Compiles the source and the pruned model with these arguments of `compile`."""
        options = {"target": self.target} | options
        dense, sparse = (compile(model, **options) for model in (self.source, self.model))
        if feeds is None and "example" in options and len(options["example"]) == len(dense.inputs):
            feeds = dict(zip(dense.inputs, options["example"], strict=True))
        return compare(dense, sparse, feeds, seconds)

    def plot(self, path: str | os.PathLike[str]) -> None:
        with protecting(*self._input_files):
            plot_layouts(self.layers, path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an ONNX file, or a module's `state_dict`."""
        content = io.BytesIO()
        if isinstance(self.model, onnx.ModelProto):
            content.write(self.model.SerializeToString())
        else:
            import torch

            torch.save(self.model.state_dict(), content)
        with protecting(*self._input_files), replace_file(path) as temporary:
            temporary.write_bytes(content.getbuffer())


def prune(
    source: Any,
    sparsity: float = 0.75,
    *,
    block: Block | None = None,
    target: str = "native",
    skip: Iterable[str] = (),
) -> Pruned:
    """A copy of an ONNX file, an `onnx.ModelProto` or a module, less each layer's weakest blocks.

    `block` is (outputs, inputs), by default what suits `target` and the layer. `skip` lists names
    of weights to leave alone, and may use `*`.
    """
    sparsity = checked_sparsity(sparsity)
    if "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module):
        from wavekiln.sparse.pruning.gradual import GradualPruner

        module = copy.deepcopy(source)
        pruner = GradualPruner(module, sparsity, 1, block=block, target=target, skip=skip)
        pruner.step()
        return Pruned(module, pruner.layers, source, target)
    if not isinstance(source, str | os.PathLike | onnx.ModelProto):
        kind = type(source).__name__
        raise InputError(f"expected a path, an ONNX model or a PyTorch module, not {kind}")
    with naming_the_file(source), protecting(source) as input_files:
        if is_sound_model(source):
            raise UnsupportedError("a .nam model cannot be pruned; prune its PyTorch module")
        model = self_contained_copy(source if isinstance(source, onnx.ModelProto) else Path(source))
        tensors, layers = onnx_weights(model), []
        for weight, fitted in blocks_to_prune(list(tensors), block, target, skip).items():
            tensor = tensors[weight]
            array = TensorReader(None).read(tensor)
            layers.append(strongest_blocks(weight, array, fitted, sparsity))
            kept = np.where(layers[-1].mask(), array, 0)
            tensor.CopyFrom(onnx.numpy_helper.from_array(kept, tensor.name))
    return Pruned(model, layers, source, target, tuple(input_files))
