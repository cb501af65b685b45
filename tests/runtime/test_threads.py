"""The pool of threads: its life, and its behaviour where cores are scarce."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.emulation import STRICT_FLAGS, require, zig
from support.threads import eventually, linux_only, thread_ids
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.operators.control import fork, scan

X = noise(64, 64)


def network(x):
    def step(carries, frames):
        (a,), (b,) = fork(
            lambda: [wk.ops.tanh(carries[0] @ noise(64, 64))],
            lambda: [wk.ops.tanh(frames[0] @ noise(64, 64, seed=1)) @ noise(64, 64, seed=2)],
        )
        return [a + b], [a]

    wide = wk.ops.tanh(x @ noise(64, 192))
    return scan(step, [x[0]], [wide @ noise(192, 64)])[1][0]


@pytest.fixture(scope="module")
def model():
    return wk.compile(network, example=(X,), threads=3)


def test_one_thread_needs_no_code_for_threads():
    sources = wk.compile(network, example=(X,), target="wasm").bundle.sources
    assert not [name for name, text in sources.items() if "threads" in name or "pthread" in text]


@linux_only
def test_workers_sleep_when_idle_and_end_with_their_stream(model):
    before = thread_ids()
    stream = model.stream()
    stream.push({"x": X})
    workers = thread_ids() - before
    assert len(workers) == 2

    def states():
        return {Path(f"/proc/self/task/{x}/stat").read_text().split(") ")[1][0] for x in workers}

    assert eventually(lambda: states() == {"S"})
    del stream
    assert eventually(lambda: not workers & thread_ids())


@linux_only
def test_three_threads_get_on_with_one_core(model):
    cores, expected = os.sched_getaffinity(0), model(X)
    os.sched_setaffinity(0, [min(cores)])
    try:
        stream = model.stream()
        for _ in range(200):
            np.testing.assert_array_equal(stream.push({"x": X})["output"], expected)
    finally:
        os.sched_setaffinity(0, cores)


@linux_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_process_can_run_and_close_its_parents_stream(model):
    stream = model.stream()
    expected = stream.push({"x": X})["output"]
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.alarm(60)
            is_same = (stream.push({"x": X})["output"] == expected).all()
            del stream
            status = int(not is_same)
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_workers_flush_denormals_as_the_caller_does():
    tiny = np.full(1 << 20, 1e-20, np.float32)
    model = wk.compile(lambda x: x * x, example=(tiny,), threads=2)
    assert len(model.report.kernels) == 2
    assert not any(model(tiny).any() for _ in range(10))


@pytest.mark.parametrize(
    "sanitizer", ["thread", pytest.param("address,undefined", marks=pytest.mark.slow)]
)
def test_a_c_host_under_a_sanitizer(model, tmp_path, sanitizer):
    model.save(tmp_path / "net", name="net")
    sources = [Path(__file__).with_name("threads_host.c"), *tmp_path.glob("net/*.c")]
    checks = [f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all", "-pthread"]
    subprocess.run(
        [require("gcc"), *STRICT_FLAGS, *checks, "-Inet", *sources], cwd=tmp_path, check=True
    )
    options = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run(["./a.out"], cwd=tmp_path, env=options, capture_output=True, text=True)
    if "unexpected memory mapping" in done.stderr:
        pytest.skip("ThreadSanitizer does not support this kernel's address space")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("system", ["x86_64-windows-gnu", "aarch64-macos", "wasm32-freestanding"])
def test_the_pool_compiles_for_other_systems(model, tmp_path, system):
    model.save(tmp_path, name="net")
    compiler = [*zig("cc"), "-target", system]
    subprocess.run([*compiler, *STRICT_FLAGS, "-c", "net_threads.c"], cwd=tmp_path, check=True)


def test_python_exits_cleanly_while_workers_still_spin(model, tmp_path):
    model.save(tmp_path)
    script = "import sys, numpy, wavekiln; m = wavekiln.load(sys.argv[1]); m(numpy.ones((64, 64)))"
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
