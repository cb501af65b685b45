import inspect
import json
import re
from pathlib import Path

import pytest

import wavekiln as wk
from wavekiln.bundle.naming import check_name
from wavekiln.cli import flag_syntax
from wavekiln.cli.commands.compile import default_name
from wavekiln.cli.model_flags import ModelFlags
from wavekiln.codegen.targets import TARGETS
from wavekiln.compiler import options
from wavekiln.compiler.options import checked_options


def test_a_bundle_needs_no_compiler(cli, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    cli("compile", "net.onnx", "-o", "a/b", "--name", "Fx", "--target", "neon", "--shape", "x=2,4")
    manifest = json.loads(Path("a/b/Fx.json").read_text())
    assert (manifest["target"], manifest["inputs"][0]["shape"]) == ("neon", [2, 4])
    assert all(Path("a/b", name).exists() for name in ("Fx.h", "Fx.weights", *manifest["sources"]))


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("Vox AC30 [Top Boost], 50%.nam", "vox_ac30_top_boost_50_b5063374"),
        ("Résumé.v2.onnx", "resume_v2_1180e09e"),
        ("5150.nam", "model_5150"),
        ("ギター.nam", "model_383a98ea"),
        ("size.onnx", "model_size"),
        ("stdint.onnx", "model_stdint"),
        ("a" * 99 + ".nam", "a" * 48 + "_750b58ee"),
        ("Vox AC30.nam", "vox_ac30"),
    ],
)
def test_default_name(file, name):
    assert default_name(Path(file)) == name
    check_name(name)


def test_different_files_get_different_names():
    stems = ["Чистый", "Перегруз", "IIC", "IIC+", "IIC++", "a" * 60 + "1", "a" * 60 + "2"]
    assert len({default_name(Path(f"{stem}.nam")) for stem in stems}) == len(stems)


def test_flags_give_the_options_of_compile():
    flags = ModelFlags(
        shapes=["a=b:0/c,d=1,3,?,1:64", "scalar="],
        values=["sr=16000", "k=0.5,2", "m=[[1],[2]]"],
        cut_inputs=["p,q", "r"],
        cut_outputs=["s=t"],
        state=[r"o\=1=i:0"],
        block=32,
        stft="512,256,sqrt_hann",
        sample_rate=16000,
        sizes=[0],
        targets=["portable"],
        sparse=False,
    )
    want = checked_options(
        shapes={"a=b:0/c,d": (1, 3, None, range(1, 65)), "scalar": ()},
        values={"sr": 16000, "k": [0.5, 2], "m": [[1], [2]]},
        inputs=["p,q", "r"],
        outputs=["s=t"],
        state={"o=1": "i:0"},
        block=32,
        framing=wk.Stft(512, 256, "sqrt_hann"),
        sample_rate=16000,
        size=0,
        target="portable",
        sparse=False,
    )
    assert flags.options().key() == want.key()
    assert ModelFlags().options().key() == checked_options().key()
    assert ModelFlags(context="512,64").options().framing == wk.Context(512, 64)
    assert flag_syntax.time_axis("x=y=-1") == ("x=y", -1)


def test_every_argument_of_compile_has_a_flag(monkeypatch):
    monkeypatch.setattr(options, "checked_options", dict)
    without_flag = inspect.signature(wk.compile).parameters.keys() - ModelFlags().options().keys()
    assert without_flag == {"source", "example", "progress", "code_size", "profile"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--shape 1,4", "expected NAME="),
        ("--shape x=1,a", "--shape"),
        ("--shape x=4:1,4", "empty"),
        ("--shape x=1 --shape x=2 --shape x=3 --shape y=1 --shape y=2", "once per variant"),
        ("--value x=1 --value x=2", "twice"),
        ("--max-ram lots", "110KB"),
        ("--value x=", "--value"),
        ("--value x=null", "numbers"),
        ("--state a=b=c", "OUT=IN"),
        ("--stream x=time", "NAME=AXIS"),
        ("--stft 512,256", "SIZE,HOP,WINDOW"),
        ("--stft 512,256,boxcar", "boxcar"),
        ("--stft 512,256,hann --context 4,4", "not both"),
        ("--block 0", "block"),
        ("--target z80", "z80"),
        ("--name 2fast", "C identifier"),
        ("--unheard-of", "--unheard-of"),
    ],
)
def test_wrong_usage(cli, flags, message):
    result = cli("compile", "net.onnx", "-o", "bundle", *flags.split(), status=2)
    assert message in result.err and "wavekiln compile --help" in result.err
    assert not Path("bundle").exists()


def test_repeated_flags_make_variants(cli):
    flags = "--shape x=2,4 --shape x=5,4 --target portable --target neon --embed --profile"
    said = cli("compile", "net.onnx", "-o", "out", *flags.split()).out
    assert "for neon, portable, with 4 variants" in said and Path("out/net_weights.c").exists()
    variants = json.loads(Path("out/net.json").read_text())["variants"]
    assert [(x["target"], x["inputs"][0]["shape"][0]) for x in variants] == [
        (target, rows) for target in ("neon", "portable") for rows in (2, 5)
    ]


def test_the_last_size_is_the_active_one():
    assert [x.size for x in ModelFlags(sizes=[1, 0.5]).options().each()] == [0.5, 1]


def test_the_help_names_every_target(cli):
    assert set(re.findall(r"[\w-]+", cli("compile", "--help").out)) >= TARGETS.keys()


def test_a_lone_shape_goes_to_every_variant():
    variants = ModelFlags(shapes=["a=1", "b=7", "a=2"]).options().each()
    assert [x.request.shapes for x in variants] == [{"a": (n,), "b": (7,)} for n in (1, 2)]


def test_a_model_over_the_limit_is_not_written(cli):
    result = cli("compile", "amp.nam", "-o", "out", "--max-ram", "1KB", status=1)
    assert "bytes of RAM" in result.err and "the limit is 1,000" in result.err
    assert not Path("out").exists()


def test_bench_times_the_variant_that_the_inputs_pick(cli):
    flags = "--shape x=2,4 --shape x=5,4 --inputs x.npy --seconds 0 --json"
    found = cli("bench", "net.onnx", *flags.split()).json
    assert found["multiply_adds"] == 5 * 4 * 3
    assert {x["function"][:3] for x in found["kernels"]} == {"v1_"}
