"""Recognises a tensor that is made from bytes by dequantising them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wavekiln.ir import DType, Value
from wavekiln.primitives import Cast, Elementwise, Pad, View
from wavekiln.primitives.known import known_value
from wavekiln.schedule.program.formulas import BYTES, FLOAT32


@dataclass(frozen=True)
class Quantised:
    """`(codes - zero) * scale`, then views and padding with zeros."""

    codes: Value
    zero: Value | None
    scale: Value | None
    steps: tuple[View | Pad, ...]

    @staticmethod
    def of(value: Value) -> Quantised | None:
        steps: list[View | Pad] = []
        while isinstance(step := value.primitive, View | Pad):
            if isinstance(step, Pad) and step.value != 0:
                return None
            steps.insert(0, step)
            (value,) = value.node.inputs
        shape, zero, scale = value.shape, None, None
        if value.primitive == Elementwise("mul") and value.dtype == FLOAT32:
            value, scale = value.node.inputs
        if value.primitive == Elementwise("sub"):
            value, zero = value.node.inputs
        if not isinstance(value.primitive, Cast) or value.shape != shape:
            return None
        (codes,) = value.node.inputs
        return Quantised(codes, zero, scale, tuple(steps)) if codes.dtype in BYTES else None

    @property
    def is_zero_a_code(self) -> bool:
        return not self.zero or _is_code(self.zero, self.codes.dtype)

    @property
    def parameters(self) -> list[Value]:
        return [value for value in (self.zero, self.scale) if value]


def _is_code(value: Value, dtype: DType) -> bool:
    if not value.node.depends and (array := known_value(value)) is not None:
        return bool(np.isin(array, np.arange(256).astype(dtype)).all())
    while isinstance(value.primitive, View):
        (value,) = value.node.inputs
    return isinstance(value.primitive, Cast) and value.node.inputs[0].dtype == dtype
