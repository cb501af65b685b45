"""The C++ example, whose player holds the common architectures."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import nam_models as nam
from support.checks import assert_close
from support.emulation import require, run
from support.nam_oracle import play
from support.traced_runs import noise

EXAMPLE = Path(__file__).parents[2] / "examples/load_captures"
LSTMS = ((8, 1), (12, 1), (16, 1), (24, 1), (8, 2), (12, 2), (16, 2))


@pytest.mark.slow
def test_common_captures_run_on_their_own_code(tmp_path):
    settings = ["-DPLAYER_FLAGS=--target=native", f"-DWAVEKILN={sys.executable};-m;wavekiln"]
    unoptimised = "-DCMAKE_BUILD_TYPE=None"  # It builds four times as fast.
    run([require("cmake"), "-S", EXAMPLE, "-B", tmp_path, unoptimised, *settings])
    run(["cmake", "--build", tmp_path])
    wavenets = (nam.standard, nam.lite, nam.feather, nam.nano, nam.a2_large, nam.a2_small)
    models = [make() for make in wavenets] + [nam.lstm(*shape) for shape in LSTMS]
    command, dry = [tmp_path / "load_captures", tmp_path / "amp.nam"], noise(300) / 4
    for model in models:
        nam.write(model | {"metadata": {"loudness": -38}}, command[1])
        done = subprocess.run(command, input=dry.tobytes(), capture_output=True, check=True)
        assert b"compiled code" in done.stderr
        # These LSTMs have long settled after the oracle's shorter prewarming.
        want = 10 * play(model | {"sample_rate": 2000}, dry)
        assert_close(np.frombuffer(done.stdout, np.float32), want.astype(np.float32))
    command[1].write_text("{}")
    refused = subprocess.run(command, capture_output=True, text=True)
    assert (refused.returncode, "version is missing" in refused.stderr) == (1, True)
