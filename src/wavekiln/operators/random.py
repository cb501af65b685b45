"""Random numbers as a hash of a seed and each element's position.

A run is repeatable, and an element does not depend on the tensor's size: a stream draws the same
numbers as an offline run. A model that is called frame by frame also hashes the count of its calls.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.operators.arithmetic import cos, log, sqrt, where
from wavekiln.operators.precision import widened
from wavekiln.operators.reductions import argmax
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced, apply, constant, supported_dtype
from wavekiln.primitives.counting import CallCount
from wavekiln.symbolic import Dim

# The increment and the multipliers of SplitMix64 (Steele, Lea and Flood; Stafford's variant 13).
INCREMENT = 0x9E3779B97F4A7C15
MULTIPLIERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)

Seed: TypeAlias = int | Traced  # a traced one comes from `seed_at`


def derive_seed(*parts: float | None) -> int:
    """A seed that is unrelated to the one for any other parts."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8])


def seed_at(seed: Seed, position: Traced) -> Traced:
    """An unrelated seed for each position."""
    return _mixed(_state(seed) + (position.astype(np.uint64) + 1) * INCREMENT)


def _mixed(state: Traced) -> Traced:
    """Scrambles the bits of each state. Zero stays zero."""
    state = (state ^ (state >> 30)) * MULTIPLIERS[0]
    state = (state ^ (state >> 27)) * MULTIPLIERS[1]
    return state ^ (state >> 31)


def _state(seed: Seed) -> Traced:
    return seed if isinstance(seed, Traced) else constant(derive_seed(seed), np.uint64)


def random_bits(shape: Sequence[Dim], seed: Seed) -> Traced:
    """Draws uniformly distributed uint64 values."""
    state = _state(seed) + _mixed(apply(CallCount()) * INCREMENT)
    for length in shape:
        state = seed_at(state[..., None], iota(length))
    return state


def uniform(shape: Sequence[Dim], seed: Seed, dtype: DTypeLike = np.float32) -> Traced:
    """Draws uniformly from [0, 1)."""
    _check_real(dtype)
    digits = np.finfo(supported_dtype(dtype)).nmant + 1
    return (random_bits(shape, seed) >> (64 - digits)).astype(dtype) * 2.0**-digits


def uniform_at(seed: Seed, position: Traced) -> Traced:
    """A float32 in [0, 1) for each position."""
    return (seed_at(seed, position) >> 40).astype(np.float32) * 2.0**-24


def normal(shape: Sequence[Dim], seed: Seed, dtype: DTypeLike = np.float32) -> Traced:
    """With a mean of 0 and a variance of 1, by the Box-Muller transform."""
    _check_real(dtype)
    bits, wide = random_bits(shape, seed), np.result_type(dtype, np.float32)
    radius = sqrt(-2 * log(((bits >> 32).astype(wide) + 1) * 2.0**-32))
    angle = (bits & (2**32 - 1)).astype(wide) * (2 * math.pi * 2.0**-32)
    return (radius * cos(angle)).astype(dtype)


def bernoulli(probability: Traced, seed: Seed) -> Traced:
    probability = widened(probability)
    return uniform(probability.shape, seed, probability.dtype) < probability


def categorical(logits: Traced, samples: int, seed: Seed) -> Traced:
    """[batch, samples] classes for [batch, classes] log-probabilities, by Gumbel's maximum."""
    if logits.ndim != 2:
        raise ModelError(f"log-probabilities must be a matrix, not of the shape {logits.shape}")
    batch, classes = logits.shape
    noise = uniform((batch, samples, classes), seed, np.float64)
    return argmax(logits[:, None] - log(-log(noise)), -1)


def dropout(x: Traced, ratio: Traced, seed: Seed) -> tuple[Traced, Traced]:
    """The result, scaled to keep its mean, and which elements were kept."""
    ratio = widened(ratio)
    is_kept = uniform(x.shape, seed) >= ratio
    return where(is_kept, x / (1 - ratio).astype(x.dtype), 0), is_kept


def _check_real(dtype: DTypeLike) -> None:
    if np.dtype(dtype).kind != "f":
        raise UnsupportedError(f"random numbers cannot have the type {np.dtype(dtype)}")
