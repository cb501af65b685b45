import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
from support import nam_models
from support.onnx_models import noise, parse

import wavekiln as wk


def test_sound_from_a_model_and_from_its_bundle(cli):
    result = cli("run", "amp.nam", "in.wav", "out.wav")
    assert "out.wav" in result.out and not result.err
    sound, model = soundfile.read("in.wav", dtype="float32")[0], wk.compile("amp.nam")
    want = np.column_stack([model.stream().process(channel) for channel in sound.T])
    np.testing.assert_array_equal(soundfile.read("out.wav", dtype="float32")[0], want)

    cli("compile", "amp.nam", "-o", "bundle")
    cli("run", "bundle", "in.wav", "again.wav")
    np.testing.assert_array_equal(soundfile.read("again.wav", dtype="float32")[0], want)
    assert "compiled already" in cli("run", "bundle", "in.wav", "o.wav", "--block", 8, status=2).err


def test_empty_sound(cli):
    soundfile.write("empty.wav", np.zeros(0), 48000)
    cli("run", "amp.nam", "empty.wav", "out.wav")
    assert soundfile.info("out.wav").frames == 0


def test_nothing_clips_unasked(cli):
    soundfile.write("half.wav", np.full(50, 0.5), 48000, "PCM_16")
    nam_models.write(nam_models.linear(1, bias=False) | {"weights": [4]}, "loud.nam")
    assert "floating point" in cli("run", "loud.nam", "half.wav", "out.wav").err
    assert soundfile.read("out.wav")[0].tolist() == [2] * 50
    assert "by -6.1 dB" in cli("run", "loud.nam", "half.wav", "out.flac", status=1).err
    assert not cli("run", "loud.nam", "half.wav", "out.flac", "--output-gain", -6.1).err
    result = cli("run", "loud.nam", "half.wav", "out.flac", "--clip")
    assert re.fullmatch(r"wavekiln: warning: out.flac: 50 samples clipped\n", result.err)


def test_a_final_slash_means_a_folder(cli):
    cli("run", "amp.nam", "in.wav", "fresh/")
    assert soundfile.info("fresh/in.wav").frames == 500


@pytest.mark.parametrize(
    "command",
    [
        "run amp.nam in.wav in.wav",
        "run amp.nam in.wav ./",
        "run amp.nam in.wav soft.wav",
        "run amp.nam in.wav hard.wav",
        "run amp.nam in.wav amp.nam",
        "run amp.nam in.wav out.png --plot out.png",
        "prune net.onnx -o net.onnx",
        "inspect net.onnx --html net.onnx",
        "compile pedal.json -o .",
        "compile pedal.json -o . --name other",
        "compile pedal.json -o . --format lv2 --target portable",
    ],
)
def test_no_command_loses_a_file(cli, command):
    nam_models.write(nam_models.linear(4), "pedal.json")
    Path("CMakeLists.txt").write_text("mine")
    Path("soft.wav").symlink_to("in.wav")
    Path("hard.wav").hardlink_to("in.wav")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = cli(*command.split(), status=1 if command.startswith("compile") else 2)
    assert re.search("cannot (write|replace)", result.err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_levels_are_those_of_the_chosen_submodel(cli):
    gains = [
        nam_models.linear(1, bias=False) | {"weights": [gain], "metadata": {"loudness": loudness}}
        for gain, loudness in ((0.1, -38), (0.01, -58))
    ]
    nam_models.write(nam_models.container(*gains) | {"metadata": {"loudness": 0}}, "both.nam")
    for size in (0, 1):
        cli("run", "both.nam", "in.wav", "out.wav", "--normalize", "--size", size)
        np.testing.assert_allclose(soundfile.read("out.wav")[0], soundfile.read("in.wav")[0], 1e-5)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "a sound file"), (b"\x1c\0\0\0TFL3", "TFLite"), (b"\x14\0\0\0ORTM", ".ort")],
)
def test_a_valid_file_of_another_kind_is_named(cli, content, cause):
    path = Path("other.bin" if content else "other.onnx")
    path.write_bytes(content or Path("in.wav").read_bytes())
    assert cause in cli("inspect", path, status=1).err


