"""Gives `Traced` the methods that are composite operators."""

from wavekiln.operators import indexing, products
from wavekiln.operators.public import arranging, pointwise, reductions
from wavekiln.operators.traced import METHODS


def add_methods() -> None:
    METHODS.update(
        sum=reductions.sum,
        prod=reductions.prod,
        mean=reductions.mean,
        var=reductions.var,
        std=reductions.std,
        cumsum=reductions.cumsum,
        max=reductions.max,
        min=reductions.min,
        argmax=reductions.argmax,
        argmin=reductions.argmin,
        any=reductions.any,
        all=reductions.all,
        ravel=arranging.ravel,
        squeeze=arranging.squeeze,
        swapaxes=arranging.swapaxes,
        clip=pointwise.clip,
        take=indexing.take,
        index_with_arrays=indexing.index_with_arrays,
        matmul=products.matmul,
    )
