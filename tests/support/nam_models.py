"""Builders of `.nam` models, as dicts, with seeded random weights.

    path = write(standard(seed=1), tmp_path / "amp.nam")
    wavenet(channels=(21, 3), dilations=(1, 2, 4), activation="ReLU", gated=True)

Weights are scaled so that signals stay near 1, and no bias is zero.
"""

import json
from pathlib import Path

import numpy as np

OCTAVES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
LITE_DILATIONS = (OCTAVES[:7], OCTAVES[7:] + OCTAVES)
A2_RUN = (1, 3, 7, 17, 41, 101, 239)
FILMS = (
    "conv_pre_film",
    "conv_post_film",
    "input_mixin_pre_film",
    "input_mixin_post_film",
    "activation_pre_film",
    "activation_post_film",
    "layer1x1_post_film",
    "head1x1_post_film",
)


def write(model, path):
    Path(path).write_text(json.dumps(model))
    return Path(path)


def standard(seed=0):
    return wavenet((16, 8), seed)


def lite(seed=0):
    return wavenet((12, 6), seed, dilations=LITE_DILATIONS)


def feather(seed=0):
    return wavenet((8, 4), seed, dilations=LITE_DILATIONS)


def nano(seed=0):
    return wavenet((4, 2), seed, dilations=LITE_DILATIONS)


def a2_large(seed=0):
    return a2(8, seed)


def a2_small(seed=0):
    return a2(3, seed)


def a2(channels, seed=0):
    return wavenet(
        (channels,),
        seed,
        dilations=(*A2_RUN, *A2_RUN, 1, 13, *A2_RUN),
        kernel_sizes=[6] * 14 + [15] * 2 + [6] * 7,
        activation={"type": "LeakyReLU", "negative_slope": 0.01},
        head={"out_channels": 1, "kernel_size": 16, "bias": True},
    )


def wavenet(
    channels=(16, 8),
    seed=0,
    *,
    dilations=OCTAVES,
    in_channels=1,
    out_channels=1,
    condition=None,
    post_head=None,
    sample_rate=48000,
    **stack_options,
):
    """One stack per entry of `channels`; `dilations` is one sequence for all, or one for each.

    `condition` is another model, and `stack_options` are config keys for every stack.
    """
    per_stack = [dilations] * len(channels) if np.isscalar(dilations[0]) else dilations
    stacks = [
        {
            "input_size": (in_channels, *channels)[index],
            "condition_size": _output_width(condition) if condition else in_channels,
            "channels": width,
            "dilations": list(per_stack[index]),
            **({} if "kernel_sizes" in stack_options else {"kernel_size": 3}),
            "activation": "Tanh",
            "head_size": (*channels, out_channels)[index + 1],
            "head_bias": index == len(channels) - 1,
            **stack_options,
        }
        for index, width in enumerate(channels)
    ]
    config = {"layers": stacks, "head": post_head, "head_scale": 0.02, "in_channels": in_channels}
    if condition:
        config["condition_dsp"] = condition
    draw = _Draw(seed)
    for stack in stacks:
        width = _draw_stack(draw, stack)
    for index, taps in enumerate(post_head["kernel_sizes"] if post_head else ()):
        is_last = index == len(post_head["kernel_sizes"]) - 1
        outputs = post_head["out_channels" if is_last else "channels"]
        draw.conv(width, outputs, taps)
        width = outputs
    draw.uniform(1, 0.2, 0.4)
    return _envelope("WaveNet", config, draw.weights, sample_rate)


def lstm(hidden=16, layers=1, seed=0, *, in_channels=1, out_channels=1, sample_rate=48000):
    draw = _Draw(seed)
    for index in range(layers):
        draw.conv((hidden if index else in_channels) + hidden, 4 * hidden)
        draw.uniform(2 * hidden, -0.5, 0.5)
    draw.conv(hidden, out_channels)
    config = {"num_layers": layers, "input_size": in_channels, "hidden_size": hidden}
    config |= {"in_channels": in_channels, "out_channels": out_channels}
    return _envelope("LSTM", config, draw.weights, sample_rate)


