"""From the state dict of either variant to the engine's weights and the conditioning path."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wavekiln.errors import InputError, ModelError, naming_the_file
from wavekiln.ir import Array
from wavekiln.wavenet.arrays import checked_integer
from wavekiln.wavenet.engine import LONGEST
from wavekiln.wavenet.mel import LogMel
from wavekiln.wavenet.state_files import float_arrays, read_state

TRANSLATION_STRIDE, TRANSLATION_CLASSES = 800, 256


class WeightAndBias(NamedTuple):
    weight: Array
    bias: Array


@dataclass(frozen=True, eq=False, repr=False)
class Checkpoint:
    variant: str
    weights: dict[str, Array]  # as `WaveNet` takes them
    max_dilation: int
    stride: int  # samples per frame of features
    cond: WeightAndBias  # [L, 2R, C] and [L, 2R]
    final: WeightAndBias | None = None  # [S, C] and [S]
    upsample: WeightAndBias | None = None  # [C, C, window] and [C]
    mel: LogMel | None = None  # how the features were made, if the file says

    @property
    def features(self) -> int:
        return int(self.cond.weight.shape[-1])

    @property
    def classes(self) -> int:
        return len(self.weights["Ecur"])

    @property
    def repeat(self) -> int:
        """Samples per frame of the conditioning that the engine gets."""
        return 1 if self.upsample else self.stride

    def __repr__(self) -> str:
        layers, skip, residual = self.weights["Wskip"].shape
        sizes = f"L{layers} R{residual} S{skip} A{self.classes} D{self.max_dilation}"
        return f"<Checkpoint: {self.variant}, {sizes} C{self.features}>"


def load_checkpoint(
    source: Any,
    *,
    max_dilation: int | None = None,
    stride: int | None = None,
    blocks: int | None = None,
    layers: int | None = None,
) -> Checkpoint:
    """Takes a safetensors or PyTorch file, a state dict, or a module of `wavenet.nn`.

    A plain state dict does not tell its dilations. Give `max_dilation` and `stride` for the vocoder
    variant, and `blocks` and `layers` (per block) for translation.
    """
    with naming_the_file(source):
        content, settings = _opened(source)
        state = _State(float_arrays(content))
        is_vocoder = "embed.weight" in state.arrays
        if not is_vocoder and "first_conv.weight" not in state.arrays:
            raise ModelError("a WaveNet's state dict has 'embed.weight' or 'first_conv.weight'")
        depth = state.count("dilate_layers" if is_vocoder else "layers")
        if blocks is not None or layers is not None:
            max_dilation = _dilation_of_blocks(depth, blocks, layers, max_dilation)
        if stride is None and not is_vocoder:
            stride = settings.get("stride", TRANSLATION_STRIDE)
        max_dilation = _setting("max_dilation", max_dilation, settings)
        stride = _setting("stride", stride, settings)
        checkpoint = (_vocoder if is_vocoder else _translation)(state, depth, max_dilation, stride)
        state.check_all_taken()
        return replace(checkpoint, mel=_stored_mel(settings))


class _State:
    """Hands out tensors of the right shape, and notices those that nobody took."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self.arrays, self.taken = arrays, set[str]()

    def count(self, modules: str) -> int:
        places = {name.split(".")[1] for name in self.arrays if name.startswith(f"{modules}.")}
        return max(len(places), 1)

    def take(self, name: str, *shape: int | str) -> Array:
        """A text in `shape` stands for any size."""
        if name not in self.arrays:
            raise ModelError(f"the state dict lacks {name!r}")
        array = self.arrays[name]
        if array.ndim != len(shape) or not all(
            got > 0 and (isinstance(want, str) or got == want)
            for got, want in zip(array.shape, shape, strict=True)
        ):
            got, want = (", ".join(map(str, dims)) for dims in (array.shape, shape))
            raise ModelError(f"{name!r} has the shape [{got}], but must be [{want}]")
        if not np.isfinite(array).all():
            raise ModelError(f"{name!r} holds NaN or infinity")
        self.taken.add(name)
        return array

    def conv(
        self, module: str, outputs: int | str, inputs: int | str, taps: int = 1
    ) -> WeightAndBias:
        weight = self.take(f"{module}.weight", outputs, inputs, taps)
        bias = self.take(f"{module}.bias", len(weight))
        return WeightAndBias(weight if taps > 1 else weight[..., 0], bias)

    def stack(
        self, pattern: str, depth: int, outputs: int, inputs: int, taps: int = 1
    ) -> WeightAndBias:
        layers = [self.conv(pattern.format(n), outputs, inputs, taps) for n in range(depth)]
        return WeightAndBias(*map(np.stack, zip(*layers, strict=True)))

    def check_all_taken(self) -> None:
        if spare := sorted(set(self.arrays) - self.taken):
            others = f" and {len(spare) - 1} more" * (len(spare) > 1)
            raise ModelError(f"the state dict has {spare[0]!r}{others}, which its variant lacks")


