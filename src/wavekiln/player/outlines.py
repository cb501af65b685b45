"""The architectures that get code of their own.

An outline is a `.nam` document without metadata, in which each list of weights is only its length.
The player reads outlines as it reads captures, and compares the results.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeAlias

from wavekiln.errors import naming_the_file
from wavekiln.frontends.documents import limits
from wavekiln.frontends.documents.reading import read_document
from wavekiln.frontends.nam import import_nam

Outline: TypeAlias = dict[str, Any]

_OCTAVES = [2**power for power in range(10)]
_LITE_DILATIONS = (_OCTAVES[:7], _OCTAVES[7:] + _OCTAVES)
_A2_RUN = [1, 3, 7, 17, 41, 101, 239]
_LSTMS = ((1, 8), (1, 12), (1, 16), (1, 24), (2, 8), (2, 12), (2, 16))


def common_outlines() -> dict[str, Outline]:
    """What the trainer's presets and its users make, by name."""
    return {
        "A1 standard": _a1((16, 8), (_OCTAVES, _OCTAVES), 13_802),
        "A1 lite": _a1((12, 6), _LITE_DILATIONS, 6_554),
        "A1 feather": _a1((8, 4), _LITE_DILATIONS, 3_026),
        "A1 nano": _a1((4, 2), _LITE_DILATIONS, 842),
        "A2 large": _a2(8, 12_146),
        "A2 small": _a2(3, 1_871),
        **{f"LSTM {layers}x{hidden}": _lstm(layers, hidden) for layers, hidden in _LSTMS},
    }


def outlines_in(capture: Path) -> list[Outline]:
    """One for each size of a container, and otherwise one."""
    with naming_the_file(capture):
        document = read_document(capture)
        import_nam(document)  # This refuses a broken file.
    model = document.value
    if model["architecture"] != "SlimmableContainer":
        return [_outline_of(model)]
    return [_outline_of(entry["model"]) for entry in model["config"]["submodels"]]


def weight_count(outline: Outline) -> int:
    return sum(model["weights"] for model in _models_in(outline))


def numbered(outline: Outline) -> dict[str, Any]:
    """A capture whose weights are their own places in the player's list, which count from 1."""
    capture, first = deepcopy(outline), 1
    for model in _models_in(capture):
        count = model["weights"]
        model["weights"] = list(range(first, first + count))
        first += count
    return capture


def _models_in(outline: Outline) -> Iterator[Outline]:
    """Each comes before those inside it."""
    yield outline
    config = outline["config"]
    if outline["architecture"] == "Sequential":
        for model in config["models"]:
            yield from _models_in(model)
    elif outline["architecture"] == "WaveNet" and config.get("condition_dsp") is not None:
        yield from _models_in(config["condition_dsp"])


def _outline_of(model: dict[str, Any]) -> Outline:
    architecture, config = model["architecture"], dict(model["config"])
    if architecture == "SlimmableContainer":  # One inside another model runs at full size.
        entries = config["submodels"]
        return _outline_of(next((x for x in entries if x["max_value"] > 1), entries[-1])["model"])
    if architecture == "Sequential":
        config["models"] = list(map(_outline_of, config["models"]))
    elif architecture == "WaveNet" and config.get("condition_dsp") is not None:
        config["condition_dsp"] = _outline_of(config["condition_dsp"])
    return _envelope(architecture, config, len(model["weights"]))


def _envelope(architecture: str, config: dict[str, Any], weights: int) -> Outline:
    """At the lowest rate an LSTM's prewarming is shortest, and the player plays what is left."""
    return {
        "version": "0.7.0",
        "architecture": architecture,
        "config": config,
        "weights": weights,
        "sample_rate": limits.SAMPLE_RATES[0],
    }


def _a1(channels: tuple[int, int], dilations: Sequence[list[int]], weights: int) -> Outline:
    stacks = [
        {
            "input_size": (1, *channels)[index],
            "condition_size": 1,
            "channels": width,
            "dilations": dilations[index],
            "kernel_size": 3,
            "activation": "Tanh",
            "head_size": (*channels, 1)[index + 1],
            "head_bias": index == 1,
        }
        for index, width in enumerate(channels)
    ]
    return _envelope("WaveNet", {"layers": stacks}, weights)


def _a2(channels: int, weights: int) -> Outline:
    stack = {
        "input_size": 1,
        "condition_size": 1,
        "channels": channels,
        "dilations": [*_A2_RUN, *_A2_RUN, 1, 13, *_A2_RUN],
        "kernel_sizes": [6] * 14 + [15] * 2 + [6] * 7,
        "activation": "LeakyReLU",
        "head": {"out_channels": 1, "kernel_size": 16, "bias": True},
    }
    return _envelope("WaveNet", {"layers": [stack]}, weights)


def _lstm(layers: int, hidden: int) -> Outline:
    inputs = [1] + [hidden] * (layers - 1)
    weights = sum(4 * hidden * (width + hidden) + 6 * hidden for width in inputs) + hidden + 1
    config = {"num_layers": layers, "input_size": 1, "hidden_size": hidden}
    return _envelope("LSTM", config, weights)
