"""Compiling and saving beside other processes, on a full disk, and after a kill."""

import subprocess
import sys

import pytest
from support import nam_models
from support.disks import files_limited_to
from support.traced_runs import noise

import wavekiln as wk

PLAY = "import sys, wavekiln; print(wavekiln.compile(sys.argv[1])([0.5] * 99).tobytes().hex())"


@pytest.fixture
def amp(tmp_path):
    return nam_models.write(nam_models.linear(taps=4), tmp_path / "amp.nam")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.slow
def test_eight_processes_share_a_cold_cache(tmp_path, monkeypatch):
    path = nam_models.write(nam_models.wavenet((4,), dilations=(1, 8)), tmp_path / "amp.nam")
    alone = wk.compile(path)([0.5] * 99).tobytes().hex()
    monkeypatch.setenv("WAVEKILN_CACHE", str(tmp_path / "cache"))
    command = [sys.executable, "-c", PLAY, path]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(8)]
    assert [process.communicate()[0].strip() for process in processes] == [alone] * 8
    assert len(list(tmp_path.glob("cache/libraries/*.so"))) == 1
    assert not list(tmp_path.glob("cache/*/.*"))


def test_a_full_disk_spares_the_earlier_bundle(tmp_path, amp):
    model = wk.compile(amp)
    wk.compile(lambda x: -x, example=(noise(2),)).save(tmp_path / "bundle")
    before = contents(tmp_path / "bundle")
    with pytest.raises(wk.Error, match=r"bundle/model.*: File too large"), files_limited_to(2000):
        model.save(tmp_path / "bundle")
    assert contents(tmp_path / "bundle") == before


def test_a_full_disk_leaves_no_half_of_a_cache_entry(tmp_path, amp, monkeypatch):
    monkeypatch.setenv("WAVEKILN_CACHE", str(tmp_path / "cache"))
    with pytest.raises(wk.Error, match="File too large"), files_limited_to(2000):
        wk.compile(amp)
    assert not any(path.stat().st_size for path in tmp_path.glob("cache/*/*"))


def test_a_save_that_was_killed_is_completed_on_loading(tmp_path, amp):
    wk.compile(lambda x: -x, example=(noise(2),)).save(tmp_path / "bundle")
    script = (
        "import os, pathlib, sys, wavekiln; model = wavekiln.compile(sys.argv[1])\n"
        "real = pathlib.Path.replace\n"
        "pathlib.Path.replace = lambda *x: real(*x) and os.kill(os.getpid(), 9)\n"
        "model.save(sys.argv[2])"
    )
    assert subprocess.run([sys.executable, "-c", script, amp, tmp_path / "bundle"]).returncode == -9
    wk.load(tmp_path / "bundle")
    wk.compile(amp).save(tmp_path / "undisturbed")
    assert contents(tmp_path / "bundle") == contents(tmp_path / "undisturbed")
