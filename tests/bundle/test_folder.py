import hashlib
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.checks import assert_close
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.operators.traced import parameter

X = noise(3, 20)


def layer(seed=0, width=9):
    weight = noise(20, width, seed=seed)
    return wk.compile(lambda x: x @ parameter(weight), example=(X,)), X @ weight


@pytest.fixture
def saved(tmp_path):
    layer()[0].save(tmp_path, name="net")
    return tmp_path


def test_a_bundle_opens_and_saves_under_another_name(saved):
    wk.load(saved).save(saved / "copy", name="Other_2")
    assert all(x.name.startswith(("Other_2", "CMakeLists")) for x in (saved / "copy").iterdir())
    assert_close(wk.load(saved / "copy")(X), layer()[1])


def test_a_bundle_of_format_1_still_opens(tmp_path):
    """The archive stands for users' files, so it is never written again."""
    with zipfile.ZipFile(Path(__file__).parent / "format_1.zip") as archive:
        archive.extractall(tmp_path)
    model, sound = wk.load(tmp_path), np.load(tmp_path / "sound.npz")
    assert_close(model.stream().process(sound["dry"]), sound["wet"])


def test_weights_swap_between_models_of_one_architecture(saved):
    other, want = layer(seed=1)
    other.save(saved / "other", name="net")
    (saved / "other/net.weights").replace(saved / "net.weights")
    assert_close(wk.load(saved)(X), want)
    layer(width=10)[0].save(saved / "other", name="net")
    (saved / "other/net.weights").replace(saved / "net.weights")
    with pytest.raises(wk.ModelError, match="another architecture"):
        wk.load(saved)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda good: b"", "damaged"),
        (lambda good: good[:-4], "damaged"),
        (lambda good: good + bytes(64), "damaged"),
        (lambda good: good[:200] + bytes([good[200] ^ 1]) + good[201:], "damaged"),
        (lambda good: good[:64] + good[68:72] + good[64:68] + good[72:], "damaged"),
        (lambda good: good[:4] + b"\2" + good[5:], "format"),
    ],
)
def test_damaged_weights_are_refused(saved, damage, words):
    path = saved / "net.weights"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(wk.ModelError, match=words):
        wk.load(saved)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"wavekiln_bundle": 2}, "its format is 2"),
        ({"sources": ["../net.c"]}, "sources"),
        ({"sources": ["net_gone.c"]}, "net_gone.c"),
        ({"inputs": [{"name": "x"}]}, r"damaged: .*missing .*`dtype`.*inputs\[0\]"),
        ({"inputs": [{"name": "x", "dtype": "text", "shape": []}]}, "text"),
        ({"block": "big"}, "damaged: Expected `int.*got `str`.*block"),
    ],
)
def test_a_damaged_manifest_is_refused(saved, change, words):
    path = saved / "net.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(wk.ModelError, match=words):
        wk.load(saved)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("net.json", '{"wavekiln_bundle": 1, "sour', "truncated"),
        ("net.json", '{"target": "cuda", "format": 1}', "for a GPU"),
        ("net.json", "<html>", "web page"),
        ("net.weights", "version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ],
)
def test_a_broken_file_is_named_with_the_cause(saved, file, content, cause):
    (saved / file).write_text(content)
    with pytest.raises(wk.ModelError, match=f"{file}: .*{cause}"):
        wk.load(saved)


def test_saving_again_removes_only_its_own_stale_files(saved):
    manifest = json.loads((saved / "net.json").read_text())
    manifest["sources"].append("net_kernels7.c")
    manifest["checksums"]["net_kernels7.c"] = hashlib.sha256(b"{}").hexdigest()[:16]
    (saved / "net.json").write_text(json.dumps(manifest))
    for name in ("net_kernels7.c", "net_mine.c", "notes.json"):
        (saved / name).write_text("{}")
    layer()[0].save(saved, name="net")
    assert [(saved / x).exists() for x in ("net_kernels7.c", "net_mine.c")] == [False, True]
    assert wk.load(saved).inputs["x"].shape == (3, 20)


def test_two_bundles_in_a_folder_need_a_name(saved):
    layer(seed=1)[0].save(saved, name="second")
    with pytest.raises(wk.ModelError, match="net, second"):
        wk.load(saved)
    assert_close(wk.load(saved, "second")(X), layer(seed=1)[1])


@pytest.mark.parametrize("name", ["", "2fast", "a-b", "../x", "wk", "size", "uint8", "é"])
def test_a_name_must_suit_c(tmp_path, name):
    with pytest.raises(wk.InputError, match="name"):
        layer()[0].save(tmp_path, name=name)
    assert not list(tmp_path.iterdir())
