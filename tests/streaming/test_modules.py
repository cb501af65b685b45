"""PyTorch modules whose spelling matters to a stream."""

import torch
from streaming.driving import assert_close

import wavekiln as wk


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up = torch.nn.ConvTranspose1d(2, 1, 640, 320)

    def forward(self, x):
        y = self.up(x)
        return y[..., : y.shape[-1] - 320]


def test_a_fast_signal_is_cropped_by_its_own_length():
    torch.manual_seed(0)
    net, x = Decoder().requires_grad_(False), torch.randn(1, 2, 5)
    assert_close(wk.compile(net, example=(x,), stream={"x": 2})(x.numpy()), net(x).numpy())
