import os
import subprocess
import sys
from pathlib import Path

import pytest

from wavekiln.errors import Error
from wavekiln.files import finish_writing, remove_leftovers, replace_file, write_files


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_new_file_appears_at_the_end_with_ordinary_permissions(tmp_path):
    with replace_file(tmp_path / "out.wav") as temporary:
        assert (temporary.parent, temporary.suffix) == (tmp_path, ".wav")
        temporary.write_bytes(b"new")
        assert not (tmp_path / "out.wav").exists()
    assert contents(tmp_path) == {"out.wav": b"new"}
    (tmp_path / "plain").touch()
    assert (tmp_path / "out.wav").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_links_and_permissions_survive(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    with replace_file(link) as temporary:
        temporary.write_bytes(b"new")
    assert link.is_symlink()
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with replace_file(tmp_path / "pipe") as path:
        assert path == tmp_path / "pipe"
    assert path.is_fifo()


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError])
def test_a_failure_keeps_the_old_file(tmp_path, failure):
    (tmp_path / "out").write_bytes(b"old")
    with pytest.raises(failure), replace_file(tmp_path / "out") as temporary:
        temporary.write_bytes(b"half")
        raise failure
    assert contents(tmp_path) == {"out": b"old"}


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(Error, match="absent/out: No such"), replace_file(tmp_path / "absent/out"):
        pass


def test_write_files_leaves_other_files_alone(tmp_path):
    folder = tmp_path / "new" / "bundle"
    write_files(folder, {"a": b"1", "stale": b"2", "notes": b"3"})
    write_files(folder, {"a": b"4"}, remove=["a", "stale", "absent"], replaceable=["a", "stale"])
    assert contents(folder) == {"a": b"4", "notes": b"3"}


def test_write_files_replaces_nothing_if_one_fails(tmp_path):
    write_files(tmp_path, {"a": b"old", "stale": b"old"})
    (tmp_path / "b").mkdir()
    with pytest.raises(Error, match="b: it is a folder"):
        write_files(tmp_path, {"a": b"new", "b": b"new"}, ["stale"], replaceable=["a", "stale"])
    assert contents(tmp_path) == {"a": b"old", "stale": b"old"}


def test_a_failure_leaves_no_new_folder(tmp_path):
    with pytest.raises(Error, match="cannot write"):
        write_files(tmp_path / "new" / "bundle", {"x" * 300: b""})
    assert not any(tmp_path.iterdir())


def killed_during(script, folder):
    """`die` kills the process, which gets no chance to tidy up."""
    prelude = (
        "import os, pathlib; from wavekiln import files\ndef die(*_): os.kill(os.getpid(), 9)\n"
    )
    assert subprocess.run([sys.executable, "-c", prelude + script], cwd=folder).returncode == -9


@pytest.mark.parametrize("writer", ["replace_content", "replace_file"])
def test_a_killed_writer_spares_the_old_file(tmp_path, writer):
    names = ["long name " * 4 + end for end in ("1.wav", "2.wav")]
    (tmp_path / names[0]).write_bytes(b"old")
    for name in names:
        killed_during(f"with files.{writer}({name!r}) as x: x.write_text('half'); die()", tmp_path)
    if writer == "replace_file" or not hasattr(os, "O_TMPFILE"):
        for name, left in zip(names, [2, 1], strict=True):
            remove_leftovers([tmp_path / name])
            assert len(contents(tmp_path)) == left
    assert contents(tmp_path) == {names[0]: b"old"}


OLD, NEW = {"a": b"old", "b": b"old", "stale": b"old"}, {"a": b"new", "b": b"new"}


@pytest.mark.parametrize("step, expected", [("write_bytes", OLD), ("replace", NEW)])
def test_a_kill_amid_several_files_leaves_all_old_or_all_new(tmp_path, step, expected):
    write_files(tmp_path, OLD)
    script = (
        f"real = pathlib.Path.{step}; pathlib.Path.{step} = lambda *x: die(real(*x))\n"
        f"files.write_files('.', {NEW}, ['stale'], replaceable={OLD})"
    )
    killed_during(script, tmp_path)
    finish_writing(tmp_path)
    assert contents(tmp_path) == expected
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    write_files(tmp_path, {})
    assert {path.name for path in tmp_path.iterdir()} == set(expected)


@pytest.mark.parametrize("step, expected", [("write_bytes", OLD), ("replace", NEW)])
def test_ctrl_c_amid_several_files_leaves_all_old_or_all_new(tmp_path, monkeypatch, step, expected):
    def interrupted(*arguments):
        monkeypatch.undo()
        getattr(Path, step)(*arguments)
        raise KeyboardInterrupt

    write_files(tmp_path, OLD)
    monkeypatch.setattr(Path, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_files(tmp_path, NEW, ["stale"], replaceable=OLD)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == expected
