"""TorchScript, exported programs and `.pt2` files."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import pytest
import torch
from support.torch_modules import (
    Net,
    assert_as_eager,
    caller,
    check,
    check_calls,
    check_lengths,
    imported,
    of,
    randn,
)
from torch import nn
from torch.export import Dim
from torch.nn import functional

import wavekiln as wk

pytestmark = pytest.mark.filterwarnings("ignore")


class Framed(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Conv1d(2, 2, 3, padding=1), nn.Tanh()])
        self.cell = nn.GRU(2, 3, batch_first=True)

    def forward(self, x, gain: float = 2.0):
        assert x.dim() == 3
        for layer in self.layers:
            x = layer(functional.pad(x, [0, -x.size(-1) % 4]))
        first, second = x.chunk(2, 1)
        y = self.cell(torch.cat([second, first], 1).transpose(1, 2))[0]
        return y[:, : int(x.shape[-1] / 2)].to(torch.float64) * gain


class Moody(nn.Module):
    def forward(self, x):
        y = x * 2 if x.sum() > 0 else -x
        while y.abs().max() < 50:
            y = y * 3
        return y


class Listing(nn.Module):
    def forward(self, x):
        frames, level, outputs = x.unbind(-1), torch.zeros(1, 2), []
        for i in range(len(frames)):
            level = level * 0.5 + frames[i] if frames[i].sum() > 0 else level
            outputs.append(level)
        return torch.stack(outputs, -1)


class Filling(nn.Module):
    def forward(self, x):
        y, level = torch.zeros_like(x), torch.zeros(1, 2)
        for i in range(x.size(2)):
            level += x[:, :, i] * i
            y[:, :, i] = level
        return y, level


class Keeping(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = torch.ones(1)

    def forward(self, x):
        self.total = self.total + x.sum()
        return x * self.total


@pytest.mark.parametrize("kind", [Framed, Moody, Listing, Filling])
def test_torchscript_at_any_length(kind):
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(kind().eval()), file)
    check_lengths(torch.jit.load(io.BytesIO(file.getvalue())), (1, 2, 6), [1, 4, 9])


@pytest.mark.parametrize("kind", [Listing, Filling])
@pytest.mark.parametrize("length", [5, 200])
def test_torchscript_loops_of_a_fixed_length(kind, length):
    network = check(
        torch.jit.script(kind()), (randn(1, 2, length),), (randn(1, 2, length, seed=1),)
    )
    assert len(network.graph.nodes) < 400


def test_torchscript_keeps_its_state():
    script = torch.jit.script(Keeping())
    check_calls(script, (3,), twin=Keeping())
    assert script.total == 1


def test_traced_modules_and_scripted_functions_inside_a_module():
    @torch.jit.script
    def gated(x):
        half = x.size(1) // 2
        return x[:, :half].tanh() * x[:, half:].sigmoid()

    layer = torch.jit.trace(nn.Conv1d(2, 4, 3), randn(1, 2, 9))
    check_lengths(Net(lambda net, x: gated(net.layer(x)), layer=layer), (1, 2, 6), [3, 9])


class Exported(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(2, 3, 3)
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x, state, gain):
        self.calls.add_(1)
        with torch.no_grad():
            y = self.conv(x) * gain + self.calls
        scale = torch.cond(y.sum() > 0, lambda y: y.sum(), lambda y: y.max(), (y,))
        return {"y": y[..., : y.shape[-1] // 2] * scale, "peak": (y.max(1)[0] + state[0], None)}


@pytest.fixture(scope="module")
def program():
    shapes = ({2: 2 * Dim("half", min=5, max=50)}, (None,), None)
    return torch.export.export(
        Exported(), (randn(1, 2, 20), (randn(1),), 2.0), dynamic_shapes=shapes
    )


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    layers = nn.Sequential(nn.Conv1d(2, 3, 3), nn.BatchNorm1d(3), nn.GELU()).eval()
    program = torch.export.export(layers, (randn(1, 2, 9),), dynamic_shapes=({2: Dim.AUTO},))
    torch.export.save(program, path := tmp_path_factory.mktemp("programs") / "net.pt2")
    return layers, program, path


@pytest.mark.slow
@pytest.mark.parametrize("is_decomposed", [False, True])
def test_a_program_keeps_its_names_state_and_conditions(program, is_decomposed):
    twin = Exported()
    twin.conv.load_state_dict({k.removeprefix("conv."): x for k, x in program.named_parameters()})
    network = imported(program.run_decompositions() if is_decomposed else program)
    assert (network.input_names, network.output_names) == (("x", "state_0"), ("y", "peak_0"))
    call = caller(network)
    for length in (10, 30, 12):
        tensors = randn(1, 2, length) - length % 3, randn(1)
        assert_as_eager(call(*tensors), of(lambda x, state: twin(x, (state,), 2.0)), *tensors)
    for length in (11, 102):
        with pytest.raises(wk.InputError, match="the export's condition"):
            call(randn(1, 2, length), randn(1))


def test_a_file_runs_and_streams(archive):
    layers, program, path = archive
    x = randn(1, 2, 40)
    assert_as_eager(caller(imported(program))(x), layers, x)
    assert_as_eager([wk.compile(path, stream={"input": 2})(x)], layers, x)


def rewritten(path, folder, change):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(folder / "net.pt2", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return folder / "net.pt2"


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


CODE = "__import__('pathlib').Path('ran').touch()"
EDITS = {
    "guard": lambda model: model.update(guards_code=[CODE]),
    "range": lambda model: model["range_constraints"].update({CODE: {"min_val": 1, "max_val": 2}}),
    "size": lambda model: model["graph_module"]["graph"]["tensor_values"]["input"]["sizes"][2][
        "as_expr"
    ].update(expr_str=CODE),
    "target": lambda model: model["graph_module"]["graph"]["nodes"][-1].update(target="os.system"),
    "file": lambda model: model["graph_module"]["graph"]["nodes"][-1].update(
        target="torch.ops.aten.from_file.default"
    ),
    "missing": lambda model: model["graph_module"]["graph"]["nodes"][-1].pop("inputs"),
}


@pytest.mark.parametrize("name", EDITS)
def test_no_text_of_a_file_runs(archive, tmp_path, monkeypatch, name):
    def change(entry, content):
        if not entry.endswith("models/model.json"):
            return content
        EDITS[name](model := json.loads(content))
        return json.dumps(model)

    monkeypatch.chdir(tmp_path)
    with pytest.raises(wk.Error):
        imported(rewritten(archive[2], tmp_path, change))
    assert not Path("ran").exists()


def test_no_pickle_of_a_file_runs(archive, tmp_path, monkeypatch):
    def planted(name, content):
        return pickle.dumps(Payload()) if name.endswith("model.pt") else content

    def marked(name, content):
        return content.replace(b'"use_pickle": false', b'"use_pickle": true')

    monkeypatch.chdir(tmp_path)
    assert imported(rewritten(archive[2], tmp_path, planted)).output_names == ("output",)
    with pytest.raises(wk.UnsupportedError, match="could run code"):
        imported(rewritten(archive[2], tmp_path, marked))
    assert not Path("ran").exists()


@pytest.mark.parametrize(("size", "cause"), [(0, "empty"), (999, "truncated")])
def test_a_broken_file(archive, tmp_path, size, cause):
    (tmp_path / "net.pt2").write_bytes(archive[2].read_bytes()[:size])
    with pytest.raises(wk.ModelError, match=rf"net\.pt2: the file is {cause}"):
        wk.compile(tmp_path / "net.pt2")


class Accumulates(nn.Module):
    def forward(self, x):
        out = torch.zeros(2, 3)
        row = out[:, 0]
        for t in range(x.size(1)):
            row += x[:, t]
        return out * round(x.size(1) / 4)


class AliasesInOneBranch(nn.Module):
    def forward(self, x):
        y = x * 1
        skip = y
        if x.sum() > 0:
            y = y * 2
        y += 1
        return y + skip


class WritesItsFirstCarry(nn.Module):
    def forward(self, x):
        first = x[:, 0] * 1
        h = first
        for t in range(x.size(1)):
            step = first * x[:, t]
            h += step
            h = h * 2
        return h


def test_a_scripted_loop_writes_through_to_the_aliases_of_its_carries():
    check_lengths(torch.jit.script(Accumulates()), (2, 40), (1, 3, 70))


@pytest.mark.parametrize("kind", [AliasesInOneBranch, WritesItsFirstCarry])
def test_a_write_that_reaches_another_tensor_only_in_some_runs_is_refused(kind):
    with pytest.raises(wk.UnsupportedError, match=r"test_stored.py:\d+: this tensor shares its"):
        imported(torch.jit.script(kind()), randn(2, 9), shapes={"x": (2, None)})


@pytest.mark.parametrize("choice", [{"shapes": {"x": (2, None)}}, {"stream": {"x": 1}}])
def test_a_size_that_the_export_fixed_stays_fixed(choice):
    exported = torch.export.export(Net(lambda _, x: x / x.shape[1]), (randn(2, 8),))
    with pytest.raises(wk.InputError, match="axis 1 of 'x' was exported with the fixed size 8"):
        imported(exported, **choice)
