"""Computes each value once in its scope, in a local. That is how a tile shares its loads."""

from wavekiln.codegen.loops.form import (
    ADDRESS,
    INDEX,
    Assign,
    Block,
    Declare,
    Define,
    Evaluate,
    Expression,
    For,
    If,
    Local,
    Op,
    Scope,
    Statement,
    Store,
    statements,
)

_STAYING = frozenset((Op.SIZE, Op.LOCAL, Op.INFIX, Op.SUM, Op.ELEMENT, Op.POINTER))

# Each value's local, and the mutable locals that it was computed from.
_Known = dict[Expression, tuple[Expression, frozenset[Local]]]
_NONE: frozenset[Local] = frozenset()


def share_subexpressions(block: Block) -> Block:
    return _Sharer({}).block(block)


class _Sharer:
    def __init__(self, known: _Known) -> None:
        self._known = dict(known)
        self._sources = _NONE.union(*(sources for _, sources in known.values()))
        self._result: list[Statement] = []

    def block(self, block: Block) -> Block:
        for statement in block:
            self._result.append(self._statement(statement))
        return tuple(self._result)

    def _statement(self, statement: Statement) -> Statement:
        match statement:
            case Define(local, value):
                return Define(local, self._operands_shared(value)[0])
            case Declare():
                return statement
            case Assign(local, value):
                statement = Assign(local, self._operands_shared(value)[0])
                self._forget(local)
                return statement
            case Store(place, value):
                value = self._shared(value)[0]
                return Store(self._operands_shared(place)[0], value)
            case Evaluate(value):
                return Evaluate(self._operands_shared(value)[0])
        # A later pass of a loop sees what an earlier one assigned, and so does what follows.
        for inner in statements((statement,)) if self._sources else ():
            if isinstance(inner, Assign):
                self._forget(inner.local)
        body = _Sharer(self._known).block(statement.body)
        if isinstance(statement, If):
            return If(statement.test, body, _Sharer(self._known).block(statement.otherwise))
        return statement._replace(body=body) if isinstance(statement, For) else Scope(body)

    def _forget(self, local: Local) -> None:
        if local in self._sources:
            self._known = {key: x for key, x in self._known.items() if local not in x[1]}
            self._sources -= {local}

    def _shared(self, value: Expression) -> tuple[Expression, frozenset[Local]]:
        if value.op in _STAYING or value.type in (INDEX, ADDRESS):
            return self._operands_shared(value)
        if value not in self._known:
            computed, sources = self._operands_shared(value)
            local = Local("t", value.type, is_mutable=False)
            self._result.append(Define(local, computed))
            self._known[value] = local.value, sources
            self._sources |= sources
        return self._known[value]

    def _operands_shared(self, value: Expression) -> tuple[Expression, frozenset[Local]]:
        op, kind, operands, detail = value
        if not operands:
            is_source = op is Op.LOCAL and detail.is_mutable
            return value, frozenset((detail,)) if is_source else _NONE
        # A number stays inside its splat, which then loads it straight into the lanes.
        share = self._operands_shared if op is Op.SPLAT else self._shared
        shared, sources = zip(*map(share, operands), strict=True)
        return Expression(op, kind, shared, detail), _NONE.union(*sources)
