"""Reductions and running totals."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from wavekiln.frontends.onnx.registry import constant_int, constant_ints, operator
from wavekiln.operators import reductions
from wavekiln.operators.arithmetic import log, sqrt
from wavekiln.operators.dims import normalize_axes
from wavekiln.operators.precision import widened
from wavekiln.operators.reductions import reduce
from wavekiln.operators.shapes import flip
from wavekiln.operators.traced import Traced, elementwise
from wavekiln.symbolic import product

Reduction: TypeAlias = Callable[[Traced, tuple[int, ...], bool], Traced]


def _mean(x: Traced, axes: tuple[int, ...], keep: bool) -> Traced:
    if x.dtype.kind == "f":
        return reductions.mean(widened(x), axes, keep)
    total = reduce("add", x.astype(np.dtype(f"{x.dtype.kind}8")), axes, keep)
    return elementwise("div", total, product(x.shape[axis] for axis in axes))


def _sum_of_squares(x: Traced, axes: tuple[int, ...], keep: bool) -> Traced:
    x = widened(x) if x.dtype.kind == "f" else x
    return reduce("add", x * x, axes, keep)


REDUCTIONS: dict[str, Reduction] = {
    "ReduceL1": lambda x, axes, keep: reduce("add", abs(x), axes, keep),
    "ReduceL2": lambda x, axes, keep: sqrt(_sum_of_squares(widened(x), axes, keep)),
    "ReduceLogSum": lambda x, axes, keep: log(reduce("add", widened(x), axes, keep)),
    "ReduceLogSumExp": lambda x, axes, keep: reductions.logsumexp(widened(x), axes, keep),
    "ReduceMax": partial(reduce, "max"),
    "ReduceMean": _mean,
    "ReduceMin": partial(reduce, "min"),
    "ReduceProd": partial(reduce, "mul"),
    "ReduceSum": partial(reduce, "add"),
    "ReduceSumSquare": _sum_of_squares,
}


def _register_reduction(name: str, reduction: Reduction) -> None:
    @operator(name)
    def by_attribute(x: Traced, *, axes: tuple[int, ...] = (), keepdims: int = 1) -> Traced:
        return reduction(x, normalize_axes(axes or None, x.ndim), bool(keepdims)).astype(x.dtype)

    @operator(name, since=13 if name == "ReduceSum" else 18)
    def by_input(
        x: Traced, axes: Traced | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Traced:
        """`axes` must be constant."""
        chosen = () if axes is None or axes.size == 0 else constant_ints(axes, "axes")
        if noop_with_empty_axes and not chosen:
            return reduction(x, (), False).astype(x.dtype)
        return by_attribute(x, axes=chosen, keepdims=keepdims)


for _name, _reduction in REDUCTIONS.items():
    _register_reduction(_name, _reduction)


@operator("ArgMax")
def arg_max(x: Traced, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Traced:
    return reductions.argmax(x, axis, bool(keepdims), bool(select_last_index))


@operator("ArgMin")
def arg_min(x: Traced, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Traced:
    return reductions.argmin(x, axis, bool(keepdims), bool(select_last_index))


def _register_running(name: str, running: Callable[[Traced, int, bool], Traced]) -> None:
    @operator(name)
    def compute(x: Traced, axis: Traced, *, exclusive: int = 0, reverse: int = 0) -> Traced:
        """`axis` must be constant."""
        along = constant_int(axis, "axis")
        totals = running(flip(x, along) if reverse else x, along, bool(exclusive))
        return flip(totals, along) if reverse else totals


_register_running("CumSum", reductions.cumsum)
_register_running("CumProd", reductions.cumprod)


@operator("LogCumSumExp")
def log_cum_sum_exp(x: Traced, *, axis: int = 0) -> Traced:
    return reductions.logcumsumexp(x, axis)
