"""Reads a WaveNet at full size from its config and weights."""

from wavekiln.errors import ModelError
from wavekiln.frontends.documents import limits
from wavekiln.frontends.documents.fields import Field
from wavekiln.frontends.nam.activations import Activation, read_activation
from wavekiln.frontends.nam.parts import Conv, Model, Ports, read_conv, total_lookback
from wavekiln.frontends.nam.wavenet import Film, Gate, ResidualLayer, Stack, WaveNet, film_widths
from wavekiln.frontends.nam.weights import Weights


def read_wavenet(config: Field, weights: Weights, condition_model: Model | None) -> WaveNet:
    inputs = config["in_channels"].otherwise(1).width()
    condition = condition_model.ports if condition_model else Ports(inputs, inputs, 0, 1)
    if condition.inputs != inputs:
        raise ModelError(
            f"{config['condition_dsp'].path} takes {condition.inputs} channels, "
            f"but its parent takes {inputs}"
        )
    sections = config["layers"].entries(limits.LAYERS)
    count = sum(len(section["dilations"].entries(limits.LAYERS)) for section in sections)
    limits.check_limit(f"{config['layers'].path} has", count, "layers in all", limits.LAYERS)

    stacks: list[Stack] = []
    for section in sections:
        entering = stacks[-1].entry.outputs if stacks else inputs
        section["input_size"].expect_width(entering, "the width that enters the stack")
        section["condition_size"].expect_width(condition.outputs, "the condition's width")
        stack = _StackReader(section, weights).read()
        if stacks and stack.exit.inputs != stacks[-1].exit.outputs:
            raise ModelError(
                f"{section.path} has skips of {stack.exit.inputs} channels, "
                f"but the head of the stack before it gives {stacks[-1].exit.outputs}"
            )
        stacks.append(stack)
    head = _read_head(config["head"], weights, stacks[-1].exit.outputs)

    convs = [layer.dilated for stack in stacks for layer in stack.layers]
    convs += [stack.exit for stack in stacks] + [conv for _, conv in head]
    lookback = total_lookback(config, convs)
    ports = Ports(
        inputs, convs[-1].outputs, condition.lookback + lookback, condition.prewarm + lookback
    )
    # The last weight overrides the config's head_scale.
    return WaveNet(ports, condition_model, tuple(stacks), weights.take(1, 1, 1), head)


class _StackReader:
    def __init__(self, section: Field, weights: Weights) -> None:
        self.section, self.weights = section, weights
        self.channels = section["channels"].width()
        self.condition = section["condition_size"].width()
        self.bottleneck = section["bottleneck"].otherwise(self.channels).width()
        self.residual = section["layer1x1"].otherwise({"active": True})
        self.skip = section["head1x1"].otherwise({"active": False})
        self.has_residual = self.residual["active"].boolean()
        self.has_skip = self.skip["active"].boolean()
        self.skips = self.skip["out_channels"].width() if self.has_skip else self.bottleneck
        if not self.has_residual and self.bottleneck != self.channels:
            raise section["bottleneck"].mismatch(f"{self.channels} while layer1x1 is inactive")

    def read(self) -> Stack:
        section = self.section
        entry = read_conv(self.weights, section["input_size"].width(), self.channels, bias=False)
        dilations = section["dilations"].entries(limits.LAYERS)
        count = len(dilations)
        activations = section["activation"].per_layer(count)
        settings = zip(self._taps(count), dilations, activations, self._gates(count), strict=True)
        layers = tuple(self._layer(*setting) for setting in settings)
        return Stack(entry, layers, self._exit(), self.bottleneck)

    def _taps(self, count: int) -> list[Field]:
        single, listed = self.section["kernel_size"], self.section["kernel_sizes"]
        if single.is_given == listed.is_given:
            raise ModelError(f"{self.section.path} needs either kernel_size or kernel_sizes")
        return listed.per_layer(count) if listed.is_given else [single] * count

    def _gates(self, count: int) -> list[Gate | None]:
        modes, secondary = self.section["gating_mode"], self.section["secondary_activation"]
        if not modes.is_given:
            is_gated = self.section["gated"].otherwise(False).boolean()
            modes, secondary = Field("gated" if is_gated else "none"), Field(None)
        names = [mode.choice(("none", "gated", "blended")) for mode in modes.per_layer(count)]
        if set(names) == {"none"}:
            return [None] * count
        return [
            Gate(read_activation(field.otherwise("Sigmoid"), self.bottleneck), name == "blended")
            if name != "none"
            else None
            for name, field in zip(names, secondary.per_layer(count), strict=True)
        ]

    def _layer(
        self, taps: Field, dilation: Field, activation: Field, gate: Gate | None
    ) -> ResidualLayer:
        section, weights, bottleneck = self.section, self.weights, self.bottleneck
        convolved = bottleneck * (2 if gate else 1)
        dilated = read_conv(
            weights,
            self.channels,
            convolved,
            taps=taps.frames(),
            dilation=dilation.frames(),
            groups=section["groups_input"],
        )
        mix = read_conv(
            weights, self.condition, convolved, groups=section["groups_input_mixin"], bias=False
        )
        residual = skip = None
        if self.has_residual:
            residual = read_conv(weights, bottleneck, self.channels, groups=self.residual["groups"])
        if self.has_skip:
            skip = read_conv(weights, bottleneck, self.skips, groups=self.skip["groups"])
        function = read_activation(activation, bottleneck)
        return ResidualLayer(dilated, mix, function, gate, residual, skip, self._films(convolved))

    def _films(self, convolved: int) -> dict[str, Film]:
        widths = film_widths(self.channels, self.condition, convolved, self.bottleneck, self.skips)
        films = {}
        for key, width in widths.items():
            field = self.section[key]
            if not field.is_given or field.value is False:
                continue
            if field["active"].otherwise(True).boolean():
                shifts = field["shift"].otherwise(True).boolean()
                outputs = width * (2 if shifts else 1)
                conv = read_conv(self.weights, self.condition, outputs, groups=field["groups"])
                films[key] = Film(conv, shifts)
        for owner, is_active in (("layer1x1", self.has_residual), ("head1x1", self.has_skip)):
            if f"{owner}_post_film" in films and not is_active:
                raise ModelError(f"{self.section.path}.{owner}_post_film needs an active {owner}")
        return films

    def _exit(self) -> Conv:
        head = self.section["head"]
        if not head.is_given:
            outputs, bias = self.section["head_size"].width(), self.section["head_bias"].boolean()
            return read_conv(self.weights, self.skips, outputs, bias=bias)
        return read_conv(
            self.weights,
            self.skips,
            head["out_channels"].width(),
            taps=head["kernel_size"].frames(),
            dilation=head["head_dilation"].otherwise(1).frames(),
            bias=head["bias"].boolean(),
        )


def _read_head(head: Field, weights: Weights, width: int) -> tuple[tuple[Activation, Conv], ...]:
    if not head.is_given:
        return ()
    head["in_channels"].otherwise(width).expect_width(width, "the last stack's head width")
    sizes = head["kernel_sizes"].entries(limits.LAYERS)
    widths = [width, *[head["channels"].width()] * (len(sizes) - 1), head["out_channels"].width()]
    return tuple(
        (
            read_activation(head["activation"], inputs),
            read_conv(weights, inputs, outputs, taps=size.frames()),
        )
        for size, inputs, outputs in zip(sizes, widths, widths[1:], strict=False)
    )
