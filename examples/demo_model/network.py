"""A one-stack WaveNet in PyTorch, and its `.nam` form."""

from typing import Any

import torch
from torch import Tensor, nn

CHANNELS, TAPS = 8, 3
DILATIONS = (1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8)
LOOKBACK = (TAPS - 1) * sum(DILATIONS)
OUTPUT_SCALE = 0.25
# The circuit's gain is about 50, which small initial weights would take long to reach.
INPUT_GAIN = 4.0


class Layer(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.dilated = nn.Conv1d(CHANNELS, CHANNELS, TAPS, dilation=dilation)
        self.mix = nn.Conv1d(1, CHANNELS, 1, bias=False)
        self.residual = nn.Conv1d(CHANNELS, CHANNELS, 1)

    def forward(self, x: Tensor, sound: Tensor) -> tuple[Tensor, Tensor]:
        z = self.dilated(x)
        frames = z.shape[-1]
        skip = torch.tanh(z + self.mix.weight[..., 0] * sound[..., -frames:])
        return x[..., -frames:] + self.residual(skip), skip


class WaveNet(nn.Module):
    """Its parameters are declared in the order in which a `.nam` file stores them."""

    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Conv1d(1, CHANNELS, 1, bias=False)
        self.layers = nn.ModuleList(Layer(dilation) for dilation in DILATIONS)
        self.exit = nn.Conv1d(CHANNELS, 1, 1)
        nn.init.uniform_(self.entry.weight, -INPUT_GAIN, INPUT_GAIN)

    def forward(self, clips: Tensor) -> Tensor:
        """From [batch, frames] to [batch, frames - LOOKBACK]."""
        sound, frames = clips[:, None], clips.shape[1] - LOOKBACK
        x, skips = self.entry(sound), torch.zeros(())
        for layer in self.layers:
            x, skip = layer(x, sound)
            skips = skips + skip[..., -frames:]
        output: Tensor = OUTPUT_SCALE * self.exit(skips)[:, 0]
        return output

    def to_nam(self, sample_rate: int, metadata: dict[str, Any]) -> dict[str, Any]:
        stack = {
            "input_size": 1,
            "condition_size": 1,
            "channels": CHANNELS,
            "kernel_size": TAPS,
            "dilations": DILATIONS,
            "activation": "Tanh",
            "gated": False,
            "head_size": 1,
            "head_bias": True,
        }
        weights = nn.utils.parameters_to_vector(self.parameters()).detach().numpy()
        return {
            "version": "0.5.4",
            "architecture": "WaveNet",
            "sample_rate": sample_rate,
            "metadata": metadata,
            "config": {"layers": [stack], "head": None, "head_scale": OUTPUT_SCALE},
            # A float32 prints with the fewest digits that identify it.
            "weights": [*(float(str(weight)) for weight in weights), OUTPUT_SCALE],
        }
