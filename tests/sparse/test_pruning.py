import itertools
import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from support.checks import assert_close
from support.onnx_models import noise, one_node, parse, runtime_results

import wavekiln as wk
from wavekiln.cli import execute
from wavekiln.codegen.targets import TARGETS
from wavekiln.diagnostics.trial import is_emulated


def stored(model):
    return {x.name: onnx.numpy_helper.to_array(x) for x in model.graph.initializer}


def assert_pruned(before, after, height, width, sparsity):
    """Both are [outputs, inputs, ...]."""
    before, after = (
        x.reshape(len(x) // height, height, x.shape[1] // width, -1) for x in (before, after)
    )
    is_kept, energy = after.any((1, 3)), np.square(before).sum((1, 3))
    np.testing.assert_array_equal(after, before * is_kept[:, None, :, None])
    assert 1 - is_kept.mean() == sparsity
    assert energy[is_kept].min() > energy[~is_kept].max()


@pytest.mark.parametrize(
    "kind, shape, attributes, outputs_first",
    [
        ("Conv", (32, 16, 3), {"group": 2}, lambda w: w),
        ("ConvTranspose", (16, 32, 2, 2), {}, lambda w: w.swapaxes(0, 1)),
        ("MatMul", (48, 32), {}, lambda w: w.T),
        ("Gemm", (48, 32), {"transB": 1}, lambda w: w),
        ("GRU", (2, 48, 16), {}, lambda w: w.reshape(96, 16)),
    ],
)
def test_onnx_layers_lose_their_weakest_blocks(kind, shape, attributes, outputs_first):
    model = one_node(kind, {"x": noise(1)}, [noise(*shape)], **attributes)
    pruned = wk.sparse.prune(model, 0.75, block=(8, 2))
    before, after = (outputs_first(stored(x)["c0"]) for x in (model, pruned.model))
    assert_pruned(before, after, 8, 2, 0.75)
    assert pruned.sparsity == 0.75


def test_weights_are_found_in_branches_behind_transposes_and_in_other_files(tmp_path):
    text = """(bool c, float[1, 32] x) => (float[1, 48] y) {
        t = Transpose(w)
        y = If(c) <
            then_branch = a () => (float[1, 48] p) { p = MatMul(x, t) },
            else_branch = b () => (float[1, 48] q) { q = MatMul(x, spared) }>
    }"""
    model = parse(text, w=noise(48, 32), spared=noise(32, 48))
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True)
    weights = stored(wk.sparse.prune(tmp_path / "net.onnx", 0.5, block=(8, 1), skip=["sp*"]).model)
    assert_pruned(noise(48, 32), weights["w"], 8, 1, 0.5)
    np.testing.assert_array_equal(weights["spared"], noise(32, 48))


def test_a_module_is_copied_and_small_layers_stay(tmp_path):
    module = torch.nn.ModuleDict({
        "depthwise": torch.nn.Conv1d(512, 512, 3, groups=512),
        "tiny": torch.nn.Linear(8, 16),
        "up": torch.nn.ConvTranspose1d(16, 32, 2),
        "memory": torch.nn.LSTM(16, 20),
    })  # fmt: skip
    pruned = wk.sparse.prune(module, 0.75, block=(8, 1))
    names = ["up.weight", "memory.weight_ih_l0", "memory.weight_hh_l0"]
    assert [layer.name for layer in pruned.layers] == names
    pruned.save(tmp_path / "weights.pt")
    after = torch.load(tmp_path / "weights.pt")
    before = module.state_dict()
    assert_pruned(*(x["up.weight"].numpy().swapaxes(0, 1) for x in (before, after)), 8, 1, 0.75)
    is_zero = after["memory.weight_hh_l0"].view(4, 20, 20) == 0
    assert 0.75 <= is_zero.float().mean() < 0.76
    assert (is_zero[:, :8] == is_zero[:, :1]).all()  # blocks start anew with each gate


