"""Writes loops as C. It decides nothing: each form has one spelling."""

from collections.abc import Iterator, Mapping

from wavekiln.codegen import syntax
from wavekiln.codegen.loops import spelling
from wavekiln.codegen.loops.form import (
    ADDRESS,
    INDEX,
    VOID,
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
    Type,
)
from wavekiln.schedule.program.buffers import Buffer

_PRECEDENCE = {"&&": 0, "<": 1, "<=": 1, ">=": 1, "+": 2, "-": 2, "*": 3, "/": 3, "%": 3}
_TIGHTEST = 4


def c_lines(block: Block, pointers: Mapping[Buffer, str]) -> list[str]:
    return list(_Printer(pointers).block(block))


def _c_type(kind: Type) -> str:
    if kind.per_lane > 1:
        return "vquads" if kind.is_vector else "vbytes"
    if kind in (INDEX, ADDRESS):
        return "ptrdiff_t" if kind == INDEX else "uintptr_t"
    return spelling.register_type(kind.dtype, kind.is_vector)


class _Printer:
    def __init__(self, pointers: Mapping[Buffer, str]) -> None:
        self._pointers = pointers
        self._names: dict[Local, str] = {}

    def block(self, block: Block) -> Iterator[str]:
        for statement in block:
            yield from self._statement(statement)

    def _statement(self, statement: Statement) -> Iterator[str]:
        match statement:
            case Define(local, value):
                kind = f"{'' if local.is_mutable else 'const '}{_c_type(local.type)}"
                yield f"{kind} {self._name(local)} = {self._text(value)};"
            case Declare(local, c_type):
                yield f"{c_type} {self._name(local)};"
            case Assign(local, value):
                yield f"{self._name(local)} = {self._text(value)};"
            case Store(place, value) if place.type.is_vector:
                lanes = self._lanes(place)
                yield f"{spelling.vector_store(place.type.dtype, *lanes, self._text(value))};"
            case Store(place, value):
                stored = spelling.stored(place.type.dtype, self._text(value))
                yield f"{self._text(place.operands[0])} = {stored};"
            case Evaluate(value):
                yield f"{'' if value.type == VOID else '(void)'}{self._text(value)};"
            case For(counter, first, test, step, body):
                name = self._name(counter)
                start = f"{_c_type(counter.type)} {name} = {self._text(first)}"
                stride = step if isinstance(step, int) else self._text(step)
                head = f"for ({start}; {self._text(test)}; {name} += {stride})"
                yield from self._braced(head, body)
            case If(test, body, otherwise):
                yield from self._braced(f"if ({self._text(test)})", body)
                yield from self._braced("else", otherwise) if otherwise else ()
            case Scope(body):
                yield from self.block(body)

    def _braced(self, head: str, body: Block) -> Iterator[str]:
        yield f"{head} {{"
        yield from (f"    {line}" for line in self.block(body))
        yield "}"

    def _name(self, local: Local) -> str:
        if not local.is_numbered:
            return local.stem
        return self._names.setdefault(local, f"{local.stem}{len(self._names)}")

    def _lanes(self, load: Expression) -> tuple[str, str, str | None]:
        """The address of a vector, the stride between its lanes, and their count unless all."""
        place, *count = map(self._text, load.operands)
        return f"&{place}", syntax.dim(load.detail, str), count[0] if count else None

    def _text(self, value: Expression, precedence: int = 0) -> str:
        op, kind, operands, detail = value
        match op:
            case Op.LOCAL:
                return self._name(detail)
            case Op.LITERAL:
                return spelling.literal(detail)
            case Op.SIZE:
                return syntax.dim(detail, str)
            case Op.INFIX:
                own = _PRECEDENCE[detail]
                text = f"{self._text(operands[0], own)} {detail} {self._text(operands[1], own + 1)}"
                return f"({text})" if own < precedence else text
            case Op.SUM:
                strides, fixed = detail
                terms = [
                    self._text(x, _TIGHTEST) + ("" if step == 1 else f" * {syntax.dim(step, str)}")
                    for x, step in zip(operands, strides, strict=True)
                ]
                text = " + ".join([*terms, *[syntax.dim(fixed, str)] * (fixed != 0)])
                return f"({text})" if precedence > _PRECEDENCE["+"] else text
            case Op.ELEMENT:
                return f"{self._pointers[detail]}[{self._text(operands[0])}]"
            case Op.POINTER:
                return f"&{self._text(operands[0])}"
            case Op.LOAD if kind.is_vector:
                return spelling.vector_load(kind.dtype, *self._lanes(value))
            case Op.LOAD:
                return spelling.loaded(kind.dtype, self._text(operands[0]))
            case Op.SPLAT:
                return spelling.splat(kind.dtype, self._text(operands[0]))
            case Op.CALL:
                return f"{detail}({', '.join(map(self._text, operands))})"
            case Op.CONVERT:
                return self._conversion(operands[0], kind)
        texts = [self._text(operand) for operand in operands]
        texts = [*texts[1:], texts[0]] if detail == "fma" else texts
        spell = spelling.vector_call if kind.is_vector else spelling.scalar_call
        return spell(detail, operands[-1].type.dtype, texts)

    def _conversion(self, value: Expression, kind: Type) -> str:
        text = self._text(value, _TIGHTEST)
        if INDEX in (kind, value.type) or kind == ADDRESS:
            return f"({_c_type(kind)}){text}"
        spell = spelling.vector_cast if kind.is_vector else spelling.cast
        return spell(value.type.dtype, kind.dtype, text)
