"""Random numbers. They have PyTorch's distributions, but not its sequence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.registry import Site, operator
from wavekiln.operators import random
from wavekiln.operators.arithmetic import floor, log, log1p
from wavekiln.operators.sorting import argsort
from wavekiln.operators.traced import Operand, Traced, lift
from wavekiln.symbolic import Dim


def _shape(like: Traced | Sequence[Dim]) -> Sequence[Dim]:
    return like.shape if isinstance(like, Traced) else like


@operator("rand", "rand_like", "uniform")
def uniform(like: Any, low: float = 0, high: float = 1, *, site: Site) -> Traced:
    return random.uniform(_shape(like), site.seed(), site.dtype) * (high - low) + low


@operator("randn", "randn_like", "normal_functional")
def normal(like: Any, mean: Operand = 0, deviation: Operand = 1, *, site: Site) -> Traced:
    return random.normal(_shape(like), site.seed(), site.dtype) * deviation + mean


@operator("normal")
def normal_around(mean: Operand, deviation: Operand, shape: Any = None, *, site: Site) -> Traced:
    like = lift(mean) + lift(deviation) if shape is None else shape
    return normal(like, mean, deviation, site=site)


@operator("exponential")
def exponential(like: Traced, rate: float, *, site: Site) -> Traced:
    return -log1p(-uniform(like, site=site)) / rate


@operator("randint")
def randint(*arguments: Any, site: Site) -> Traced:
    low, high = (0, *arguments[:-1])[-2:]
    return (
        floor(random.uniform(_shape(arguments[-1]), site.seed(), np.float64) * (high - low)) + low
    )


@operator("randint_like")
def randint_like(like: Traced, *limits: Dim, site: Site) -> Traced:
    return randint(*limits, like, site=site)


@operator("randperm")
def randperm(count: Dim, *, site: Site) -> Traced:
    return argsort(random.uniform((count,), site.seed(), np.float64))


@operator("bernoulli")
def bernoulli(x: Traced, probability: "Operand | None" = None, *, site: Site) -> Traced:
    chance = x if probability is None else lift(probability).broadcast_to(x.shape)
    return random.bernoulli(chance, site.seed())


@operator("multinomial")
def multinomial(weights: Traced, count: int, replaces: bool, *, site: Site) -> Traced:
    """With replacement, or for one sample."""
    if count > 1 and not replaces:
        raise UnsupportedError("several samples need replacement=True")
    logits = log(weights.reshape((-1, weights.shape[-1])))
    return random.categorical(logits, count, site.seed()).reshape((*weights.shape[:-1], count))


@operator("dropout")
def dropout(x: Traced, share: float, is_training: bool, *, site: Site) -> Traced:
    return random.dropout(x, lift(share, np.float32), site.seed())[0] if is_training else x
