"""What a recording says about itself, beside its samples."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from wavekiln.sound_files.chunks import Chunk

# These are FFmpeg's names for the bits of a WAV file's channel mask.
SPEAKERS = (
    *("FL", "FR", "FC", "LFE", "BL", "BR", "FLC", "FRC", "BC"),
    *("SL", "SR", "TC", "TFL", "TFC", "TFR", "TBL", "TBC", "TBR"),
)
POSITION = "time_reference"  # This tag counts the frames from midnight to the recording's start.


@dataclass(frozen=True)
class Metadata:
    tags: Mapping[str, str] = field(default_factory=dict)  # by FFmpeg's names, in lower case
    channel_mask: int | None = None
    has_markers: bool = False
    family: str | None = None  # "WAV" or "AIFF", whose files take `chunks` as they are
    chunks: tuple[Chunk, ...] = ()
