"""Plays a `.nam` model in float64, the way its player does.

Every convolution starts from a zero history, and the prewarming silence is run and discarded.
The importer pads only the input, so the two agree only if that shortcut is right.
"""

import numpy as np
from support.nam_models import FILMS


def play(model, sound, size=1.0):
    """`sound` and the result are [frames] for one channel, else [frames, channels]."""
    x = np.atleast_2d(np.asarray(sound, np.float64).T)
    silence = prewarm(model, size)
    y = _run(model, np.pad(x, [(0, 0), (silence, 0)]), size)[:, silence:]
    return y[0] if len(y) == 1 else y.T


def prewarm(model, size=1.0):
    config = model["config"]
    match model["architecture"]:
        case "SlimmableContainer":
            return prewarm(_submodel(config, size))
        case "Sequential":
            return sum(map(prewarm, config["models"]))
        case "LSTM":
            return int((model.get("sample_rate") or 48000) // 2)
        case "ConvNet":
            return 1 + sum(config["dilations"])
        case "Linear":
            return 0
    frames = prewarm(config["condition_dsp"]) if config.get("condition_dsp") else 1
    for stack in config["layers"]:
        for index, dilation in enumerate(stack["dilations"]):
            frames += (_taps(stack, index) - 1) * dilation
        head = _stack_head(stack)
        frames += (head["kernel_size"] - 1) * head.get("head_dilation", 1)
    return frames + sum(taps - 1 for taps in (config.get("head") or {}).get("kernel_sizes", ()))


def _run(model, x, size=1.0):
    config, weights = model["config"], _Weights(model["weights"])
    match model["architecture"]:
        case "SlimmableContainer":
            y = _run(_submodel(config, size), x)
        case "Sequential":
            y = x
            for each in config["models"]:
                y = _run(each, y)
        case "WaveNet":
            y = _wavenet(config, weights, x, size)
        case name:
            y = {"LSTM": _lstm, "ConvNet": _convnet, "Linear": _linear}[name](config, weights, x)
    assert not weights.rest.size, "weights are left over"
    return y


def _submodel(config, size):
    entries = config["submodels"]
    return next((entry for entry in entries if size < entry["max_value"]), entries[-1])["model"]


class _Weights:
    def __init__(self, numbers):
        self.rest = np.array(numbers, np.float32).astype(np.float64)

    def take(self, *shape):
        taken, self.rest = np.split(self.rest, [np.prod(shape, dtype=int)])
        return taken.reshape(shape)

    def conv(self, inputs, outputs, taps=1, dilation=1, groups=1, bias=True):
        """A function of a signal and of how many outputs to keep; narrow signals slim it too."""
        dense = np.zeros((outputs, inputs, taps))
        for row, weights in enumerate(self.take(outputs, inputs // groups, taps)):
            first = row // (outputs // groups) * len(weights)
            dense[row, first : first + len(weights)] = weights
        offsets = self.take(outputs, 1) if bias else np.zeros((outputs, 1))

        def run(x, kept=outputs):
            return offsets[:kept] + sum(
                dense[:kept, : len(x), tap] @ _delayed(x, (taps - 1 - tap) * dilation)
                for tap in range(taps)
            )

        return run


def _delayed(x, frames):
    return np.pad(x, [(0, 0), (frames, 0)])[:, : x.shape[1]]


def _sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def _activate(spec, x):
    options = spec if isinstance(spec, dict) else {"type": spec}
    match options["type"]:
        case "PReLU" if "negative_slopes" in options and "negative_slope" not in options:
            return np.where(x > 0, x, np.array(options["negative_slopes"])[: len(x), None] * x)
        case "LeakyReLU" | "PReLU":
            return np.where(x > 0, x, options.get("negative_slope", 0.01) * x)
        case "LeakyHardtanh" | "LeakyHardTanh":
            clamped = np.clip(x, options.get("min_val", -1), options.get("max_val", 1))
            slopes = options.get("min_slope", 0.01), options.get("max_slope", 0.01)
            return clamped + np.where(x < clamped, *slopes) * (x - clamped)
        case "Fasttanh":
            c1, c2, c3 = 2.45550750702956, 0.893229853513558, 0.821226666969744
            c4, c5, a = 2.44506634652299, 0.814642734961073, abs(x)
            return x * (c1 * (1 + a) + (c2 + c3 * a) * a**2) / (c4 + (c4 + a**2) * a * (1 + c5 * a))
    return {
        "Tanh": np.tanh,
        "Sigmoid": _sigmoid,
        "ReLU": lambda x: np.maximum(x, 0),
        "Hardtanh": lambda x: np.clip(x, -1, 1),
        "SiLU": lambda x: x * _sigmoid(x),
        "Hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
        "Softsign": lambda x: x / (1 + abs(x)),
    }[options["type"]](x)


def _of_layer(setting, index):
    return setting[index] if isinstance(setting, list) else setting


def _taps(stack, index):
    return stack.get("kernel_size") or stack["kernel_sizes"][index]


def _stack_head(stack):
    if stack.get("head"):
        return stack["head"]
    return {"out_channels": stack["head_size"], "kernel_size": 1, "bias": stack["head_bias"]}


def _slim_channels(stack, size):
    if not stack.get("slimmable"):
        return stack["channels"]
    allowed = stack["slimmable"].get("kwargs", {}).get("allowed_channels")
    allowed = allowed or range(1, stack["channels"] + 1)
    return allowed[min(int(size * len(allowed)), len(allowed) - 1)]


def _wavenet(config, weights, x, size):
    condition = _run(config["condition_dsp"], x) if config.get("condition_dsp") else x
    stacks, h = config["layers"], 0
    for number, stack in enumerate(stacks):
        entry = weights.conv(stack["input_size"], stack["channels"], bias=False)
        x = entry(x, _slim_channels(stack, size))
        for index in range(len(stack["dilations"])):
            x, skip, full_skips = _layer(stack, index, weights, x, condition)
            h = h + skip
        head = _stack_head(stack)
        width, dilation = head["out_channels"], head.get("head_dilation", 1)
        h = weights.conv(full_skips, width, head["kernel_size"], dilation, bias=head["bias"])(h)
        if number + 1 < len(stacks) and stacks[number + 1].get("slimmable"):
            h = h[: _slim_channels(stacks[number + 1], size)]
    head, convs = config.get("head"), []
    for number, taps in enumerate(head["kernel_sizes"] if head else (), 1):
        outputs = head["out_channels" if number == len(head["kernel_sizes"]) else "channels"]
        convs.append(weights.conv(width, outputs, taps))
        width = outputs
    y = weights.take(1) * h
    for conv in convs:
        y = conv(_activate(head["activation"], y))
    return y


def _layer(stack, index, weights, x, c):
    channels, bottleneck = stack["channels"], stack.get("bottleneck", stack["channels"])
    if "gating_mode" in stack:
        mode = _of_layer(stack["gating_mode"], index)
        secondary = _of_layer(stack.get("secondary_activation", "Sigmoid"), index)
    else:
        mode, secondary = "gated" if stack.get("gated") else "none", "Sigmoid"
    halves = 1 if mode == "none" else 2
    layer1x1 = stack.get("layer1x1", {"active": True, "groups": 1})
    head1x1 = stack.get("head1x1", {"active": False})
    wide, skips = halves * bottleneck, head1x1["out_channels"] if head1x1["active"] else bottleneck

    taps, dilation = _taps(stack, index), stack["dilations"][index]
    dilated = weights.conv(channels, wide, taps, dilation, stack.get("groups_input", 1))
    mix = weights.conv(len(c), wide, groups=stack.get("groups_input_mixin", 1), bias=False)
    res = layer1x1["active"] and weights.conv(bottleneck, channels, groups=layer1x1["groups"])
    skip = head1x1["active"] and weights.conv(bottleneck, skips, groups=head1x1["groups"])
    widths = (channels, wide, len(c), wide, wide, bottleneck, channels, skips)
    f1, f2, f3, f4, f5, f6, f7, f8 = (
        _film(stack.get(key, False), weights, c, width)
        for key, width in zip(FILMS, widths, strict=True)
    )

    kept = max(1, bottleneck * len(x) // channels)
    z = f5(f2(dilated(f1(x), halves * kept)) + f4(mix(f3(c), halves * kept)))
    p, q = z[:kept], z[kept:]
    a = _activate(_of_layer(stack["activation"], index), p)
    if mode != "none":
        gate = _activate(secondary, q)
        a = gate * a + (1 - gate) * p if mode == "blended" else a * gate
    a = f6(a)
    if res:
        x = x + f7(res(a, len(x)))
    return x, f8(skip(a)) if skip else a, skips


def _film(options, weights, c, width):
    if options is False or not options.get("active", True):
        return lambda v: v
    shifts = options.get("shift", True)
    both = weights.conv(len(c), width * (1 + shifts), groups=options.get("groups", 1))(c)
    return lambda v: v * both[: len(v)] + (both[len(v) : 2 * len(v)] if shifts else 0)


def _with_channels(x, count):
    return np.pad(x, [(0, count), (0, 0)])[:count]


def _lstm(config, weights, x):
    size, outputs = config["hidden_size"], config.get("out_channels", 1)
    for _ in range(config["num_layers"]):
        matrix = weights.take(4 * size, len(x) + size)
        bias, h, c = weights.take(4 * size), weights.take(size), weights.take(size)
        frames = []
        for frame in x.T:
            gates = (matrix @ np.concatenate([frame, h]) + bias).reshape(4, size)
            i, f, _, o = _sigmoid(gates)
            c = f * c + i * np.tanh(gates[2])
            h = o * np.tanh(c)
            frames.append(h)
        x = np.transpose(frames)
    head = weights.conv(size, outputs)
    return head(x) if config["num_layers"] else _with_channels(x, outputs)


def _convnet(config, weights, x):
    channels, groups = config["channels"], config.get("groups", 1)
    for dilation in config["dilations"]:
        x = weights.conv(len(x), channels, 2, dilation, groups, bias=not config["batchnorm"])(x)
        if config["batchnorm"]:
            mean, variance, gain, offset = weights.take(4, channels, 1)
            x = gain * (x - mean) / np.sqrt(variance + weights.take(1)) + offset
        x = _activate(config["activation"], x)
    return weights.conv(channels, config.get("out_channels", 1))(x)


def _linear(config, weights, x):
    inputs, outputs = len(x), config.get("out_channels", 1)
    count = 1 if inputs == outputs else inputs * outputs
    responses = weights.take(count, config["receptive_field"])
    bias = weights.take(outputs if inputs == 1 else 1, 1) if config["bias"] else 0
    filtered = [np.convolve(channel, taps)[: len(channel)] for channel in x for taps in responses]
    if inputs > outputs:
        filtered = [sum(filtered[:: inputs + 1])]
    return bias + np.array(filtered)
