"""`wavekiln player`."""

import json
import re
from pathlib import Path

import pytest
from support import nam_models

SMALL = ("--no-common", "--target", "portable")


def test_it_writes_one_flat_folder_under_the_name(cli):
    nam_models.write(nam_models.linear(taps=4, seed=1), "twin.nam")
    said = cli("player", "-o", "out", "--name", "model", *SMALL, "amp.nam", "twin.nam").out
    assert "It has code for amp.nam, and general kernels" in said
    files = {path.name: path.read_text() for path in Path("out").iterdir()}
    lists, sources = files.pop("CMakeLists.txt"), json.loads(files.pop("model.json"))["sources"]
    assert sorted(files) == sources and all(x in lists for x in sources if x.endswith(".c"))
    for name, text in files.items():
        assert name.startswith("model") and not re.search(r"\b(player|PLAYER)_", text)
        assert set(re.findall('#include "(.*)"', text)) <= files.keys()


def test_writing_again_removes_stale_code_and_spares_edits(cli):
    cli("player", "-o", "out", *SMALL, "amp.nam")
    assert list(Path("out").glob("player_a0_*"))
    cli("player", "-o", "out", *SMALL)
    assert not list(Path("out").glob("player_a0_*"))
    Path("out/player.c").write_text("mine")
    assert "player.c" in cli("player", "-o", "out", *SMALL, status=1).err
    assert Path("out/player.c").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--name", "9 amps"], 2, "C identifier"),
        (["--target", "avx3"], 2, "unknown target"),
        (["missing.nam"], 1, "missing.nam: cannot read"),
        (["in.wav"], 1, "in.wav: the file is a sound file"),
    ],
)
def test_wrong_arguments_write_nothing(cli, arguments, status, message):
    assert message in cli("player", "-o", "out", *arguments, status=status).err
    assert not Path("out").exists()
