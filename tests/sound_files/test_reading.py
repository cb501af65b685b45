"""Sound files as recorders, phones and pipes leave them."""

import io
import os
import struct
import threading

import av
import numpy as np
import pytest
import soundfile
from support.sound_files import chunk, encoded

from wavekiln.errors import InputError
from wavekiln.sound_files.reading import open_sound

RATE = 48000


def tone(frames):
    return np.sin(np.arange(frames) * 0.05).astype(np.float32) / 2


@pytest.fixture
def decoded(tmp_path):
    def read(content):
        (tmp_path / "sound").write_bytes(content)
        with open_sound(tmp_path / "sound") as sound:
            return np.vstack([np.empty((0, sound.channels)), *sound.blocks(1000)]).squeeze()

    return read


@pytest.mark.parametrize("size", [0, 2, 4800, 2**31 - 1, 2**32 - 1, 9600 + 44])
def test_an_unfinished_wav_is_whole(decoded, size):
    content = encoded(tone(4800), "WAV", "PCM_16")
    content[4:8], content[40:44] = (
        struct.pack("<I", min(size + 36, size | 63)),
        struct.pack("<I", size),
    )
    np.testing.assert_allclose(decoded(content), tone(4800), atol=1e-4)


@pytest.mark.parametrize("magic", [b"RF64", b"BW64"])
@pytest.mark.parametrize("sizes", [None, bytes(24), b"\xff" * 24])
def test_wide_wavs_from_a_pipe(decoded, magic, sizes):
    content = encoded(tone(4800), "RF64", "PCM_24")
    content[:4], content[20:44] = magic, sizes or content[20:44]
    np.testing.assert_allclose(decoded(content), tone(4800), atol=1e-6)


@pytest.mark.parametrize("frames", [0, 1, 4801])
def test_chunks_after_the_sound_are_not_sound(decoded, frames):
    content = encoded(tone(frames), "WAV", "PCM_24") + chunk(b"iXML", b"x" * 999)
    assert decoded(content).size == frames


def test_a_cut_wav_with_long_tags(decoded):
    content = encoded(tone(48000), "WAV", "PCM_16")
    content[36:36] = chunk(b"LIST", b"INFO" + chunk(b"ICMT", b"x" * 5000))
    with pytest.raises(InputError, match="truncated"):
        decoded(content[:50000])


def test_joined_wavs_are_refused(decoded):
    with pytest.raises(InputError, match="several WAV files"):
        decoded(encoded(tone(100), "WAV") * 2)


@pytest.mark.parametrize("codec", ["VORBIS", "OPUS"])
@pytest.mark.parametrize("lengths", [[9000], [100_001], [48000, 3000, 96000]])
def test_ogg_files_and_their_chains_keep_every_frame(decoded, codec, lengths):
    links = [encoded(tone(frames), "OGG", codec) for frames in lengths]
    want = np.concatenate([soundfile.read(io.BytesIO(link))[0] for link in links])
    np.testing.assert_allclose(decoded(b"".join(links)), want, atol=0.02)


def test_a_change_of_rate_is_refused(decoded):
    with pytest.raises(InputError, match=r"changes from 1 channel.* to 1 at 44100 Hz"):
        decoded(encoded(tone(9000), "OGG") + encoded(tone(9000), "OGG", rate=44100))


def test_a_variable_rate_mp3_without_an_index(decoded):
    hiss = np.random.default_rng(0).uniform(-0.5, 0.5, 24000)
    for sound in (np.r_[hiss, tone(99000) / 50], np.r_[tone(99000) / 50, hiss]):
        content = encoded(sound, "MP3", bitrate_mode="VARIABLE", compression_level=0.2)
        second_frame = content.index(content[:2], 200)
        assert len(decoded(content[second_frame:])) >= len(sound)


@pytest.mark.parametrize("tag", [b"", b"TAG" + bytes(125), b"ID3\3\0\0\0\0\0\x64" + bytes(100)])
def test_joined_mp3s(decoded, tag):
    one = encoded(tone(48000), "MP3")
    assert 96000 <= len(decoded(one + tag + one)) < 102000


@pytest.mark.parametrize("container, codec", [("mp4", "aac"), ("mp4", "alac"), ("webm", "libopus")])
def test_recordings_of_phones_and_browsers(decoded, container, codec):
    frame, file = av.AudioFrame.from_ndarray(tone(RATE)[None], "flt", "mono"), io.BytesIO()
    frame.sample_rate, frame.pts = RATE, 0
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(codec, rate=RATE, layout="mono")
        output.mux([*stream.encode(frame), *stream.encode(None)])
    got = decoded(file.getvalue())
    assert RATE <= len(got) <= RATE + 1024
    np.testing.assert_allclose(got[4000:44000], tone(RATE)[4000:44000], atol=0.05)
    with pytest.raises(InputError, match="truncated"):
        decoded(file.getvalue()[: file.tell() // 2])


def test_a_playlist_opens_no_other_file(decoded, tmp_path):
    soundfile.write(tmp_path / "other.wav", tone(100), RATE)
    with pytest.raises(InputError, match="not a sound file"):
        decoded(b"ffconcat version 1.0\nfile other.wav\n")


def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[encoded(tone(99000), "WAV", "FLOAT")]).start()
    with open_sound(pipe) as sound:
        np.testing.assert_array_equal(np.vstack(list(sound.blocks(999)))[:, 0], tone(99000))