def test_the_schedule_rises_and_then_holds_its_blocks():
    layer = torch.nn.Linear(32, 32)
    optimizer = torch.optim.Adam(layer.parameters(), 0.1)
    pruner = wk.sparse.GradualPruner(layer, 0.875, steps=8, every=2, block=(4, 1))
    zeros = []
    for _ in range(12):
        optimizer.zero_grad()
        (layer(torch.randn(8, 32)) - 1).square().sum().backward()
        optimizer.step()
        pruner.step()
        zeros.append(layer.weight == 0)
    shares = [x.float().mean().item() for x in zeros]
    assert (shares[0], shares[3], shares[7]) == (0, 0.875 * 0.875, 0.875)
    assert all((a <= b).all() for a, b in itertools.pairwise(zeros))
    assert torch.equal(zeros[7], zeros[-1])


@pytest.fixture
def net(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "(float[1, 128] x) => (float[1, 128] y) { y = MatMul(x, w) }"
    model = parse(text, w=noise(128, 128))
    onnx.save(model, "net.onnx")
    return model


def test_the_command_reports_what_it_wrote(net, tmp_path, capsys):
    feeds = {"x": noise(1, 128)}
    np.savez("x.npz", **feeds)
    command = "prune net.onnx -o out.onnx --sparsity 0.875 --inputs x.npz --seconds 0.01"
    assert execute([*command.split(), "--json", "--plot", "blocks.png"]) == 0
    report = json.loads(capsys.readouterr().out)
    before, after = (runtime_results(x, feeds)["y"] for x in (net, onnx.load("out.onnx")))
    error = np.linalg.norm(after - before) / np.linalg.norm(before)
    assert report["errors"] == {"y": pytest.approx(error, 1e-4)}
    assert (report["sparsity"], report["sparse_products"]) == (0.875, 1)
    assert report["sparse_weight_bytes"] < report["dense_weight_bytes"] / 4
    assert (tmp_path / "blocks.png").read_bytes().startswith(b"\x89PNG")
    assert_close(wk.compile("out.onnx")(feeds["x"]), after)
    assert execute(command.split()) == 0
    assert f"{error:.1%} of its RMS, on x.npz" in capsys.readouterr().out
    effect = wk.sparse.prune("net.onnx", 0.875).measure(feeds, seconds=0.01)
    assert effect.errors == report["errors"]


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("net.onnx --sparsity 75", 2, "below 1"),
        ("net.onnx --block-shape 8", 2, "outputs by inputs"),
        ("net.onnx --skip v", 1, "skip names 'v'"),
        ("net.onnx --skip w", 1, "nothing to prune"),
        ("net.onnx --plot blocks.txt", 1, "use .png"),
        ("net.onnx --plot nowhere/blocks.svg", 1, "cannot write"),
        ("amp.nam", 1, "cannot be pruned"),
        ("missing.onnx", 1, "cannot read"),
    ],
)
def test_a_failing_command_writes_nothing(net, tmp_path, capsys, arguments, status, message):
    assert execute(["prune", "-o", "out.onnx", *arguments.split()]) == status
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["net.onnx"]


def test_a_foreign_target_gets_its_blocks_but_no_timing(net, capsys):
    target, block = ("avx512", [32, 1]) if is_emulated("avx512") else ("neon", [8, 1])
    assert execute(["prune", "net.onnx", "-o", "out.onnx", "--target", target, "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["layers"][0]["block"] == block
    assert "not measured" in printed.err


def test_pytorch_and_matplotlib_stay_optional():
    code = "import sys, wavekiln.sparse; print({'torch', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("target", TARGETS)
def test_the_block_fits_the_layer_on_every_target(target):
    sizes = (128, 12, 128, 24, 64)
    layers = torch.nn.Sequential(*map(torch.nn.Linear, sizes, sizes[1:]))
    best = wk.sparse.best_block(target)[0]
    blocks = [layer.block for layer in wk.sparse.prune(layers, target=target).layers]
    assert blocks == [(8, 1), (best, 1), (min(best, 16), 1), (best, 1)]
