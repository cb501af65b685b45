"""The general kernels: formulas whose sizes are all open, for the one kernel generator.

`c/player_engine.h` declares the signatures, and `c/player_general.c` calls them.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from wavekiln.codegen.functions import Function
from wavekiln.codegen.kernels import kernel_loops
from wavekiln.codegen.loops.form import Expression, Op, call, rewritten
from wavekiln.codegen.prelude import prelude
from wavekiln.codegen.tables import braced
from wavekiln.codegen.targets import Target
from wavekiln.frontends.documents.fields import Field
from wavekiln.frontends.nam.activations import read_activation
from wavekiln.frontends.request import Request
from wavekiln.frontends.trace import import_function
from wavekiln.ir import Constant, Value
from wavekiln.operators.activations import leaky_relu
from wavekiln.operators.arithmetic import sigmoid, tanh, where
from wavekiln.operators.traced import Traced
from wavekiln.primitives import Elementwise
from wavekiln.schedule.program.buffers import Buffer, Role
from wavekiln.schedule.program.formulas import (
    FLOAT32,
    Access,
    Apply,
    Formula,
    Literal,
    Product,
    Reduction,
)
from wavekiln.schedule.program.steps import Kernel
from wavekiln.schedule.program.tiles import Tiling
from wavekiln.symbolic import Dim, Symbol
from wavekiln.tensor import Pattern

BLOCK = 64  # frames
MOST_ROWS = 6  # of a product's tile; with two vectors each, they fit 16 registers
MOST_VECTORS = 8
POINTWISE_VECTORS = 2
RESPONSE_VECTORS = 4
MOST_LSTM_VECTORS = 4  # of units in a tile; with three gates each, they fit 16 registers
MOST_CHAINS, LSTM_SUMS = 4, 12  # partial sums of one gate, and of a whole tile
PLAIN_ACTIVATIONS = (
    *("Tanh", "Sigmoid", "ReLU", "Hardtanh", "SiLU", "Hardswish", "Softsign", "Fasttanh"),
)


def _plain(name: str) -> Callable[[Traced], Traced]:
    return lambda a: read_activation(Field(name), 1)(a)


def _leaky_hardtanh(a: Traced, low: Traced, high: Traced, below: Traced, above: Traced) -> Traced:
    return where(a < low, low + below * (a - low), where(a > high, high + above * (a - high), a))


# The parameters `a`, `b` and `c` are signals. Any others are the row's numbers, in order.
POINTWISE: Mapping[str, Callable[..., Traced]] = {
    **{name.lower(): _plain(name) for name in PLAIN_ACTIVATIONS},
    "leaky_relu": lambda a, slope: leaky_relu(a, slope),
    "leaky_hardtanh": _leaky_hardtanh,
    "copy": lambda a: a,
    "scale": lambda a, factor: a * factor,
    "add": lambda a, b: a + b,
    "multiply": lambda a, b: a * b,
    "multiply_add": lambda a, b, c: a * b + c,
    "multiply_subtract": lambda a, b, c: c - a * b,
    "blend": lambda a, b, c: a * b + (1 - b) * c,
}
GATES = ("i", "f", "g", "o")
# An LSTM's step. The output gate's sum comes last, where it can hide behind the cell's functions.
LSTM: Mapping[str, Callable[..., Traced]] = {
    "cell": lambda cell, i, f, g: sigmoid(f) * cell + sigmoid(i) * tanh(g),
    "output": lambda cell, o: sigmoid(o) * tanh(cell),
}


def kernel_set(target: Target, symbol: str) -> list[str]:
    """The sections of a C file that defines the target's `kernel_set` as `symbol`."""
    rows = range(1, MOST_ROWS + 1)
    products = {f"product_{x}": _product(target, x) for x in rows}
    pointwise = {f"pointwise_{name}": _pointwise(target, x) for name, x in POINTWISE.items()}
    widths = range(1, MOST_LSTM_VECTORS + 1)
    cells, outputs = (
        {f"lstm_{name}_{x}": _lstm(target, half, x) for x in widths} for name, half in LSTM.items()
    )
    functions = products | pointwise | cells | outputs | {"response": _response(target)}
    code = [x.definition("static WK_KERNEL", name) for name, x in functions.items()]
    lists = [braced(list(x)) for x in (products, pointwise, cells, outputs)]
    fields = braced([target.lanes, _segments(target) * target.lanes, "response", *lists])
    definition = f"WK_PRIVATE const kernel_set {symbol} = {fields};"
    return [prelude(target, "\n".join(code)), *code, definition]


class _Arguments:
    """A function's pointers and sizes, by name."""

    def __init__(self, pointers: str, sizes: str) -> None:
        self._buffers = {name: Buffer(FLOAT32, (), Role.TEMPORARY) for name in pointers.split()}
        self._symbols = {name: Symbol(name) for name in sizes.split()}

    def __getitem__(self, size: str) -> Dim:
        return self._symbols[size].dim

    def access(
        self, pointer: str, dims: Sequence[Dim], strides: Sequence[Dim], offset: int = 0
    ) -> Access:
        return Access(self._buffers[pointer], Pattern(dims, strides, offset))

    def rows(self, pointer: str, dims: Sequence[Dim]) -> Access:
        return self.access(pointer, dims, [self[f"{pointer}_pitch"], 1])

    def function(self, kernel: Kernel) -> Function:
        pointers = {buffer: name for name, buffer in self._buffers.items()}
        sizes = dict.fromkeys(self._symbols.values(), "ptrdiff_t")
        return Function(pointers, frozenset([kernel.store.buffer]), sizes, kernel_loops(kernel))


