"""Streams GTCRN's offline design, with its stft and istft inside and no caches written by hand.

python examples/denoise_offline.py gtcrn.onnx NOISY CLEAN

The design is that of Rong and others, "GTCRN", ICASSP 2024. Only weights come from the ONNX file.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import soundfile  # type: ignore[import-untyped]
import soxr  # type: ignore[import-untyped]
import torch
from torch import Tensor, nn

import wavekiln as wk
from wavekiln.audio import write_sound

RATE, SIZE, HOP = 16_000, 512, 256
LOW_BINS = 65  # The others are merged into bands.


def with_neighbours(x: Tensor) -> Tensor:
    """Each band of [batch, channels, time, bands] gains those beside it as channels."""
    return nn.functional.pad(x, (1, 1)).unfold(3, 3, 1).movedim(4, 2).flatten(1, 2)


class Temporal(nn.Module):
    """Filters half of the channels along time, gates them by their energy, and shuffles."""

    def __init__(self, dilation: int, kind: type[nn.Conv2d | nn.ConvTranspose2d]) -> None:
        super().__init__()
        padding = (0 if kind is nn.Conv2d else 2 * dilation, 1)
        self.layers = nn.Sequential(
            kind(24, 16, 1),
            nn.PReLU(),
            nn.ZeroPad2d((0, 0, 2 * dilation, 0)),
            kind(16, 16, 3, padding=padding, dilation=(dilation, 1), groups=16),
            nn.PReLU(),
            kind(16, 8, 1),
        )
        self.memory, self.gate = nn.GRU(8, 16, batch_first=True), nn.Linear(16, 8)

    def forward(self, x: Tensor) -> Tensor:
        first, second = x.chunk(2, 1)
        first = self.layers(with_neighbours(first))
        gates = self.gate(self.memory(first.square().mean(3).mT)[0]).sigmoid().mT
        return torch.stack([first * gates[..., None], second], 2).flatten(1, 2)


class Recurrent(nn.Module):
    """Two GRUs, each on half of the channels, run along time or both ways along the bands."""

    def __init__(self, along_time: bool) -> None:
        super().__init__()
        self.axis, units = (2, 8) if along_time else (3, 4)
        self.halves = nn.ModuleList(
            nn.GRU(8, units, batch_first=True, bidirectional=not along_time) for _ in range(2)
        )
        self.mix, self.norm = nn.Linear(16, 16), nn.LayerNorm((33, 16), eps=1e-8)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.movedim((self.axis, 1), (2, 3))[0]
        halves = [gru(half)[0] for gru, half in zip(self.halves, rows.chunk(2, 2), strict=True)]
        y = self.mix(torch.cat(halves, 2)).movedim(1, self.axis - 2)
        return x + self.norm(y).movedim(2, 0)


class Gtcrn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        halving = {"kernel_size": (1, 5), "stride": (1, 2), "padding": (0, 2)}
        self.window = nn.Buffer(torch.hann_window(SIZE).sqrt())
        self.to_bands = nn.Linear(192, 64, bias=False)
        self.encoder = nn.ModuleList([
            nn.Sequential(nn.Conv2d(9, 16, **halving), nn.PReLU()),
            nn.Sequential(nn.Conv2d(16, 16, groups=2, **halving), nn.PReLU()),
            *(Temporal(dilation, nn.Conv2d) for dilation in (1, 2, 5)),
        ])  # fmt: skip
        self.middle = nn.Sequential(*(Recurrent(along_time) for along_time in (False, True) * 2))
        self.decoder = nn.ModuleList([
            *(Temporal(dilation, nn.ConvTranspose2d) for dilation in (5, 2, 1)),
            nn.Sequential(nn.ConvTranspose2d(16, 16, groups=2, **halving), nn.PReLU()),
            nn.Sequential(nn.ConvTranspose2d(16, 2, **halving), nn.Tanh()),
        ])  # fmt: skip
        self.to_bins = nn.Linear(64, 192, bias=False)

    def forward(self, sound: Tensor) -> Tensor:
        framing = {"n_fft": SIZE, "hop_length": HOP, "window": self.window}
        bins = torch.stft(sound, **framing, pad_mode="constant", return_complex=True).T
        x = torch.stack([bins.abs(), bins.real, bins.imag])[None]
        x = with_neighbours(torch.cat([x[..., :LOW_BINS], self.to_bands(x[..., LOW_BINS:])], 3))
        skips = [x := layer(x) for layer in self.encoder]
        x = self.middle(x)
        for layer in self.decoder:
            x = layer(x + skips.pop())
        mask = torch.cat([x[..., :LOW_BINS], self.to_bins(x[..., LOW_BINS:])], 3)[0]
        return torch.istft((bins * torch.complex(mask[0], mask[1])).T, **framing, length=len(sound))


def published_weights(path: Path) -> Iterator[np.ndarray]:
    """In the order of `Gtcrn.parameters`, with each batch norm folded into its convolution."""
    graph = onnx.load(path).graph
    stored = {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer}
    readers = {node.input[0]: node for node in graph.node if node.input}
    for node in graph.node:
        arrays = [stored[name] for name in node.input if name in stored]
        if node.op_type == "GRU":
            for kernel, recurrent, biases in zip(*arrays[:3], strict=True):
                for array in (kernel, recurrent, *np.split(biases, 2)):
                    update, reset, new = np.split(array, 3)
                    yield np.concatenate([reset, update, new])
        elif node.op_type == "ConvTranspose":
            norm = readers[node.output[0]]
            while norm.op_type != "BatchNormalization":
                norm = readers[norm.output[0]]
            scale, shift, mean, variance = (stored[name] for name in norm.input[1:])
            factor, (kernel, bias) = scale / np.sqrt(variance + 1e-5), arrays
            groups = factor.reshape(-1, 1, kernel.shape[1], 1, 1)
            yield kernel.reshape(len(groups), -1, *kernel.shape[1:]) * groups
            yield (bias - mean) * factor + shift
        elif node.op_type == "MatMul":
            yield arrays[0].T
        elif node.op_type in ("Conv", "PRelu"):
            yield from arrays
        elif node.op_type in ("Add", "Mul"):
            yield from (array for array in arrays if array.size >= 8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("model", "noisy", "clean"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()

    net = Gtcrn().eval().requires_grad_(False)
    for parameter, array in zip(net.parameters(), published_weights(arguments.model), strict=True):
        parameter.copy_(torch.tensor(array).reshape(parameter.shape))
    stream = wk.compile(net, example=(torch.zeros(RATE),), stream={"sound": 0}).stream()

    samples, rate = soundfile.read(arguments.noisy, dtype="float32", always_2d=True)
    noisy = soxr.resample(samples.mean(axis=1), rate, RATE)
    padded = np.pad(noisy, (0, stream.latency))
    clean = stream.process(padded)[stream.latency :]
    write_sound(arguments.clean, clean, RATE)
    error = np.abs(clean - net(torch.tensor(padded)).numpy()[: len(clean)]).max()
    print(
        f"{1000 * stream.latency / RATE:.0f} ms of latency; within {error:.0e} of PyTorch offline"
    )


if __name__ == "__main__":
    main()
