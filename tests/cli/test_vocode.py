from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from support.onnx_models import noise
from support.vocoders import MEL, tiny_network

from wavekiln.wavenet import Vocoder


@pytest.fixture(autouse=True)
def files(cli):
    tiny_network("vocoder").save("v.safetensors", MEL)
    torch.save(tiny_network("vocoder").state_dict(), "v.pt")
    np.save("mel.npy", noise(5, 30))


def test_features_give_the_vocoders_sound(cli):
    report = cli("vocode", "v.safetensors", "mel.npy", "out.wav", "--seed", 5, "--json").json
    sound, rate = soundfile.read("out.wav")
    assert (report["samples"], report["sample_rate"], rate) == (120, 8000, 8000)
    want = Vocoder("v.safetensors").generate(noise(5, 30), seed=5)
    np.testing.assert_allclose(sound, want, atol=2**-15)


def test_a_plain_state_dict_takes_its_settings_from_flags(cli):
    assert "kHz" in cli("vocode", "v.safetensors", "in.wav", "a.wav").out
    assert soundfile.info("a.wav").frames == round(500 / 6)
    plain = ("vocode", "v.pt", "in.wav", "b.wav", "--max-dilation", 2, "--stride", 4)
    assert not cli(*plain, "--sample-rate", 8000, "--mel", "16,0,4000").err
    assert Path("a.wav").read_bytes() == Path("b.wav").read_bytes()
    assert "assuming --mel 10,0,8000" in cli(*plain).err


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("v.pt mel.npy out.wav", 1, "max_dilation"),
        ("in.wav mel.npy out.wav", 1, "in.wav: it is neither"),
        ("v.safetensors x.npy out.wav --stride 5", 1, "stride of 4"),
        ("v.safetensors wide.npy out.wav", 1, "wide.npy: features has the shape [30, 5]"),
        ("v.safetensors gone.wav out.wav", 1, "gone.wav"),
        ("v.safetensors in.wav out.wav --mel 16", 2, "SIZE,LOW,HIGH"),
        ("v.safetensors in.wav v.safetensors", 2, "would be lost"),
        ("v.safetensors in.wav in.wav", 2, "would be lost"),
    ],
)
def test_failures_leave_the_output_alone(cli, arguments, status, message):
    np.save("wide.npy", noise(30, 5))
    Path("out.wav").write_text("old")
    assert message in cli("vocode", *arguments.split(), status=status).err
    assert Path("out.wav").read_text() == "old"
