"""Traced complex numbers, as a pair of real tensors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from wavekiln.operators.arithmetic import hypot
from wavekiln.operators.shapes import stack
from wavekiln.operators.traced import Traced, constant, lift
from wavekiln.symbolic import Shape


@dataclass(frozen=True, eq=False)
class TracedComplex:
    real: Traced
    imag: Traced

    __array_ufunc__ = None  # so that `array * traced` comes here

    @staticmethod
    def of(operand: Any) -> TracedComplex:
        if isinstance(operand, TracedComplex):
            return operand
        if not isinstance(operand, Traced) and np.iscomplexobj(operand):
            return TracedComplex(constant(np.real(operand)), constant(np.imag(operand)))
        real = lift(operand)
        return TracedComplex(real, constant(0, real.dtype).broadcast_to(real.shape))

    @staticmethod
    def from_pairs(pairs: Traced) -> TracedComplex:
        return TracedComplex(pairs[..., 0], pairs[..., 1])

    def pairs(self) -> Traced:
        """With the two parts on a new last axis, as complex numbers lie in memory."""
        return stack([self.real, self.imag], -1)

    @property
    def shape(self) -> Shape:
        return self.real.shape

    @property
    def ndim(self) -> int:
        return self.real.ndim

    def conj(self) -> TracedComplex:
        return TracedComplex(self.real, -self.imag)

    def __getitem__(self, key: Any) -> TracedComplex:
        return TracedComplex(self.real[key], self.imag[key])

    def __abs__(self) -> Traced:
        return hypot(self.real, self.imag)

    def __add__(self, other: TracedComplex) -> TracedComplex:
        if not isinstance(other, TracedComplex):
            return NotImplemented
        return TracedComplex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: TracedComplex) -> TracedComplex:
        if not isinstance(other, TracedComplex):
            return NotImplemented
        return TracedComplex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Any) -> TracedComplex:
        if not isinstance(other, TracedComplex) and not np.iscomplexobj(other):
            return TracedComplex(self.real * other, self.imag * other)
        other = other if isinstance(other, TracedComplex | complex) else TracedComplex.of(other)
        return TracedComplex(
            self.real * other.real - self.imag * other.imag,
            self.real * other.imag + self.imag * other.real,
        )

    __rmul__ = __mul__
