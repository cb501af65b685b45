"""Picks the vector layer's cheaper forms for the patterns that have one."""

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
