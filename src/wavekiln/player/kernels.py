"""The general kernels: formulas whose sizes are all open, for the one kernel generator.

`c/player_engine.h` declares the two signatures, and `c/player_general.c` calls them.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from wavekiln.codegen.functions import Function
from wavekiln.codegen.kernels import kernel_loops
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
PLAIN_ACTIVATIONS = (
    *("Tanh", "Sigmoid", "ReLU", "Hardtanh", "SiLU", "Hardswish", "Softsign", "Fasttanh"),
)


def _plain(name: str) -> Callable[[Traced], Traced]:
    return lambda a: read_activation(Field(name), 1)(a)


def _leaky_hardtanh(a: Traced, low: Traced, high: Traced, below: Traced, above: Traced) -> Traced:
    return where(a < low, low + below * (a - low), where(a > high, high + above * (a - high), a))


# The parameters `out`, `a`, `b` and `c` are signals. Any others are the row's numbers, in order.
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
# An LSTM's units are padded to whole vectors, which its kernels count in place of frames. A load
# would have to wait for a partial store, and each frame waits for the one before it.
LSTM_POINTWISE: Mapping[str, Callable[..., Traced]] = {
    "cell": lambda out, a, b, c: sigmoid(b) * out + sigmoid(a) * tanh(c),
    "output": lambda a, b: sigmoid(a) * tanh(b),
}
GATES = 4


def kernel_set(target: Target, symbol: str) -> list[str]:
    """The sections of a C file that defines the target's `kernel_set` as `symbol`."""
    rows = range(1, MOST_ROWS + 1)
    products = {f"product_{x}": _product(_product_tiling(target, x)) for x in rows}
    wide, single = Tiling(target.lanes, 1, POINTWISE_VECTORS), Tiling(target.lanes, 1)
    pointwise = {f"pointwise_{name}": _pointwise(wide, x) for name, x in POINTWISE.items()}
    gates = Tiling(target.lanes, 1, GATES, chains=target.registers // (2 * GATES))
    lstm = {"lstm_gates": _product(gates, GATES * target.lanes)}
    lstm |= {f"lstm_{n}": _pointwise(single, x, target.lanes) for n, x in LSTM_POINTWISE.items()}
    functions = products | pointwise | lstm
    code = [x.definition("static WK_KERNEL", name) for name, x in functions.items()]
    fields = braced([target.lanes, braced(list(products)), braced(list(pointwise)), *lstm])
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


def _product(tiling: Tiling, unit: int = 1) -> Function:
    """The argument `frames` counts in `unit`s."""
    given = _Arguments(
        "out addend bias weights x",
        "frames taps inputs out_pitch addend_pitch weights_pitch x_pitch dilation",
    )
    dims, summed = (tiling.rows, given["frames"] * unit), (given["taps"], given["inputs"])
    pitch = given["weights_pitch"]
    weights = given.access("weights", dims + summed, [1, 0, given["inputs"] * pitch, pitch])
    x = given.access("x", dims + summed, [0, 1, given["dilation"], given["x_pitch"]])
    term, bias = Product("mul", (weights, x), FLOAT32), given.access("bias", dims, [1, 0])
    total = Reduction("add", summed, term, bias, len(dims))
    value = Apply("add", (total, given.rows("addend", dims)), FLOAT32)
    return given.function(Kernel(given.rows("out", dims), value, tiling=tiling))


def _pointwise(tiling: Tiling, function: Callable[..., Traced], unit: int = 1) -> Function:
    signals = ("out", "a", "b", "c")
    given = _Arguments(
        "out a b c numbers", "rows frames out_pitch a_pitch b_pitch c_pitch numbers_pitch"
    )
    dims = (given["rows"], given["frames"] * unit)
    names = list(inspect.signature(function).parameters)
    operands = {name: given.rows(name, dims) for name in signals}
    for place, name in enumerate(name for name in names if name not in signals):
        operands[name] = given.access("numbers", dims, [given["numbers_pitch"], 0], place)
    graph = import_function(function, [np.float32(0)] * len(names), Request()).graph
    leaves = {value: operands[name] for value, name in zip(graph.inputs, names, strict=True)}
    return given.function(Kernel(operands["out"], _formula(graph.outputs[0], leaves), (), tiling))


def _formula(value: Value, leaves: Mapping[Value, Access]) -> Formula:
    match value.primitive:
        case Constant(array):
            return Literal.of(array.item(), value.dtype)
        case Elementwise(function):
            operands = tuple(_formula(x, leaves) for x in value.node.inputs)
            return Apply(function, operands, value.dtype)
    return leaves[value]
