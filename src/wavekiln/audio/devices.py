"""Sound cards, as PortAudio sees them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from wavekiln.errors import Error, InputError, install_hint, is_debugging

Side = Literal["input", "output"]


@dataclass(frozen=True)
class Device:
    number: int
    name: str
    system: str  # such as ALSA or JACK
    inputs: int
    outputs: int
    rate: float  # the one that it prefers
    default_for: tuple[Side, ...]

    def channels(self, side: Side) -> int:
        return self.inputs if side == "input" else self.outputs


def portaudio() -> Any:
    """The sounddevice module."""
    try:
        with quiet_libraries():
            import sounddevice  # type: ignore[import-untyped]
    except ImportError:
        raise Error(f"a sound card needs sounddevice; {install_hint('live')}") from None
    except OSError as error:
        raise Error(
            f"a sound card needs the PortAudio library, such as Debian's libportaudio2 ({error})"
        ) from None
    except Exception as error:  # its own class is out of reach if the import fails
        raise Error(f"PortAudio cannot start: {error}") from error
    return sounddevice


def list_devices() -> list[Device]:
    library = portaudio()
    sides: tuple[Side, ...] = ("input", "output")
    return [
        Device(
            number,
            info["name"],
            library.query_hostapis(info["hostapi"])["name"],
            info["max_input_channels"],
            info["max_output_channels"],
            info["default_samplerate"],
            tuple(side for side in sides if library.default.device[side] == number),
        )
        for number, info in enumerate(library.query_devices())
    ]


def choose_device(devices: list[Device], side: Side, wish: str | None) -> Device:
    """By number, by name or by a part of that, in any case. None is the system's default."""
    able = [device for device in devices if device.channels(side)]
    if not able:
        raise Error(f"there is no sound card with an {side}; plug one in, or free the one in use")
    if wish is None:
        return next((device for device in able if side in device.default_for), able[0])
    text = wish.casefold()
    found = [x for x in able if text in (str(x.number), x.name.casefold())]
    if not found and not text.isdecimal():
        found = [x for x in able if text in x.name.casefold()]
    if len(found) != 1:
        choices = ", ".join(f"{x.number} ({x.name})" for x in found or able)
        problem = f"{len(found)} {side} devices match" if found else f"no {side} device matches"
        raise InputError(f"{problem} {wish!r}; choose from {choices}")
    return found[0]


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """ALSA and JACK complain on standard error about every device that PortAudio tries."""
    if is_debugging():
        yield
        return
    kept, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
        os.close(nowhere)
