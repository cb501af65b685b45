"""GuitarML's files against the PyTorch modules that they describe."""

import numpy as np
import pytest
import torch
from support.checks import assert_close, imported
from support.guitarml_models import pedal
from support.nam_models import write
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.frontends import guitarml
from wavekiln.primitives.reference import run_reference


@pytest.fixture(autouse=True)
def brief_settling(monkeypatch):
    """The NumPy reference is slow."""
    monkeypatch.setattr(guitarml, "SETTLING_FRAMES", 3)


def after_silence(x):
    return np.pad(x, ((guitarml.SETTLING_FRAMES, 0), (0, 0)))


def in_pytorch(document, x):
    about, module = document["model_data"], torch.nn.Module()
    sizes = (about[key] for key in ("input_size", "hidden_size", "num_layers"))
    module.rec = getattr(torch.nn, about["unit_type"])(*sizes)
    module.lin = torch.nn.Linear(about["hidden_size"], about["output_size"], about["bias_fl"])
    module.load_state_dict({name: torch.tensor(w) for name, w in document["state_dict"].items()})
    y = module.lin(module.rec(torch.from_numpy(x))[0]).detach().numpy()
    return y + x[:, : about["skip"]] if about["skip"] else y


@pytest.mark.parametrize(
    "document",
    [
        pedal(),
        pedal("GRU", layers=2, skip=0, bias=False),
        pedal("RNN", skip=True, bias=1),
        pedal(inputs=2, outputs=2, skip=2),
        pedal("GRU", outputs=2, layers=3),
    ],
)
def test_layers_and_skip_connection(tmp_path, document):
    x = noise(40, document["model_data"]["input_size"])
    graph = imported(write(document, tmp_path / "pedal.json")).graph
    assert_close(
        run_reference(graph, [x.squeeze()])[0],
        in_pytorch(document, after_silence(x))[-40:].squeeze(),
        1e-5,
    )


def test_it_settles_at_the_knobs_first_values(tmp_path, monkeypatch):
    monkeypatch.undo()
    document, x = pedal(inputs=3), noise(200)
    path = write(document, tmp_path / "pedal.json")
    model = wk.compile(path, values={"param1": 0.25})
    assert (list(model.inputs), model.sample_rate) == (["input", "param2"], 44100)
    columns = np.column_stack(
        np.broadcast_arrays(after_silence(x[:, None])[:, 0], 0.25, 0.75)
    ).astype(np.float32)
    assert_close(
        model.stream().process(x, {"param2": 0.75}), in_pytorch(document, columns)[-200:, 0]
    )
    assert imported(path, sample_rate=48000).sample_rate == 48000


def test_blocks_in_series(tmp_path):
    parts = [pedal("GRU", outputs=3), pedal(inputs=3, skip=0, bias=False)]
    document = {"model_data": {"model": "RecNet", "skip": 0}, "blocks": {}, "state_dict": {}}
    for n, part in enumerate(parts):
        about = part["model_data"]
        block = about | {"block_type": about["unit_type"], "lin_bias": about["bias_fl"]}
        document["blocks"][str(n)] = block
        weights = part["state_dict"].items()
        document["state_dict"] |= {f"layers.block_{n + 1}.{name}": w for name, w in weights}
    x, graph = noise(40, 1), imported(write(document, tmp_path / "pedal.json")).graph
    want = in_pytorch(parts[1], in_pytorch(parts[0], after_silence(x)))[-40:]
    assert_close(run_reference(graph, [x[:, 0]])[0], want[:, 0], 1e-5)


@pytest.mark.parametrize(
    "change, problem",
    [
        ({"model": "GatedConvNet"}, "model_data.model is 'GatedConvNet'"),
        ({"unit_type": "GRU"}, "weight_ih_l0 has 32 entries, but the layer needs 24"),
        ({"num_layers": 1}, "state_dict holds 'rec.bias_hh_l1'"),
        ({"num_layers": 3}, "weight_ih_l2 is missing"),
        ({"bias_fl": False}, "state_dict holds 'lin.bias'"),
        ({"skip": 2}, "skip must be 0, 1 or the number of outputs"),
        ({"input_size": 18}, "17 knobs"),
    ],
)
def test_a_description_that_the_weights_contradict(tmp_path, change, problem):
    document = pedal(inputs=2, layers=2)
    document["model_data"] |= change
    with pytest.raises(wk.Error, match=rf"pedal\.json: .*{problem}"):
        wk.compile(write(document, tmp_path / "pedal.json"))
