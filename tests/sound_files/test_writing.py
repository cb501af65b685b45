from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.disks import files_limited_to

from wavekiln.audio import write_sound
from wavekiln.errors import Error, InputError
from wavekiln.sound_files import formats
from wavekiln.sound_files.formats import Format, with_room


@pytest.mark.parametrize("shape", [(0,), (1,), (40_000,), (100, 2)])
def test_wav_keeps_floats(tmp_path, shape):
    samples = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    assert write_sound(tmp_path / "a.wav", samples, 22050) == 0
    got, rate = soundfile.read(tmp_path / "a.wav", dtype="float32")
    np.testing.assert_array_equal(got, samples, strict=True)
    assert rate == 22050


def test_flac_clips_on_request(tmp_path):
    with pytest.raises(InputError, match="frame 1 is NaN"):
        write_sound(tmp_path / "a.flac", [0, np.nan], 48000, clip=True)
    assert write_sound(tmp_path / "a.flac", [0.25, -3, 7, 0], 48000, clip=True) == 2
    assert soundfile.read(tmp_path / "a.flac")[0].tolist() == [0.25, -1, 1 - 2**-23, 0]


def test_an_mp3_cannot_be_empty(tmp_path):
    with pytest.raises(InputError, match="MP3 needs at least a frame"):
        write_sound(tmp_path / "a.mp3", [], 48000)
    assert not any(tmp_path.iterdir())


def test_wrong_shape(tmp_path):
    with pytest.raises(InputError, match=r"\(2, 2, 2\)"):
        write_sound(tmp_path / "a.wav", np.zeros((2, 2, 2)), 48000)


def test_only_some_containers_pass_4_gib():
    wav = Format("WAV", "PCM_24")
    assert with_room(Path("a.wav"), wav, 10**9) == wav
    assert with_room(Path("a.wav"), wav, 2 * 10**9) == Format("RF64", "PCM_24")
    with pytest.raises(InputError, match="AIFF holds at most 4 GiB"):
        with_room(Path("a.aiff"), Format("AIFF", "PCM_24"), 2 * 10**9)


def test_the_container_follows_the_length_that_was_written(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "LARGEST_SMALL_FILE", 1000)
    write_sound(tmp_path / "a.wav", np.zeros(300), 8000)
    assert soundfile.info(tmp_path / "a.wav").format == "RF64"


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3"])
@pytest.mark.parametrize("share", [0.5, 0.99])
def test_a_full_disk_spares_the_earlier_file(tmp_path, name, share):
    samples, path = np.random.default_rng(0).uniform(-0.5, 0.5, 50_000), tmp_path / name
    write_sound(path, samples, 48000)
    before = path.read_bytes()
    with (
        pytest.raises(Error, match=f"{name}: File too large"),
        files_limited_to(int(share * len(before))),
    ):
        write_sound(path, samples, 48000)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]
