"""The flags for levels and knobs, which `run` and `live` share. Exports take the levels too."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wavekiln.cli import flag_syntax as syntax
from wavekiln.cli.model_flags import ModelFlags
from wavekiln.cli.spreading import spread_flags
from wavekiln.errors import InputError

if TYPE_CHECKING:
    from wavekiln.audio import Controlled, Levels
    from wavekiln.model import Model

KNOB = "NAME=NUMBERS"


def _flag(form: str, meaning: str) -> Any:
    return typer.Option(metavar=form, help=meaning, show_default=False)


@dataclasses.dataclass(frozen=True)
class LevelFlags:
    normalize: Annotated[
        bool, typer.Option("--normalize", "--normalise", help="Bring a .nam's loudness to -18 dB.")
    ] = False
    loudness: Annotated[float | None, _flag("DB", "Bring it to this instead.")] = None
    input_dbu: Annotated[
        float | None, _flag("DBU", "Calibrate a .nam for an input with this full scale.")
    ] = None
    output_dbu: Annotated[
        float | None, _flag("DBU", "Calibrate a .nam for an output with this full scale.")
    ] = None
    input_gain: Annotated[float, _flag("DB", "More gain before the model.")] = 0.0
    output_gain: Annotated[float, _flag("DB", "More gain after the model.")] = 0.0

    def levels(self) -> "Levels":
        from wavekiln.audio.levels import CUSTOMARY_LOUDNESS, Levels

        is_customary = self.normalize and self.loudness is None
        loudness = CUSTOMARY_LOUDNESS if is_customary else self.loudness
        try:
            return Levels(
                loudness, self.input_dbu, self.output_dbu, self.input_gain, self.output_gain
            )
        except InputError as error:
            raise typer.BadParameter(str(error)) from None


@dataclasses.dataclass(frozen=True)
class SoundFlags(LevelFlags):
    knob: Annotated[list[str] | None, _flag(KNOB, "Set an input that is not sound: drive=2.")] = (
        None
    )

    @property
    def is_given(self) -> bool:
        return dataclasses.replace(self, knob=self.knob or None) != SoundFlags()

    def check(self) -> None:
        """Wrong usage should not wait for a compile."""
        self.levels()
        self._knobs()

    def controlled(
        self, model: "Model", path: Path, flags: ModelFlags, warn: Callable[[str], None]
    ) -> "Controlled":
        from wavekiln.audio import Controlled

        gains = self.levels().gains(flags.source(path), warn, size=flags.active_size)
        return Controlled(model, gains, self._knobs())

    def _knobs(self) -> dict[str, Any]:
        return syntax.parse_each("--knob", KNOB, self.knob, syntax.value)


def sound_command(command: Callable[..., None]) -> Callable[..., None]:
    """Spreads a command's `sound` into one flag each."""
    return spread_flags(command, "sound", SoundFlags)
