"""Picks the vector layer's cheaper forms for the patterns that have one."""

import math

from wavekiln.codegen.loops.form import Block, Expression, Op, Type, apply, call, pointer, rewritten
from wavekiln.schedule.program.buffers import Role
from wavekiln.schedule.program.formulas import FLOAT16, FLOAT32

_BOUNDING = {"max": "at_least", "min": "at_most"}


def choose_instructions(block: Block) -> Block:
    return rewritten(block, _cheaper)


def _whole(value: Expression) -> Expression:
    """Our own memory has room for a whole vector past any element; the caller's has none."""
    is_part = value.detail == 1 and len(value.operands) == 2
    has_room = is_part and value.operands[0].detail.role is not Role.INPUT
    return value._replace(operands=value.operands[:1]) if has_room else value


def _cheaper(value: Expression) -> Expression:
    if value.op is Op.LOAD:
        return _whole(value)
    if value.op is Op.SPLAT:
        return _widening_splat(value)
    if value.op is Op.APPLY and value.detail == "where" and _is_leaky_rectifier(*value.operands):
        return apply("larger", value.type, *value.operands[1:])
    if value.op is not Op.APPLY or len(value.operands) != 2:
        return value
    function, kind, (left, right) = value.detail, value.type, value.operands
    if function == "shift_down" and right.op is Op.SPLAT and right.operands[0].op is Op.LITERAL:
        return call("i_shift_down_by", kind, left, right.operands[0])
    if function == "eq" and left == right and left.type.dtype.kind == "f":
        return apply("is_number", kind, left)
    for first, second in ((left, right), (right, left)):
        if function == "add" and kind.dtype == FLOAT32 and _is_product(first):
            return apply("fma", kind, second, *first.operands)
        if function in _BOUNDING and _is_bound(first):
            return apply(_BOUNDING[function], kind, first, second)
    return value


def _is_product(value: Expression) -> bool:
    return value.op is Op.APPLY and value.detail == "mul"


def _is_leaky_rectifier(test: Expression, below: Expression, x: Expression) -> bool:
    """`x < 0 ? x * slope : x`, with a slope between 0 and 1."""
    if x.type.dtype != FLOAT32 or test.op is not Op.APPLY or not _is_product(below):
        return False
    is_negative = test.detail == "lt" and test.operands[0] == x and _number(test.operands[1]) == 0
    return is_negative and below.operands[0] == x and 2**-126 < _number(below.operands[1]) < 1


def _number(value: Expression) -> float:
    """Returns a literal's value, and NaN for anything else."""
    literal = value.operands[0] if value.op is Op.SPLAT else value
    return float(literal.detail.text) if literal.op is Op.LITERAL else math.nan


def _is_bound(value: Expression) -> bool:
    """A vector of one literal that is not NaN."""
    if value.op is not Op.SPLAT or value.type.dtype != FLOAT32:
        return False
    return value.operands[0].op is Op.LITERAL and value.operands[0].detail.text != "nan"


def _widening_splat(splat: Expression) -> Expression:
    (number,) = splat.operands
    if number.op is Op.CONVERT and number.type == Type(FLOAT32):
        (half,) = number.operands
        if half.op is Op.LOAD and half.type == Type(FLOAT16):
            return call("v_splat_half", splat.type, pointer(half.operands[0]))
    return splat
