"""Writes small networks of many designs with random weights, for `benchmarks.models` to time.

python -m benchmarks.designs FOLDER && python -m benchmarks.models FOLDER/*
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn


class Apply(nn.Module):
    def __init__(self, function: Callable[..., Tensor], *layers: nn.Module) -> None:
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, *self.layers)


def residual(*layers: nn.Module) -> nn.Module:
    return Apply(lambda x, inner: x + inner(x), nn.Sequential(*layers))


def hidden_states(recurrent: nn.Module) -> nn.Module:
    return Apply(lambda x, layer: layer(x)[0], recurrent)


def strided_front_end() -> Iterator[nn.Module]:
    yield nn.Conv1d(1, 512, 10, 5)
    for taps in (3, 3, 3, 3, 2, 2):
        yield from (nn.GELU(), nn.Conv1d(512, 512, taps, 2))


def dilated_separator() -> Iterator[nn.Module]:
    yield nn.Conv1d(1, 128, 16, 8)
    for dilation in (1, 2, 4, 8, 16, 32):
        depthwise = nn.Conv1d(512, 512, 3, padding=dilation, dilation=dilation, groups=512)
        first, second = ((nn.PReLU(), nn.GroupNorm(1, 512)) for _ in range(2))
        yield residual(nn.Conv1d(128, 512, 1), *first, depthwise, *second, nn.Conv1d(512, 128, 1))
    yield nn.ConvTranspose1d(128, 1, 16, 8)


def gated_autoencoder() -> Iterator[nn.Module]:
    widths = list(pairwise((1, 48, 96, 192, 384)))
    for narrow, wide in widths:
        yield from (nn.Conv1d(narrow, wide, 8, 4), nn.ReLU())
        yield from (nn.Conv1d(wide, 2 * wide, 1), nn.GLU(1))
    for narrow, wide in reversed(widths):
        yield from (nn.Conv1d(wide, 2 * wide, 1), nn.GLU(1))
        yield nn.ConvTranspose1d(wide, narrow, 8, 4)


def spectral_autoencoder() -> Iterator[nn.Module]:
    widths = list(pairwise((2, 16, 32, 64, 128)))
    for narrow, wide in widths:
        yield from (nn.Conv2d(narrow, wide, (2, 3), (1, 2)), nn.ELU())
    for narrow, wide in reversed(widths):
        yield from (nn.ConvTranspose2d(wide, narrow, (2, 3), (1, 2)), nn.ELU())


def long_separable() -> Iterator[nn.Module]:
    for taps in (33, 39, 51, 63, 75):
        depthwise = nn.Conv1d(256, 256, taps, padding=taps // 2, groups=256)
        yield residual(depthwise, nn.Conv1d(256, 256, 1), nn.ReLU())


def dual_path() -> Iterator[nn.Module]:
    for _ in range(2):
        yield residual(hidden_states(nn.LSTM(64, 128, bidirectional=True)), nn.Linear(256, 64))
        yield Apply(lambda x: x.transpose(0, 1))


def designs() -> dict[str, tuple[nn.Module, tuple[int, ...]]]:
    """Each comes with the shape of its input."""
    best_ten = Apply(lambda x, layer: layer(x).softmax(-1).topk(10)[0], nn.Linear(128, 8000))
    return {
        "Strided front end": (nn.Sequential(*strided_front_end()), (1, 1, 32000)),
        "Dilated separator": (nn.Sequential(*dilated_separator()), (1, 1, 16000)),
        "Gated autoencoder": (nn.Sequential(*gated_autoencoder()), (1, 1, 32000)),
        "Spectral autoencoder": (nn.Sequential(*spectral_autoencoder()), (1, 2, 100, 161)),
        "Long separable filters": (nn.Sequential(*long_separable()), (1, 256, 300)),
        "Dual-path LSTM": (nn.Sequential(*dual_path()), (100, 40, 64)),
        "Wide LSTM": (hidden_states(nn.LSTM(80, 320, 2, bidirectional=True)), (200, 1, 80)),
        "Narrow GRU": (hidden_states(nn.GRU(8, 16, bidirectional=True)), (200, 1, 8)),
        "Ten best of 8,000": (best_ten, (8, 128)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    warnings.simplefilter("ignore")
    for name, (network, shape) in designs().items():
        x = torch.randn(shape)
        # In the order of their names, each model comes just before its feeds.
        path = folder / f"{name}.model.onnx"
        torch.onnx.export(network.eval(), (x,), path, input_names=["x"], dynamo=False)
        np.savez(folder / f"{name}.npz", x=x.numpy())


if __name__ == "__main__":
    main()
