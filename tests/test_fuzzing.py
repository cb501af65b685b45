"""A brief run of tools/fuzz.py."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

FUZZER = Path(__file__).resolve().parents[1] / "tools" / "fuzz.py"


@pytest.mark.skipif(sys.platform != "linux", reason="the fuzzer's limits need Linux")
@pytest.mark.parametrize("seed, cases", [(0, 520), pytest.param(1, 2400, marks=pytest.mark.slow)])
def test_only_our_errors_come_out(seed, cases):
    command = [sys.executable, FUZZER, f"--seed={seed}", f"--cases={cases}", "--seconds=inf"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    summary = json.loads(done.stdout)
    assert summary["cases"] == cases
    reached = {"nam generated", "rtneural generated", "onnx generated", "bundle ran"}
    reached |= {"tflite imported", "guitarml imported"}
    assert reached <= summary["outcomes"].keys()
