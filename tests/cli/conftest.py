import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
import soundfile
from support import nam_models
from support.onnx_models import noise, parse

from wavekiln.cli import execute


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds amp.nam, net.onnx and in.wav."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WAVEKILN_DEBUG", raising=False)
    nam_models.write(nam_models.linear(taps=4), "amp.nam")
    net = """(float[n, 4] x) => (float[n, 3] file) {
        [product] a = MatMul(x, w)
        [bend] file = Tanh(a)
    }"""
    onnx.save(parse(net, w=noise(4, 3)), "net.onnx")
    soundfile.write("in.wav", 0.1 * noise(500, 2), 48000, "FLOAT")
    np.save("x.npy", noise(5, 4))

    def call(*arguments, status=0):
        result = Result(execute([str(x) for x in arguments]), *capsys.readouterr())
        assert result.status == status, result.err
        assert "Traceback" not in result.err
        assert not list(Path().glob(".*")), "a temporary file was left"
        return result

    return call
