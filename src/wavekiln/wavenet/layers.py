"""The parts of one step, on traced values. Strategies decide which thread takes each."""

from typing import NamedTuple

import numpy as np

from wavekiln.ir import origin
from wavekiln.operators.activations import relu
from wavekiln.operators.arithmetic import sigmoid, tanh
from wavekiln.operators.delays import delay
from wavekiln.operators.indexing import gather
from wavekiln.operators.products import contract, linear
from wavekiln.operators.reductions import cumsum, reduce
from wavekiln.operators.shapes import split, stack
from wavekiln.operators.traced import Traced, constant, parameter
from wavekiln.wavenet.design import Design


class Memory(NamedTuple):
    """What a group of streams keeps between steps, besides its delay lines. It starts as zeros."""

    previous: Traced  # [B]: a code, less the first code
    current: Traced
    taps: Traced  # [L, B, 2R]: Wprev times each layer's delayed input, for the coming step


class Chain(NamedTuple):
    """What some consecutive layers made."""

    inputs: list[Traced]
    gates: list[Traced]
    output: Traced


class Layers:
    def __init__(self, design: Design) -> None:
        self.design, self.all = design, range(design.sizes.layers)
        self.weights = {name: parameter(array) for name, array in design.weights.items()}

    def embed(self, memory: Memory) -> Traced:
        with origin("embedding"):
            older, newer = (
                gather(self.weights[name], [code + self.design.first_code])
                for name, code in (("Eprev", memory.previous), ("Ecur", memory.current))
            )
            return tanh(older + newer) if self.design.embed_tanh else older + newer

    def chain(self, layers: range, x: Traced, cond: Traced, taps: Traced) -> Chain:
        inputs, gates, weights = [], [], self.weights
        for layer in layers:
            inputs.append(x)
            with origin(f"gate {layer}"):
                drive = weights["Bh"][layer] + cond[layer] + taps[layer]
                first, second = split(linear(x, weights["Wcur"][layer], drive), 2, -1)
                is_vocoder = self.design.variant == "vocoder"
                signal, gate = (first, second) if is_vocoder else (second, first)
                gates.append(tanh(signal) * sigmoid(gate))
            if layer != self.all[-1]:
                with origin(f"residual {layer}"):
                    x = linear(gates[-1], weights["Wres"][layer], x + weights["Bres"][layer])
        return Chain(inputs, gates, x)

    def start_skip(self, embedded: Traced) -> Traced:
        """Returns the first value of the skip sum, which holds the biases of all layers."""
        return self._initial(embedded, reduce("add", self.weights["Bskip"], 0))

    def add_skips(self, skip: Traced, layers: range, gates: list[Traced]) -> Traced:
        with origin("skip"):
            weights = self.weights["Wskip"][layers.start : layers.stop]
            return skip + contract(stack(gates), "lbr", weights, "lsr", "bs")

    def running_skips(self, embedded: Traced, gates: list[Traced]) -> Traced:
        """The skip sum after each layer, which a step itself never needs."""
        terms = contract(stack(gates), "lbr", self.weights["Wskip"], "lsr", "lbs")
        sums = cumsum(terms + self.weights["Bskip"][:, None], 0)
        return sums + self._initial(embedded, constant(0, np.float32))

    def head(self, skip: Traced, final: Traced | None) -> Traced:
        with origin("head"):
            bias = self.weights["Bout"] if final is None else self.weights["Bout"] + final
            hidden = relu(linear(relu(skip), self.weights["Wout"], bias))
            return linear(hidden, self.weights["Wend"], self.weights["Bend"])

    def next_taps(self, inputs: list[Traced]) -> Traced:
        """Returns `Memory.taps` for the next step, from the layers' inputs in this one."""
        with origin("delay lines"):
            delayed = delay(stack(inputs), self.design.tap_delays)
        with origin("taps"):
            return contract(delayed, "lbr", self.weights["Wprev"], "lar", "lba")

    def _initial(self, embedded: Traced, bias: Traced) -> Traced:
        if self.design.variant == "vocoder":
            return bias
        return linear(embedded, self.weights["Winit"], self.weights["Binit"] + bias)
