"""Evaluates the formulas in an exported program, without `eval`: only arithmetic can run."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import torch

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.numbers import Number

LONGEST = 10_000
HIGHEST_POWER = 64


def _power(base: Any, exponent: Any) -> Any:
    if not isinstance(exponent, int | float) or abs(exponent) > HIGHEST_POWER:
        raise UnsupportedError(f"a size is raised to the power {exponent}")
    return base**exponent


def _folding(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *values: reduce(function, values)


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: _power,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Div: operator.truediv,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.USub: operator.neg,
    ast.Not: torch.sym_not,
    ast.And: operator.and_,
    ast.Or: operator.or_,
}
# These are Python's names in guards, and SymPy's in sizes.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("max", "Max", "sym_max"), _folding(torch.sym_max)),
    **dict.fromkeys(("min", "Min", "sym_min"), _folding(torch.sym_min)),
    **dict.fromkeys(
        ("int", "Integer", "trunc", "sym_int"), lambda x: Number.of(x).sym_int().to_python()
    ),
    **dict.fromkeys(("float", "sym_float"), torch.sym_float),
    "ceil": math.ceil,
    "floor": math.floor,
    "round": round,
    "abs": abs,
    "sqrt": torch.sym_sqrt,
    "Add": _folding(operator.add),
    "Mul": _folding(operator.mul),
    "Pow": _power,
    "FloorDiv": operator.floordiv,
}


def evaluate_formula(text: str, names: Mapping[str, Any]) -> Any:
    """A `KeyError` names a symbol that `names` lacks."""

    def value(node: ast.AST) -> Any:
        match node:
            case ast.Constant(int() | float() | None as constant):
                return constant
            case ast.Name(name) | ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
                return names[name]
            case ast.Subscript(whole, ast.Constant(key)):
                return value(whole)[key]
            case ast.Call(ast.Attribute(whole, "size"), []):
                return torch.Tensor.size(value(whole))
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name(), name), operands) if (
                name in FUNCTIONS
            ):
                return FUNCTIONS[name](*map(number, operands))
            case ast.BinOp(left, kind, right) | ast.Compare(left, [kind], [right]) if (
                type(kind) in OPERATORS
            ):
                return OPERATORS[type(kind)](number(left), number(right))
            case ast.UnaryOp(kind, operand) if type(kind) in OPERATORS:
                return OPERATORS[type(kind)](number(operand))
            case ast.BoolOp(kind, operands):
                return reduce(OPERATORS[type(kind)], map(number, operands))
        raise UnsupportedError(f"its formula {text[:100]!r} is not supported")

    def number(node: ast.AST) -> Any:
        return (
            Number.of(result).to_python()
            if _is_number(result := value(node))
            else value(ast.Pass())
        )

    return value(ast.parse(text, mode="eval").body if len(text) <= LONGEST else ast.Pass())


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | torch.SymInt | torch.SymFloat | torch.SymBool)


def symbol_name(text: str) -> str | None:
    """If the formula is one symbol and nothing else."""
    match ast.parse(text[:LONGEST], mode="eval").body:
        case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
            return name
    return None
