"""Recurrences that are written as loops over frames, in TorchScript and exported to ONNX."""

import io

import onnx
import pytest
import torch
from streaming.driving import assert_close, streamed

import wavekiln as wk

pytestmark = pytest.mark.filterwarnings("ignore")  # PyTorch warns that TorchScript is deprecated.


class Recurrence(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.mix = torch.nn.Linear(3, 3).requires_grad_(False)


class Indexed(Recurrence):
    def forward(self, x):
        out, h = torch.zeros_like(x), torch.ones(2, 3)
        for i in range(x.size(1)):
            h = torch.tanh(self.mix(h) + x[:, i])
            out[:, i] = h
        return out


class TimeLast(Recurrence):
    def forward(self, x):
        out, h = torch.zeros(2, 3, x.size(1)), torch.ones(2, 3)
        for i in range(x.size(1)):
            h = torch.tanh(self.mix(h) + x[:, i])
            out[:, :, i] = h
        return out


class Sliced(Recurrence):
    def forward(self, x):
        x = x[:, ::2]
        out, h = torch.zeros_like(x), torch.ones(2, 1, 3)
        for i in range(x.size(1)):
            h = torch.tanh(self.mix(h) + x[:, i : i + 1])
            out[:, i : i + 1] = h
        return out


class Listed(Recurrence):
    def forward(self, x):
        out, frames, state = [], x.unbind(1), (torch.ones(2, 3), torch.zeros(2, 3))
        for i in range(len(frames)):
            state = (torch.tanh(self.mix(state[1]) + frames[i]), state[0])
            out += [state[0]]
        return torch.stack(out, 1)


class PartlyWritten(Recurrence):
    def forward(self, x):
        out = x.clone()
        for i in range(x.size(1)):
            out[:1, i] = self.mix(x[:1, i])
        return out


def compiled(net, is_exported):
    script, x = torch.jit.script(net), torch.randn(2, 9, 3)
    if not is_exported:
        return wk.compile(script, example=(x,), stream={"x": 1})
    file, axes = io.BytesIO(), {"x": {1: "time"}}
    torch.onnx.export(script, (x,), file, input_names=["x"], dynamic_axes=axes, dynamo=False)
    return wk.compile(onnx.load_from_string(file.getvalue()), stream={"x": 1})


@pytest.mark.parametrize(
    "kind, is_exported",
    [(Indexed, True), (TimeLast, True), (Sliced, True), (Sliced, False), (Listed, False)],
)
def test_a_loop_over_frames_streams(kind, is_exported):
    net = kind()
    model = compiled(net, is_exported)
    for x in (torch.randn(2, n, 3) for n in (1, 2, 41)):
        (got,) = streamed(model, {"x": x.numpy()}).values()
        assert_close(got, net(x).numpy())


def test_a_loop_that_fills_only_part_of_each_frame_is_refused():
    with pytest.raises(wk.UnsupportedError, match="cannot stream"):
        compiled(PartlyWritten(), is_exported=True)
