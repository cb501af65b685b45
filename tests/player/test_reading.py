"""The player takes and refuses the files that the Python importer does."""

import json
import random
import warnings

import numpy as np
import pytest
from support import nam_models as nam
from support.fuzzing.mutations import json_bytes, mutated_json
from support.nam_cases import MODELS, SIZED_MODELS, small
from support.players import DAMAGED, NOT_SUPPORTED, Capture, RefusedError

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.documents import limits
from wavekiln.frontends.documents.reading import read_document
from wavekiln.frontends.nam.envelope import EnvelopeReader

AMP = small((2,))
TEXT = json.dumps(
    AMP | {"metadata": {"name": "é ギター", "gain": float("nan")}}, ensure_ascii=False
)
SOUND = np.linspace(-1, 1, 50, dtype=np.float32)
ENCODINGS = ["utf-8-sig", *(f"utf-{n}{order}" for n in (16, 32) for order in ("", "-le", "-be"))]


def with_stack(**changes):
    return AMP | {"config": {"layers": [AMP["config"]["layers"][0] | changes]}}


def nested(depth):
    return small((1,), condition=nested(depth - 1)) if depth else small((1,))


@pytest.mark.parametrize(
    "content",
    [
        *(TEXT.encode(encoding) for encoding in ENCODINGS),
        TEXT.encode("cp1252", "replace"),
        json.dumps(AMP, indent="\t").replace("\n", "\r\n").encode(),
        TEXT.replace('"channels": 2', r'"channels": 7, "ch\u0061nnels": 0.2E+1').encode(),
    ],
    ids=[*ENCODINGS, "code page", "crlf", "repeated and escaped key"],
)
def test_untidy_file(library, content):
    want = Capture(library, AMP).process(SOUND)
    np.testing.assert_array_equal(Capture(library, content).process(SOUND), want)


def test_numbers_are_rounded_as_python_rounds_them(library):
    random = np.random.default_rng(0)
    values = random.normal(size=200) * 10.0 ** random.integers(-30, 30, 200)
    words = [f"{x:{form}}" for x in values for form in ("", ".3e", ".40f", ".25E")]
    words += ["3.4028234663852886e38", "1e-999999999999999999999", "0e999", "1" + "0" * 30]
    model = json.dumps(nam.linear(1, bias=False, out_channels=len(words)) | {"weights": 0})
    content = model.replace('"weights": 0', f'"weights": [{",".join(words)}]').encode()
    (got,) = Capture(library, content).process([1])
    np.testing.assert_array_equal(got, np.float32([float(word) for word in words]))


REFUSALS = {
    "the file is empty": (b" \r\n", DAMAGED),
    "truncated": (TEXT.encode()[:900], DAMAGED),
    "HTML": (b"\n<!DOCTYPE html><html>Sign in</html>", DAMAGED),
    "Git LFS": (b"version https://git-lfs.github.com/spec/v1\n", DAMAGED),
    "nested too deeply": (b"[" * 200_000, DAMAGED),
    "thousands of digits": (b"1" * 5000, DAMAGED),
    "not the object": (b"[1]", DAMAGED),
    "line 2, column 6": (b'{\n"a": }', DAMAGED),
    "lists and objects; the limit": (b"[]" * (limits.BRACKETS + 1), NOT_SUPPORTED),
    "larger than 64 MiB": (bytes(limits.FILE_BYTES + 1), NOT_SUPPORTED),
    "RTNeural": ({"in_shape": [None, None, 1], "layers": []}, NOT_SUPPORTED),
    "^version is 0.8.0": (AMP | {"version": "0.8.0"}, NOT_SUPPORTED),
    r"^architecture is '\?\[2J'": (AMP | {"architecture": "\x1b[2J"}, NOT_SUPPORTED),
    "^config is missing": (AMP | {"config": None}, DAMAGED),
    "^weights has 1 numbers, but the config needs 72": (AMP | {"weights": [1]}, DAMAGED),
    r"^weights\[1\] must be a finite number, not 1e\+39": (AMP | {"weights": [1, 1e39]}, DAMAGED),
    r"^config.layers\[0\].activation is 'tanh'": (with_stack(activation="tanh"), NOT_SUPPORTED),
    r"dilations\[1\] must be a whole number": (with_stack(dilations=[1, 0.5]), DAMAGED),
    "past frames; the limit": (with_stack(dilations=[1, 1, 2**20]), NOT_SUPPORTED),
    "numbers of history": (nam.convnet(128, dilations=(1, 10**6)), NOT_SUPPORTED),
    "nested 5 deep": (nested(5), NOT_SUPPORTED),
    "65 models": (nam.container(*[nam.linear(1)] * 64), NOT_SUPPORTED),
}


@pytest.mark.parametrize("problem", REFUSALS)
def test_refusal_names_the_cause(library, problem):
    model, status = REFUSALS[problem]
    with pytest.raises(RefusedError, match=problem) as caught:
        Capture(library, model)
    assert caught.value.status == status


def python_accepts(path, size):
    try:
        with warnings.catch_warnings(action="ignore"):
            EnvelopeReader().read(document := read_document(path), size)
    except (ModelError, UnsupportedError):
        return False
    return not document["layers"].is_given  # That key makes it an RTNeural file.


def player_accepts(library, content, size):
    try:
        Capture(library, content, size)
    except RefusedError:
        return False
    return True


def test_both_readers_refuse_the_same_files(library, tmp_path, count=1500):
    models = [make() for make in (MODELS | SIZED_MODELS).values()]
    models = [model for model in models if len(json.dumps(model)) < 15_000]
    path, verdicts = tmp_path / "model.nam", []
    for seed in range(count):
        chance = random.Random(seed)
        content = json_bytes(chance, mutated_json(chance, chance.choice(models), models))
        path.write_bytes(content)
        size = chance.choice([0, 0.5, 1])
        verdicts.append(python_accepts(path, size))
        assert player_accepts(library, content, size) == verdicts[-1], seed
    assert 0.05 < np.mean(verdicts) < 0.95
