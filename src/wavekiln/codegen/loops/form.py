"""Typed loops, loads, stores, arithmetic and locals.

An expression is a tree without effects, so equal trees are equal values until a local changes.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from wavekiln.ir import DType
from wavekiln.schedule.program.buffers import Buffer
from wavekiln.symbolic import Dim


class Type(NamedTuple):
    """A lane has 32 bits. It holds one widened element, or a quad of bytes. A scalar with
    several `per_lane` is a run of bytes for a scalar dot."""

    dtype: DType
    is_vector: bool = False
    per_lane: int = 1


# These are as wide as a pointer. No tensor has their dtypes, so they are told from all others.
INDEX, ADDRESS = Type(np.dtype("m8")), Type(np.dtype("M8"))
VOID = Type(np.dtype("V0"))
TRUTH = Type(np.dtype(bool))


class Op(enum.IntEnum):
    """Each comment gives the operands, and then what `detail` holds."""

    LITERAL = enum.auto()  # none; a `Literal`
    SIZE = enum.auto()  # none; a dim in the function's arguments
    LOCAL = enum.auto()  # none; a `Local`
    INFIX = enum.auto()  # two sizes, addresses or truths; C's operator
    SUM = enum.auto()  # indices; the stride of each, and a dim to add
    ELEMENT = enum.auto()  # an index; the buffer
    POINTER = enum.auto()  # an element or a local
    LOAD = enum.auto()  # an element, and the count of lanes unless all; the stride between lanes
    APPLY = enum.auto()  # values; an elementwise function, or "fma" with the addend first
    CONVERT = enum.auto()  # a value
    SPLAT = enum.auto()  # a number
    CALL = enum.auto()  # arguments; the name of a function of the vector layer


class Expression(NamedTuple):
    op: Op
    type: Type
    operands: tuple[Expression, ...] = ()
    detail: Any = None


@dataclass(frozen=True, eq=False)
class Local:
    """The printer numbers its `stem`, unless that is the whole name."""

    stem: str
    type: Type
    is_mutable: bool = True
    is_numbered: bool = True

    @property
    def value(self) -> Expression:
        return Expression(Op.LOCAL, self.type, (), self)


class Define(NamedTuple):
    local: Local
    value: Expression


class Declare(NamedTuple):
    """Memory on the stack, which only calls touch."""

    local: Local
    c_type: str


class Assign(NamedTuple):
    local: Local
    value: Expression


class Store(NamedTuple):
    place: Expression  # This load would read the value back.
    value: Expression


class Evaluate(NamedTuple):
    """A call that is made for its effect."""

    call: Expression


class For(NamedTuple):
    counter: Local
    first: Expression
    test: Expression
    step: Expression | int
    body: Block


class If(NamedTuple):
    test: Expression
    body: Block
    otherwise: Block = ()


class Scope(NamedTuple):
    """What is computed inside is not reused after it, since memory may have changed by then."""

    body: Block


Statement: TypeAlias = Define | Declare | Assign | Store | Evaluate | For | If | Scope
Block: TypeAlias = tuple[Statement, ...]

FAULT = Local("fault", TRUTH, is_numbered=False)  # An index from data was out of range.


def size(dim: Dim) -> Expression:
    return Expression(Op.SIZE, INDEX, (), dim)


def infix(left: Expression | Dim, operator: str, right: Expression | Dim) -> Expression:
    first, second = (x if isinstance(x, Expression) else size(x) for x in (left, right))
    kind = first.type if operator in "+-*/%" else TRUTH
    return Expression(Op.INFIX, kind, (first, second), operator)


def index_sum(terms: Sequence[tuple[Expression, Dim]], fixed: Dim) -> Expression:
    """Adds indices times their strides. Numbers are folded, so that equal addresses are equal."""
    moving = []
    for factor, stride in terms:
        if factor.op is Op.SIZE and isinstance(factor.detail, int):
            fixed += factor.detail * stride
        elif stride != 0:
            moving.append((factor, stride))
    if not moving:
        return size(fixed)
    factors, strides = zip(*moving, strict=True)
    return Expression(Op.SUM, INDEX, factors, (strides, fixed))


def element(buffer: Buffer, index: Expression) -> Expression:
    return Expression(Op.ELEMENT, Type(buffer.dtype), (index,), buffer)


def pointer(place: Expression) -> Expression:
    return Expression(Op.POINTER, ADDRESS, (place,))


def apply(function: str, kind: Type, *operands: Expression) -> Expression:
    return Expression(Op.APPLY, kind, operands, function)


def convert(value: Expression, kind: Type) -> Expression:
    return Expression(Op.CONVERT, kind, (value,))


def call(name: str, kind: Type, *arguments: Expression) -> Expression:
    return Expression(Op.CALL, kind, arguments, name)


def statements(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        if isinstance(statement, For | If | Scope):
            yield from statements(statement.body)
        if isinstance(statement, If):
            yield from statements(statement.otherwise)


def expressions_of(statement: Statement) -> list[Expression]:
    """Lists a statement's expressions, without those of its nested blocks."""
    return [item for item in statement if isinstance(item, Expression)]


Rule: TypeAlias = Callable[[Expression], Expression]


def rewritten_value(value: Expression, rule: Rule) -> Expression:
    """Applies `rule` from the leaves up."""
    op, kind, operands, detail = value
    if not operands:
        return rule(value)
    return rule(Expression(op, kind, tuple([rewritten_value(x, rule) for x in operands]), detail))


def rewritten(block: Block, rule: Rule) -> Block:
    def changed(item: Any) -> Any:
        if isinstance(item, Expression):
            return rewritten_value(item, rule)
        return rewritten(item, rule) if isinstance(item, tuple) else item

    def visit(statement: Statement) -> Statement:
        if not isinstance(statement, Store):
            return type(statement)(*map(changed, statement))
        # Its place is no load, so the rule sees only what is inside that.
        inside = tuple(map(changed, statement.place.operands))
        return Store(statement.place._replace(operands=inside), changed(statement.value))

    return tuple(map(visit, block))
