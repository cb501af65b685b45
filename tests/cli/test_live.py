"""ALSA's file devices stand in for a card. PortAudio reads its set-up once, hence the processes."""

import builtins
import ctypes.util
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
from support import nam_models
from support.onnx_models import noise, parse

import wavekiln as wk

needs_portaudio = pytest.mark.skipif(
    not (sys.platform == "linux" and find_spec("sounddevice"))
    or not ctypes.util.find_library("portaudio"),
    reason="needs sounddevice, PortAudio and ALSA",
)
CARD = """
pcm.default { type null }
pcm.guitar { type file slave.pcm { type null } file "/dev/null" infile "heard.raw" format raw }
pcm.speaker { type file slave.pcm { type null } file "played.raw" format raw }
"""
WIRED = ("--input-device", "guit", "--output-device", "speaker")


def started(*arguments, card=CARD, **pipes):
    """Only the devices in `card` exist for it, and no JACK server."""
    Path("asound.conf").write_text(card)
    environment = os.environ | {
        "ALSA_CONFIG_PATH": str(Path("asound.conf").absolute()),
        "JACK_DEFAULT_SERVER": f"wavekiln-test-{os.getpid()}",
        "JACK_NO_START_SERVER": "1",
        "TERM": "xterm",
    }
    pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE} | pipes
    command = [sys.executable, "-m", "wavekiln", *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, **pipes)


def finished(*arguments, status=0, **options):
    with started(*arguments, **options) as process:
        try:
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == status, err
    return out, err


@needs_portaudio
def test_what_is_played_is_the_models_output(cli):
    nam_models.write(nam_models.linear(taps=4) | {"metadata": {"loudness": 2}}, "amp.nam")
    heard = 0.2 * noise(20_000, 2)
    heard.tofile("heard.raw")
    options = ("--input-channel", 2, "--normalize", "--seconds", 0.2, "--buffer", 64, "--json")
    soundfile.write("cab.wav", [-4.0], 48000, "FLOAT")
    out, err = finished("live", "amp.nam", "--then", "cab.wav", *WIRED, *options)
    report = json.loads(out)
    assert (report["rate"], report["seconds"], report["dropouts"], err) == (48000, 0.2, 0, "")
    assert 0 < report["load"] <= report["worst_load"]

    played = np.fromfile("played.raw", np.float32).reshape(-1, 2)
    played = played[played.any(axis=1).argmax() :][:9600]  # the driver starts with silence
    want = wk.compile("amp.nam").stream().process(heard[:9600, 1]) / -10
    np.testing.assert_allclose(played, np.column_stack([want, want]), atol=1e-7)


@needs_portaudio
def test_a_typed_knob_reaches_the_meters_and_ctrl_c_ends_well(cli):
    onnx.save(parse("(float[n] x, float drive) => (float[n] y) { y = Mul(x, drive) }"), "p.onnx")
    terminal, its_end = pty.openpty()
    arguments = ("live", "p.onnx", "--stream", "x=0", "--knob", "drive=1")
    with started(*arguments, stdin=its_end, stderr=its_end) as process:
        os.close(its_end)
        try:
            os.write(terminal, b"tone=1\noutput-gain=-3\ndrive=2.5\n")
            shown = b""
            while b"   drive=2.5" not in shown:
                shown += os.read(terminal, 4096)
            process.send_signal(signal.SIGINT)
            with suppress(OSError):
                while os.read(terminal, 4096):
                    pass
            out = process.communicate(timeout=60)[0]
        finally:
            process.kill()
            os.close(terminal)
    assert b"no knob 'tone'" in shown and shown.count(b"warning") == 1 and b"load " in shown
    assert process.returncode == 0 and "dropout" in out.splitlines()[-1]


@needs_portaudio
def test_devices_are_listed(cli):
    Path("heard.raw").touch()
    rows = [line.split() for line in finished("devices")[0].splitlines()[1:]]
    assert {row[1] for row in rows} == {"default", "guitar", "speaker"}


@needs_portaudio
def test_no_card(cli):
    err = finished("live", "amp.nam", card="pcm.default { type absent }", status=1)[1]
    assert err.startswith("wavekiln: there is no sound card") and err.count("\n") == 1


@pytest.mark.parametrize(
    ("error", "advice"),
    [(ImportError(), "[live]"), (OSError("PortAudio library not found"), "libportaudio2")],
)
def test_missing_libraries_are_named(cli, monkeypatch, error, advice):
    def failing(name, *arguments, real=builtins.__import__, **more):
        if name == "sounddevice":
            raise error
        return real(name, *arguments, **more)

    monkeypatch.setattr(builtins, "__import__", failing)
    assert advice in cli("live", "amp.nam", status=1).err
    assert advice in cli("devices", status=1).err
