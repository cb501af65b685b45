"""Wraps a model that takes one frame as an offline network that takes a whole signal."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from wavekiln.errors import InputError
from wavekiln.frontends.request import DeclaredDim, Request
from wavekiln.ir import Array, Graph, Input, Network, Trace, origin
from wavekiln.ir.interface import TIME, Entry
from wavekiln.ir.rewrite import inline
from wavekiln.operators.control import Tensors, scan
from wavekiln.operators.convolution import windows
from wavekiln.operators.fourier import irfft, stft
from wavekiln.operators.shapes import full, pad_axis
from wavekiln.operators.traced import Traced, apply, constant
from wavekiln.operators.transposed_convolution import overlap_add
from wavekiln.symbolic import Dim, Expression, Shape, Symbol, product, substitute, symbols_in

WINDOW_POWERS = {"hann": 2, "sqrt_hann": 1}  # of a half period of the sine
LONGEST_FRAME = 1 << 20
# Where the windows' squares sum to less, dividing by that sum would amplify rounding errors.
LEAST_COVERAGE = 1e-4


@dataclass(frozen=True)
class Stft:
    """The model takes the spectrum of `size` samples every `hop`, as [bins, real and imaginary].

    A spectrum that it returns goes back to sound by normalised overlap-add.
    """

    size: int
    hop: int
    window: str = "hann"

    def __post_init__(self) -> None:
        _check_count(self, "size", 2, LONGEST_FRAME)
        _check_count(self, "hop", 1, self.size)
        if not isinstance(self.window, str) or self.window not in WINDOW_POWERS:
            known = " or ".join(map(repr, WINDOW_POWERS))
            raise InputError(f"the window of Stft must be {known}, not {self.window!r}")
        if self._coverage().min() < LEAST_COVERAGE:
            raise InputError(
                f"{self.window} windows of {self.size} samples, {self.hop} apart, overlap too "
                "little to give the signal back; use a shorter hop"
            )

    @property
    def frame_size(self) -> int:
        return 2 * (self.size // 2 + 1)

    @property
    def result_size(self) -> int:
        """How many values one frame of a sound output holds."""
        return self.frame_size

    def cut(self, signal: Traced) -> Traced:
        """Every frame that holds any of the signal."""
        padded = pad_axis(signal, 0, self.size - self.hop, self.size - 1)
        return stft(padded, self.size, self.hop, constant(self._weights(), signal.dtype))

    def join(self, results: Traced, length: Dim) -> Traced:
        frames = irfft(results.reshape((results.shape[0], self.frame_size // 2, 2)), self.size)
        weights = self._weights() / np.resize(self._coverage(), self.size)
        signal = overlap_add(frames * constant(weights, frames.dtype), self.hop)
        return signal.narrow(0, self.size - self.hop, length)

    def _weights(self) -> Array:
        weights: Array = np.sin(np.pi * np.arange(self.size) / self.size)
        return weights ** WINDOW_POWERS[self.window]

    def _coverage(self) -> Array:
        """The sum of the squared windows, at each place in a hop."""
        return np.bincount(np.arange(self.size) % self.hop, self._weights() ** 2)


@dataclass(frozen=True)
class Context:
    """The model takes `hop` new samples after the `history` that came before them."""

    hop: int
    history: int = 0

    def __post_init__(self) -> None:
        _check_count(self, "hop", 1, LONGEST_FRAME)
        _check_count(self, "history", 0, LONGEST_FRAME)

    @property
    def frame_size(self) -> int:
        return self.history + self.hop

    @property
    def result_size(self) -> int:
        """How many values one frame of a sound output holds."""
        return self.hop

    def cut(self, signal: Traced) -> Traced:
        """Zeros complete the last hop."""
        padded = pad_axis(signal, 0, self.history, self.hop - 1)
        return windows(padded, 0, self.frame_size, self.hop)

    def join(self, results: Traced, length: Dim) -> Traced:
        return results.reshape((results.shape[0] * self.hop,)).narrow(0, 0, length)


Framing: TypeAlias = Stft | Context


@dataclass(frozen=True, kw_only=True)
class FrameRequest(Request):
    """Fixes the open dims: one of them makes an input hold a frame, and the rest become 1."""

    framing: Framing

    def input_shapes(
        self,
        declared: Mapping[str, Sequence[DeclaredDim] | None],
        examples: Mapping[str, Sequence[int]] | None = None,
    ) -> dict[str, Shape]:
        shapes = super().input_shapes(declared)
        symbols = symbols_in(*(dim for shape in shapes.values() for dim in shape))
        least: dict[Symbol, Dim] = {symbol: max(int(symbol.low), 1) for symbol in symbols}
        candidates = (shape for name, shape in shapes.items() if name not in self.state.values())
        fits = (self._fit(shape, least) for shape in candidates)
        sizes = next((sizes for sizes in fits if sizes is not None), least)
        return {
            name: tuple(substitute(dim, sizes) for dim in shape) for name, shape in shapes.items()
        }

    def _fit(self, shape: Shape, least: dict[Symbol, Dim]) -> dict[Symbol, Dim] | None:
        """Sizes with which `shape` holds one frame."""
        size, wanted, sizes = product(shape), self.framing.frame_size, dict(least)
        if opened := [dim.symbol for dim in shape if isinstance(dim, Expression) and dim.symbol]:
            # Samples come last, and bins right after the batch.
            symbol = opened[:2][-1] if isinstance(self.framing, Stft) else opened[-1]
            rest = substitute(size, least | {symbol: 1})
            if isinstance(rest, int) and rest and symbol.low <= wanted // rest <= symbol.high:
                sizes[symbol] = wanted // rest
        return sizes if substitute(size, sizes) == wanted else None


def frame_network(network: Network, step: Entry, framing: Framing) -> Network:
    """`step` is `network` with its state last. Its first input that holds a frame gets them."""
    chosen = _framed_input(step, framing)
    with Trace() as trace, origin("framing"):
        inputs = [
            apply(Input(np.dtype(np.float32), (TIME.dim,)))
            if place == chosen
            else apply(Input(port.dtype, port.shape))
            for place, port in enumerate(step.inputs)
        ]
        frames = framing.cut(inputs[chosen]).astype(step.inputs[chosen].dtype)
        zeros = [full(x.shape, 0, x.dtype) for x in step.graph.inputs[len(inputs) :]]

        def advance(states: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
            arguments = [*inputs, *states]
            arguments[chosen] = frames[0].reshape(step.inputs[chosen].shape)
            results = list(map(Traced, inline(step.graph, [x.value for x in arguments])))
            return results[len(step.outputs) :], results[: len(step.outputs)]

        _, stacks = scan(advance, zeros, [frames])
        outputs = [_joined(stack, framing) for stack in stacks]
    return replace(
        network,
        graph=Graph(
            tuple(x.value for x in inputs), tuple(x.value for x in outputs), tuple(trace.effects)
        ),
        input_names=tuple(port.name for port in step.inputs),
        output_names=tuple(port.name for port in step.outputs),
        time_axis=0,
    )


def _framed_input(step: Entry, framing: Framing) -> int:
    for place, port in enumerate(step.inputs):
        if port.dtype.kind == "f" and product(port.shape) == framing.frame_size:
            return place
    inputs = ", ".join(f"{x.name!r} is {x.dtype.name}{list(x.shape)}" for x in step.inputs)
    raise InputError(
        f"{framing} needs an input of {framing.frame_size} floats, but {inputs or 'there is none'}"
    )


def _joined(stack: Traced, framing: Framing) -> Traced:
    """Sound, or else one row per hop, which takes the place of a batch of 1."""
    count, *shape = stack.shape
    if stack.dtype.kind == "f" and product(shape) == framing.result_size:
        return framing.join(stack.astype(np.float32), TIME.dim)
    return stack.reshape((count, *shape[shape[:1] == [1] :]))


def _check_count(framing: Framing, name: str, low: int, high: int) -> None:
    given = getattr(framing, name)
    if not isinstance(given, numbers.Integral) or not low <= int(given) <= high:
        raise InputError(
            f"the {name} of {type(framing).__name__} must be an integer from {low} to {high}, "
            f"not {given!r}"
        )
    object.__setattr__(framing, name, int(given))
