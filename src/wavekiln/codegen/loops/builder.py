"""Collects statements, and nests those that are added within a loop or a branch."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from wavekiln.codegen.loops.form import (
    Block,
    Define,
    Expression,
    For,
    If,
    Local,
    Scope,
    Statement,
)


class Builder:
    def __init__(self) -> None:
        self._statements: list[Statement] = []

    @property
    def block(self) -> Block:
        return tuple(self._statements)

    def add(self, statement: Statement) -> None:
        self._statements.append(statement)

    def variable(self, stem: str, value: Expression, is_mutable: bool = True) -> Local:
        local = Local(stem, value.type, is_mutable)
        self.add(Define(local, value))
        return local

    def scope(self) -> AbstractContextManager[None]:
        return self._nested(Scope)

    def loop(
        self, counter: Local, first: Expression, test: Expression, step: Expression | int
    ) -> AbstractContextManager[None]:
        return self._nested(lambda body: For(counter, first, test, step, body))

    def branch(self, test: Expression) -> AbstractContextManager[None]:
        return self._nested(lambda body: If(test, body))

    def otherwise(self) -> AbstractContextManager[None]:
        """The other side of the branch that has just ended."""
        branch = self._statements.pop()
        assert isinstance(branch, If)
        return self._nested(lambda body: branch._replace(otherwise=body))

    @contextmanager
    def _nested(self, make: Callable[[Block], Statement]) -> Iterator[None]:
        outer, self._statements = self._statements, []
        yield
        outer.append(make(self.block))
        self._statements = outer
