import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from wavekiln.errors import ToolchainError
from wavekiln.toolchain.cache import cached_bytes, cached_file, digest, find_bytes
from wavekiln.toolchain.cache_files import trim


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


def test_only_its_owner_may_enter(cache):
    mask = os.umask(0)
    try:
        through_bytes(lambda: b"code")
    finally:
        os.umask(mask)
    assert not cache.stat().st_mode & 0o077
    (cache / "kind").chmod(0o777)
    assert through_bytes(lambda: b"other") == b"code"
    assert not (cache / "kind").stat().st_mode & 0o077


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_entry_is_not_trusted(cache):
    through_bytes(lambda: b"planted")
    os.chown(cache / "kind/entry", 12345, 12345)
    assert through_bytes(lambda: b"own") == b"own"


def test_the_entries_that_were_used_longest_ago_are_trimmed(cache, monkeypatch):
    keys = [digest(str(number)) for number in range(5)]
    for age, key in enumerate(keys):
        cached_bytes("bundles", key, lambda: bytes(400_000))
        for path in cache.glob(f"bundles/{key}*"):
            os.utime(path, (0, time.time() - 3600 * (1 + age)))
    (cache / "bundles/notes").write_bytes(bytes(2 << 20))
    assert find_bytes("bundles", keys[3])
    monkeypatch.setenv("WAVEKILN_CACHE_MIB", "1")
    trim(cache)
    assert [key for key in keys if find_bytes("bundles", key)] == [keys[0], keys[3]]
    assert (cache / "bundles/notes").exists()
