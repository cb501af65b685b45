"""Containers and sample formats, in libsndfile's names, and the choice of an output's."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import soundfile  # type: ignore[import-untyped]
from numpy.typing import NDArray

from wavekiln.errors import InputError
from wavekiln.sound_files.chunks import Outline

if TYPE_CHECKING:
    import av

Samples: TypeAlias = NDArray[np.float32]

LOSSY = ("VORBIS", "OPUS", "MPEG_LAYER_III")
FLOATING = ("FLOAT", "DOUBLE")
# Formats that are not listed encode 16-bit samples.
BITS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_24": 24, "PCM_32": 32, "FLOAT": 32, "DOUBLE": 64}
# These go from narrow to wide.
PLAIN = ("PCM_S8", "PCM_U8", "PCM_16", "PCM_24", "PCM_32", *FLOATING)
SUFFIXES = {"AIF": "AIFF", "AIFC": "AIFF", "OGA": "OGG", "OPUS": "OGG", "WAVE": "WAV", "BWF": "WAV"}
# This many bytes of samples and chunks leave room for a header in a file with 32-bit sizes.
LARGEST_SMALL_FILE = 2**32 - 2**16
LARGE_CONTAINERS = ("RF64", "W64", "CAF", "FLAC", "OGG", "MP3")

# The keys are the beginnings of FFmpeg's names for its decoders.
_SUBTYPES = {
    "pcm_u8": "PCM_U8",
    "pcm_s8": "PCM_S8",
    "pcm_s24": "PCM_24",
    "pcm_s32": "PCM_32",
    "pcm_f32": "FLOAT",
    "pcm_f64": "DOUBLE",
    "pcm_mulaw": "ULAW",
    "pcm_alaw": "ALAW",
    "vorbis": "VORBIS",
    "opus": "OPUS",
}


@dataclass(frozen=True)
class Format:
    container: str
    subtype: str

    @property
    def is_integer(self) -> bool:
        return self.subtype not in (*FLOATING, *LOSSY)

    @property
    def bits(self) -> int:
        return BITS.get(self.subtype, 16)


def source_format(demuxer: str, stream: "av.AudioStream", outline: Outline | None) -> Format:
    """The closest that can be written."""
    codec = stream.codec_context.name
    subtype = next((x for start, x in _SUBTYPES.items() if codec.startswith(start)), None)
    if subtype is None and stream.format.name.startswith("s32"):
        subtype = "PCM_24"
    elif subtype is None and codec == "wavpack" and stream.format.name == "fltp":
        subtype = "FLOAT"
    container = demuxer.upper() if demuxer.upper() in soundfile.available_formats() else "WAV"
    if outline and outline.magic in (b"RF64", b"BW64"):
        container = "RF64"
    return Format(container, subtype or "PCM_16")


def closest_format(destination: Path, source: Format) -> Format:
    """What the destination's suffix allows; without a suffix, the source's own format."""
    suffix = destination.suffix[1:].upper()
    container = SUFFIXES.get(suffix, suffix) or source.container
    if container not in soundfile.available_formats():
        raise InputError(
            f"cannot write {destination}: {destination.suffix} is not a format that Wavekiln "
            "writes; use .wav, .flac, .aiff, .ogg or .mp3"
        )
    if container == "WAV" and source.container == "RF64":
        container = "RF64"
    return Format(container, "OPUS" if suffix == "OPUS" else _closest_subtype(container, source))


def with_room(destination: Path, chosen: Format, samples: int, other_bytes: int = 0) -> Format:
    """A WAV file past 4 GiB becomes RF64. Other containers with 32-bit sizes are refused."""
    size = samples * chosen.bits // 8 + other_bytes
    if size <= LARGEST_SMALL_FILE or chosen.container in LARGE_CONTAINERS:
        return chosen
    if chosen.container in ("WAV", "WAVEX"):
        return Format("RF64", chosen.subtype)
    raise InputError(
        f"cannot write {destination}: {chosen.container} holds at most 4 GiB, and this sound "
        f"takes {size / 2**30:.1f}; use .wav, .caf or .flac"
    )


def _closest_subtype(container: str, source: Format) -> str:
    if container == "FLAC":
        return "PCM_24" if source.bits > 16 else "PCM_16"
    if soundfile.check_format(container, source.subtype):
        return source.subtype
    offered = [subtype for subtype in PLAIN if soundfile.check_format(container, subtype)]
    if not offered:
        return str(soundfile.default_subtype(container))
    wide_enough = (name for name in offered if Format(container, name).bits >= source.bits)
    return next(wide_enough, offered[-1])
