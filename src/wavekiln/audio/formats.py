"""Chooses the container and sample format of an output, in libsndfile's names."""

from dataclasses import dataclass
from pathlib import Path

import soundfile  # type: ignore[import-untyped]

from wavekiln.errors import InputError

LOSSY = ("VORBIS", "OPUS", "MPEG_LAYER_I", "MPEG_LAYER_II", "MPEG_LAYER_III")
FLOATING = ("FLOAT", "DOUBLE")
# Integer formats that are not listed encode 16-bit samples.
BITS = {
    "PCM_S8": 8,
    "PCM_U8": 8,
    "DPCM_8": 8,
    "DWVW_12": 12,
    "ALAC_20": 20,
    "PCM_24": 24,
    "ALAC_24": 24,
    "DWVW_24": 24,
    "PCM_32": 32,
    "ALAC_32": 32,
}
# From narrow to wide.
PLAIN = ("PCM_S8", "PCM_U8", "PCM_16", "PCM_24", "PCM_32", *FLOATING)
SUFFIXES = {"AIF": "AIFF", "AIFC": "AIFF", "OGA": "OGG", "OPUS": "OGG", "WAVE": "WAV"}
LARGEST_WAV = 2**32 - 2**16  # bytes of samples, leaving room for a header


@dataclass(frozen=True)
class Format:
    container: str
    subtype: str

    @property
    def is_integer(self) -> bool:
        return self.subtype not in (*FLOATING, *LOSSY)

    @property
    def bits(self) -> int:
        return {**BITS, "FLOAT": 32, "DOUBLE": 64}.get(self.subtype, 16)


def closest_format(destination: Path, source: Format, samples: int) -> Format:
    """What the destination's suffix allows; without a suffix, the source's own format."""
    suffix = destination.suffix[1:].upper()
    container = SUFFIXES.get(suffix, suffix) or source.container
    if container not in soundfile.available_formats():
        raise InputError(
            f"cannot write {destination}: {destination.suffix} is not a known sound format; "
            "use .wav, .flac, .aiff, .ogg or .mp3"
        )
    if container == "WAV" and source.container in ("WAVEX", "RF64"):
        container = source.container
    chosen = Format(container, "OPUS" if suffix == "OPUS" else _closest_subtype(container, source))
    if container in ("WAV", "WAVEX") and samples * chosen.bits // 8 > LARGEST_WAV:
        return Format("RF64", _closest_subtype("RF64", source))
    return chosen


def _closest_subtype(container: str, source: Format) -> str:
    # libsndfile reads some MPEG formats that it cannot write, such as MP3 inside WAV.
    if not source.subtype.startswith("MPEG") and soundfile.check_format(container, source.subtype):
        return source.subtype
    offered = [subtype for subtype in PLAIN if soundfile.check_format(container, subtype)]
    if not offered:
        return str(soundfile.default_subtype(container))
    wide_enough = (name for name in offered if Format(container, name).bits >= source.bits)
    return next(wide_enough, offered[-1])
