"""Untidy files load, and broken ones get an error that names the cause."""

import copy
import json

import pytest
from support import nam_models as nam

from wavekiln.errors import InputError, ModelError, UnsupportedError
from wavekiln.frontends.documents import limits
from wavekiln.frontends.nam import import_nam
from wavekiln.ir.printer import format_graph

SLIMMABLE = {"method": "slice_channels_uniform", "kwargs": {"allowed_channels": [1, 2]}}
AMP = nam.wavenet((4, 2), dilations=(1, 2))
TEXT = json.dumps(AMP | {"metadata": {"name": "é ギター", "gain": None}}, ensure_ascii=False)
STACK = ("config", "layers", 0)


def edited(model, keys, value):
    model = place = copy.deepcopy(model)
    for key in keys[:-1]:
        place = place[key]
    place[keys[-1]] = value
    return model


def tiny(channels=(2,), **options):
    return nam.wavenet(channels, dilations=(1,), **options)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nam"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("cp1252", "replace"),
        json.dumps(AMP, indent=2).replace("\n", "\r\n").encode(),
        json.dumps(AMP | {"metadata": None, "sample_rate": None, "notes": [1]}).encode(),
        json.dumps(edited(AMP, (*STACK, "channels"), 4.0)).encode(),
    ],
    ids=["byte order mark", "utf-16", "code page", "crlf", "nulls", "whole float"],
)
def test_untidy_file(path, content):
    expected = format_graph(import_nam(nam.write(AMP, path)).graph)
    path.write_bytes(content)
    assert format_graph(import_nam(path).graph) == expected


BROKEN_FILES = {
    "empty": b" \r\n",
    "truncated": TEXT.encode()[:900],
    "HTML": b"\n<!DOCTYPE html><html>Sign in</html>",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n",
    "nested too deeply": b"[" * 200_000,
    "not UTF-8": b"\x08\x07\xff\xfe\x80",
    "ZIP archive": b"PK\x03\x04\xff\xfe\x80",
    "macOS": b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X",
    "filled with zeros": bytes(5000),
    "thousands of digits": b"1" * 5000,
    "not the object": b"[1]",
    "line 1, column 7": b'{"a": }',
}


@pytest.mark.parametrize("cause", BROKEN_FILES)
def test_broken_file(path, cause):
    path.write_bytes(BROKEN_FILES[cause])
    with pytest.raises(ModelError, match=cause):
        import_nam(path)


def test_missing_and_oversized_files(path):
    with pytest.raises(ModelError, match="No such file"):
        import_nam(path)
    with path.open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(UnsupportedError, match="larger than 64 MiB"):
        import_nam(path)


