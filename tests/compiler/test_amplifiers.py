"""Compiled `.nam` models against a direct implementation of the format."""

import numpy as np
import pytest
from support import nam_models, nam_oracle
from support.checks import assert_close
from support.traced_runs import noise

import wavekiln as wk

SHORT = (1, 2, 4, 64, 200)
MODELS = {
    "standard": nam_models.standard,
    "a2_small": nam_models.a2_small,
    "gated": lambda: nam_models.wavenet((6, 4), dilations=SHORT, gated=True),
    "lstm": nam_models.lstm,
}


def compiled(model, tmp_path, **options):
    return wk.compile(nam_models.write(model, tmp_path / "amp.nam"), **options)


@pytest.mark.parametrize("name", MODELS)
def test_any_blocks_give_the_same_sound(name, tmp_path):
    # Long enough for every history to wrap.
    document, sound = MODELS[name](), noise(40_000 if name != "lstm" else 3000) / 4
    stream = compiled(document, tmp_path).stream()
    stream.process(np.full(99, np.nan, np.float32))
    stream.reset()
    edges = np.sort(np.random.default_rng(0).integers(0, len(sound), len(sound) // 50))
    got = np.concatenate([stream.process(piece) for piece in np.split(sound, edges)])
    assert_close(got, nam_oracle.play(document, sound).astype(np.float32))


@pytest.mark.parametrize("width", [3, 4, 6, 12, 21])
def test_narrow_and_odd_widths_use_vectors(width, tmp_path):
    document, sound = nam_models.wavenet((width,), dilations=SHORT), noise(700) / 4
    model = compiled(document, tmp_path)
    assert_close(model(sound), nam_oracle.play(document, sound).astype(np.float32))
    if model.target != "portable":
        assert all("vectors" in kernel.tile for kernel in model.report.kernels)


def test_layers_share_their_kernels_and_write_into_histories(tmp_path):
    kernels = compiled(nam_models.standard(), tmp_path).report.kernels
    assert len(kernels) <= 2 * 20 + 6
    assert len({kernel.function for kernel in kernels}) <= 18
