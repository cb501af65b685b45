"""Streams driven from C, under the address and undefined-behaviour sanitisers."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from streaming.driving import assert_close, offline
from support.emulation import require
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.operators.arithmetic import tanh
from wavekiln.operators.convolution import conv
from wavekiln.operators.recurrent import rnn
from wavekiln.operators.shapes import pad_axis
from wavekiln.operators.traced import parameter
from wavekiln.operators.transposed_convolution import conv_transpose

OPTIONS = {"example": (noise(1, 2),), "stream": {"sound": 0}}
FLAGS = ["-std=c99", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-I."]
HOP, BLOCK = 2, 16


def weights(*shape):
    return parameter(0.3 * noise(*shape))


def every_kind_of_state(sound):
    x = pad_axis(sound.transpose()[None], 2, 3, 3, "reflect")
    x = tanh(conv(x, weights(5, 2, 7), weights(5), strides=[HOP]))
    y, _ = rnn(x.transpose([2, 0, 1]), weights(4, 5), weights(4, 4), weights(4), weights(1, 4))
    x = pad_axis(y.transpose([1, 2, 0]), 2, 2, 1, "edge")
    x = conv_transpose(x, weights(4, 3, 4), weights(3), strides=[HOP], crops=[(1, 1)])
    x = conv(pad_axis(x, 2, 30, 0, value=0.5), weights(3, 3, 2), weights(3), dilations=[9])
    return conv(x, weights(3, 3, 2), weights(3), dilations=[21])[0].transpose()


def build(function, folder):
    model = wk.compile(function, **OPTIONS, block=BLOCK)
    model.save(folder, name="model")
    (history,) = folder.glob("*history.c")
    others = [*set(folder.glob("*.c")) - {history}, Path(__file__).with_name("host.c")]
    command = [require("gcc"), *FLAGS]
    subprocess.run([*command, "-Dmemcpy=counted_memcpy", "-c", history], cwd=folder, check=True)
    subprocess.run([*command, history.with_suffix(".o"), *others], cwd=folder, check=True)

    def run(sound, mode, jump=0):
        sound.tofile(folder / "sound.f32")
        result = subprocess.run(
            [folder / "a.out", mode, str(jump)],
            cwd=folder,
            capture_output=True,
            env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"},
        )
        assert result.returncode == 0, result.stderr.decode()
        frames = np.frombuffer(result.stdout, np.float32).reshape(-1, model.channels[1])
        return frames, int(result.stderr)

    return model, run


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(every_kind_of_state, tmp_path_factory.mktemp("bundle"))


@pytest.mark.parametrize(
    "length, jump",
    [(4, 0), (1001, 0), *((1001, 2**bits // HOP - 200) for bits in (31, 32, 33, 34))],
)
def test_push_and_process_at_any_position(program, length, jump):
    (model, run), sound = program, noise(length, 2)
    want = offline(every_kind_of_state, **OPTIONS)({"sound": sound})["output"]
    assert_close(run(sound, "push", jump)[0], want)
    late = np.pad(want, ((model.stream().latency, 0), (0, 0)))[:length]
    assert_close(run(sound, "process", jump)[0], late)


@pytest.mark.parametrize("dilation", [3, 20_000])
def test_history_copies_at_most_one_block_whatever_its_length(tmp_path, dilation):
    def function(sound):
        x, pads = sound.transpose()[None], [(dilation, 0)]
        return conv(x, weights(2, 2, 2), weights(2), dilations=[dilation], pads=pads)[0].transpose()

    (_, run), sound = build(function, tmp_path), noise(100_000 * BLOCK // 2, 2)
    got, most_copied = run(sound, "process")
    assert_close(got, offline(function, **OPTIONS)({"sound": sound})["output"])
    assert 0 < most_copied <= BLOCK * sound[0].nbytes
