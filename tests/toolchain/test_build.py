import ctypes
import subprocess

import pytest
from support.tools import missing_tool

from wavekiln.errors import ToolchainError
from wavekiln.toolchain import compilers
from wavekiln.toolchain.build import build_library

FILES = {
    "inner.h": "#ifndef BASE\n#define BASE 40\n#endif\n",
    "outer.h": '#include "inner.h"\n',
    "answer.c": '#include "outer.h"\nint two(void);\nint answer(void) { return BASE + two(); }\n',
    "two.c": "int two(void) { return 2; }\n",
}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WAVEKILN_CACHE", str(tmp_path / "a cache"))
    monkeypatch.delenv("CC", raising=False)


@pytest.fixture
def commands(monkeypatch):
    started, run = [], subprocess.run

    def record(command, **options):
        started.append(command)
        return run(command, **options)

    monkeypatch.setattr(subprocess, "run", record)
    return started


def answer(files=FILES):
    return ctypes.CDLL(build_library(files)).answer()


def remove_compilers(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(compilers, "find_zig", lambda: None)


def test_progress_counts_the_c_files():
    steps = []
    build_library(FILES, lambda *step: steps.append(step))
    assert steps == [(0, 2), (1, 2), (2, 2)]


def test_a_cached_library_starts_no_process(commands, monkeypatch):
    library = build_library(FILES)
    commands.clear()
    assert build_library(FILES) == library
    remove_compilers(monkeypatch)
    assert build_library(FILES) == library
    assert not commands


def test_a_cached_library_serves_when_the_compiler_is_broken(monkeypatch):
    library = build_library(FILES)
    monkeypatch.setenv("CC", "false")
    assert build_library(FILES) == library


def test_a_header_rebuilds_only_the_files_that_include_it(commands):
    assert answer() == 42
    commands.clear()
    assert answer({**FILES, "inner.h": "#define BASE 50\n"}) == 52
    compile_command, _link_command = commands
    assert any(word.endswith("answer.c") for word in compile_command)


def test_arguments_in_cc_count(monkeypatch):
    assert answer() == 42
    monkeypatch.setenv("CC", "cc '-DBASE=(3 + 4)'")
    assert answer() == 9


def test_a_truncated_library_is_rebuilt():
    library = build_library(FILES)
    library.write_bytes(library.read_bytes()[:1000])
    assert answer() == 42


def test_zig_serves_when_the_system_has_no_compiler(monkeypatch):
    if not compilers.find_zig():
        missing_tool("the ziglang package is not installed")
    monkeypatch.setenv("PATH", "")
    assert compilers.find_compiler().name == "zig cc"
    assert answer() == 42


@pytest.mark.parametrize("setting", ["false", "true", "no-such-compiler", "'unclosed"])
def test_an_unusable_cc_is_one_line(monkeypatch, setting):
    monkeypatch.setenv("CC", setting)
    with pytest.raises(ToolchainError, match=r"\A.*C compiler.*CC.*\Z"):
        build_library(FILES)


def test_no_compiler_at_all(monkeypatch):
    remove_compilers(monkeypatch)
    with pytest.raises(ToolchainError, match="no C compiler was found"):
        build_library(FILES)


def test_an_error_in_the_source_is_quoted():
    with pytest.raises(ToolchainError, match=r"\nbad\.c:1.*on purpose"):
        build_library({"bad.c": "#error on purpose\n"})


def test_names_must_be_flat():
    with pytest.raises(ToolchainError, match="bare name"):
        build_library({"../a.c": ""})
