"""Tiny stand-ins for the files and variables that the manual's samples take for granted."""

import importlib
import re
from pathlib import Path

import numpy as np
import onnx
import soundfile
from support import guitarml_models, nam_models, rtneural_models
from support.onnx_models import noise, parse

SIGNAL = (1, 80, 16)


def sound(path):
    soundfile.write(path, 0.1 * noise(4000), 48000)


def capture(path):
    levels = {"loudness": -12, "input_level_dbu": 12, "output_level_dbu": 10}
    nam_models.write(nam_models.linear(taps=4) | {"metadata": levels}, path)


def folder_of(make, *names):
    def make_all(path):
        for name in names:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            make(path / name)

    return make_all


def network(text, **weights):
    return lambda path: onnx.save(parse(text, **weights), path)


def recurrent(knobs):
    return lambda path: nam_models.write(rtneural_models.amplifier(units=4, knobs=knobs), path)


def denoiser(*caches):
    """Halves a spectrum of 512 samples."""
    inputs, outputs = ("".join(f", float[1] {x}{end}" for x in caches) for end in ("", "_out"))
    steps = "\n".join(f"{x}_out = Neg({x})" for x in caches)
    return network(
        f"""(float[1, 257, 1, 2] mix{inputs}) => (float[1, 257, 1, 2] enh{outputs}) {{
            enh = Mul(mix, half)
            {steps}
        }}""",
        half=np.float32(0.5),
    )


def vocoder(path):
    import torch
    from support.vocoders import MEL, tiny_network

    if path.suffix == ".pt":
        torch.save(tiny_network("vocoder", window=200, stride=200).state_dict(), path)
    else:
        tiny_network("vocoder").save(path, MEL)


CONVOLUTIONS = network(
    """(float[1, 80, n] x) => (float[1, 16, n] y) {
        features = Conv<pads = [1, 1]>(x, encoder)
        logits = Conv(features, "decoder.weight")
        y = Tanh(logits)
    }""",
    encoder=0.1 * noise(16, 80, 3),
    **{"decoder.weight": noise(16, 16, 1)},
)
DETECTOR = network(
    """(float[1, n] input, float[2, 1, 128] state, int64 sr)
        => (float[1, 1] output, float[2, 1, 128] stateN) {
        output = ReduceMax(input)
        stateN = Neg(state)
    }"""
)

# A pattern for a word of a sample, and what writes that file.
FILES = {
    r"(plexi|pedal|amp|amplifier|capture)\.nam": capture,
    r"(guitar|noisy|in|speech|di)\.(wav|flac)": sound,
    r"vocoder\.safetensors|state\.pt": vocoder,
    r"mel\.npy": lambda path: np.save(path, noise(5, 8)),
    r"cab\.wav": lambda path: soundfile.write(path, 0.1 * noise(32), 48000),
    r"proteus\.json": lambda path: nam_models.write(guitarml_models.pedal(inputs=2), path),
    r"amp\.aidax": recurrent(knobs=0),
    r"pedal\.json": recurrent(knobs=2),
    r"(model|offline|net|classifier)\.onnx": CONVOLUTIONS,
    r"denoiser\.onnx": denoiser("cache"),
    r"gtcrn\.onnx": denoiser("conv_cache", "tra_cache", "inter_cache"),
    r"silero(_vad)?\.onnx": DETECTOR,
    r"features\.npz": lambda path: np.savez(path, x=noise(*SIGNAL)),
    r"calibration|held_out": folder_of(lambda path: np.save(path, noise(*SIGNAL)), "first.npy"),
    r"captures": folder_of(capture, "clean.nam", "crunch.nam"),
    r"takes": folder_of(sound, "one.wav", "more/two.wav"),
}


def furnish(code):
    """Writes the files that `code` names and that are not there yet."""
    for word in set(re.findall(r"[\w.]+", code)):
        for pattern, make in FILES.items():
            if re.fullmatch(pattern, word) and not Path(word).exists():
                make(Path(word))


def torch_module(names):
    class Module(names["torch"].nn.Conv1d):
        def forward(self, x):
            return super().forward(x)

    return Module(80, 16, 3)


# Each gets the namespace.
VARIABLES = {
    "np": lambda _: np,
    "wk": lambda _: importlib.import_module("wavekiln"),
    "torch": lambda _: importlib.import_module("torch"),
    **dict.fromkeys(["samples", "guitar", "noisy", "sound"], lambda _: 0.1 * noise(1024)),
    "x": lambda _: noise(*SIGNAL),
    "source": lambda _: [noise(*SIGNAL)] * 2,
    "module": torch_module,
    "batches": lambda names: [names["torch"].ones(SIGNAL)] * 1001,
    "optimizer": lambda names: names["torch"].optim.SGD(names["module"].parameters(), 1e-3),
    "loss": lambda _: lambda module, batch: module(batch).square().mean(),
}


class Namespace(dict):
    def __missing__(self, name):
        if name not in VARIABLES:
            raise KeyError(name)
        return self.setdefault(name, VARIABLES[name](self))
