"""The core that the formats share, through each of them."""

import re
import signal
import subprocess

import numpy as np
import pytest
from export.effects import DEFAULTS, RESTLESS, SETTINGS, TURNED, amplified, pedal, played, stereo
from export.hosting import Host, build_host, exported
from support import guitarml_models, nam_models
from support.checks import assert_close
from support.emulation import require

import wavekiln as wk
from wavekiln.export.workstations import workstation_sources

RAMP = 1921  # 40 ms
every_format = pytest.mark.parametrize("form", ["clap", "vst3", "lv2"])
with_layouts = pytest.mark.parametrize("form", ["clap", "vst3"])


@every_format
@pytest.mark.parametrize("modes", ["", "p", "pr"])
def test_first_settings_hold_from_the_first_frame(workstation, plug_ins, form, modes):
    events = [*TURNED, (0, "Input gain", 6), (0, "Output gain", -20)]
    sound = workstation(plug_ins("pedal", form), stereo(5000), events, modes=modes)
    assert_close(sound, 0.1 * played(10**0.3 * stereo(5000), SETTINGS), 1e-6)


@every_format
def test_bypass_is_the_input_as_late_as_the_model(workstation, plug_ins, form):
    events = [(0, "Bypass", 1), (0, "Input gain", 6), (0, "Output gain", 6)]
    sound = workstation(plug_ins("pedal", form), stereo(5000), events, modes="p")
    np.testing.assert_array_equal(sound, np.pad(stereo(5000), [(3, 0), (0, 0)])[:-3])


@every_format
@pytest.mark.parametrize(
    ("model", "label", "value", "largest_step"),
    [
        ("pedal", "Input gain", -12, 0.002),
        ("pedal", "Output gain", 12, 0.002),
        ("pedal", "Bypass", 1, 0.002),
        ("pedal", "Drive", 5, 0.02),
        ("pedal", "latency", -3, 0.002),
        ("pedal", "invert", 1, 0.002),
        ("amplifier", "Size", 0, 0.002),
    ],
)
def test_no_change_clicks(workstation, plug_ins, form, model, label, value, largest_step):
    plugin, start = plug_ins(model, form), 1234
    # With a constant input, the change is all that moves.
    sound = np.tile(np.float32([0.2, -0.3][: plugin.effect.input_channels]), (6000, 1))
    before, after = workstation(plugin, sound), workstation(plugin, sound, [(0, label, value)])
    changed = workstation(plugin, sound, [(start, label, value)])
    assert_close(changed[:start], before[:start], 1e-6)
    assert_close(changed[start + RAMP + 400 :], after[start + RAMP + 400 :], 1e-5)
    # A jump from the one sound to the other would be a step of 1.
    gap = np.abs(after - before)[start:].max()
    assert gap > 0.01
    assert np.abs(np.diff((changed - before)[start - 1 :], axis=0)).max() < largest_step * gap


def test_a_recurrent_model_starts_without_a_click_after_a_turn(workstation, tmp_path):
    model = wk.compile(nam_models.write(guitarml_models.pedal(inputs=2), tmp_path / "pedal.json"))
    plugin, silence = exported("clap", model, tmp_path), np.zeros((4000, 1), np.float32)
    before, after = (model.stream().process(silence[:1, 0], {"param1": x})[0] for x in (0.5, 1))
    # It was activated at the default, and the second pass follows a reset.
    for modes in ("", "r"):
        got = workstation(plugin, silence, [(0, "param1", 1)], 44100, modes=modes)[:, 0]
        assert np.abs(np.diff(got, prepend=before)).max() < 0.02 * abs(after - before)
        assert_close(got[-1], after, 1e-4)


@every_format
def test_a_new_size_has_caught_up_before_it_is_heard(workstation, plug_ins, form):
    sound = stereo(9000)[:, :1]
    # The second wish comes in the middle of the first change, and waits for its end.
    got = workstation(plug_ins("amplifier", form), sound, [(1000, "Size", 0), (2000, "Size", 1)])
    large, small = amplified(sound, 1), amplified(sound, 0)
    share = ((got - large) / (small - large))[np.abs(small - large) > 1e-2]
    assert share.min() > -1e-3 and 0.99 < share.max() < 1.001
    assert np.abs(np.diff(share)).max() < 0.05
    assert_close(got[6000:], large[6000:], 1e-5)


