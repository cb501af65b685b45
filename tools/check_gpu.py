"""Runs everything that needs a GPU, in ten minutes at most: python tools/check_gpu.py [STEP]...

It works in a bare checkout, with NumPy, pytest, PyTorch, cuda-core, onnx, lazy-loader and a
C compiler.
The acceptance checks, if they lie beside the checkout, also import onnxruntime.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ACCEPTANCE = Path(os.getenv("ACCEPTANCE", ROOT.parent / "shared" / "acceptance")).resolve()
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
PROBE = "import wavekiln as wk; wk.sparse.EdgeBias(1, 1, device='cuda')"


def sanitized(tool: str) -> list[str]:
    workload = [sys.executable, "tests/cuda/through_driver.py"]
    options = [
        "--error-exitcode=1",
        "--report-api-errors=no",
        "--target-processes=application-only",
    ]
    return ["compute-sanitizer", f"--tool={tool}", *options, *workload]


# Each one's limit in seconds, and its command.
STEPS = {
    "tests": (200, [*PYTEST, "tests/cuda"]),
    "acceptance": (
        60,
        [
            *PYTEST,
            str(ACCEPTANCE / "test_wavenet.py"),
            f"{ACCEPTANCE / 'test_sparse.py'}::test_three_modes",
        ],
    ),
    "benchmark": (150, [sys.executable, "-m", "benchmarks.gpu"]),
    "memcheck": (70, sanitized("memcheck")),
    "synccheck": (40, sanitized("synccheck")),
    "racecheck": (60, sanitized("racecheck")),
}


def outcome_of(limit: int, command: list[str]) -> str:
    try:
        process = subprocess.Popen(command, cwd=ROOT, process_group=0)
    except OSError as error:
        return f"FAILED to start {command[0]}: {error.strerror}"
    try:
        return "FAILED" if process.wait(limit) else "passed"
    except subprocess.TimeoutExpired:
        return "FAILED to end in time"
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def main(names: list[str]) -> int:
    if unknown := set(names) - set(STEPS):
        sys.exit(f"there is no step {min(unknown)!r}; choose from {', '.join(STEPS)}")
    probe = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True)
    if probe.returncode:
        sys.exit(probe.stderr.strip().rpartition("\n")[2] or "the GPU could not be opened")
    report = []
    for name in names or STEPS:
        print(f"== {name}", flush=True)
        start, is_absent = time.monotonic(), name == "acceptance" and not ACCEPTANCE.is_dir()
        outcome = f"skipped: no {ACCEPTANCE}" if is_absent else outcome_of(*STEPS[name])
        report.append(f"{name}: {outcome} ({time.monotonic() - start:.0f} s)")
    print("\n".join(report))
    return any("FAILED" in line for line in report)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        paths = [str(ROOT / "src"), str(ROOT / "tests"), *filter(None, [os.getenv("PYTHONPATH")])]
        os.environ.update(
            PYTHONPATH=os.pathsep.join(paths),
            PYTHONUNBUFFERED="1",
            WAVEKILN_CACHE=cache,
            WAVEKILN_TEST_GPU="1",
            ACCEPTANCE_DEVICE="cuda",
        )
        sys.exit(main(sys.argv[1:]))
