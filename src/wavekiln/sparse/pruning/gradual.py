"""Pruning a PyTorch module a little at a time while it trains."""

import numbers
from collections.abc import Iterable

import torch

from wavekiln.errors import InputError
from wavekiln.sparse.pruning.masks import (
    Block,
    PrunedLayer,
    blocks_to_prune,
    checked_sparsity,
    strongest_blocks,
)
from wavekiln.sparse.pruning.torch_weights import torch_weights


class GradualPruner:
    """Changes `module` in place. Call `step` after each step of the optimiser.

    The share of zeros follows Zhu and Gupta's cubic from 0 to `sparsity` over `steps` steps, with
    blocks chosen anew after `every` steps. Later steps only keep the removed blocks at zero.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        sparsity: float,
        steps: int,
        *,
        every: int = 10,
        block: Block | None = None,
        target: str = "native",
        skip: Iterable[str] = (),
    ) -> None:
        for name, count in (("steps", steps), ("every", every)):
            if not isinstance(count, numbers.Integral) or count < 1:
                raise InputError(f"{name} must be a positive integer, not {count!r}")
        self.sparsity, self.steps, self.every = checked_sparsity(sparsity), steps, every
        self.steps_taken = 0
        self.layers: list[PrunedLayer] = []
        self._tensors = torch_weights(module)
        self._blocks = blocks_to_prune(list(self._tensors), block, target, skip)
        self._removed: list[torch.Tensor] = []

    def sparsity_at(self, step: int) -> float:
        return self.sparsity * (1 - (1 - min(step / self.steps, 1)) ** 3)

    def step(self) -> None:
        self.steps_taken = taken = self.steps_taken + 1
        self._apply()
        if taken == self.steps or (taken < self.steps and taken % self.every == 0):
            self._choose(self.sparsity_at(taken))
            self._apply()

    def _choose(self, sparsity: float) -> None:
        self.layers = [
            strongest_blocks(
                weight, self._tensors[weight].detach().cpu().double().numpy(), block, sparsity
            )
            for weight, block in self._blocks.items()
        ]
        self._removed = [
            torch.from_numpy(~layer.mask()).to(self._tensors[layer.weight].device)
            for layer in self.layers
        ]

    def _apply(self) -> None:
        with torch.no_grad():
            for layer, removed in zip(self.layers, self._removed, strict=True):
                self._tensors[layer.weight].masked_fill_(removed, 0)