@with_layouts
@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (1, 2), (2, 2)])
def test_a_mono_model_on_any_track(workstation, plug_ins, form, inputs, outputs):
    sound = stereo(3000)[:, :inputs]
    got = workstation(plug_ins("amplifier", form), sound, outputs=outputs, modes="p")
    assert_close(got, np.broadcast_to(amplified(sound, 1), got.shape), 1e-5)


def test_a_model_from_mono_to_stereo_takes_the_mean_of_a_stereo_track(workstation, tmp_path):
    path = tmp_path / "wide.nam"
    nam_models.write(nam_models.linear(8, in_channels=1, out_channels=2), path)
    model, sound = wk.compile(path), stereo(1000)
    plugin, want = exported("clap", model, tmp_path), model.stream().process(sound.mean(1))
    assert_close(workstation(plugin, sound), want, 1e-5)
    assert_close(workstation(plugin, sound.mean(1, keepdims=True), outputs=2), want, 1e-5)


@with_layouts
@pytest.mark.parametrize("rate", [44100, 96000])
def test_another_rate_gives_the_samples_of_the_operator(workstation, plug_ins, form, rate):
    sound = np.pad(5 * stereo(3000), [(200, 400), (0, 0)])
    got = workstation(plug_ins("pedal", form), sound, rate=rate)
    latency, tail = int(workstation.facts["latency"]), int(workstation.facts["tail"])
    own = played(np.asarray(wk.ops.resample(sound, rate, 48000, axis=0)), DEFAULTS)[3:]
    want = np.asarray(wk.ops.resample(own, 48000, rate, axis=0))
    assert_close(got[latency:], want[: len(got) - latency], 2e-5)
    assert latency < tail < 2 * latency + 10 and not got[3200 + tail :].any()


@every_format
@pytest.mark.parametrize("model", ["pedal", "amplifier"])
def test_playing_makes_no_allocation_lock_or_system_call(workstation, plug_ins, form, model):
    plugin = plug_ins(model, form)
    sound = stereo(8000)[:, : plugin.effect.input_channels]
    options = {"events": RESTLESS[model], "rate": 44100}
    free = workstation(plugin, sound, modes="r", **options)
    np.testing.assert_array_equal(workstation(plugin, sound, modes="rs", **options), free)
    # A lock that nobody else wants makes no system call, but it would have to be imported.
    listing = subprocess.check_output([require("nm"), "-Du", plugin.library], text=True)
    imported = set(re.findall(r" U (?:__)?(\w+?)(?:_chk)?\b", listing))
    harmless = r"mem\w+|str\w+|stp\w+|(c|m)alloc|free|f(open|read|close|printf)|snprintf|stderr"
    assert "calloc" in imported
    assert [x for x in imported if not re.fullmatch(f"{harmless}|stack_chk_fail", x)] == []


def test_the_host_would_notice_a_system_call(workstation, plug_ins):
    workstation(plug_ins("pedal", "clap"), stereo(9), modes="sx", status=-signal.SIGSYS)


@pytest.mark.slow
@with_layouts
def test_clean_under_the_sanitizers(plug_ins, form, tmp_path):
    compiler = [require("gcc"), "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    host = Host(build_host(compiler, tmp_path / "host"), tmp_path)
    original = plug_ins("amplifier", form)
    effect = original.effect
    for name, text in (effect.bundle.sources | workstation_sources(effect, form, "a:b")).items():
        (tmp_path / name).write_text(text)
    strict = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o", "checked.so"]
    subprocess.run([*compiler, *strict, *tmp_path.glob("*.c")], cwd=tmp_path, check=True)
    plugin = type(original)(form, tmp_path / "checked.so", effect)
    for rate in (1000, 44100, 48000, 768000):
        arguments = (stereo(6000), RESTLESS["amplifier"], rate)
        assert_close(host(plugin, *arguments), host(original, *arguments), 1e-4)


def test_wild_settings_are_tamed(workstation, plug_ins):
    events = [(0, "Drive", "inf"), (0, "Output gain", "nan"), (0, "latency", -2.9)]
    sound = workstation(plug_ins("pedal", "clap"), stereo(300), events)
    assert_close(sound, played(stereo(300), [10, 0.5, 0.5, -2, 0]), 1e-6)


def test_the_receptive_field_is_how_long_a_sample_is_heard(tmp_path):
    assert pedal().bundle.manifest.receptive_field == 6
    nam_models.write(nam_models.lstm(2), tmp_path / "lstm.nam")
    assert wk.compile(tmp_path / "lstm.nam", target="wasm").bundle.manifest.receptive_field is None
