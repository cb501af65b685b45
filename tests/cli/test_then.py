"""`--then` on each command, and a sound file as MODEL."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import nam_models
from support.checks import assert_close
from support.guitarml_models import pedal
from support.onnx_models import noise

import wavekiln as wk

CHAIN = ("amp.nam", "--then", "cab.wav")


@pytest.fixture(autouse=True)
def cabinet(cli):
    soundfile.write("cab.wav", noise(30, 2), 48000, "FLOAT")


def read(path):
    return soundfile.read(path, dtype="float32")[0]


def through_cabinet(sides):
    pairs = zip(sides, read("cab.wav").T, strict=True)
    return np.column_stack([np.convolve(x, response)[: len(x)] for x, response in pairs])


def test_each_side_of_a_stereo_file_meets_its_own_response(cli):
    cli("run", "cab.wav", "in.wav", "out.wav")
    assert_close(read("out.wav"), through_cabinet(read("in.wav").T))
    cli("run", *CHAIN, "in.wav", "out.wav")
    amp = wk.compile("amp.nam")
    assert_close(
        read("out.wav"), through_cabinet(amp.stream().process(x) for x in read("in.wav").T)
    )


def test_every_command_sees_the_chain(cli):
    cli("compile", *CHAIN, "-o", "rig")
    assert wk.load("rig").channels == (1, 2)
    assert cli("inspect", *CHAIN, "--json", "--html", "rig.html").json["channels"] == [1, 2]
    assert "stage 2: impulse response" in Path("rig.html").read_text()
    assert "stage 2: impulse response" in cli("inspect", *CHAIN, "--graph", "import").out
    assert cli("verify", *CHAIN, "--json").json["passed"]
    assert "stage 2" in str(cli("bench", *CHAIN, "--seconds", 0.01, "--json").json["kernels"])
    assert "compiled already" in cli("inspect", "rig", "--then", "cab.wav", status=2).err


@pytest.mark.slow
def test_a_folder_is_played_again_when_the_cabinet_changes(cli):
    Path("models").mkdir()
    nam_models.write(pedal(), "models/pedal.json")
    command = ("run", "models", "in.wav", "out", "--then", "cab.wav", "--json")
    assert [cli(*command).json["written"] for _ in range(2)] == [1, 0]
    soundfile.write("cab.wav", 2 * noise(30, 2), 48000, "FLOAT")
    assert cli(*command).json["written"] == 1


def test_slips(cli):
    assert "would be lost" in cli("run", *CHAIN, "in.wav", "cab.wav", status=2).err
    assert "check the order" in cli("run", "in.wav", "amp.nam", "out.wav", status=1).err
    Path("cab.wav").write_text("<html>")
    error = cli("inspect", *CHAIN, status=1).err
    assert "cab.wav: the file is an HTML" in error and "amp.nam" not in error
