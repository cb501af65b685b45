import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from wavekiln.demo import MODEL, plucked_strings
from wavekiln.frontends.nam import import_nam
from wavekiln.primitives.reference import run_reference

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_model_sounds_like_its_circuit():
    overdrive = runpy.run_path(EXAMPLES / "demo_model/circuit.py")["overdrive"]
    network, dry = import_nam(MODEL), plucked_strings(0.25)
    (got,), (want,) = run_reference(network.graph, [dry]), overdrive(dry[None])
    assert np.sum((got - want) ** 2) < 0.002 * np.sum(want**2)
    assert np.corrcoef(dry, want)[0, 1] < 0.9
    assert network.sample_rate == 48000 and MODEL.stat().st_size < 200_000


def test_the_exported_file_computes_what_pytorch_does(tmp_path):
    torch = pytest.importorskip("torch")
    module = runpy.run_path(EXAMPLES / "demo_model/network.py")
    torch.manual_seed(0)
    network, dry = module["WaveNet"](), plucked_strings(0.05)
    (tmp_path / "a.nam").write_text(json.dumps(network.to_nam(48000, {})))
    want = network(torch.from_numpy(dry)[None]).detach().numpy()[0]
    (got,) = run_reference(import_nam(tmp_path / "a.nam").graph, [dry])
    np.testing.assert_allclose(got[module["LOOKBACK"] :], want, rtol=0, atol=1e-5)


@pytest.mark.parametrize("seconds, rate", [(6.0, 48000), (6.51, 8000), (0.001, 44100)])
def test_the_clip_has_its_length_and_headroom(seconds, rate):
    clip = plucked_strings(seconds, rate)
    assert (clip.dtype, clip.shape) == (np.float32, (round(seconds * rate),))
    assert np.abs(clip).max() == 0.5 and clip.std() > 0.03 and abs(clip[-1]) < 1e-6


def test_the_seed_decides_the_clip():
    np.testing.assert_array_equal(plucked_strings(0.1), plucked_strings(0.1))
    assert not np.array_equal(plucked_strings(0.1), plucked_strings(0.1, seed=1))
    assert plucked_strings(0).shape == (0,)


@pytest.mark.parametrize("rate", [16000, 48000])
def test_the_strings_are_in_tune(rate):
    high_e = plucked_strings(2.25, rate)[int(2.05 * rate) :]
    spectrum = np.abs(np.fft.rfft(high_e * np.hanning(len(high_e)), 10 * rate))
    assert (3000 + spectrum[3000:3600].argmax()) / 10 == pytest.approx(329.63, abs=0.2)


def test_the_demo_needs_no_pytorch():
    program = "import sys, wavekiln.demo; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
