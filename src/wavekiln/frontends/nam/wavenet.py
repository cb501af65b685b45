"""What a WaveNet computes."""

from collections.abc import Mapping
from dataclasses import dataclass

from wavekiln.frontends.nam.activations import Activation
from wavekiln.frontends.nam.parts import CHANNELS, Conv, Model, Ports, aligned
from wavekiln.ir import Array, origin
from wavekiln.operators.shapes import split
from wavekiln.operators.traced import Traced, parameter


@dataclass(frozen=True)
class Film:
    """Scales, and perhaps shifts, each channel by a projection of the condition."""

    projection: Conv
    shifts: bool

    def __call__(self, x: Traced, condition: Traced) -> Traced:
        projected = self.projection(aligned(condition, x))
        if not self.shifts:
            return x * projected
        scale, offset = split(projected, 2, CHANNELS)
        return x * scale + offset


@dataclass(frozen=True)
class Gate:
    activation: Activation
    blends: bool


@dataclass(frozen=True)
class ResidualLayer:
    dilated: Conv
    mix: Conv
    activation: Activation
    gate: Gate | None
    residual: Conv | None
    skip: Conv | None
    films: Mapping[str, Film]

    def __call__(self, x: Traced, condition: Traced) -> tuple[Traced, Traced]:
        """The next layer's input, and this layer's term in the sum of skips."""

        def film(key: str, signal: Traced) -> Traced:
            return self.films[key](signal, condition) if key in self.films else signal

        z = film("conv_post_film", self.dilated(film("conv_pre_film", x)))
        mixed = self.mix(film("input_mixin_pre_film", aligned(condition, z)))
        z = film("activation_pre_film", z + film("input_mixin_post_film", mixed))
        activated = film("activation_post_film", self._activate(z))
        skip = film("head1x1_post_film", self.skip(activated)) if self.skip else activated
        if self.residual is None:
            return aligned(x, z), skip
        return aligned(x, z) + film("layer1x1_post_film", self.residual(activated)), skip

    def _activate(self, z: Traced) -> Traced:
        if self.gate is None:
            return self.activation(z)
        signal, control = split(z, 2, CHANNELS)
        opening = self.gate.activation(control)
        gated = self.activation(signal) * opening
        return gated + (1 - opening) * signal if self.gate.blends else gated


@dataclass(frozen=True)
class Stack:
    entry: Conv
    layers: tuple[ResidualLayer, ...]
    exit: Conv
    bottleneck: int


@dataclass(frozen=True)
class WaveNet:
    ports: Ports
    condition_model: Model | None
    stacks: tuple[Stack, ...]
    scale: Array
    head: tuple[tuple[Activation, Conv], ...]

    def __call__(self, x: Traced) -> Traced:
        condition = self.condition_model(x) if self.condition_model else x
        x = aligned(x, condition)
        skips: Traced | None = None
        for number, stack in enumerate(self.stacks):
            with origin(f"stack {number} entry"):
                x = stack.entry(x)
            for index, layer in enumerate(stack.layers):
                with origin(f"stack {number} layer {index}"):
                    x, skip = layer(x, condition)
                    skips = skip if skips is None else aligned(skips, skip) + skip
            assert skips is not None
            with origin(f"stack {number} exit"):
                skips = stack.exit(skips)
                x = aligned(x, skips)
        assert skips is not None
        with origin("output scale"):
            y = skips * parameter(self.scale)
        for index, (activation, conv) in enumerate(self.head):
            with origin(f"head layer {index}"):
                y = conv(activation(y))
        return y


def film_widths(
    channels: int, condition: int, convolved: int, bottleneck: int, skips: int
) -> dict[str, int]:
    """The width at each place where a layer can have a FiLM, in the order of their weights."""
    return {
        "conv_pre_film": channels,
        "conv_post_film": convolved,
        "input_mixin_pre_film": condition,
        "input_mixin_post_film": convolved,
        "activation_pre_film": convolved,
        "activation_post_film": bottleneck,
        "layer1x1_post_film": channels,
        "head1x1_post_film": skips,
    }
