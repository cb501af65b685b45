"""What the user asks of a model's inputs and outputs, and the shapes that follow from it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from wavekiln.errors import InputError
from wavekiln.ir import Array, DType
from wavekiln.ir.interface import TIME
from wavekiln.symbolic import Dim, Shape, Symbol

DimRequest: TypeAlias = int | range | None
DeclaredDim: TypeAlias = int | str | None  # a size, a name that inputs share, or nothing

LONG_EXAMPLE = 1024  # A shorter example says little of the lengths to come.


@dataclass(frozen=True)
class Request:
    shapes: Mapping[str, Sequence[DimRequest]] = field(default_factory=dict)
    values: Mapping[str, Array] = field(default_factory=dict)
    inputs: Sequence[str] | None = None
    outputs: Sequence[str] | None = None
    stream: Mapping[str, int] = field(default_factory=dict)
    state: Mapping[str, str] = field(default_factory=dict)
    signature: str | None = None  # of a TFLite file
    growing: Mapping[str, int] = field(default_factory=dict)  # the axis of each cache that grows
    max_frames: int | None = None  # of a stream, or of a cache that grows

    @property
    def is_called_repeatedly(self) -> bool:
        """Whether each push is one call of the model, so that what it keeps is carried on."""
        return not self.stream

    @property
    def gives_every_shape(self) -> bool:
        """Whether the inputs' shapes come from the arguments of a traced call."""
        return False

    def input_shapes(
        self,
        declared: Mapping[str, Sequence[DeclaredDim] | None],
        examples: Mapping[str, Sequence[int]] | None = None,
    ) -> dict[str, Shape]:
        """The shape of each input that `values` leaves, from the model's own declarations.

        A stream and its state need fixed sizes, so there an open dim becomes 1, unless it is time
        or is `growing`. An open dim that is long in `examples` is tuned for that length.
        """
        self._check_names(declared)
        requested = {name: self._requested(name, dims) for name, dims in declared.items()}
        named: dict[str, Dim] = {}
        for dims in requested.values():
            for own, wanted in dims:
                if isinstance(own, str) and wanted is not None:
                    named.setdefault(own, _resolved(wanted, own))
        shapes = {}
        for name, dims in requested.items():
            is_fixed = bool(self.stream) or name in self.state.values()
            shape: list[Dim] = []
            for axis, (own, wanted) in enumerate(dims):
                label = own if isinstance(own, str) else f"{name}.{axis}"
                if wanted is None and self.growing.get(name) == axis:
                    longest = self.max_frames or math.inf
                    shape.append(Symbol(label, 0, longest, serial=-1, is_cached=True).dim)
                elif wanted is None and label in named:
                    shape.append(named[label])
                elif wanted is None:
                    # An open first axis is usually a batch of one, unless it alone can be long.
                    is_batch = (
                        axis == 0 and (len(dims) > 2 or dims[-1][1] is None) and len(dims) > 1
                    )
                    size = examples[name][axis] if examples else 0
                    usual = size if size >= LONG_EXAMPLE else 1 if is_batch else None
                    symbol = Symbol(label, low=1, usual=usual)
                    shape.append(1 if is_fixed else named.setdefault(label, symbol.dim))
                else:
                    shape.append(_resolved(wanted, label))
            shapes[name] = tuple(shape)
        return {name: shape for name, shape in shapes.items() if name not in self.values}

    def value_as(self, name: str, dtype: DType) -> Array:
        """The value given for an input, in that input's type."""
        value = self.values[name]
        if value.dtype.kind in "biuf":
            with np.errstate(all="ignore"):
                result = value.astype(dtype)
            if dtype.kind == "f" or np.array_equal(result, value):
                return result
        raise InputError(f"the value for {name!r} does not fit its type, {dtype}")

    def _check_names(self, inputs: Collection[str]) -> None:
        mentions: dict[str, Collection[str]] = {
            "shapes": self.shapes.keys(),
            "values": self.values.keys(),
            "stream": self.stream.keys(),
            "state": self.state.values(),
        }
        for argument, names in mentions.items():
            for name in names:
                if name not in inputs:
                    known = ", ".join(map(repr, inputs))
                    raise InputError(f"{argument} names {name!r}, but the inputs are {known}")

    def _requested(
        self, name: str, declared: Sequence[DeclaredDim] | None
    ) -> list[tuple[DeclaredDim, Dim | range | None]]:
        """For each axis, what the model declares and what it is to be; None leaves it open."""
        given = self.values[name].shape if name in self.values else self.shapes.get(name)
        if given is None and declared is None:
            raise InputError(f"the model does not give the shape of {name!r}; pass it in shapes")
        wanted: list[Dim | range | None] = [None] * len(declared or ())
        if given is not None:
            wanted = list(given)
        declared = [None] * len(wanted) if declared is None else declared
        pairs = list(zip(declared, wanted, strict=False))
        if len(declared) != len(wanted) or any(
            isinstance(own, int) and isinstance(dim, int) and own != dim for own, dim in pairs
        ):
            raise InputError(f"{name!r} has the shape {tuple(declared)}, not {tuple(wanted)}")
        if given is None:
            pairs = [(own, own if isinstance(own, int) else None) for own in declared]
        if name in self.stream:
            axis = self.stream[name]
            if not -len(pairs) <= axis < len(pairs):
                raise InputError(f"{name!r} has {len(pairs)} axes, so {axis} cannot be its time")
            pairs[axis] = (pairs[axis][0], TIME.dim)
        return pairs


def _resolved(dim: Dim | range, label: str) -> Dim:
    if not isinstance(dim, range):
        return dim
    low, high = min(dim[0], dim[-1]), max(dim[0], dim[-1])
    return low if low == high else Symbol(label, low, high, serial=-2 - high).dim
