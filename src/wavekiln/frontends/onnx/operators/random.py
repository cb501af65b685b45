"""Random operators. Each node has a sequence of numbers of its own."""

from collections.abc import Sequence

import numpy as np

from wavekiln.frontends.onnx.registry import Site, element_type, known_array, operator
from wavekiln.frontends.onnx.seeds import node_seed
from wavekiln.ir import DType
from wavekiln.operators import random
from wavekiln.operators.arithmetic import where
from wavekiln.operators.shapes import full
from wavekiln.operators.traced import Traced, constant
from wavekiln.symbolic import Dim


@operator("RandomUniform")
def random_uniform(
    *,
    shape: Sequence[Dim],
    dtype: int = 1,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
    site: Site,
) -> Traced:
    return random.uniform(shape, node_seed(seed, site), element_type(dtype)) * (high - low) + low


@operator("RandomUniformLike")
def random_uniform_like(
    x: Traced,
    *,
    dtype: int | None = None,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
    site: Site,
) -> Traced:
    return random.uniform(x.shape, node_seed(seed, site), _type(dtype, x)) * (high - low) + low


@operator("RandomNormal")
def random_normal(
    *,
    shape: Sequence[Dim],
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    site: Site,
) -> Traced:
    return random.normal(shape, node_seed(seed, site), element_type(dtype)) * scale + mean


@operator("RandomNormalLike")
def random_normal_like(
    x: Traced,
    *,
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    site: Site,
) -> Traced:
    return random.normal(x.shape, node_seed(seed, site), _type(dtype, x)) * scale + mean


@operator("Bernoulli", since=15)
def bernoulli(
    x: Traced, *, dtype: int | None = None, seed: float | None = None, site: Site
) -> Traced:
    return random.bernoulli(x, node_seed(seed, site)).astype(_type(dtype, x))


@operator("Multinomial", since=7)
def multinomial(
    x: Traced, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None, site: Site
) -> Traced:
    return random.categorical(x, sample_size, node_seed(seed, site)).astype(element_type(dtype))


@operator("Dropout", since=7)
def inference_dropout(x: Traced, *, ratio: float = 0.5, site: Site) -> tuple[Traced, Traced]:
    return x, full(x.shape, 1, x.dtype if site.opset < 10 else np.bool_)


@operator("Dropout", since=12)
def dropout(
    x: Traced,
    ratio: Traced | None = None,
    training_mode: Traced | None = None,
    *,
    seed: int | None = None,
    site: Site,
) -> tuple[Traced, Traced]:
    if training_mode is None or ((mode := known_array(training_mode)) is not None and not mode):
        return inference_dropout(x, site=site)
    ratio = constant(0.5, np.float32) if ratio is None else ratio
    return random.dropout(x, where(training_mode, ratio, 0).reshape(()), node_seed(seed, site))


def _type(code: int | None, like: Traced) -> DType:
    return like.dtype if code is None else element_type(code)
