"""Checks the types of loops, and that each local is defined before it is used."""

from wavekiln.codegen.loops.form import (
    FAULT,
    TRUTH,
    Assign,
    Block,
    Declare,
    Define,
    Expression,
    For,
    If,
    Local,
    Op,
    Scope,
    Statement,
    Store,
    expressions_of,
)


def verify_loops(block: Block, stage: str) -> None:
    try:
        _check_block(block, {FAULT})
    except _FormError as problem:
        raise AssertionError(f"after the stage {stage}, {problem}") from None


class _FormError(Exception):
    pass


def _check_block(block: Block, defined: set[Local]) -> None:
    for statement in block:
        visible = defined | {statement.counter} if isinstance(statement, For) else defined
        for value in expressions_of(statement):
            _check(value, visible)
        _check_types(statement, defined)
        if isinstance(statement, Define | Declare):
            defined.add(statement.local)
        elif isinstance(statement, Scope):
            _check_block(statement.body, defined)
        elif isinstance(statement, For | If):
            _check_block(statement.body, set(visible))
            _check_block(statement.otherwise if isinstance(statement, If) else (), set(visible))


def _check_types(statement: Statement, defined: set[Local]) -> None:
    match statement:
        case Define(local, value) | Assign(local, value) if local.type != value.type:
            raise _FormError(f"{local.stem} is a {local.type}, but gets a {value.type}")
        case Assign(local) if local not in defined or not local.is_mutable:
            raise _FormError(f"{local.stem} cannot be assigned to")
        case Store(place, value) if place.type.is_vector != value.type.is_vector:
            raise _FormError(f"a {value.type} is stored as a {place.type}")
        case For(test=test) | If(test=test) if test.type != TRUTH:
            raise _FormError(f"a {test.type} is tested")


def _check(value: Expression, defined: set[Local]) -> None:
    op, kind, operands, detail = value
    if op is Op.LOCAL and detail not in defined:
        raise _FormError(f"{detail.stem} is used outside its scope")
    for operand in operands:
        is_lanewise = op is Op.APPLY or op is Op.CONVERT
        is_fitting = operand.type.is_vector == (is_lanewise and kind.is_vector)
        if not is_fitting and op not in (Op.CALL, Op.POINTER):
            raise _FormError(f"{op.name} {detail} of a {operand.type} cannot give a {kind}")
        _check(operand, defined)
