"""Variants, loading, a shared arena, the log and the profile, from C and under the sanitizers."""

import os
import platform
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import nam_models, nam_oracle
from support.checks import assert_close
from support.emulation import STRICT_FLAGS, require, run
from support.tools import missing_tool
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.bundle import write_bundle
from wavekiln.codegen.targets import TARGETS, runs_here
from wavekiln.compiler.driver import make_bundle
from wavekiln.compiler.options import checked_options
from wavekiln.operators.traced import parameter

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the host program uses seccomp")

HERE = Path(__file__).parent
DRY, WEIGHT = noise(700) / 4, noise(9, 9)
PARTS = [nam_models.wavenet((n,), n, dilations=(1, 30 * n)) for n in (2, 3)]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
NO_SECCOMP = 77


def save(source, folder, embed=False, **options):
    write_bundle(make_bundle(source, checked_options(**options)), folder, folder.name, embed)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("services")
    capture = nam_models.write(nam_models.container(*PARTS), folder / "amp.nam")
    save(capture, folder / "amp", size=[1, 0], target=["avx2", "portable"], profile=True)
    save(
        lambda x, z: wk.ops.tanh(x @ parameter(WEIGHT)) @ parameter(WEIGHT) + z,
        folder / "net",
        embed=True,
        example=(noise(2, 9), noise(2, 9)),
        shapes=[{"x": (n, 9), "z": (n, 9)} for n in (2, 5)],
    )
    DRY.tofile(folder / "dry.f32")
    (folder / "long.weights").write_bytes((folder / "net/net.weights").read_bytes() * 2)
    return folder


def build(folder, name, *flags):
    includes = [f"-I{folder / bundle}" for bundle in ("amp", "net")]
    sources = [HERE / "services.c", *folder.glob("*/*.c")]
    run(
        [require("cc"), *STRICT_FLAGS, *flags, "-pthread", *includes, *sources, "-o", folder / name]
    )
    return folder / name


@pytest.fixture(scope="module")
def checked(folder):
    return build(folder, "checked", "-O1", *SANITIZERS)


@pytest.fixture(scope="module")
def plain(folder):
    return build(folder, "plain", "-O1")


def start(program, part, *launcher):
    # The leak checker needs ptrace, which containers often withhold.
    settings = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    command = [*launcher, program, part]
    return subprocess.run(command, cwd=program.parent, env=settings, capture_output=True)


def check_results(done, target_count):
    assert done.returncode == 0, done.stderr.decode()
    numbers = np.frombuffer(done.stdout, np.float32)
    wet = [nam_oracle.play(part, DRY) for part in PARTS[::-1]] * target_count
    for rows in (5, 2):
        x, z = (DRY[at : at + 9 * rows].reshape(rows, 9) for at in (0, 1))
        wet.append((np.tanh(x @ WEIGHT) @ WEIGHT + z).ravel())
    for got, want in zip(np.split(numbers, np.cumsum([*map(len, wet)])[:-1]), wet, strict=True):
        assert_close(got, want.astype(np.float32))


def test_every_variant_is_right(checked):
    check_results(start(checked, "results"), 1 + runs_here(TARGETS["avx2"]))


@pytest.mark.parametrize("part", ["variants", "loading", "sharing", "watching", "threads"])
def test_under_the_sanitizers(checked, part):
    done = start(checked, part)
    assert done.returncode == 0, done.stderr.decode()


def test_processing_makes_no_allocation_and_no_system_call(plain):
    status = start(plain, "real time").returncode
    if status == NO_SECCOMP:
        pytest.skip("this kernel has no seccomp filters")
    assert (status, start(plain, "careless").returncode) == (0, -signal.SIGSYS)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs the system's compiler for x86")
def test_a_processor_without_any_of_the_targets_is_refused(tmp_path):
    folder = tmp_path / "net"
    save(lambda x: -x, folder, True, example=(noise(3),), target=["avx2", "avx512"])
    (folder / "main.c").write_text("""#include "net_hosted.h"
        #include "net_weights.h"
        int main(void) {
            net_t *net;
            wk_status status = net_load_memory(&net, net_weights, sizeof net_weights, WK_COPY);
            return puts(net ? net_variant_info(net_active_variant(net))->target
                            : net_status_text(status)) < 0;
        }""")
    run([require("cc"), *folder.glob("*.c"), "-o", folder / "main"])
    processors = ["Nehalem", "SandyBridge", "Haswell,-fma", "Haswell,-xsave", "Haswell"]
    said = [run([require("qemu-x86_64"), "-cpu", x, folder / "main"]) for x in processors]
    assert said == [b"this model or processor cannot do that\n"] * 4 + [b"avx2\n"]


def test_no_neutral_name_is_left(folder):
    for path in folder.glob("*/*.[ch]"):
        assert not re.search(r"\b(model|MODEL)[_.]\w", path.read_text()), path


def test_the_hosted_header_suits_cpp(folder):
    (folder / "main.cpp").write_text('#include "net_hosted.h"\n#include "net_weights.h"\n')
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", f"-I{folder / 'net'}"]
    assert run([require("c++"), *flags, folder / "main.cpp"]) == b""


@pytest.mark.slow
def test_the_weights_loader_survives_fuzzing(tmp_path):
    """WAVEKILN_FUZZ_SECONDS sets how long; `pytest -s` shows the count of runs."""
    probe = [require("clang"), "-print-runtime-dir"]
    if not list(Path(run(probe).decode().strip()).glob("libclang_rt.fuzzer*")):
        missing_tool("libFuzzer is not installed (Debian: libclang-rt-dev)")
    folder, corpus = tmp_path / "amp", tmp_path / "corpus"
    save(nam_models.write(PARTS[0], tmp_path / "amp.nam"), folder, embed=True)
    corpus.mkdir()
    shutil.copy(folder / "amp.weights", corpus)
    sources = [HERE / "fuzz_weights.c", *folder.glob("*.c")]
    flags = ["-O1", "-fsanitize=fuzzer", *SANITIZERS, f"-I{folder}"]
    run(["clang", *flags, *sources, "-o", tmp_path / "fuzzer"])
    seconds = int(os.environ.get("WAVEKILN_FUZZ_SECONDS", "3"))
    command = ["./fuzzer", "corpus", "-seed=1", f"-max_total_time={seconds}"]
    settings = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    print(done.stderr.splitlines()[-1])
