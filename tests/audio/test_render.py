import os
import tracemalloc
from itertools import product

import numpy as np
import pytest
import soundfile
from support.sound_files import Delay, hiss

from wavekiln.audio import render_file
from wavekiln.errors import Error, InputError


def chord(frames, rate, channels=1):
    """Band-limited and faded, so resampling leaves it as it is."""
    phase = 2 * np.pi * np.arange(frames)[:, None] / rate * (1 + np.arange(channels))
    return np.hanning(frames)[:, None] * (0.4 * np.sin(220 * phase) + 0.3 * np.sin(1310 * phase))


def read(path):
    return soundfile.read(os.fsencode(path), always_2d=True)[0]


def facts(path):
    info = soundfile.info(path)
    return info.format, info.subtype, info.samplerate, info.channels, info.frames


@pytest.fixture
def source(tmp_path):
    soundfile.write(tmp_path / "in.wav", hiss(40_000, 2), 48000, "FLOAT")
    return tmp_path / "in.wav"


@pytest.mark.parametrize(
    "name, container, subtype",
    [
        ("a.wav", "WAV", "PCM_U8"),
        ("a.wav", "WAV", "PCM_16"),
        ("a.WAV", "WAVEX", "PCM_24"),
        ("a.wav", "RF64", "FLOAT"),
        ("a.wav", "WAV", "ULAW"),
        ("a.Flac", "FLAC", "PCM_24"),
        ("a.aif", "AIFF", "PCM_16"),
        ("a.caf", "CAF", "DOUBLE"),
        ("no suffix", "FLAC", "PCM_16"),
    ],
)
def test_a_delay_changes_nothing(tmp_path, name, container, subtype):
    source, destination = tmp_path / name, tmp_path / f"out {name}"
    soundfile.write(source, hiss(20_000, 3), 44100, subtype, format=container)
    rendered = render_file(Delay(latency=37), source, destination)
    assert facts(destination) == facts(source)
    np.testing.assert_array_equal(read(destination), read(source))
    assert (rendered.frames, rendered.rate, rendered.clipped) == (20_000, 44100, 0)
    assert rendered.seconds > 0


@pytest.mark.parametrize("rate", [8000, 44100, 96000])
@pytest.mark.parametrize("latency", [0, 511, 50_000])
def test_resampling_keeps_length_and_timing(tmp_path, rate, latency):
    sound, model = chord(rate + 1, rate, channels=2), Delay(latency, 0.5, sample_rate=48000.0)
    soundfile.write(tmp_path / "in.wav", sound, rate, "FLOAT")
    render_file(model, tmp_path / "in.wav", tmp_path / "out.wav")
    np.testing.assert_allclose(read(tmp_path / "out.wav"), sound / 2, rtol=0, atol=1e-4)
    assert 48000 <= model.frames / 2 - latency < 60_000


@pytest.mark.parametrize(
    "name, frames", [*product(["a.wav", "a.flac", "a.aiff", "a.ogg"], [0, 1]), ("a.mp3", 1)]
)
def test_tiny_files(tmp_path, name, frames):
    soundfile.write(tmp_path / "in.wav", hiss(frames, 2), 44100)
    model = Delay(latency=5, sample_rate=16000)
    assert render_file(model, tmp_path / "in.wav", tmp_path / name).frames == frames
    assert render_file(model, tmp_path / name, tmp_path / "out.wav").frames == frames
    assert facts(tmp_path / "out.wav") == facts(tmp_path / "in.wav")


@pytest.mark.parametrize("name", ["a.ogg", "a.mp3"])
def test_lossy_files_keep_length_and_timing(tmp_path, name):
    sound = chord(100_001, 48000)
    soundfile.write(tmp_path / name, sound, 48000)
    render_file(Delay(latency=9), tmp_path / name, tmp_path / f"out{name}")
    assert facts(tmp_path / f"out{name}") == facts(tmp_path / name)
    soundfile.write(tmp_path / f"again{name}", read(tmp_path / name).astype(np.float32), 48000)
    again = read(tmp_path / f"again{name}")
    assert np.std(read(tmp_path / f"out{name}") - again) < 0.01 * sound.std()
    render_file(Delay(), tmp_path / name, tmp_path / "out.wav")
    np.testing.assert_allclose(read(tmp_path / "out.wav"), read(tmp_path / name), atol=2**-15)


