"""Trains a small denoiser, prunes it while fine-tuning, and compiles it dense and sparse.

python examples/prune_and_compile.py SPEECH... [--noise FILE] [--sparsity 0.8] [--plot FILE]

Needs PyTorch, half a minute of clean speech or more, and about two minutes.
"""

import argparse
import copy
from dataclasses import dataclass
from pathlib import Path

import soundfile  # type: ignore[import-untyped]
import soxr  # type: ignore[import-untyped]
import torch
from torch import Tensor, nn

import wavekiln as wk
from wavekiln.sparse import GradualPruner

SAMPLE_RATE, FRAME, HOP, BINS = 16000, 512, 256, 257
UNITS, BATCH, CLIP = 256, 8, 24 * HOP
HELD_OUT = 0.2
WINDOW = torch.hann_window(FRAME)


class Denoiser(nn.Module):
    """From magnitudes [batch, frames, bins], the share of each to keep."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Linear(BINS, UNITS)
        self.memory = nn.GRU(UNITS, UNITS, batch_first=True)
        self.decoder = nn.Linear(UNITS, BINS)

    def forward(self, magnitudes: Tensor) -> Tensor:
        features = torch.relu(self.encoder(torch.log(magnitudes + 0.01) / 2))
        return torch.sigmoid(self.decoder(self.memory(features)[0]))


@dataclass(frozen=True)
class Recordings:
    speech: Tensor
    noise: Tensor

    def batch(self) -> tuple[Tensor, Tensor]:
        """Spectra of noisy clips, and of the clean ones."""
        speech, noise = (
            sound[torch.randint(len(sound) - CLIP, (BATCH, 1)) + torch.arange(CLIP)]
            for sound in (self.speech, self.noise)
        )
        return spectrum(speech + noise * (0.3 + 1.4 * torch.rand(BATCH, 1))), spectrum(speech)

    def whole(self) -> tuple[Tensor, Tensor]:
        noise = self.noise[torch.arange(len(self.speech)) % len(self.noise)]
        return spectrum((self.speech + noise)[None]), spectrum(self.speech[None])


def read_sound(path: Path) -> Tensor:
    try:
        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    except soundfile.SoundFileError as error:
        raise SystemExit(str(error)) from None
    sound = torch.from_numpy(soxr.resample(samples.mean(1), rate, SAMPLE_RATE))
    if len(sound) < SAMPLE_RATE or not sound.any():
        raise SystemExit(f"{path} is silent, or shorter than a second")
    return sound


def split(sounds: list[Tensor]) -> list[Tensor]:
    """The beginnings of the recordings for training, and their ends for testing, at one level."""
    pairs = (sound.tensor_split([int(len(sound) * (1 - HELD_OUT))]) for sound in sounds)
    return [
        torch.cat([0.1 * part / part.std().clamp(min=1e-6) for part in parts])
        for parts in zip(*pairs, strict=True)
    ]


def spectrum(sound: Tensor) -> Tensor:
    return torch.stft(sound, FRAME, HOP, window=WINDOW, return_complex=True).transpose(1, 2)


def error_to_signal(estimate: Tensor, clean: Tensor) -> Tensor:
    return (estimate - clean).abs().square().sum() / clean.abs().square().sum()


def train(
    network: Denoiser, recordings: Recordings, steps: int, pruner: GradualPruner | None = None
) -> None:
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.003, steps)
    for _ in range(steps):
        noisy, clean = recordings.batch()
        optimizer.zero_grad()
        torch.autograd.backward(error_to_signal(network(noisy.abs()) * noisy, clean))
        optimizer.step()
        schedule.step()
        if pruner:
            pruner.step()


def compiled(network: Denoiser) -> wk.Model:
    """As a stream that takes one frame at a time."""
    return wk.compile(network, example=(torch.ones(1, 4, BINS),), stream={"magnitudes": 1}, block=1)


def report(networks: dict[str, Denoiser], recordings: Recordings) -> None:
    noisy, clean = recordings.whole()
    feeds = {"magnitudes": noisy.abs()}
    models = {name: compiled(network) for name, network in networks.items()}
    print(f"\n{'':20}{'error':>9}{'per frame':>12}{'speed':>8}{'weights':>11}")
    print(f"{'no denoiser':20}{10 * error_to_signal(noisy, clean).log10():6.1f} dB")
    for name, model in models.items():
        error = 10 * error_to_signal(torch.from_numpy(model(noisy.abs())) * noisy, clean).log10()
        effect = wk.sparse.compare(models["dense"], model, feeds)
        speedup = 1 if name == "dense" else effect.speedup
        print(
            f"{name:20}{error:6.1f} dB{1e6 * effect.sparse_seconds:9.1f} us{speedup:7.1f}x"
            f"{model.report.weight_bytes / 1024:7.0f} KiB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("speech", type=Path, nargs="+", help="recordings of clean speech")
    parser.add_argument("--noise", type=Path, help="a recording of noise; by default white noise")
    parser.add_argument("--sparsity", type=float, default=0.8)
    parser.add_argument("--steps", type=int, default=400, help="of training, and of fine-tuning")
    parser.add_argument("--plot", type=Path, help="a picture of the blocks that are kept")
    arguments = parser.parse_args()
    if arguments.steps < 10 or not 0 <= arguments.sparsity < 1:
        parser.error("give 10 steps or more, and a sparsity from 0 to below 1")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    noise = read_sound(arguments.noise) if arguments.noise else torch.randn(10 * SAMPLE_RATE)
    speech = [read_sound(path) for path in arguments.speech]
    training, held_out = map(Recordings, split(speech), split([noise]))

    print("Training", flush=True)
    dense = Denoiser()
    train(dense, training, arguments.steps)

    print(f"Pruning to {arguments.sparsity:.0%} zeros while fine-tuning", flush=True)
    sparse = copy.deepcopy(dense)
    pruner = GradualPruner(sparse, arguments.sparsity, steps=arguments.steps // 2)
    train(sparse, training, arguments.steps, pruner)
    if arguments.plot:
        wk.sparse.plot_layouts(pruner.layers, arguments.plot)

    print("Training the dense model for as long", flush=True)
    train(dense, training, arguments.steps)

    at_once = wk.sparse.prune(dense, arguments.sparsity).model
    report({"dense": dense, "pruned at once": at_once, "pruned gradually": sparse}, held_out)


if __name__ == "__main__":
    main()
