"""Resizing spreads a sample only to the results that give it weight."""

import numpy as np
import pytest
import torch
from support.traced_runs import noise

import wavekiln as wk


class Resize(torch.nn.Module):
    def __init__(self, **settings):
        super().__init__()
        self.settings = settings

    def forward(self, x):
        return torch.nn.functional.interpolate(x, **self.settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"scale_factor": 2, "mode": "bilinear"},
        {"scale_factor": 4, "mode": "bicubic"},
        {"size": (5, 7), "mode": "bilinear", "antialias": True},
    ],
)
def test_an_infinity_reaches_the_same_results_as_in_pytorch(settings):
    module, x = Resize(**settings), noise(1, 2, 16, 16)
    model = wk.compile(module, example=(torch.tensor(x),))
    x[0, 0, 7, 9], x[0, 1, 6, 5] = -np.inf, np.nan
    np.testing.assert_allclose(model(x), module(torch.tensor(x)), atol=1e-5)
