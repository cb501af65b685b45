"""Pieces of C: indented lines, dims, and users' text made safe."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from wavekiln.symbolic import Atom, Dim, Extreme, Quotient, Symbol

LONGEST_COMMENT = 300


class Code:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._depth = 0

    def add(self, line: str) -> None:
        self.lines.append("    " * self._depth + line)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.add(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.add("}")

    def __str__(self) -> str:
        return "\n".join(self.lines)


def function(head: str, body: Iterable[str]) -> str:
    return "\n".join([f"{head} {{", *(f"    {line}" for line in body), "}"])


def identifiers(code: str) -> set[str]:
    """The words outside comments and strings."""
    return set(re.findall(r'/\*.*?\*/|"(?:\\.|[^"\\])*"|(\w+)', code))


def string(text: str) -> str:
    """A literal with the bytes of `text`. Octal escapes also keep out trigraphs."""
    plain = re.compile(r"[A-Za-z0-9 _.,:;/()\[\]+=<>'-]")
    letters = (chr(byte) for byte in text.encode(errors="backslashreplace"))
    return '"' + "".join(x if plain.match(x) else f"\\{ord(x):03o}" for x in letters) + '"'


def comment(text: str) -> str:
    """Nothing in `text` can end the comment or continue its line."""
    return f"/* {re.sub(r'[^A-Za-z0-9 _.,:;/()=+<>-]', '_', text[:LONGEST_COMMENT])} */"


def integer(number: int) -> str:
    return "INT64_MIN" if number == -(2**63) else str(number)


def dim(size: Dim, name_of: Callable[[Symbol], str]) -> str:
    if isinstance(size, int):
        return integer(size)

    def atom(part: Atom) -> str:
        match part:
            case Symbol():
                return name_of(part)
            case Quotient(first, second):
                return f"i64_floordiv({dim(first, name_of)}, {dim(second, name_of)})"
            case Extreme(kind, first, second):
                return f"i64_{kind}({dim(first, name_of)}, {dim(second, name_of)})"

    terms = [
        " * ".join([*map(atom, atoms), *[integer(factor)] * (factor != 1 or not atoms)])
        for atoms, factor in size.terms
    ]
    return terms[0] if size.symbol else f"({' + '.join(terms).replace('+ -', '- ')})"
