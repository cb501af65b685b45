"""The player in a C program: under the sanitizers, in real time, and short of memory."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from support import nam_models as nam
from support.emulation import STRICT_FLAGS, require, run
from support.fuzzing.mutations import json_bytes, mutated_json
from support.nam_cases import COMPILED, MODELS, SIZED_MODELS, WIDE_MODELS
from support.tools import missing_tool

from wavekiln.player import write_player

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the host program uses seccomp"),
]

HOST = Path(__file__).with_name("host.c")
SANITIZERS = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
# The leak checker needs ptrace, which containers often withhold. The host counts its blocks.
SETTINGS = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
NO_SECCOMP = 77
EXAMPLES = {name: make(1) for name, make in COMPILED.items()} | {
    name: make()
    for name, make in (MODELS | SIZED_MODELS | WIDE_MODELS).items()
    if name != "standard"
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("player")
    (folder / "corpus").mkdir()
    paths = {name: nam.write(x, folder / "corpus" / name) for name, x in EXAMPLES.items()}
    captures = [paths["wavenet"]]
    write_player(folder / "amps", "amps", captures=captures, targets=["native"], common=False)
    return folder


def build(folder, compiler, name, *flags):
    sources = [HOST, *folder.glob("amps/*.c")]
    run([require(compiler), *flags, f"-I{folder / 'amps'}", *sources, "-o", folder / name])
    return folder / name


@pytest.fixture(scope="module")
def host(folder):
    wrapped = [f"-Wl,--wrap={name}" for name in ("malloc", "calloc", "realloc", "free")]
    program = build(folder, "cc", "host", *STRICT_FLAGS, *SANITIZERS, *wrapped)
    return lambda *words: subprocess.run([program, *words], env=SETTINGS, capture_output=True)


def test_sound_and_broken_files_under_the_sanitizers(folder, host, tmp_path):
    models = list(EXAMPLES.values())
    for seed in range(400):
        chance = random.Random(seed)
        content = json_bytes(chance, mutated_json(chance, chance.choice(models), models))
        (tmp_path / str(seed)).write_bytes(content)
    done = host("play", *folder.glob("corpus/*"), *tmp_path.iterdir())
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize(
    "name", ["wavenet", "lstm condition", "amp and cabinet", "long response after an amp"]
)
def test_processing_makes_no_allocation_and_no_system_call(folder, host, name):
    status = host("real time", folder / "corpus" / name).returncode
    if status == NO_SECCOMP:
        pytest.skip("this kernel has no seccomp filters")
    assert status == 0


@pytest.mark.parametrize(
    "name", ["wavenet", "lstm condition", "gates and films", "long response after an amp"]
)
def test_a_failed_allocation_is_reported_and_leaks_nothing(folder, host, name):
    done = host("no memory", folder / "corpus" / name)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.skipif("WAVEKILN_FUZZ_SECONDS" not in os.environ, reason="set WAVEKILN_FUZZ_SECONDS")
def test_the_reader_survives_fuzzing(folder):
    """`pytest -s` shows the count of runs."""
    probe = [require("clang"), "-print-runtime-dir"]
    if not list(Path(run(probe).decode().strip()).glob("libclang_rt.fuzzer*")):
        missing_tool("libFuzzer is not installed (Debian: libclang-rt-dev)")
    # With short weights, most changes fall on the configs.
    for path in folder.glob("corpus/*"):
        model = json.loads(path.read_text(), parse_float=lambda x: round(float(x), 1))
        path.write_text(json.dumps(model, separators=(",", ":")))
    fuzzer = build(folder, "clang", "fuzzer", "-DFUZZER", "-fsanitize=fuzzer", *SANITIZERS)
    seconds = os.environ["WAVEKILN_FUZZ_SECONDS"]
    command = [fuzzer, "corpus", "-seed=1", "-max_len=6000", f"-max_total_time={seconds}"]
    done = subprocess.run(command, cwd=folder, env=SETTINGS, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    print(*done.stderr.splitlines()[-2:], sep="\n")
