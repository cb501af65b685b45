import subprocess
import sys

import numpy as np
import pytest
from support import nam_models, nam_oracle
from support.checks import assert_close
from support.traced_runs import noise

import wavekiln as wk


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WAVEKILN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def small_amp(folder, seed=0):
    document = nam_models.wavenet((4,), seed, dilations=(1, 8))
    return nam_models.write(document, folder / f"amp{seed}.nam"), document


def test_second_model_of_an_architecture_runs_no_pass_and_no_compiler(tmp_path, monkeypatch):
    wk.compile(small_amp(tmp_path, 1)[0])
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: pytest.fail("a process started"))
    monkeypatch.setattr("wavekiln.compiler.stages.generate", lambda *a: pytest.fail("passes ran"))
    path, document = small_amp(tmp_path, 2)
    want = nam_oracle.play(document, noise(300)).astype(np.float32)
    assert_close(wk.compile(path)(noise(300)), want)


def test_a_changed_file_or_option_is_noticed(tmp_path):
    path, _ = small_amp(tmp_path, 1)
    before = wk.compile(path)(noise(100))
    path.write_bytes(small_amp(tmp_path, 2)[0].read_bytes())
    assert np.abs(wk.compile(path)(noise(100)) - before).max() > 1e-3
    assert wk.compile(path, block=16).bundle.manifest.block == 16


def test_constants_and_bounds_are_part_of_the_architecture():
    x = noise(5)
    for factor in (2, 3):
        assert_close(wk.compile(lambda x, k=factor: x * k, example=(x,))(x), x * factor)
    wk.compile(lambda x: -x, example=(x,), shapes={"x": [range(1, 4)]})
    assert_close(wk.compile(lambda x: -x, example=(x,), shapes={"x": [range(1, 9)]})(x), -x)


def test_two_processes_share_a_cold_cache_and_damage_is_rebuilt(tmp_path, cache):
    path, _ = small_amp(tmp_path)
    script = "import sys, wavekiln; print(wavekiln.compile(sys.argv[1])([0.5] * 99).sum())"

    def start():
        return subprocess.Popen([sys.executable, "-c", script, path], stdout=subprocess.PIPE)

    first, second = (process.communicate()[0] for process in [start(), start()])
    assert first == second != b""
    for entry in cache.glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-7])
    assert start().communicate()[0] == first


@pytest.mark.parametrize("compiler", ["false", "no-such-compiler"])
def test_a_missing_compiler_is_one_clear_error(tmp_path, cache, monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(wk.ToolchainError, match=compiler):
        wk.compile(small_amp(tmp_path)[0])
