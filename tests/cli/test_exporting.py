import re
from pathlib import Path

import pytest
from support import nam_models, rtneural_models

import wavekiln as wk
from wavekiln.codegen.targets import own_architecture_targets


def test_a_plug_in_takes_its_title_and_knobs_from_the_command(cli):
    nam_models.write(rtneural_models.amplifier(units=4, knobs=1), "Big Muff.json")
    result = cli(
        "compile", "Big Muff.json", "-o", "x.lv2", "--format=lv2", "--knob=param1=-1:4:2:Mids=on:dB"
    )
    assert "urn:wavekiln:big_muff" in result.out
    turtle = Path("x.lv2/plug-in.ttl").read_text()
    assert 'doap:name "Big Muff"' in turtle and "lv2:minimum -1.0" in turtle
    assert re.search('"Mids=on" ;\\s+lv2:symbol "param1"[^]]*units:db', turtle)
    assert Path("x.lv2/big_muff.so").read_bytes().startswith(b"\x7fELF")


def test_each_size_gets_its_own_level(cli):
    sizes = [
        nam_models.linear(2, seed) | {"metadata": {"loudness": x}}
        for seed, x in enumerate((-38, 2))
    ]
    nam_models.write(nam_models.container(*sizes), "two.nam")
    levels = ["--normalize", "--input-gain=20", "--input-dbu=3"]
    sizing = ["--size=1", "--size=0", "--target=portable"]
    result = cli(
        "compile", "two.nam", "-o", "x.lv2", "--format=lv2", "--title=Two", *levels, *sizing
    )
    assert result.err.count("states no input_level_dbu") == 1
    settings = Path("x.lv2/two_settings.h").read_text()
    assert re.findall(r'", (\S+)f, (\S+)f, (\S+)f}', settings) == [
        ("0.0", "10.0", "10.0"),
        ("1.0", "10.0", "0.1"),
    ]
    assert re.search(
        '"Two".*"size"[^]]*lv2:default 0.0', Path("x.lv2/plug-in.ttl").read_text(), re.S
    )


def test_a_page_needs_no_target(cli):
    cli("compile", "amp.nam", "-o", "site", "--format", "web")
    assert Path("site/amp.wasm").read_bytes().startswith(b"\0asm")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("amp.nam --knob a=0:1:1", 2, "go with --format clap"),
        ("amp.nam --normalize", 2, "go with --format clap"),
        ("amp.nam --format web --system windows", 2, "a page runs on every system"),
        ("amp.nam --format clap", 2, "ends in .clap"),
        ("amp.nam --format lv2 --knob a=0:1", 2, "NAME=LOW:HIGH:DEFAULT"),
        ("amp.nam --format lv2 --knob a=0:1:1", 1, "no knob 'a'"),
        ("amp.nam --format web --target neon", 1, "needs the target 'wasm'"),
        ("net.onnx --format lv2", 1, "net.onnx: a plug-in or a page needs"),
    ],
)
def test_refusals_write_nothing(cli, arguments, status, message):
    assert message in cli("compile", *arguments.split(), "-o", "out", status=status).err
    assert not Path("out").exists()


def test_plug_ins_carry_every_target_and_differ_by_content(cli):
    def exported(taps):
        nam_models.write(nam_models.linear(taps), "model.nam")
        cli("compile", "model.nam", "-o", f"{taps}.lv2", "--format", "lv2")
        return re.search("<urn:.*>", Path(f"{taps}.lv2/manifest.ttl").read_text())[0]

    assert exported(2) != exported(3)
    assert [x.target for x in wk.load("2.lv2").variants] == own_architecture_targets()