def test_a_spectral_model_plays_sound(cli):
    onnx.save(parse("(float[9, 2] x) => (float[9, 2] y) { y = Neg(x) }"), "flip.onnx")
    assert "--stft" in cli("run", "flip.onnx", "in.wav", "out.wav", status=1).err
    result = cli("run", "flip.onnx", "in.wav", "out.wav", "--stft", "16,8,sqrt_hann")
    assert "--sample-rate" in result.out
    np.testing.assert_allclose(
        soundfile.read("out.wav")[0], -soundfile.read("in.wav")[0], atol=1e-6
    )


@pytest.mark.parametrize("source", ["x.npy", "x.npz"])
def test_arrays(cli, source):
    np.savez_compressed("x.npz", x=noise(5, 4).astype(np.float64))
    cli("run", "net.onnx", source, "y.npz")
    with np.load("y.npz") as results:
        assert list(results) == ["file"]
        np.testing.assert_allclose(results["file"], np.tanh(noise(5, 4) @ noise(4, 3)), atol=1e-5)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


BAD_ARRAYS = {
    "objects.npy": lambda path: np.save(path, np.array([Trap()])),
    "objects.npz": lambda path: np.savez(path, x=np.array([Trap()])),
    "empty.npz": Path.touch,
    "short.npy": lambda path: path.write_bytes(Path("x.npy").read_bytes()[:-4]),
    "shape.npy": lambda path: np.save(path, noise(5, 5)),
    "name.npz": lambda path: np.savez(path, z=noise(5, 4)),
    "text.npy": lambda path: np.save(path, np.full((5, 4), "a")),
    "missing.npy": lambda path: None,
}


@pytest.mark.parametrize("name", BAD_ARRAYS)
def test_bad_arrays_are_named_and_spare_the_output(cli, name):
    BAD_ARRAYS[name](Path(name))
    Path("y.npz").write_text("earlier")
    result = cli("run", "net.onnx", name, "y.npz", status=1)
    assert name in result.err and result.err.count("\n") == 1
    assert Path("y.npz").read_text() == "earlier" and not Path("unpickled").exists()


def test_sound_and_arrays_do_not_mix(cli):
    assert "out.wav" in cli("run", "net.onnx", "x.npy", "out.wav", status=2).err
    assert "out.npz" in cli("run", "amp.nam", "in.wav", "out.npz", status=2).err


def test_demo(cli):
    assert "x real time" in cli("demo").out
    dry, processed = (soundfile.read(path)[0] for path in sorted(Path().glob("wavekiln-demo-*")))
    assert dry.shape == processed.shape and np.std(processed - dry) > 0.01 < processed.std()


@pytest.mark.parametrize("frames", [0, 1, 3000])
def test_a_plot(cli, frames):
    soundfile.write("$x_{ギター$.wav", 30 * noise(frames, 2), 48000, "FLOAT")
    result = cli("run", "amp.nam", "$x_{ギター$.wav", "out.wav", "--plot", "both.png")
    assert Path("both.png").read_bytes().startswith(b"\x89PNG") and not result.err


@pytest.mark.parametrize("name", ["both.txt", "no folder/both.png"])
def test_an_impossible_plot_is_refused_first(cli, name):
    assert name in cli("run", "amp.nam", "in.wav", "out.wav", "--plot", name, status=1).err
    assert not Path("out.wav").exists()


def test_a_forgotten_cache_is_named(cli):
    text = "(float[9, 2] x, float[1] h) => (float[9, 2] y, float[1] g) { y = Neg(x) g = Neg(h) }"
    onnx.save(parse(text), "cached.onnx")
    result = cli("run", "cached.onnx", "in.wav", "out.wav", "--stft", "16,8,hann", status=1)
    assert "y, g" in result.err and "--state" in result.err
