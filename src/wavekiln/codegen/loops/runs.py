"""Loads neighbouring floats with one instruction, ahead of the arithmetic that uses them."""

from collections.abc import Hashable

from wavekiln.codegen.loops.form import (
    VOID,
    Assign,
    Block,
    Declare,
    Define,
    Evaluate,
    For,
    If,
    Op,
    Scope,
    Statement,
    Type,
    call,
    pointer,
)
from wavekiln.schedule.program.formulas import FLOAT32
from wavekiln.schedule.tile.load_runs import find_runs
from wavekiln.symbolic import substitute, symbols_in


def run_function(first_register: int, count: int) -> str:
    return f"f32_load_s{first_register}_s{first_register + count - 1}"


def load_in_runs(block: Block, registers: int) -> Block:
    """Each scope without stores starts with so many of its loads. No index may come from data."""

    def visit(statement: Statement) -> Statement:
        if isinstance(statement, If):
            statement = statement._replace(otherwise=load_in_runs(statement.otherwise, registers))
        if not isinstance(statement, For | If | Scope):
            return statement
        is_pure = all(isinstance(x, Define | Assign) for x in statement.body)
        change = _loads_first if is_pure and isinstance(statement, Scope) else load_in_runs
        return statement._replace(body=change(statement.body, registers))

    return tuple(map(visit, block))


def _loads_first(block: Block, registers: int) -> Block:
    loads = [x for x in block if isinstance(x, Define) and _is_shared_load(x)][:registers]
    runs = [[loads[n] for n in run] for run in find_runs(list(map(_place, loads)))]
    if not runs:
        return block
    in_runs = {x.local for run in runs for x in run}
    # A run waits for the last multiply-add, and single loads do not, so they go first.
    result: list[Statement] = [x for x in loads if x.local not in in_runs]
    register = 0
    for run in runs:
        ends = (run[0].value.operands[0], *(x.local.value for x in run))
        result += [Declare(x.local, "float") for x in run]
        result.append(Evaluate(call(run_function(register, len(run)), VOID, *map(pointer, ends))))
        register += len(run)
    moved = {x.local for x in loads}
    return (*result, *(x for x in block if not (isinstance(x, Define) and x.local in moved)))


def _is_shared_load(statement: Define) -> bool:
    local, value = statement
    return value.op is Op.LOAD and value.type == Type(FLOAT32) and not local.is_mutable


def _place(load: Define) -> tuple[Hashable, int]:
    """All of the address but a number, and that number."""
    (element,) = load.value.operands
    (index,) = element.operands
    if index.op not in (Op.SUM, Op.SIZE):
        return element, 0
    strides, fixed = index.detail if index.op is Op.SUM else ((), index.detail)
    number = substitute(fixed, dict.fromkeys(symbols_in(fixed), 0))
    assert isinstance(number, int)
    return (element.detail, index.operands, strides, fixed - number), number