def _product_tiling(target: Target, rows: int) -> Tiling:
    """The sums, one row of the signal and one weight must fit the registers."""
    vectors = min(MOST_VECTORS, BLOCK // target.lanes)
    while vectors * (rows + (rows > 1)) >= target.registers:
        vectors //= 2
    chains = 2 if rows == 1 and vectors < MOST_VECTORS else 1
    return Tiling(target.lanes, 1, vectors, row_axis=0, rows=rows, chains=chains)


def _product(target: Target, rows: int) -> Function:
    given = _Arguments(
        "out addend bias weights x",
        "frames taps inputs out_pitch addend_pitch weights_pitch x_pitch dilation",
    )
    dims, summed = (rows, given["frames"]), (given["taps"], given["inputs"])
    pitch = given["weights_pitch"]
    weights = given.access("weights", dims + summed, [1, 0, given["inputs"] * pitch, pitch])
    x = given.access("x", dims + summed, [0, 1, given["dilation"], given["x_pitch"]])
    term, bias = Product("mul", (weights, x), FLOAT32), given.access("bias", dims, [1, 0])
    total = Reduction("add", summed, term, bias, len(dims))
    value = Apply("add", (total, given.rows("addend", dims)), FLOAT32)
    return given.function(Kernel(given.rows("out", dims), value, (), _product_tiling(target, rows)))


def _segments(target: Target) -> int:
    """The sums of a response's tile take half of the registers."""
    return max(target.registers // (2 * RESPONSE_VECTORS), 1)


def _response(target: Target) -> Function:
    """Taps that lie a vector apart share their loads, most of which straddle two cache lines."""
    given = _Arguments("out addend weights x", "frames spans")
    lanes, segments = target.lanes, _segments(target)
    dims, summed = (given["frames"],), (given["spans"], lanes)
    value: Formula = given.access("addend", dims, [1])
    for first in range(0, segments * lanes, lanes):
        weights = given.access("weights", dims + summed, [0, segments * lanes, 1], first)
        x = given.access("x", dims + summed, [1, segments * lanes, 1], first)
        term = Product("mul", (weights, x), FLOAT32)
        total = Reduction("add", summed, term, Literal.of(0, FLOAT32), len(dims))
        value = Apply("add", (total, value), FLOAT32)
    tiling = Tiling(lanes, 0, RESPONSE_VECTORS)
    function = given.function(Kernel(given.access("out", dims, [1]), value, (), tiling))
    return replace(function, loops=rewritten(function.loops, _held))


def _held(value: Expression) -> Expression:
    is_window = value.op is Op.LOAD and value.type.is_vector
    return call("v_held", value.type, value) if is_window else value


def _pointwise(target: Target, function: Callable[..., Traced]) -> Function:
    given = _Arguments(
        "out a b c numbers", "rows frames out_pitch a_pitch b_pitch c_pitch numbers_pitch"
    )
    dims = (given["rows"], given["frames"])
    operands = {name: given.rows(name, dims) for name in "abc"}
    numbers = [name for name in inspect.signature(function).parameters if name not in operands]
    for place, name in enumerate(numbers):
        operands[name] = given.access("numbers", dims, [given["numbers_pitch"], 0], place)
    tiling = Tiling(target.lanes, 1, POINTWISE_VECTORS)
    return given.function(Kernel(given.rows("out", dims), _traced(function, operands), (), tiling))


def _lstm(target: Target, function: Callable[..., Traced], vectors: int) -> Function:
    """Units come in whole vectors, since the next frame's loads would wait for a partial store."""
    given = _Arguments("out cell matrix x", "inputs")
    dims, summed = (vectors, target.lanes), (given["inputs"],)
    row = len(GATES) * target.lanes
    panel = (1 + given["inputs"]) * row
    x = given.access("x", dims + summed, [0, 0, 1])
    operands: dict[str, Formula] = {"cell": given.access("cell", dims, [target.lanes, 1])}
    for place, gate in enumerate(GATES):
        bias = given.access("matrix", dims, [panel, 1], place * target.lanes)
        weights = given.access("matrix", dims + summed, [panel, 1, row], row + place * target.lanes)
        operands[gate] = Reduction("add", summed, Product("mul", (x, weights), FLOAT32), bias, 2)
    gates = sum(name in GATES for name in inspect.signature(function).parameters)
    chains = min(LSTM_SUMS // (gates * vectors), MOST_CHAINS)
    tiling = Tiling(target.lanes, 1, row_axis=0, rows=vectors, chains=chains)
    out = given.access("out", dims, [target.lanes, 1])
    return given.function(Kernel(out, _traced(function, operands), (), tiling))


def _traced(function: Callable[..., Traced], operands: Mapping[str, Formula]) -> Formula:
    """The function of those operands that its parameters name."""
    names = list(inspect.signature(function).parameters)
    graph = import_function(function, [np.float32(0)] * len(names), Request()).graph
    leaves = {value: operands[name] for value, name in zip(graph.inputs, names, strict=True)}
    return _formula(graph.outputs[0], leaves)


def _formula(value: Value, leaves: Mapping[Value, Formula]) -> Formula:
    match value.primitive:
        case Constant(array):
            return Literal.of(array.item(), value.dtype)
        case Elementwise(function):
            operands = tuple(_formula(x, leaves) for x in value.node.inputs)
            return Apply(function, operands, value.dtype)
    return leaves[value]