def convnet(channels=8, seed=0, *, dilations=OCTAVES, sample_rate=48000, **options):
    config = {"channels": channels, "dilations": list(dilations), "batchnorm": False}
    config |= {"activation": "Tanh", **options}
    draw = _Draw(seed)
    for index in range(len(dilations)):
        inputs = channels if index else config.get("in_channels", 1)
        draw.conv(inputs, channels, 2, config.get("groups", 1), bias=not config["batchnorm"])
        if config["batchnorm"]:
            for low, high in ((-0.3, 0.3), (0.5, 1.5), (0.5, 1.5), (-0.3, 0.3)):
                draw.uniform(channels, low, high)
            draw.uniform(1, 0.01, 0.1)
    draw.conv(channels, config.get("out_channels", 1))
    return _envelope("ConvNet", config, draw.weights, sample_rate)


def linear(taps=64, seed=0, *, bias=True, sample_rate=48000, **options):
    draw = _Draw(seed)
    widths = options.get("in_channels", 1), options.get("out_channels", 1)
    draw.conv(*((1, 1) if widths[0] == widths[1] else widths), taps, bias=bias)
    config = {"receptive_field": taps, "bias": bias, **options}
    return _envelope("Linear", config, draw.weights, sample_rate)


def sequential(*models, sample_rate=None):
    return _envelope("Sequential", {"models": list(models)}, [], sample_rate)


def container(*models, sample_rate=48000):
    """The models share the sizes from 0 to 1 equally."""
    submodels = [
        {"max_value": (index + 1) / len(models), "model": model}
        for index, model in enumerate(models)
    ]
    return _envelope("SlimmableContainer", {"submodels": submodels}, [], sample_rate)


def _envelope(architecture, config, weights, sample_rate):
    model = {"version": "0.7.0", "architecture": architecture, "config": config}
    # The round trip leaves no list or dict shared, so a test can edit any one of them.
    return json.loads(json.dumps(model)) | {"weights": weights, "sample_rate": sample_rate}


def _output_width(model):
    config = model["config"]
    if model["architecture"] != "WaveNet":
        return config.get("out_channels", 1)
    head = config["head"] or config["layers"][-1].get("head")
    return head["out_channels"] if head else config["layers"][-1]["head_size"]


class _Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.weights = []

    def uniform(self, count, low, high):
        self.weights += self.random.uniform(low, high, count).astype(np.float32).tolist()

    def conv(self, inputs, outputs, taps=1, groups=1, bias=True, gain=1.0):
        fan_in = inputs // groups * taps
        bound = gain * (3 / fan_in) ** 0.5
        self.uniform(outputs * fan_in, -bound, bound)
        self.uniform(outputs * bias, -0.2, 0.2)


def _draw_stack(draw, stack):
    """Returns the width of the stack's head."""
    channels, condition, count = stack["channels"], stack["condition_size"], len(stack["dilations"])
    bottleneck = stack.get("bottleneck", channels)
    residual, skip = stack.get("layer1x1", {"active": True}), stack.get("head1x1", {})
    skips = skip["out_channels"] if skip.get("active") else bottleneck
    modes = stack.get("gating_mode", "gated" if stack.get("gated") else "none")
    draw.conv(stack["input_size"], channels, bias=False)
    for index in range(count):
        mode = modes if isinstance(modes, str) else modes[index]
        convolved = bottleneck * (1 if mode == "none" else 2)
        taps = stack.get("kernel_size") or stack["kernel_sizes"][index]
        draw.conv(channels, convolved, taps, stack.get("groups_input", 1))
        draw.conv(condition, convolved, 1, stack.get("groups_input_mixin", 1), bias=False)
        if residual["active"]:
            draw.conv(bottleneck, channels, 1, residual.get("groups", 1), gain=count**-0.5)
        if skip.get("active"):
            draw.conv(bottleneck, skips, 1, skip["groups"])
        widths = (channels, convolved, condition, convolved, convolved, bottleneck, channels, skips)
        for key, width in zip(FILMS, widths, strict=True):
            film = stack.get(key, False)
            if film is not False and film.get("active", True):
                outputs = width * (2 if film.get("shift", True) else 1)
                draw.conv(condition, outputs, 1, film.get("groups", 1), bias=False, gain=0.3)
                draw.uniform(outputs, 0.5, 1)
    head = stack.get("head") or {"out_channels": stack["head_size"], "bias": stack["head_bias"]}
    outputs = head["out_channels"]
    draw.conv(skips, outputs, head.get("kernel_size", 1), bias=head["bias"], gain=count**-0.5)
    return outputs
