"""The Linear architecture: impulse responses."""

from dataclasses import dataclass, replace

from wavekiln.errors import ModelError
from wavekiln.frontends.documents import limits
from wavekiln.frontends.documents.fields import Field
from wavekiln.frontends.nam.parts import Conv, Ports, read_conv
from wavekiln.frontends.nam.weights import Weights
from wavekiln.ir import origin
from wavekiln.operators.traced import Traced


@dataclass(frozen=True)
class Linear:
    ports: Ports
    responses: Conv

    def __call__(self, x: Traced) -> Traced:
        with origin("impulse response"):
            if self.ports.inputs == self.responses.inputs:
                return self.responses(x)
            # All channels share one response, so they pass through it as a batch.
            return _swap_batch_and_channels(self.responses(_swap_batch_and_channels(x)))


def read_linear(config: Field, weights: Weights) -> Linear:
    inputs = config["in_channels"].otherwise(1).width()
    outputs = config["out_channels"].otherwise(1).width()
    if inputs != outputs and min(inputs, outputs) > 1:
        raise ModelError(
            f"{config.path} has {inputs} channels in and {outputs} out, "
            "but Linear needs equal counts, or one channel on either side"
        )
    taps, widths = config["receptive_field"], (1, 1) if inputs == outputs else (inputs, outputs)
    newest_first = read_conv(weights, *widths, taps=taps.frames(), bias=config["bias"].boolean())
    responses = replace(newest_first, weight=newest_first.weight[..., ::-1])
    history = responses.lookback * inputs
    limits.check_limit(f"{taps.path} needs", history, "numbers of history", limits.HISTORY)
    return Linear(Ports(inputs, outputs, responses.lookback, prewarm=0), responses)


def _swap_batch_and_channels(x: Traced) -> Traced:
    batch, channels, frames = x.shape
    return x.reshape((channels, batch, frames))