@pytest.mark.parametrize(
    "name, subtype, other, expected",
    [
        ("a.wav", "FLOAT", "b.flac", ("FLAC", "PCM_24")),
        ("a.wav", "PCM_U8", "b.flac", ("FLAC", "PCM_16")),
        ("a.flac", "PCM_24", "b.AIFF", ("AIFF", "PCM_24")),
        ("a.mp3", None, "b.wav", ("WAV", "PCM_16")),
        ("a.wav", "PCM_16", "b.ogg", ("OGG", "VORBIS")),
        ("a.wav", "PCM_16", "b.opus", ("OGG", "OPUS")),
    ],
)
def test_another_container_gets_the_closest_format(tmp_path, name, subtype, other, expected):
    soundfile.write(tmp_path / name, chord(3000, 48000), 48000, subtype)
    render_file(Delay(), tmp_path / name, tmp_path / other)
    assert facts(tmp_path / other) == (*expected, 48000, 1, 3000)


@pytest.mark.parametrize(
    "subtype, step",
    [("PCM_U8", 2**-7), ("PCM_16", 2**-15), ("PCM_32", 2**-31), ("ULAW", 0.02), ("ALAW", 0.02)],
)
def test_integers_clip_and_are_counted(tmp_path, subtype, step):
    soundfile.write(tmp_path / "in.wav", [0.5, -0.5, 0.0, 0.9], 8000, subtype)
    rendered = render_file(Delay(gain=3), tmp_path / "in.wav", tmp_path / "out.wav", clip=True)
    assert rendered.clipped == 3
    np.testing.assert_allclose(read(tmp_path / "out.wav")[:, 0], [1, -1, 0, 1], rtol=0, atol=step)


@pytest.mark.parametrize("name", ["out.wav", "out.aiff", "out.caf"])
def test_sound_past_full_scale_is_written_as_floats(tmp_path, name):
    soundfile.write(tmp_path / "in.wav", hiss(40_000), 8000, "PCM_16")
    rendered = render_file(Delay(gain=4), tmp_path / "in.wav", tmp_path / name)
    assert (rendered.clipped, rendered.is_widened) == (0, True)
    np.testing.assert_array_equal(read(tmp_path / name), 4 * read(tmp_path / "in.wav"))


@pytest.mark.parametrize("name", ["out.flac", "out.ogg", "out.mp3"])
def test_sound_past_full_scale_is_refused_without_floats(source, tmp_path, name):
    with pytest.raises(InputError, match=r"by -5\.2 dB"):
        render_file(Delay(gain=2), source, tmp_path / name)
    assert list(tmp_path.iterdir()) == [source]


def test_the_first_frame_that_is_not_finite_is_named(tmp_path):
    sound = np.zeros(90_000)
    sound[50_000:] = 4
    soundfile.write(tmp_path / "in.wav", sound, 8000, "FLOAT")
    with np.errstate(over="ignore"), pytest.raises(Error, match="first at frame 50,000"):
        render_file(Delay(7, 3e38), tmp_path / "in.wav", tmp_path / "out.wav")


def test_the_source_is_never_the_destination(source):
    with pytest.raises(InputError, match="would be lost"):
        render_file(Delay(gain=4), source, source)
    np.testing.assert_array_equal(read(source), hiss(40_000, 2))


@pytest.mark.parametrize("gain", [[[0, 1], [1, 0]], [[1], [-1]], [[1, 0, 2], [0, 1, 0]]])
def test_a_multi_channel_model_sees_all_channels(source, tmp_path, gain):
    render_file(Delay(3, gain), source, tmp_path / "out.wav")
    np.testing.assert_allclose(read(tmp_path / "out.wav"), read(source) @ gain, atol=1e-6)


def test_models_that_do_not_fit(source, tmp_path):
    with pytest.raises(InputError, match=r"in\.wav has 2 channel.*takes 3"):
        render_file(Delay(gain=np.eye(3)), source, tmp_path / "out.wav")
    with pytest.raises(InputError, match=r"cannot resample .*in\.wav from 48000 Hz"):
        render_file(Delay(sample_rate=10), source, tmp_path / "out.wav")
    model = Delay()
    model.channels = None
    with pytest.raises(InputError, match="does not take sound"):
        render_file(model, source, tmp_path / "out.wav")


