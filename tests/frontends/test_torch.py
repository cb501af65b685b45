"""PyTorch modules, held against their own results."""

import subprocess
import sys

import pytest
import torch
from support.onnx_models import assert_same, noise, run
from torch import nn

from wavekiln.errors import InputError, UnsupportedError
from wavekiln.frontends.request import Request
from wavekiln.frontends.torch import import_torch
from wavekiln.frontends.torch.calls import flat_call
from wavekiln.ir.interface import TIME
from wavekiln.ir.verifier import verify


def imported(module, *example, **request):
    network = import_torch(module, example, Request(**request))
    verify(network.graph, "import")
    return network


def result(module, *arrays):
    with torch.no_grad():
        return module(*map(torch.from_numpy, arrays))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("cell", [nn.GRU, nn.LSTM])
def test_recurrent_layers_with_open_dims(cell, capfd, recwarn):
    layer = cell(3, 5, 2, batch_first=True)
    network = imported(layer, torch.zeros(2, 4, 3), shapes={"input": (None, None, 3)})
    x = noise(3, 7, 3)
    assert_same(run(network, {"input": x})["output_0"], result(layer, x)[0].numpy())
    assert capfd.readouterr() == ("", "") and not recwarn.list


def test_streamed_axis_becomes_time():
    network = imported(nn.Conv1d(2, 3, 5), noise(1, 2, 9), stream={"input": -1})
    assert network.graph.outputs[0].shape == (1, 3, TIME.dim - 4)


def test_training_modes_stay_but_do_not_apply():
    module = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.5))
    module[0].eval()
    got = run(imported(module, noise(2, 3)), {"input": noise(2, 3)})["output"]
    assert [part.training for part in module.modules()] == [True, False, True, True]
    assert module[1].num_batches_tracked == 0
    assert_same(got, result(module.eval(), noise(2, 3)).numpy())


def test_names_follow_the_signature_and_the_results():
    class Mixer(nn.Module):
        def forward(self, audio, state, spare, gain):
            return {"mix": audio * gain - state[0], "audio": audio + state[1]}

    x = torch.zeros(3)
    network = imported(Mixer(), x, (x, x), x, 2.0)
    assert network.input_names == ("audio", "state_0", "state_1", "spare")
    feeds = {name: noise(3) + place for place, name in enumerate(network.input_names)}
    got = run(network, feeds)
    assert_same(got["mix"], 2 * feeds["audio"] - feeds["state_0"])
    assert_same(got["audio_out"], feeds["audio"] + feeds["state_1"])


def test_choice_by_data_is_refused():
    class Moody(nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    with pytest.raises(UnsupportedError, match="cannot export"):
        imported(Moody(), noise(3))


def test_choice_by_length_is_checked():
    class Picky(nn.Module):
        def forward(self, x):
            return x * 2 if x.shape[0] > 4 else -x

    network = imported(Picky(), noise(6), shapes={"x": (None,)})
    assert_same(run(network, {"x": noise(9)})["output"], noise(9) * 2)
    with pytest.raises(InputError, match="5 or more on axis 0 of 'x'"):
        run(network, {"x": noise(4)})


def test_length_that_tracing_fixes_silently():
    class Stutter(nn.Module):
        def forward(self, x):
            return nn.functional.interpolate(x, scale_factor=2)[..., :-1].repeat_interleave(2, -1)

    network = imported(Stutter(), noise(2, 3, 5), shapes={"x": (None, 3, None)})
    x = noise(3, 3, 9)
    assert_same(run(network, {"x": x})["output"], result(Stutter(), x).numpy())


class Wrapper(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        y = x * 1
        self.function(y)
        return y


def assign(y):
    y.T[0] = 5


def update(y):
    y[:, :2] *= 2
    y[0] = y.relu_()[1]


@pytest.mark.parametrize(
    ("write", "is_lost_in_tracing"),
    [
        (lambda y: y.diagonal().fill_(3), True),
        (lambda y: y.chunk(2, 1)[0].add_(1), True),
        (lambda y: y.data.clamp_(0, 1), True),
        (assign, True),
        (update, False),
    ],
)
def test_writes_through_views_are_noticed(write, is_lost_in_tracing):
    call = flat_call(Wrapper(write), (noise(2, 4),), Request())
    assert call.writes_through_views == is_lost_in_tracing


def test_write_through_a_view_reaches_the_result():
    module, x = Wrapper(lambda y: y.view(-1)[:1].mul_(2)), noise(2, 400)
    assert_same(run(imported(module, 0 * x), {"x": x})["output"], result(module, x).numpy())


def test_export_that_departs_at_a_fixed_size_is_refused():
    class TwoFaced(nn.Module):
        def forward(self, x):
            return -x if torch.jit.is_tracing() or torch.compiler.is_exporting() else x * 2

    with pytest.raises(UnsupportedError, match="other results"):
        imported(TwoFaced(), torch.zeros(3))


def test_length_that_both_exporters_fix_is_refused(capfd):
    with pytest.raises(UnsupportedError, match="cannot leave these dims open"):
        imported(nn.AdaptiveAvgPool1d(2), noise(1, 3, 8), shapes={"input": (1, 3, None)})
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_module():
    module = torch.jit.script(nn.Sequential(nn.Linear(3, 4), nn.Tanh()))
    got = run(imported(module, noise(2, 3)), {"input": noise(2, 3)})["output"]
    assert_same(got, result(module, noise(2, 3)).numpy())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.complex64])
def test_example_of_an_unsupported_type(dtype):
    with pytest.raises(UnsupportedError, match="'input' has the element type"):
        imported(nn.Identity(), torch.zeros(3, dtype=dtype))


def test_inference_mode_around_the_import():
    module = nn.Sequential(nn.Linear(3, 4), nn.ReLU(inplace=True))
    with torch.inference_mode():
        network = imported(module, torch.zeros(2, 3))
    assert_same(run(network, {"input": noise(2, 3)})["output"], result(module, noise(2, 3)).numpy())


def test_example_that_does_not_fit():
    with pytest.raises(InputError, match="fails on the example"):
        imported(nn.Linear(3, 4), noise(5))


def test_pytorch_is_imported_only_when_needed():
    code = "import sys, wavekiln.frontends.torch; assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
