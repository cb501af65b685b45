import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from wavekiln.errors import ToolchainError
from wavekiln.toolchain.cache import cached_bytes, cached_file, digest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WAVEKILN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def through_bytes(make):
    return cached_bytes("kind", "entry", make)


def through_file(make):
    return cached_file("kind", "entry", "", lambda path: path.write_bytes(make())).read_bytes()


both_forms = pytest.mark.parametrize("fetch", [through_bytes, through_file])


def test_digest_sees_the_ends_of_parts():
    assert digest("ab", "c") == digest(b"ab", b"c") != digest("a", "bc")


@both_forms
@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b"", lambda b: b[:-1] + b"?"])
def test_only_a_damaged_entry_is_made_again(cache, fetch, damage):
    assert fetch(lambda: b"first") == fetch(lambda: b"unused") == b"first"
    entry = cache / "kind" / "entry"
    entry.write_bytes(damage(entry.read_bytes()))
    assert fetch(lambda: b"second") == b"second"


@both_forms
def test_a_failure_stores_nothing(fetch):
    with pytest.raises(ZeroDivisionError):
        fetch(lambda: 1 / 0)
    assert fetch(lambda: b"later") == b"later"


@both_forms
def test_threads_make_an_entry_once(fetch):
    calls = []

    def make():
        calls.append(None)
        time.sleep(0.05)
        return b"made"

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fetch, [make] * 4)) == [b"made"] * 4
    assert len(calls) == 1


def test_processes_make_an_entry_once():
    script = (
        "import os, time; from wavekiln.toolchain.cache import cached_bytes;"
        "print(cached_bytes('kind', 'entry', lambda: time.sleep(0.3) or os.urandom(8)))"
    )
    command = [sys.executable, "-c", script]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(subprocess.check_output, [command] * 2)
    assert first == second


def test_an_unusable_folder_is_explained(cache):
    cache.touch()
    with pytest.raises(ToolchainError, match="set WAVEKILN_CACHE"):
        through_bytes(bytes)
