"""Names, modes, refusals, and the promise that the user's module stays as it is."""

import builtins
import math
import runpy
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from support.torch_modules import Net, assert_as_eager, caller, check, imported, of, randn
from torch import nn

import wavekiln as wk
from wavekiln.ir.interface import TIME
from wavekiln.ir.printer import format_graph


def test_streamed_axis_becomes_time(capfd, recwarn):
    network = imported(nn.Conv1d(2, 3, 5), randn(1, 2, 9).numpy(), stream={"input": -1})
    assert network.graph.outputs[0].shape == (1, 3, TIME.dim - 4)
    assert capfd.readouterr() == ("", "") and not recwarn.list


def test_training_modes_stay_but_do_not_apply():
    module = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.5))
    module[0].eval()
    got = caller(imported(module, randn(2, 3)))(randn(2, 3))
    assert [part.training for part in module.modules()] == [True, False, True, True]
    assert module[1].num_batches_tracked == 0
    assert_as_eager(got, module.eval(), randn(2, 3))


def test_names_follow_the_signature_and_the_results():
    class Mixer(nn.Module):
        def forward(self, audio, state, spare, gain):
            return {"mix": audio * gain - state[0], "audio": audio + state[1]}

    x = torch.zeros(3)
    network = imported(Mixer(), x, (x, x), x, 2.0)
    assert network.input_names == ("audio", "state_0", "state_1", "spare")
    assert network.output_names == ("mix", "audio_out")
    mix, audio = caller(network)(x + 1, x + 2, x + 3, x)
    assert (mix.tolist(), audio.tolist()) == ([0] * 3, [4] * 3)


def test_a_dataclass_names_the_outputs_and_some_can_be_chosen():
    @dataclass
    class Both:
        low: torch.Tensor
        high: torch.Tensor

    network = imported(of(lambda x: Both(x - 1, x + 1)), randn(3), outputs=["high"])
    assert network.output_names == ("high",)
    np.testing.assert_array_equal(caller(network)(randn(3))[0], randn(3) + 1)


def test_values_and_shapes_may_differ_from_the_example():
    module = of(lambda x, gain: x * gain if gain > 1 else x)
    request = {"values": {"others_0": np.array(3.0)}, "shapes": {"x": (7,)}}
    network = imported(module, randn(2), torch.tensor(0.0), **request)
    np.testing.assert_array_equal(caller(network)(randn(7))[0], 3 * randn(7))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.complex64])
def test_example_of_an_unsupported_type(dtype):
    with pytest.raises(wk.UnsupportedError, match="'input' has the element type"):
        imported(nn.Identity(), torch.zeros(3, dtype=dtype))


def test_inference_mode_around_the_import_and_inside_the_module():
    layers = nn.Sequential(nn.Linear(3, 4), nn.ReLU(inplace=True))
    with torch.inference_mode():
        check(layers, (randn(2, 3),))
    check(of(torch.inference_mode()(lambda x: layers(x)[0])), (randn(2, 3),))


def test_example_that_does_not_fit():
    with pytest.raises(wk.InputError, match="fails on the example"):
        imported(nn.Linear(3, 4), randn(5))


def test_all_unsupported_operators_are_listed_with_their_lines():
    def function(net, x):
        y = torch.erfinv(x)
        return torch.lgamma(y) + torch.erfinv(y)

    line = function.__code__.co_firstlineno
    with pytest.raises(wk.UnsupportedError) as caught:
        imported(nn.Sequential(Net(function)), randn(3))
    assert str(caught.value).splitlines()[1:] == [
        f"  test_interface.py:{line + 1} in 0 and 1 more: erfinv",
        f"  test_interface.py:{line + 2} in 0: lgamma",
    ]


def test_any_operator_may_make_a_constant():
    check(of(lambda x: x * torch.kaiser_window(5) * torch.ones(5).lgamma().exp()), (randn(5),))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: torch.from_numpy(x.numpy() * 2), "data leaves PyTorch"),
        (lambda x: torch.stack([x[i] for i in range(len(x))]), "follows the open size x.0"),
        (lambda x: torch.stack(list(x)), "must be fixed"),
        (lambda x: torch.cat(x.split(2)[::-1]), "number of parts"),
        (lambda x: x * len(range(int(x.sum()))), "data decides it"),
    ],
)
def test_refusals_name_the_line_and_the_cause(function, cause):
    with pytest.raises(wk.UnsupportedError, match=rf"test_interface\.py:\d+.*{cause}"):
        imported(of(function), torch.ones(4), shapes={"x": (None,)})


def test_a_module_that_tells_a_trace_from_a_call_is_refused():
    with pytest.raises(wk.UnsupportedError, match="another 'output' when it is traced"):
        imported(of(lambda x: x if type(x) is torch.Tensor else -x), randn(3))


def test_nothing_is_left_behind():
    module = of(lambda x: x[: int(math.sqrt(len(x)))] * max(len(x), 2) + torch.randn(1))
    names, random = dict(globals()), torch.get_rng_state()
    imported(module, torch.ones(9), shapes={"x": (None,)})
    assert globals() == names and math is sys.modules["math"] and "int" not in globals()
    assert builtins.int is int and torch.equal(torch.get_rng_state(), random)


def test_other_weights_give_the_same_architecture():
    def layers():
        convolution = nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 3, 3))
        return nn.Sequential(convolution, nn.BatchNorm1d(3), nn.PReLU())

    first, second = (imported(layers(), randn(1, 2, 9)) for _ in range(2))
    assert format_graph(first.graph) == format_graph(second.graph)


def test_weights_are_copied():
    layer = nn.Linear(3, 2)
    network, want = imported(layer, randn(3)), layer(randn(3)).detach().numpy()
    nn.init.zeros_(layer.weight)
    np.testing.assert_allclose(caller(network)(randn(3))[0], want, atol=1e-6)


def test_a_module_inside_a_function():
    layer = nn.Conv1d(1, 2, 3)
    inner = wk.function(layer, example=(randn(1, 1, 9),))
    model = wk.compile(
        lambda x: inner(x[..., ::2]), example=(randn(1, 1, 9),), shapes={"x": (1, 1, None)}
    )
    assert_as_eager([model(randn(1, 1, 30))], layer, randn(1, 1, 30)[..., ::2])


def test_pytorch_is_imported_only_when_needed():
    code = "import sys, wavekiln.compiler.sources; assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_manual_lists_todays_operators():
    tool = runpy.run_path(str(Path(__file__).parents[3] / "tools" / "list_operators.py"))
    page = tool["TORCH_PAGE"].read_text(encoding="utf-8")
    assert page == tool["torch_page"](), "run tools/list_operators.py"
