"""Narrows a slimmable WaveNet by keeping the leading channels of each convolution."""

from dataclasses import replace

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.documents import limits
from wavekiln.frontends.documents.fields import Field
from wavekiln.frontends.nam.parts import Conv
from wavekiln.frontends.nam.wavenet import Film, ResidualLayer, Stack, WaveNet, film_widths


def slimmed(model: WaveNet, config: Field, size: float) -> WaveNet:
    sections = config["layers"].entries(limits.LAYERS)
    full = [stack.entry.outputs for stack in model.stacks]
    chosen = [
        _chosen_channels(section["slimmable"], channels, size)
        for section, channels in zip(sections, full, strict=True)
    ]
    if chosen == full:
        return model
    if model.head:
        raise UnsupportedError(f"a WaveNet with {config['head'].path} cannot be slimmed")

    stacks: list[Stack] = []
    for index, (section, stack) in enumerate(zip(sections, model.stacks, strict=True)):
        if stack.exit.lookback or any(conv.groups > 1 for conv in _layer_convs(stack)):
            raise UnsupportedError(
                f"{section.path} cannot be slimmed: it has groups or a head with several taps"
            )
        inputs = chosen[index - 1] if index else stack.entry.inputs
        is_next_narrowed = chosen[index + 1 : index + 2] != full[index + 1 : index + 2]
        outputs = chosen[index + 1] if is_next_narrowed else stack.exit.outputs
        narrow = _slimmed_stack(stack, inputs, chosen[index], outputs)
        if stacks and narrow.exit.inputs != stacks[-1].exit.outputs:
            raise UnsupportedError(
                f"{section.path} cannot be slimmed: its skips would have {narrow.exit.inputs} "
                f"channels, and the head of the stack before it {stacks[-1].exit.outputs}"
            )
        stacks.append(narrow)
    return replace(model, stacks=tuple(stacks))


def _chosen_channels(slimmable: Field, channels: int, size: float) -> int:
    if not slimmable.is_given:
        return channels
    slimmable["method"].choice(["slice_channels_uniform"])
    field = slimmable["kwargs"].otherwise({})["allowed_channels"]
    entries = field.otherwise(list(range(1, channels + 1))).entries(limits.WIDTH)
    allowed = [entry.width() for entry in entries]
    if allowed != sorted(set(allowed)) or allowed[-1] != channels:
        raise ModelError(f"{field.path} must increase and end at the stack's {channels} channels")
    return allowed[min(int(size * len(allowed)), len(allowed) - 1)]


def _layer_convs(stack: Stack) -> list[Conv]:
    return [
        conv
        for layer in stack.layers
        for conv in (
            *(layer.dilated, layer.mix, layer.residual, layer.skip),
            *(film.projection for film in layer.films.values()),
        )
        if conv
    ]


def _slimmed_stack(stack: Stack, inputs: int, channels: int, outputs: int) -> Stack:
    bottleneck = max(1, stack.bottleneck * channels // stack.entry.outputs)
    skips = stack.exit.inputs if stack.layers[0].skip else bottleneck
    return Stack(
        stack.entry.leading(inputs, channels),
        tuple(_slimmed_layer(layer, channels, bottleneck, skips) for layer in stack.layers),
        stack.exit.leading(skips, outputs),
        bottleneck,
    )


def _slimmed_layer(
    layer: ResidualLayer, channels: int, bottleneck: int, skips: int
) -> ResidualLayer:
    """Doubled outputs keep their leading rows too, not the leading rows of each half."""
    condition, convolved = layer.mix.inputs, bottleneck * (2 if layer.gate else 1)
    widths = film_widths(channels, condition, convolved, bottleneck, skips)
    films = {}
    for key, film in layer.films.items():
        outputs = widths[key] * (2 if film.shifts else 1)
        films[key] = Film(film.projection.leading(condition, outputs), film.shifts)
    return replace(
        layer,
        dilated=layer.dilated.leading(channels, convolved),
        mix=layer.mix.leading(condition, convolved),
        residual=layer.residual.leading(bottleneck, channels) if layer.residual else None,
        skip=layer.skip.leading(bottleneck, skips) if layer.skip else None,
        films=films,
    )
