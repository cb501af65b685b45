"""Trains the demo's model on a simulated overdrive pedal. Needs PyTorch, and a few minutes.

python examples/train_demo_model.py [--steps N] [--output FILE]
"""

import argparse
import json
from pathlib import Path

import torch
from demo_model.circuit import SAMPLE_RATE, overdrive
from demo_model.network import LOOKBACK, WaveNet
from demo_model.sounds import random_clips
from torch import Tensor

from wavekiln.demo import MODEL, plucked_strings
from wavekiln.files import replace_file

BATCH, FRAMES = 8, 1024
LEARNING_RATE = 0.01


def error_to_signal(output: Tensor, target: Tensor) -> Tensor:
    return (output - target).square().sum() / target.square().sum()


def train(network: WaveNet, dry: Tensor, wet: Tensor, steps: int) -> None:
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, steps, pct_start=0.1)
    span = torch.arange(LOOKBACK + FRAMES)
    for step in range(1, steps + 1):
        clips = torch.randint(len(dry), (BATCH, 1))
        frames = torch.randint(dry.shape[1] - len(span), (BATCH, 1)) + span
        loss = error_to_signal(network(dry[clips, frames]), wet[clips, frames[:, LOOKBACK:]])
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimizer.step()
        schedule.step()
        if step % 250 == 0:
            print(f"step {step} of {steps}: error-to-signal ratio {loss.item():.5f}", flush=True)


@torch.no_grad()
def evaluate(network: WaveNet, dry: Tensor) -> float:
    wet = torch.from_numpy(overdrive(dry.numpy()))
    return error_to_signal(network(dry), wet[:, LOOKBACK:]).item()


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the demo's overdrive model.")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--output", type=Path, default=MODEL)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)

    network, dry = WaveNet(), random_clips(300, seed=1)
    train(network, torch.from_numpy(dry), torch.from_numpy(overdrive(dry)), arguments.steps)

    held_out = evaluate(network, torch.from_numpy(random_clips(60, seed=2)))
    demo_clip = evaluate(network, torch.from_numpy(plucked_strings()).reshape(12, -1))
    print(f"error-to-signal ratio: {held_out:.5f} held out, {demo_clip:.5f} on the demo's clip")
    metadata = {
        "name": "Wavekiln demo overdrive",
        "modeled_by": "Wavekiln",
        "gear_type": "pedal",
        "gear_model": "simulated op-amp diode clipper",
        "tone_type": "overdrive",
        "training": {"validation_esr": round(held_out, 6)},
    }
    with replace_file(arguments.output) as temporary:
        temporary.write_text(json.dumps(network.to_nam(SAMPLE_RATE, metadata)) + "\n")


if __name__ == "__main__":
    main()
