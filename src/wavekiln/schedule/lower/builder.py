"""Collects steps while values turn into formulas."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from wavekiln.errors import ModelError
from wavekiln.ir import DType
from wavekiln.ir.interface import TIME
from wavekiln.schedule.program.buffers import Buffer, Reshaper, Ties
from wavekiln.schedule.program.formulas import Access, Formula, Literal, map_space
from wavekiln.schedule.program.steps import Check, Kernel, Step
from wavekiln.symbolic import Dim, Shape, bounds, product, symbols_in
from wavekiln.tensor import Pattern


@dataclass(frozen=True)
class Lazy:
    """A tensor that is not computed yet, and the source nodes that computing it would cover."""

    formula: Formula
    shape: Shape
    origins: tuple[str, ...] = ()

    @staticmethod
    def of(access: Access) -> "Lazy":
        return Lazy(access, access.pattern.dims)

    @property
    def dtype(self) -> DType:
        return self.formula.dtype

    @property
    def is_leaf(self) -> bool:
        return isinstance(self.formula, Access | Literal) and not self.formula.children

    def viewed(self, view: Callable[[Pattern], Pattern]) -> "Lazy":
        shape = view(Pattern(self.shape, [0] * len(self.shape))).dims
        formula = map_space(self.formula, len(self.shape), len(shape), lambda x: view(x.pattern))
        return Lazy(formula, shape, self.origins)

    def reshaped(self, shape: Shape, ties: Ties) -> "Lazy | None":
        reshaper, failures = Reshaper(), []

        def view(access: Access) -> Pattern:
            pattern = reshaper.reshape(access.buffer, access.pattern, shape)
            failures.append(pattern is None)
            return pattern or access.pattern

        formula = map_space(self.formula, len(self.shape), len(shape), view)
        if any(failures):
            return None
        reshaper.commit(ties)
        return Lazy(formula, shape, self.origins)


class StepBuilder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.origin = ""
        self.ties: Ties = {}
        self._checked: set[Dim] = set()

    @contextmanager
    def block(self) -> Iterator[list[Step]]:
        """Steps added inside go to the list that this yields."""
        outer = self.steps, self._checked, self.origin
        self.steps, self._checked = [], set(self._checked)
        yield self.steps
        self.steps, self._checked, self.origin = outer

    def check(self, margin: Dim, problem: str) -> None:
        low, high = bounds(margin)
        problem = f"{self.origin}: {problem}" if self.origin else problem
        if high < 0:
            raise ModelError(problem)
        # Bounds take a stream's signal to be long, but it may end early.
        if (low < 0 or TIME in symbols_in(margin)) and margin not in self._checked:
            self._checked.add(margin)
            self.steps.append(Check(margin, problem))

    def store(self, tensor: Lazy, destination: Access) -> None:
        if product(tensor.shape) != 0:
            origins = tensor.origins or (self.origin,) * bool(self.origin)
            self.steps.append(Kernel(destination, tensor.formula, origins))

    def copied(self, tensor: Lazy, buffer: Buffer | None = None) -> Access:
        """The tensor in a buffer of its own."""
        destination = Access.whole(buffer or Buffer(tensor.dtype, tensor.shape))
        self.store(tensor, destination)
        return destination

    def computed(self, tensor: Lazy) -> Lazy:
        """The tensor in a form that is free to read many times."""
        return replace(tensor, origins=()) if tensor.is_leaf else Lazy.of(self.copied(tensor))

    def in_memory(self, tensor: Lazy) -> Access:
        formula = tensor.formula
        if isinstance(formula, Access) and formula.buffer and tensor.is_leaf:
            return formula
        return self.copied(tensor)