def _vocoder(state: _State, depth: int, max_dilation: int, stride: int) -> Checkpoint:
    embedding = state.take("embed.weight", "A", "R")
    classes, residual = embedding.shape
    skip = len(state.take("skip_layers.0.conv.weight", "S", residual, 1))
    features = len(state.take("upsample.weight", "C", "C", "window"))
    upsample = WeightAndBias(
        state.take("upsample.weight", features, features, "window"),
        state.take("upsample.bias", features),
    )
    if stride > (window := upsample.weight.shape[2]):
        raise InputError(f"a stride of {stride} exceeds the upsampler's window of {window}")
    cond = state.conv("cond_layers.conv", 2 * residual * depth, features)
    # The last layer's residual output is unused, so files leave its weights out.
    last = f"res_layers.{depth - 1}.conv"
    state.arrays.setdefault(f"{last}.weight", np.zeros((residual, residual, 1), np.float32))
    state.arrays.setdefault(f"{last}.bias", np.zeros(residual, np.float32))
    weights = _gated_layers(
        state.stack("dilate_layers.{}.conv", depth, 2 * residual, residual, 2),
        state.stack("res_layers.{}.conv", depth, residual, residual),
        state.stack("skip_layers.{}.conv", depth, skip, residual),
    ) | {
        "Eprev": np.zeros_like(embedding),
        "Ecur": embedding,
        "Wout": state.take("conv_out.conv.weight", classes, skip, 1)[..., 0],
        "Bout": np.zeros(classes, np.float32),
        "Wend": state.take("conv_end.conv.weight", classes, classes, 1)[..., 0],
        "Bend": np.zeros(classes, np.float32),
    }
    cond = WeightAndBias(cond.weight.reshape(depth, -1, features), cond.bias.reshape(depth, -1))
    return Checkpoint("vocoder", weights, max_dilation, stride, cond, upsample=upsample)


def _translation(state: _State, depth: int, max_dilation: int, stride: int) -> Checkpoint:
    first = state.conv("first_conv", "R", 1, 2)
    residual = len(first.bias)
    initial = state.conv("skip_conv", "S", residual)
    skip = len(initial.bias)
    final = state.conv("condition", skip, "C")
    cond = state.stack("layers.{}.condition", depth, 2 * residual, final.weight.shape[1])
    out, end = state.conv("fc", skip, skip), state.conv("logits", TRANSLATION_CLASSES, skip)
    levels = np.linspace(-0.5, 0.5, TRANSLATION_CLASSES, dtype=np.float32)[:, None]
    weights = _gated_layers(
        state.stack("layers.{}.causal", depth, 2 * residual, residual, 2),
        state.stack("layers.{}.residual", depth, residual, residual),
        state.stack("layers.{}.skip", depth, skip, residual),
    ) | {
        "Eprev": levels * first.weight[:, 0, 0] + first.bias / 2,
        "Ecur": levels * first.weight[:, 0, 1] + first.bias / 2,
        "Winit": initial.weight,
        "Binit": initial.bias,
        "Wout": out.weight,
        "Bout": out.bias,
        "Wend": end.weight,
        "Bend": end.bias,
    }
    return Checkpoint("translation", weights, max_dilation, stride, cond, final)


def _gated_layers(
    dilated: WeightAndBias, residual: WeightAndBias, skip: WeightAndBias
) -> dict[str, Array]:
    return {
        "Wprev": dilated.weight[..., 0],
        "Wcur": dilated.weight[..., 1],
        "Bh": dilated.bias,
        "Wres": residual.weight,
        "Bres": residual.bias,
        "Wskip": skip.weight,
        "Bskip": skip.bias,
    }


def _opened(source: Any) -> tuple[Mapping[str, Any], dict[str, Any]]:
    if isinstance(source, str | os.PathLike):
        return read_state(Path(source))
    if isinstance(source, Mapping):
        return source, {}
    if hasattr(source, "state_dict"):
        return source.state_dict(), getattr(source, "settings", {})
    raise InputError(f"expected a path, a state dict or a module, not {type(source).__name__}")


def _dilation_of_blocks(depth: int, blocks: int | None, layers: int | None, given: Any) -> int:
    if given is not None:
        raise InputError("give max_dilation, or blocks and layers, but not both")
    if layers is None:
        layers = max(depth // checked_integer("blocks", blocks, 1, LONGEST), 1)
    layers = checked_integer("layers", layers, 1, 24)
    blocks = (
        max(depth // layers, 1) if blocks is None else checked_integer("blocks", blocks, 1, LONGEST)
    )
    if blocks * layers != depth:
        raise InputError(f"it has {depth} layers, which is not {blocks} block(s) of {layers}")
    return 1 << (layers - 1)


def _setting(name: str, given: int | None, settings: Mapping[str, Any]) -> int:
    stored = settings.get(name)
    if given is None and stored is None:
        instead = ", or blocks and layers" * (name == "max_dilation")
        raise InputError(f"the state dict does not tell its {name}, so give that{instead}")
    if None not in (given, stored) and given != stored:
        raise InputError(f"it was trained with a {name} of {stored}, not {given}")
    return checked_integer(name, stored if given is None else given, 1, LONGEST)


def _stored_mel(settings: Mapping[str, Any]) -> LogMel | None:
    try:
        return LogMel(**settings["mel"]) if "mel" in settings else None
    except (TypeError, InputError) as error:
        raise ModelError(f"its mel settings are damaged: {error}") from None
