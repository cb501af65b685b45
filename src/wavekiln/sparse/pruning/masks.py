"""Which blocks of one layer's weights to keep."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

import numpy as np

from wavekiln.codegen.targets import find_target
from wavekiln.errors import InputError, ModelError
from wavekiln.ir import Array

Block: TypeAlias = tuple[int, int]  # outputs by inputs, over all taps

# Smaller layers cost little time, and much accuracy when pruned.
LEAST_WEIGHTS, LEAST_INPUTS, LEAST_HEIGHT = 1024, 8, 8


@dataclass(frozen=True)
class Weight:
    """A stored tensor, read as [groups, outputs, inputs, taps]. A gate is a group of its own."""

    name: str
    shape: tuple[int, ...]
    groups: int
    outputs: int
    inputs: int
    is_transposed: bool  # inputs are stored before outputs

    @staticmethod
    def of_convolution(name: str, shape: Sequence[int], groups: int, transposed: bool) -> "Weight":
        outputs, inputs = (shape[0] // groups, shape[1])[:: -1 if transposed else 1]
        return Weight(name, tuple(shape), groups, outputs, inputs, transposed)

    @staticmethod
    def of_matrices(name: str, shape: Sequence[int], transposed: bool, gates: int = 1) -> "Weight":
        outputs, inputs = shape[-2:][:: -1 if transposed else 1]
        groups = math.prod(shape[:-2]) * gates
        return Weight(name, tuple(shape), groups, outputs // gates, inputs, transposed)

    def view(self, array: Array) -> Array:
        if self.is_transposed:
            return array.reshape(self.groups, self.inputs, self.outputs, -1).swapaxes(1, 2)
        return array.reshape(self.groups, self.outputs, self.inputs, -1)


@dataclass(frozen=True, eq=False)
class PrunedLayer:
    weight: Weight
    block: Block
    kept: Array  # [groups, rows of blocks, columns of blocks]

    @property
    def name(self) -> str:
        return self.weight.name

    @property
    def sparsity(self) -> float:
        """The share of the weights that lie in removed blocks."""
        return 1 - float(self.channel_mask().mean())

    def channel_mask(self) -> Array:
        """Returns the mask as [groups, outputs, inputs]."""
        whole = self.kept.repeat(self.block[0], 1).repeat(self.block[1], 2)
        return whole[:, : self.weight.outputs, : self.weight.inputs]

    def mask(self) -> Array:
        """In the stored shape: true for the weights that stay."""
        mask = np.empty(self.weight.shape, bool)
        self.weight.view(mask)[...] = self.channel_mask()[..., None]
        return mask


def best_block(target: str = "native") -> Block:
    """Two vectors of outputs hide the lookup of an input. More inputs would only cost accuracy."""
    return max(2 * find_target(target).lanes, LEAST_HEIGHT), 1


def blocks_to_prune(
    weights: Sequence[Weight], block: Any, target: str, skip: Iterable[str]
) -> dict[Weight, Block]:
    """The layers that are worth pruning, each with `block`, or else the best that fits it."""
    patterns = [skip] if isinstance(skip, str) else list(skip)
    for pattern in patterns:
        if not any(_matches(weight, pattern) for weight in weights):
            raise InputError(f"skip names {pattern!r}, but no layer's weights have such a name")
    height, width = _chosen_block(block, target)
    least_height = LEAST_HEIGHT if block is None else height
    chosen = {}
    for weight in weights:
        is_large = math.prod(weight.shape) >= LEAST_WEIGHTS and weight.inputs >= LEAST_INPUTS
        is_skipped = any(_matches(weight, pattern) for pattern in patterns)
        if is_large and weight.outputs >= least_height and not is_skipped:
            power_of_two = 1 << weight.outputs.bit_length() - 1
            chosen[weight] = (height if height <= weight.outputs else power_of_two, width)
    if not chosen:
        raise InputError(
            "there is nothing to prune: that takes a convolution, matrix or recurrent layer with "
            f"{LEAST_WEIGHTS:,} float weights, {LEAST_INPUTS} inputs and {least_height} outputs"
        )
    return chosen


def checked_sparsity(sparsity: Any) -> float:
    if not isinstance(sparsity, numbers.Real) or not 0 <= float(sparsity) < 1:
        raise InputError(f"sparsity must be at least 0 and less than 1, not {sparsity!r}")
    return float(sparsity)


def strongest_blocks(weight: Weight, array: Array, block: Block, sparsity: float) -> PrunedLayer:
    """Drops blocks by rising mean square until `sparsity` is reached. One block always stays."""
    if not np.isfinite(array).all():
        raise ModelError(f"{weight.name!r} holds NaN or infinity, so it cannot be pruned")

    def per_block(values: Array) -> Array:
        for axis, side in enumerate(block, 1):
            values = np.add.reduceat(values, np.arange(0, values.shape[axis], side), axis)
        return values

    squares = np.square(weight.view(array), dtype=np.float64).sum(3)
    sizes = per_block(np.ones(squares.shape, np.int64))
    order = np.argsort(per_block(squares) / sizes, axis=None, kind="stable")
    dropped_before = np.cumsum(sizes.flat[order]) - sizes.flat[order]
    kept = np.empty(sizes.shape, bool)
    kept.flat[order] = dropped_before >= math.ceil(round(sparsity * squares.size, 6))
    kept.flat[order[-1]] = True
    return PrunedLayer(weight, block, kept)


def _matches(weight: Weight, pattern: str) -> bool:
    return weight.name == pattern or fnmatchcase(weight.name, pattern)


def _chosen_block(block: Any, target: str) -> Block:
    if block is None:
        return best_block(target)
    sides = list(block) if isinstance(block, Iterable) else []
    if len(sides) != 2 or not all(isinstance(x, numbers.Integral) and int(x) > 0 for x in sides):
        raise InputError(f"block must be two positive integers, (outputs, inputs), not {block!r}")
    return int(sides[0]), int(sides[1])