@pytest.mark.parametrize(
    "keys, value, kind, message",
    [
        (["version"], "0.8.0", UnsupportedError, "version is 0.8.0"),
        (["version"], "0.4.9", UnsupportedError, "version is 0.4.9"),
        (["version"], 0.5, ModelError, "version must be"),
        (["architecture"], "Transformer", UnsupportedError, "architecture is 'Transformer'"),
        (["architecture"], "\x1b[2J", UnsupportedError, r"'\x1b[2J'"),
        (["config"], None, ModelError, "config is missing"),
        (["sample_rate"], 1e12, UnsupportedError, "sample_rate is 1e+12"),
        (["sample_rate"], "48000", ModelError, "sample_rate must be"),
        (["weights"], [0.1] * 100, ModelError, "has 100 numbers, but the config needs 220"),
        (["weights"], [0.1] * 221, ModelError, "has 221 numbers, but the config needs 220"),
        (["weights", 3], float("nan"), ModelError, "weights[3] must be a finite"),
        (["weights", 3], 1e39, ModelError, "weights[3] must be a finite"),
        (["weights", 3], 10**400, ModelError, "weights[3] must be a finite"),
        (["weights", 3], "0.5", ModelError, "weights[3] must be a finite"),
        ([*STACK, "activation"], "tanh", UnsupportedError, "layers[0].activation is 'tanh'"),
        ([*STACK, "activation"], ["Tanh"], ModelError, "activation has 1 entries for 2 layers"),
        ([*STACK, "dilations", 1], 10**12, UnsupportedError, "dilations[1] is 1000000000000"),
        ([*STACK, "dilations", 1], 2**20, UnsupportedError, "past frames; the limit"),
        ([*STACK, "dilations", 1], 0, ModelError, "dilations[1] must be a whole number"),
        ([*STACK, "dilations"], [1] * 511, UnsupportedError, "513 layers in all"),
        ([*STACK, "channels"], 10**9, UnsupportedError, "channels is 1000000000"),
        ([*STACK, "channels"], True, ModelError, "channels must be a whole number"),
        ([*STACK, "channels"], 5, ModelError, "layers[1].input_size must be 5"),
        ([*STACK, "condition_size"], 2, ModelError, "condition_size must be 1"),
        ([*STACK, "head_size"], 3, ModelError, "layers[1] has skips of 2 channels"),
        ([*STACK, "groups_input"], 3, ModelError, "groups_input is 3, which does not divide"),
        ([*STACK, "kernel_sizes"], [3, 3], ModelError, "either kernel_size or kernel_sizes"),
        ([*STACK, "head1x1_post_film"], {}, ModelError, "needs an active head1x1"),
        ([*STACK, "slimmable"], SLIMMABLE, ModelError, "allowed_channels must increase and end"),
        ([*STACK, "slimmable"], {"method": "x"}, UnsupportedError, "slimmable.method is 'x'"),
    ],
)
def test_broken_key(path, keys, value, kind, message):
    with pytest.raises(kind) as caught:
        import_nam(nam.write(edited(AMP, keys, value), path))
    assert message in str(caught.value)


def nested(depth):
    return tiny(condition=nested(depth - 1)) if depth else tiny()


BROKEN_MODELS = {
    r"submodels\[1\].model.weights has 0": nam.container(AMP, AMP | {"weights": []}),
    "max_value must increase": edited(
        nam.container(AMP), ("config", "submodels", 0, "max_value"), 0.5
    ),
    "2 channels in and 3 out": nam.linear(in_channels=2, out_channels=3),
    r"models\[1\] takes 1 channel": nam.sequential(nam.linear(out_channels=2), AMP),
    "must be mono": nam.container(nam.linear(out_channels=2)),
    "condition_dsp.sample_rate must be 48000": tiny(condition=tiny(sample_rate=44100)),
    "condition_dsp takes 2 channels": tiny(condition=tiny(in_channels=2)),
    "nested 5 deep": nested(5),
    "at least 65 models": nam.container(*[nam.linear(1)] * 64),
    "bottleneck must be 2": tiny(bottleneck=3, layer1x1={"active": False, "groups": 1}),
    "3 entries for 2 channels": tiny(activation={"type": "PReLU", "negative_slopes": [1, 2, 3]}),
    "cannot be slimmed": tiny(slimmable=SLIMMABLE, groups_input=2),
    "numbers of history": nam.convnet(128, dilations=(1, 10**6)),
    "variance": edited(nam.convnet(1, dilations=(1,), batchnorm=True), ("weights", 3), -1),
    "needs 4,293,923,841": edited(
        edited(nam.lstm(1), ("config", "hidden_size"), 1024), ("config", "num_layers"), 512
    ),
}


@pytest.mark.parametrize("cause", BROKEN_MODELS)
def test_broken_model(path, cause):
    with pytest.raises((ModelError, UnsupportedError), match=cause):
        import_nam(nam.write(BROKEN_MODELS[cause], path), size=0)


@pytest.mark.parametrize("size", [-0.1, 1.1, float("nan"), "1"])
def test_size_out_of_range(path, size):
    with pytest.raises(InputError, match="size must be between 0 and 1"):
        import_nam(nam.write(AMP, path), size)


def test_a_later_patch_loads_with_a_warning(path):
    with pytest.warns(UserWarning, match=r"0\.7\.3"):
        assert import_nam(nam.write(AMP | {"version": "0.7.3"}, path)).sample_rate == 48000
