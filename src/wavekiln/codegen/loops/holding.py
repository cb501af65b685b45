"""Keeps in registers the loaded vectors that a compiler would load again for each use."""

from collections import Counter

from wavekiln.codegen.loops.form import Assign, Block, Define, For, If, Op, Scope, Statement, call


def hold_shared_factors(block: Block) -> Block:
    """A product of two loads, as of complex numbers, has no load port to spare for a repeat."""
    loads = {
        x.local.value
        for x in block
        if isinstance(x, Define) and x.value.op is Op.LOAD and x.value.type.is_vector
    }
    uses = Counter(
        factor
        for x in block
        if isinstance(x, Assign) and x.value.op is Op.APPLY and x.value.detail == "fma"
        if loads.issuperset(x.value.operands[1:])
        for factor in set(x.value.operands[1:])
    )

    def visit(statement: Statement) -> Statement:
        if isinstance(statement, Define) and uses[statement.local.value] > 1:
            return statement._replace(value=call("v_held", statement.value.type, statement.value))
        if isinstance(statement, If):
            statement = statement._replace(otherwise=hold_shared_factors(statement.otherwise))
        if isinstance(statement, For | If | Scope):
            return statement._replace(body=hold_shared_factors(statement.body))
        return statement

    return tuple(map(visit, block))
