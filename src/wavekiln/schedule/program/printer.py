"""A program as text, with a line for each buffer and a few for each step."""

from collections.abc import Iterator, Sequence

from wavekiln.schedule.program.buffers import Buffer
from wavekiln.schedule.program.formulas import Access, Apply, Formula, Literal, Product
from wavekiln.schedule.program.steps import (
    Bind,
    Check,
    Choice,
    Kernel,
    Loop,
    Program,
    Step,
    blocks_of,
    own_accesses,
    touch_counts,
)
from wavekiln.schedule.program.tiles import UNTILED
from wavekiln.symbolic import Shape, Symbol


def format_program(program: Program) -> str:
    buffers = dict.fromkeys([*program.inputs, *touch_counts(program.steps), *program.outputs])
    names = {x: f"{x.role.name.lower()}{number}" for number, x in enumerate(buffers)}
    declarations = (f"{name}: {_declaration(buffer)}" for buffer, name in names.items())
    return "\n".join([*declarations, "", *_Printer(names).block(program.steps)])


def _declaration(buffer: Buffer) -> str:
    facts = [
        f"{buffer.dtype}{_listed(buffer.shape)}",
        *["dense"] * buffer.is_dense,
        *[f"tied {sorted(buffer.ties)}"] * bool(buffer.ties),
        *[f"innermost {list(buffer.innermost)}"] * bool(buffer.innermost),
        *[f"extents {_listed(buffer.extents)}"] * bool(buffer.layout),
    ]
    return ", ".join(facts)


def _listed(shape: Shape) -> str:
    return f"[{', '.join(map(str, shape))}]"


class _Printer:
    def __init__(self, names: dict[Buffer, str]) -> None:
        self._names = names

    def block(self, steps: Sequence[Step]) -> Iterator[str]:
        for step in steps:
            yield from self._lines(step)
            for name, block in blocks_of(step).items():
                yield from ["else"] * (name == "otherwise")
                yield from (f"    {line}" for line in self.block(block))

    def _lines(self, step: Step) -> Iterator[str]:
        match step:
            case Kernel(store, value, origins, tiling):
                chosen = (f"{k}={x}" for k, x in vars(tiling).items() if x != getattr(UNTILED, k))
                head = " ".join([f"kernel over {_listed(step.dims)}", *chosen])
                yield f"{head}  # {', '.join(origins)}" if origins else head
                yield f"    {self._text(store)} = {self._text(value)}"
            case Bind(symbol, source):
                yield f"{symbol} = {self._text(source) if isinstance(source, Access) else source}"
            case Check(margin, problem):
                yield f"check {margin} >= 0  # {problem}"
            case Loop(index, first, count, _, condition):
                also = f" while {self._text(condition)}" if condition else ""
                yield f"for {index} from {first} to {count}{also}"
            case Choice(condition):
                yield f"if {self._text(condition)}"
            case _:
                operands = (self._text(access) for access, _ in own_accesses(step))
                yield f"{type(step).__name__}({', '.join(operands)})"

    def _text(self, formula: Formula) -> str:
        match formula:
            case Literal(text):
                return text
            case Access(buffer):
                index = self._index(formula)
                return f"{self._names[buffer]}[{index}]" if buffer else f"({index})"
            case Product(_, operands):
                return " * ".join(map(self._text, operands))
            case Apply(function, operands, dtype):
                name = dtype.name if function == "cast" else function
                return f"{name}({', '.join(map(self._text, operands))})"
        span = f" within {' to '.join(map(self._text, formula.span))}" if formula.span else ""
        terms = f"{self._text(formula.initial)}, {self._text(formula.body)}"
        return f"reduce_{formula.function}({terms} over {_listed(formula.extents)}{span})"

    def _index(self, access: Access) -> str:
        """Loop `n` is `in`. A stride that is not yet chosen is `sn`, after the buffer's axis."""
        symbols = access.buffer.stride_symbols.items() if access.buffer else ()
        access = access.substitute({x: Symbol(f"s{axis}").dim for axis, x in symbols})
        pairs = [
            *((f"i{axis}", stride) for axis, stride in enumerate(access.pattern.strides)),
            *((self._text(x.index), x.stride) for x in access.lookups),
        ]
        terms = [x if step == 1 else f"{x}*{step}" for x, step in pairs if step != 0]
        offset = access.pattern.offset
        return " + ".join([*terms, *[str(offset)] * (offset != 0 or not terms)])
