"""Opens a sound file with FFmpeg, and reads it in blocks."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np

from wavekiln.errors import InputError
from wavekiln.files import protect
from wavekiln.impostors import OPENING_BYTES, SOUND, impostor
from wavekiln.sound_files import ogg
from wavekiln.sound_files.chunks import WIDE_SIZES, read_outline
from wavekiln.sound_files.formats import Samples, source_format
from wavekiln.sound_files.metadata import SPEAKERS, Metadata

# Playlists are left out, since they make FFmpeg open other files and addresses.
DEMUXERS = (
    "aac,aiff,amr,ape,asf,au,avr,caf,epaf,flac,iff,ircam,matroska,mov,mp3,nistsphere,ogg,pvf,sds,"
    "voc,w64,wav,wv"
)
# These tags describe the file's making, not the recording.
TECHNICAL_TAGS = (
    *("encoder", "major_brand", "minor_version", "compatible_brands", "handler_name"),
    *("vendor_id", "language", "duration", "itunsmpb", "itunnorm", "replaygain", "r128"),
)
SLACK_SECONDS = 0.1  # Lossy formats count their padding into the length in several ways.


@contextmanager
def open_sound(path: Path) -> Iterator["Sound"]:
    protect(path)
    with ExitStack() as stack:
        with _naming_failures(path):
            if path.suffix.lower() == ".raw":
                raise InputError("raw sound does not say its rate or sample format")
            file: BinaryIO = stack.enter_context(path.open("rb"))
            if not file.seekable():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
            sound = Sound(path, file)
        yield sound


class Sound:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self._outline = outline = read_outline(file)
        length = outline.length if outline else file.seek(0, os.SEEK_END)
        self._links = ogg.read_links(file) or [ogg.Link(0, length, None)]
        with self._demuxer(self._links[0]) as container:
            if not container.streams.audio or not (stream := container.streams.audio[0]).rate:
                raise InputError("it holds no sound that can be decoded")
            self.rate, self.channels = stream.rate, stream.layout.nb_channels
            self.format = source_format(container.format.name, stream, outline)
            self.frames = sum(link.frames or 0 for link in self._links) or int(
                (stream.duration or 0) * (stream.time_base or 0) * self.rate
            )
            """About how long it is, or zero if the file does not say."""
            self._least_frames = _least_frames(container, stream)
            self.metadata = self._metadata(container, stream)

    def blocks(self, frames: int) -> Iterator[Samples]:
        """Blocks of [frames, channels]. The last may be shorter."""
        pieces: list[Samples] = []
        position = held = 0
        with _naming_failures(self._path):
            try:
                for piece in (x for link in self._links for x in self._decoded(link)):
                    if not np.isfinite(piece).all():
                        frame = position + int(np.isfinite(piece).all(axis=1).argmin())
                        raise InputError(f"frame {frame:,} is NaN or infinite")
                    pieces.append(piece)
                    position, held = position + len(piece), held + len(piece)
                    if held >= frames:
                        *whole, rest = np.split(np.vstack(pieces), range(frames, held + 1, frames))
                        yield from whole
                        pieces, held = [rest], len(rest)
            except av.FFmpegError as error:
                raise InputError(
                    f"it is damaged or truncated after frame {position:,} ({error.strerror})"
                ) from error
            if position < self._least_frames:
                raise InputError(f"it is truncated after frame {position:,}")
        if held:
            yield np.vstack(pieces)

    def _demuxer(self, link: ogg.Link) -> av.container.InputContainer:
        options = {"format_whitelist": DEMUXERS}
        part = _Part(self._file, link.start, link.end)
        if self._outline and self._outline.is_unfinished:
            options["ignore_length"] = "1"
            if self._outline.magic != b"RIFF":
                part.blanked = WIDE_SIZES  # FFmpeg refuses the placeholders that it writes itself.
        try:
            return av.open(part, "r", container_options=options, metadata_errors="replace")
        except av.FFmpegError as error:
            self._file.seek(0)
            if (description := impostor(self._file.read(OPENING_BYTES))) not in (None, SOUND):
                raise InputError(f"the file is {description}") from error
            raise InputError("it is broken, truncated or not a sound file") from error

    def _decoded(self, link: ogg.Link) -> Iterator[Samples]:
        with self._demuxer(link) as container:
            stream = container.streams.audio[0]
            if link.frames is None or stream.codec_context.name != "vorbis":
                yield from map(self._samples, self._frames(container, stream))
                return
            # FFmpeg misplaces the end of short Vorbis streams, so it is cut here.
            stream.codec_context.options = {"flags2": "+skip_manual"}
            packets, left = container.demux(stream), link.frames
            next(packets).decode()  # The first packet only primes the decoder.
            for frame in (frame for packet in packets for frame in packet.decode()):
                yield (piece := self._samples(frame)[:left])
                left -= len(piece)

    def _frames(
        self, container: av.container.InputContainer, stream: av.AudioStream
    ) -> Iterator[av.AudioFrame]:
        has_met_a_tag = False
        for packet in container.demux(stream):
            if packet.is_corrupt and not self._outline:
                raise av.InvalidDataError(0, "a packet is incomplete")
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                # Joined MP3 files have tags in their midst, and any file may end in one.
                has_met_a_tag |= bytes(packet).startswith((b"ID3", b"TAG", b"APETAGEX"))
                if not has_met_a_tag and not (self._outline and packet.size < 8 * self.channels):
                    raise

    def _samples(self, frame: av.AudioFrame) -> Samples:
        if (frame.rate, frame.layout.nb_channels) != (self.rate, self.channels):
            raise InputError(
                f"it changes from {self.channels} channel(s) at {self.rate} Hz to "
                f"{frame.layout.nb_channels} at {frame.rate} Hz; split it there"
            )
        array = frame.to_ndarray()
        array = array.T if frame.format.is_planar else array.reshape(-1, self.channels)
        samples = array.astype(np.float32, order="C")
        if array.dtype.kind == "f":
            return samples
        full_scale = np.float32(2 ** (frame.format.bits - 1))
        return (samples - full_scale if array.dtype.kind == "u" else samples) / full_scale

    def _metadata(self, container: av.container.InputContainer, stream: av.AudioStream) -> Metadata:
        found = {key.lower(): x for key, x in (container.metadata | stream.metadata).items()}
        tags = {key: x for key, x in found.items() if not key.startswith(TECHNICAL_TAGS)}
        names = [channel.name for channel in stream.layout.channels]
        mask = None
        if self.channels > 2 and set(names) <= set(SPEAKERS):
            mask = sum(1 << SPEAKERS.index(name) for name in names)
        has_markers = bool(container.chapters())
        if not (outline := self._outline):
            return Metadata(tags, mask, has_markers)
        has_markers |= any(chunk.name == b"MARK" for chunk in outline.chunks)
        mask = mask if outline.channel_mask is None else outline.channel_mask
        return Metadata(tags, mask, has_markers, outline.family, outline.chunks)


def _least_frames(container: av.container.InputContainer, stream: av.AudioStream) -> int:
    """What a whole file must give. FFmpeg only estimates the length of many kinds."""
    demuxer = container.format.name
    frames = (stream.duration or 0) * (stream.time_base or 0) * stream.rate
    if demuxer.startswith("matroska") and len(container.streams) == 1 and not stream.duration:
        seconds = ((container.duration or 0) - (container.start_time or 0)) / av.time_base
        return int((seconds - SLACK_SECONDS) * stream.rate)
    if demuxer in ("flac", "aiff", "au"):
        return int(frames) if frames < 2**31 - 2**24 or demuxer == "flac" else 0
    # An MP3 file's index gives it a start, and a length that is a whole number.
    is_indexed = demuxer == "mp3" and stream.start_time and frames == int(frames)
    if is_indexed or demuxer.startswith("mov"):
        return int(frames - SLACK_SECONDS * stream.rate)
    return 0


class _Part:
    """A range of a file's bytes. It has no name, so FFmpeg goes by the content alone."""

    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self._file, self._start, self._end = file, start, end
        self.blanked = range(0)  # These bytes read as zeros.
        file.seek(start)

    def read(self, size: int) -> bytes:
        position = self._file.tell()
        content = self._file.read(max(0, min(size, self._end - position)))
        if position >= self.blanked.stop:
            return content
        return bytes(0 if at in self.blanked else x for at, x in enumerate(content, position))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = (self._start, self._file.tell(), self._end)[whence] + offset
        self._file.seek(min(max(position, self._start), self._end))
        return position - self._start

    def tell(self) -> int:
        return self._file.tell() - self._start


@contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
