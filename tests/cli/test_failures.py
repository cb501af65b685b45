import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import wavekiln as wk
from wavekiln.cli import execute

PROGRAM = [sys.executable, "-m", "wavekiln"]


def fail_while_rendering(monkeypatch, error):
    def process(self, samples):
        raise error

    monkeypatch.setattr(wk.Stream, "process", process)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (KeyboardInterrupt(), "interrupted"),
        (MemoryError(), "amp.nam: there is not enough memory"),
        (wk.Error("it failed"), "amp.nam: it failed"),
        (EOFError("odd\nvery"), "internal error (EOFError: odd); WAVEKILN_DEBUG=1 shows where"),
    ],
)
def test_a_failure_is_one_line_and_spares_the_output(cli, monkeypatch, error, message):
    Path("out.wav").write_text("earlier")
    fail_while_rendering(monkeypatch, error)
    assert cli("run", "amp.nam", "in.wav", "out.wav", status=1)[1:] == (
        "",
        f"wavekiln: {message}\n",
    )
    assert Path("out.wav").read_text() == "earlier"


def test_debugging_shows_the_traceback(cli, monkeypatch, capsys):
    monkeypatch.setenv("WAVEKILN_DEBUG", "1")
    fail_while_rendering(monkeypatch, KeyError("odd"))
    assert execute(["run", "amp.nam", "in.wav", "out.wav"]) == 1
    assert "in process" in capsys.readouterr().err


@pytest.mark.parametrize(
    "command", ["run in.wav o.wav", "compile -o bundle", "inspect", "verify", "bench"]
)
def test_a_broken_model_is_named_as_text(cli, command):
    name = "[red]" + "long name " * 12 + "\x1b[2J.nam"
    Path(name).write_text("{")
    verb, *rest = command.split()
    message = cli(verb, name, *rest, status=1).err
    assert message.count(name.replace("\x1b", r"\x1b")) == 1 and message[:-1].isprintable()


def test_wrong_usage_passes_on_no_escapes(cli):
    assert "\x1b" not in cli("inspect", "amp.nam", "\x1b[2J", status=2).err
    assert "frobnicate" in cli("frobnicate", status=2).err


def test_a_missing_compiler_is_named(cli, monkeypatch):
    monkeypatch.setenv("WAVEKILN_CACHE", "empty")
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "no-such-compiler" in cli("run", "amp.nam", "in.wav", "out.wav", status=1).err
    assert not Path("out.wav").exists()


def test_a_warning_is_one_line(cli, monkeypatch):
    def write_bundle(*arguments):
        warnings.warn("take\n  care", stacklevel=1)

    monkeypatch.setattr("wavekiln.bundle.write_bundle", write_bundle)
    assert cli("compile", "amp.nam", "-o", "bundle").err == "wavekiln: warning: take care\n"


def test_progress_shows_on_a_terminal_only(cli, monkeypatch):
    assert not cli("run", "amp.nam", "in.wav", "out.wav").err
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "running" in cli("run", "amp.nam", "in.wav", "out.wav").err


def test_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        done = subprocess.run([*PROGRAM, "cache"], stdout=pipe, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr == "wavekiln: the pipe was closed before the output ended\n"


def test_help_imports_nothing_heavy():
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([*PROGRAM, "--help"], capture_output=True, text=True, env=environment)
    assert done.returncode == 0 and "verify" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "onnx", "rich", "wavekiln.compiler"}


def test_version(cli):
    assert cli("--version").out == f"wavekiln {wk.__version__}\n"
