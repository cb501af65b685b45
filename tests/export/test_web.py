"""The page in headless Chromium, served on loopback."""

import functools
import io
import json
import os
import queue
import shutil
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import soundfile
from export.effects import (
    DEFAULTS,
    KNOBS,
    LABELS,
    SETTINGS,
    SIZE_GAINS,
    TITLE,
    amplified,
    amplifier,
    pedal,
    played,
    stereo,
)
from support.checks import assert_close
from support.emulation import require

import wavekiln as wk
from wavekiln.export import write_web

SOUND = stereo(2000)
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --no-proxy-server --mute-audio
    --autoplay-policy=no-user-gesture-required --disable-audio-output
    --use-fake-device-for-media-stream --use-fake-ui-for-media-stream"""
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


def visit(chromium, folder):
    """What visit.html posts."""
    reports = queue.Queue()

    class Handler(SimpleHTTPRequestHandler):
        def do_POST(self):
            report = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(204)
            self.end_headers()
            reports.put(report)

    handler = functools.partial(Handler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        command = [chromium, *FLAGS.split(), ONLY_LOOPBACK, f"--user-data-dir={folder / 'profile'}"]
        command += ["--no-sandbox"] if os.geteuid() == 0 else []
        command += [f"http://127.0.0.1:{server.server_port}/visit.html"]
        with subprocess.Popen(command) as browser:
            try:
                return reports.get(timeout=180)
            finally:
                browser.terminate()
                server.shutdown()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    chromium, folder = require("chromium"), tmp_path_factory.mktemp("site")
    write_web(pedal(target="wasm"), folder / "page", "pedal", title=TITLE, knobs=KNOBS)
    write_web(amplifier(target="wasm"), folder / "sized", "amplifier", gains=SIZE_GAINS)
    weights = shutil.copytree(folder / "page", folder / "damaged") / "pedal.weights"
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    shutil.copy(Path(__file__).with_name("visit.html"), folder)
    (folder / "plan.json").write_text(json.dumps({"sound": SOUND.T.tolist(), "settings": SETTINGS}))
    soundfile.write(folder / "sound.wav", SOUND, 48000, "FLOAT")
    result = visit(chromium, folder)
    assert "error" not in result, result["error"]
    return result


def test_the_worklet_gives_what_python_gives(report):
    assert_close(np.float32(report["defaults"]).T, played(SOUND, DEFAULTS), 1e-5)
    assert_close(np.float32(report["turned"]).T, played(SOUND, SETTINGS), 1e-5)


def test_bypass_is_as_late_as_the_model(report):
    np.testing.assert_array_equal(
        np.transpose(report["bypassed"]), np.pad(SOUND, [(3, 0), (0, 0)])[:-3]
    )


def test_failures_name_their_cause(report):
    assert "48000 Hz, not 44100 Hz" in report["wrongRate"]
    assert "pedal.weights is damaged" in report["damaged"]
    assert report["page"]["complaint"].startswith("<i>notes.txt is not a sound")


def test_the_page_plays_and_shows_text_as_text(report):
    page = report["page"]
    assert (page["title"], page["injected"]) == (TITLE, 0)
    assert page["labels"] == [*LABELS, "Input gain", "Output gain"]
    assert page["values"] == ["0.0 °🔥", "0.50", "0.50", "1", "Off", "0.0 dB", "-20.0 dB"]


def test_a_saved_file_has_the_settings_lines_up_and_keeps_the_tail(report):
    sound, rate = soundfile.read(io.BytesIO(bytes(report["page"]["saved"])), dtype="float32")
    assert rate == 48000
    assert_close(sound, 0.1 * played(np.pad(SOUND, [(0, 6), (0, 0)]), DEFAULTS)[3:], 1e-5)


def test_a_live_input_is_recorded(report):
    take, rate = soundfile.read(io.BytesIO(bytes(report["page"]["take"])))
    assert rate == 48000 and take.shape[1] == 2 and np.abs(take).max() > 0.005


def test_the_size_changes_by_a_fade(report):
    sound = np.tile(SOUND[:, :1], (3, 1))
    got, large, small = np.float32(report["resized"]).T, amplified(sound, 1), amplified(sound, 0)
    assert_close(got[:1280], large[:1280], 1e-5)
    assert_close(got[2340] - large[2340], (small - large)[2340] / 2, 0.02)
    assert_close(got[3400:], small[3400:], 1e-5)


def test_a_page_needs_its_target(tmp_path):
    with pytest.raises(wk.UnsupportedError, match="needs the target 'wasm', not 'cortex-m4'"):
        write_web(pedal(target="cortex-m4", code_size=False), tmp_path)
