"""The plug-in in lilv's host, and in a host of our own under the sanitisers."""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from export.effects import DEFAULTS, KNOBS, SETTINGS, TITLE, pedal, played, stereo
from support.checks import assert_close
from support.emulation import require

import wavekiln as wk
from wavekiln.export import Knob, write_lv2

URI = "urn:wavekiln:pedal"
FLAGS = "-std=c99 -O1 -Wall -Wextra -fsanitize=address,undefined -fno-sanitize-recover=all"


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plug-ins") / "my pédal.lv2"
    write_lv2(pedal(), folder, "pedal", title=f"{TITLE}\n\udcff", knobs=KNOBS)
    return folder


def lilv(program, plugin, *arguments):
    environment = os.environ | {"LV2_PATH": str(plugin.parent)}
    command = [require(program), *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


@pytest.fixture(scope="module")
def host(plugin, tmp_path_factory):
    return built_host(plugin, tmp_path_factory.mktemp("host"), "gcc", FLAGS)


def built_host(plugin, folder, compiler, flags):
    """Built from the sources that lie beside the plug-in."""
    require("lv2_validate")  # which comes with LV2's headers
    sources = [*plugin.glob("*.c"), Path(__file__).with_name("host.c")]
    subprocess.run([require(compiler), *flags.split(), *sources], cwd=folder, check=True)

    def run(sound, settings, rate=48000, in_place=False, weights=plugin, status=0):
        sound.astype(np.float32).tofile(folder / "in.f32")
        command = map(str, ["./a.out", weights, rate, int(in_place), *settings])
        done = subprocess.run(list(command), cwd=folder, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        if status:
            return done.stderr
        first, second = np.fromfile(folder / "out.f32", np.float32).reshape(2, -1, 2)
        assert_close(second, first, 1e-6)
        return first, int(done.stdout), done.stderr

    return run


def test_lilv_reads_the_description(plugin):
    done = lilv("lv2info", plugin, URI)
    assert not done.stderr
    names = re.findall(r"^\s*Name: +(.*)$", done.stdout, re.MULTILINE)
    assert names[:6] == [TITLE, "In 1", "In 2", "Out 1", "Out 2", "Drive"]
    symbols = re.findall(r"Symbol: +(.*)", done.stdout)
    assert symbols[4:10] == ["drive_b", "trim_1", "trim_2", "latency_2", "invert", "latency"]
    assert symbols[10:] == ["input_gain", "output_gain", "enabled"]
    assert [float(x) for x in re.findall(r"Default: +(.*)", done.stdout)] == [*DEFAULTS, 0, 0, 1]
    assert re.search("Has latency: +yes, reported by port 9", done.stdout)


@pytest.mark.parametrize("model", ["pedal", "amplifier"])
def test_the_turtle_is_valid(plug_ins, model):
    require("sord_validate")
    plugin = plug_ins(model, "lv2").library.parent
    report = lilv("lv2_validate", plugin, *plugin.glob("*.ttl"))
    assert "Found 0 errors" in report.stdout, report


def test_lv2apply_gives_what_python_gives(plugin, tmp_path):
    soundfile.write(tmp_path / "in.wav", stereo(1000), 48000, "FLOAT")
    files = ["-i", tmp_path / "in.wav", "-o", tmp_path / "out.wav"]
    lilv("lv2apply", plugin, *files, "-c", "drive_b", "7", URI)
    sound, _ = soundfile.read(tmp_path / "out.wav", dtype="float32")
    assert_close(sound, played(stereo(1000), [7, *DEFAULTS[1:]]), 1e-6)


def test_the_folder_is_a_bundle_too(plugin):
    assert wk.load(plugin).stream().latency == 3


@pytest.mark.parametrize("in_place", [False, True])
def test_any_block_size(host, in_place):
    sound, latency, log = host(stereo(5000), SETTINGS, in_place=in_place)
    assert (latency, log) == (3, "")
    assert_close(sound, played(stereo(5000), SETTINGS), 1e-6)


def test_wild_controls_and_samples_are_tamed(host):
    wild, tame = stereo(300), stereo(300)
    wild[100], tame[100] = (np.nan, -np.inf), 0
    sound, _, _ = host(wild, ["inf", "nan", 0.5, -1.6, 0.2])
    assert_close(sound, played(tame, [10, 0.5, 0.5, -2, 1]), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_they_are_also_tamed_under_fast_math(plugin, tmp_path, compiler):
    test_wild_controls_and_samples_are_tamed(
        built_host(plugin, tmp_path, compiler, "-O3 -ffast-math")
    )


@pytest.mark.parametrize("rate", [8000, 44100, 47999, 96000, 192000])
def test_another_rate_is_resampled_and_late_by_what_it_reports(host, rate):
    def chord(rate, frames, delay):
        """Quiet enough for the pedal to be linear, and up to 0.42 of the lower rate."""
        time = (np.arange(frames) - delay) / rate
        waves = [np.sin(2 * np.pi * share * lower * time) for share in (0.011, 0.2, 0.42)]
        return np.float32(1e-4) * np.stack([sum(waves), waves[0] - waves[2]], 1).astype("f4")

    lower = min(rate, 48000)
    sound, latency, log = host(chord(rate, 8000, 0), SETTINGS, rate, in_place=True)
    assert f"from the host's {rate} Hz to the model's 48000 Hz" in log
    assert latency == np.ceil(32 * rate / lower + (np.ceil(32 * 48000 / lower) + 3) * rate / 48000)
    # A linear model gives the same sum of tones at any rate: fit them, then sample them again.
    own = played(chord(48000, 2000, 0), SETTINGS)[100:]

    def tones(rate, frames, delay):
        angles = np.outer((np.arange(*frames) - delay) / rate, [0.011, 0.2, 0.42]) * lower
        return np.hstack([np.sin(2 * np.pi * angles), np.cos(2 * np.pi * angles)])

    levels = np.linalg.lstsq(tones(48000, (100, 2000), 3), own)[0]
    assert_close(sound[1000:], (tones(rate, (1000, 8000), latency) @ levels).astype("f4"), 1e-4)


def test_what_the_model_cannot_hold_does_not_fold_back(host):
    tone = 1e-3 * np.sin(2 * np.pi * 25500 / 96000 * np.arange(4000))[:, None] * [1, 1]
    sound, _, _ = host(tone, SETTINGS, 96000)
    assert np.abs(sound[500:]).max() < 1e-4 * np.abs(played(tone, SETTINGS)).max()


def test_it_says_why_it_does_not_start(host, plugin, tmp_path):
    def refusal(**options):
        return host(stereo(1), SETTINGS, status=3, **options)

    assert "between 1 and 768 kHz" in refusal(rate=0)
    assert f"{URI}: cannot read pedal.weights" in refusal(weights=tmp_path)
    with shutil.copy(plugin / "pedal.weights", tmp_path / "pedal.weights").open("ab") as file:
        file.write(b"more")
    assert "pedal.weights is damaged" in refusal(weights=tmp_path)
    (tmp_path / "pedal.weights").write_bytes(pedal(target="portable", block=32).bundle.weights)
    assert "another architecture" in refusal(weights=tmp_path)


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        ({"tone": Knob(0, 1, 0)}, "no knob 'tone'"),
        ({"trim": Knob(0, 1, 2)}, "holds its default"),
        ({"trim": Knob(1, 1, 1)}, "needs a range"),
        ({"trim": Knob(0, np.nan, 0)}, "needs a range"),
        ({"invert": Knob(0, 2, 0)}, "within 0 to 1"),
        ({"latency": Knob(0, 2.5, 0)}, "whole numbers"),
    ],
)
def test_a_bad_knob_writes_nothing(tmp_path, knobs, message):
    with pytest.raises(wk.InputError, match=message):
        write_lv2(pedal(), tmp_path / "out", knobs=knobs)
    assert not list(tmp_path.iterdir())


def test_models_that_cannot_be_plug_ins(tmp_path):
    with pytest.raises(wk.InputError, match="turns sound into sound"):
        write_lv2(wk.compile(lambda x: -x, example=(stereo(4),), target="wasm"), tmp_path)
    with pytest.raises(wk.UnsupportedError, match="cannot run the target 'wasm'"):
        write_lv2(pedal(target="wasm"), tmp_path)
    bundle = pedal().bundle
    with pytest.raises(wk.UnsupportedError, match="one thread"):
        write_lv2(replace(bundle, manifest=replace(bundle.manifest, threads=2)), tmp_path)


def test_only_an_earlier_export_is_replaced(plugin, tmp_path):
    folder = shutil.copytree(plugin, tmp_path / "copy.lv2")
    with pytest.raises(wk.InputError, match=r"manifest\.ttl: Wavekiln did not write it"):
        write_lv2(pedal(), folder, "other")
    assert not list(folder.glob("other*"))
    write_lv2(pedal(), folder, "pedal", title="Newer", knobs=KNOBS)
    assert '"Newer"' in (folder / "plug-in.ttl").read_text()
