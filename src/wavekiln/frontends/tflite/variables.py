"""What a model keeps from one invocation to the next, as the state of a graph."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.tflite.tensors import stored
from wavekiln.ir import Array, Input, Value
from wavekiln.operators.arithmetic import where
from wavekiln.operators.traced import Traced, constant
from wavekiln.primitives.known import known_value


class Variables:
    """A variable becomes state if it is read before it is assigned, unless it is `fixed`."""

    def __init__(self, fixed: frozenset[Hashable] | None) -> None:
        """With None for `fixed`, every variable starts each call from its first value."""
        self.fixed = fixed
        self.first: dict[Hashable, Array] = {}
        self.current: dict[Hashable, Traced] = {}
        self.assigned: set[Hashable] = set()
        self._kept: dict[Hashable, Traced] = {}
        self._has_started: Traced | None = None
        self._is_initializing = False
        self._is_guarded = False

    @contextmanager
    def initializing(self) -> Iterator[None]:
        """Assignments inside give the variables their first values."""
        if self.current or self._is_guarded:
            raise UnsupportedError("variables must be initialised before any is used")
        self._is_initializing = True
        try:
            yield
        finally:
            self._is_initializing = False

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """For code that runs or not, as data decide."""
        was_guarded, self._is_guarded = self._is_guarded, True
        try:
            yield
        finally:
            self._is_guarded = was_guarded

    def read(self, key: Hashable) -> Traced:
        if key in self.current:
            return self.current[key]
        if key not in self.first:
            raise ModelError("it reads a variable that nothing has initialised")
        first = self.first[key]
        if self._is_initializing or self.fixed is None or key in self.fixed:
            return stored(first)
        kept = self._kept[key] = Traced(Input(first.dtype, first.shape)())
        if first.dtype.kind == "f" and first.any():
            if self._has_started is None:
                self._has_started = Traced(Input(np.dtype(bool), ())())
            kept = where(self._has_started, kept, stored(first))
        self.current[key] = _toggled(kept, first)
        return self.current[key]

    def assign(self, key: Hashable, value: Traced) -> None:
        if self._is_guarded:
            raise UnsupportedError("a variable cannot change inside a loop or branch on data")
        if not self._is_initializing:
            self.current[key] = value
            self.assigned.add(key)
        elif (known := known_value(value.value)) is None or known.dtype == object:
            raise UnsupportedError("a variable's first value must be known at compile time")
        else:
            self.first[key] = known

    @property
    def unchanged(self) -> frozenset[Hashable]:
        """The state that is only read, and so would better be constant."""
        return frozenset(self._kept.keys() - self.assigned)

    def state(self) -> tuple[list[Value], list[Value]]:
        """The graph's inputs for its state, and what the next call gets for them."""
        old, new = list(self._kept.values()), []
        for key, kept in self._kept.items():
            value = self.current[key]
            if value.value.type != kept.value.type:
                raise UnsupportedError(
                    f"a variable turns from {kept.value.type} into {value.value.type}, "
                    "but state needs one type and a fixed shape"
                )
            new.append(_toggled(value, self.first[key]))
        if self._has_started is not None:
            old.append(self._has_started)
            new.append(constant(True))
        return [x.value for x in old], [x.value for x in new]


def _toggled(x: Traced, first: Array) -> Traced:
    """State starts at zero, so integers are kept as the bits that differ from their first value."""
    if first.dtype.kind == "f" or not first.any():
        return x
    return x ^ constant(first.flat[0] if (first == first.flat[0]).all() else first)