@pytest.mark.parametrize("name", ["-", "Vox [№2], 50% ギター.wav", os.fsdecode(b"caf\xe9.wav")])
def test_any_file_name(source, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    render_file(Delay(), source, name)
    render_file(Delay(), name, "again.wav")
    np.testing.assert_array_equal(read("again.wav"), read(source))


def test_progress_ends_at_the_total(source, tmp_path):
    calls = []
    render_file(Delay(99, 1, 16000), source, tmp_path / "out.wav", lambda *call: calls.append(call))
    assert len(calls) > 2 and calls == sorted(calls) and calls[-1] == (40_000, 40_000)


def test_memory_does_not_grow_with_the_file(tmp_path):
    soundfile.write(tmp_path / "in.wav", np.zeros(3_000_000, np.int16), 44100)
    tracemalloc.start()
    try:
        render_file(Delay(64, 1, 48000), tmp_path / "in.wav", tmp_path / "out.wav")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3_000_000


def half_a_file(path):
    soundfile.write(path, hiss(90_000), 48000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    "name, make, cause",
    [
        ("missing.wav", lambda path: None, "No such file"),
        ("folder.wav", lambda path: path.mkdir(), "directory"),
        ("empty.wav", lambda path: path.touch(), "empty"),
        ("page.wav", lambda path: path.write_text("<html>Sign in</html>"), "web page"),
        ("text.wav", lambda path: path.write_text("Access denied"), "not a sound file"),
        ("lfs.wav", lambda path: path.write_text("version https://git-lfs.github"), "Git LFS"),
        ("bare.raw", lambda path: path.write_bytes(bytes(100)), "raw sound"),
        *(
            (f"half.{suffix}", half_a_file, "truncated")
            for suffix in ("flac", "wav", "aiff", "ogg", "mp3", "rf64", "w64", "au")
        ),
        ("nan.wav", lambda path: soundfile.write(path, [0, np.nan], 8000, "FLOAT"), "frame 1 is"),
    ],
)
def test_broken_sound_is_named_and_spares_the_output(tmp_path, name, make, cause):
    make(tmp_path / name)
    (tmp_path / "out.wav").write_bytes(b"earlier work")
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        render_file(Delay(), tmp_path / name, tmp_path / "out.wav")
    assert (tmp_path / "out.wav").read_bytes() == b"earlier work"
    assert {path.name for path in tmp_path.iterdir()} <= {name, "out.wav"}


@pytest.mark.parametrize("size", [2**32 - 1, 0x7FFFF000, 2000 + 44])
def test_a_wav_from_a_pipe_or_a_careless_writer_is_whole(tmp_path, size):
    soundfile.write(tmp_path / "in.wav", hiss(1000), 8000, "PCM_16")
    content, clean = (tmp_path / "in.wav").read_bytes(), read(tmp_path / "in.wav")
    (tmp_path / "in.wav").write_bytes(content[:40] + size.to_bytes(4, "little") + content[44:])
    render_file(Delay(), tmp_path / "in.wav", tmp_path / "out.wav")
    np.testing.assert_array_equal(read(tmp_path / "out.wav"), clean)


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg", "a.flac", "a.wav"])
def test_a_tag_at_the_end_changes_nothing(tmp_path, name):
    soundfile.write(tmp_path / name, hiss(9000), 48000)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes() + b"TAG" + bytes(125))
    assert render_file(Delay(), tmp_path / name, tmp_path / "out.wav").frames == 9000


def test_an_interruption_leaves_nothing(source):
    def interrupt(done, total):
        raise KeyboardInterrupt

    before = source.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        render_file(Delay(gain=2), source, source.with_name("out.wav"), interrupt)
    assert source.read_bytes() == before and list(source.parent.iterdir()) == [source]


@pytest.mark.parametrize("name", ["out.txt", "no folder/out.wav", "out.mp3"])
def test_impossible_destinations(tmp_path, name):
    soundfile.write(tmp_path / "in.wav", hiss(10), 96000)
    with pytest.raises(Error, match=f"cannot write .*{name}"):
        render_file(Delay(), tmp_path / "in.wav", tmp_path / name)
    assert list(tmp_path.iterdir()) == [tmp_path / "in.wav"]
