"""A processed take keeps what its recording says about itself."""

import struct

import av
import numpy as np
import pytest
import soundfile
from support.sound_files import Delay, chunk, encoded, hiss

from wavekiln.audio import render_file
from wavekiln.sound_files.chunks import position_chunk
from wavekiln.sound_files.reading import open_sound

CHUNKS = [
    chunk(*position_chunk(48000 * 3600)),
    chunk(b"cue ", struct.pack("<III4sIII", 1, 1, 40, b"data", 0, 0, 40)),
    chunk(b"LIST", b"adtl" + chunk(b"labl", b"\1\0\0\0chorus\0")),
    chunk(b"LIST", b"INFO" + chunk(b"INAM", "Prise № 2\0".encode())),
    chunk(b"iXML", b"<BWFXML/>"),
]


@pytest.fixture
def take(tmp_path):
    content = encoded(hiss(101, 4), "WAVEX", "PCM_16")
    content[40:44] = struct.pack("<I", 0x107)
    content[60:60] = b"".join(CHUNKS)
    content[4:8] = struct.pack("<I", len(content) - 8)
    (tmp_path / "take.wav").write_bytes(content)
    return tmp_path / "take.wav"


def described(path):
    with open_sound(path) as sound:
        tags = sound.metadata.tags
        return tags.get("title"), tags.get("time_reference"), sound.metadata.channel_mask


@pytest.mark.parametrize("gain", [1, 4])
@pytest.mark.parametrize("name", ["out.wav", "out.rf64"])
def test_a_wav_keeps_its_chunks(take, gain, name):
    out = take.with_name(name)
    assert not render_file(Delay(gain=gain), take, out).left_out
    assert all(each in out.read_bytes() for each in CHUNKS)
    assert described(out) == ("Prise № 2", "172800000", 0x107)
    np.testing.assert_array_equal(soundfile.read(out)[0], gain * soundfile.read(take)[0])
    with av.open(str(out)) as container:
        assert [x["metadata"]["title"] for x in container.chapters()] == ["chorus"]


def test_the_way_through_flac_loses_only_the_markers_and_says_so(take):
    assert render_file(Delay(), take, take.with_name("a.flac")).left_out == ("markers",)
    assert not render_file(Delay(), take.with_name("a.flac"), take.with_name("b.wav")).left_out
    assert described(take.with_name("b.wav")) == described(take)


@pytest.mark.parametrize("suffix", ["flac", "ogg", "mp3", "aiff", "caf"])
def test_tags_stay(tmp_path, suffix):
    with soundfile.SoundFile(tmp_path / f"in.{suffix}", "w", 48000, 1) as sound:
        sound.title, sound.artist = "Take 2", "Band"
        sound.write(hiss(5000) / 4)
    render_file(Delay(), tmp_path / f"in.{suffix}", tmp_path / f"out.{suffix}")
    with soundfile.SoundFile(tmp_path / f"out.{suffix}") as sound:
        assert (sound.title, sound.artist) == ("Take 2", "Band")


@pytest.mark.parametrize("suffix", ["ogg", "opus", "flac"])
@pytest.mark.parametrize("channels", [3, 4, 5, 6, 7, 8])
def test_channels_stay_in_their_places(tmp_path, suffix, channels):
    waves = np.sin(np.arange(9000)[:, None] * 0.005) * np.linspace(0.1, 0.8, channels)
    soundfile.write(tmp_path / "in.wav", waves, 48000)
    render_file(Delay(), tmp_path / "in.wav", tmp_path / f"a.{suffix}")
    render_file(Delay(), tmp_path / f"a.{suffix}", tmp_path / "out.wav")
    np.testing.assert_allclose(soundfile.read(tmp_path / "out.wav")[0].std(0), waves.std(0), 0.15)
