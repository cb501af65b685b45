import pytest
from support import nam_models as nam
from support.nam_cases import COMPILED
from support.players import build_player


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """A player for this processor, with code for a few small architectures."""
    folder = tmp_path_factory.mktemp("player")
    examples = [nam.write(make(0), folder / f"{name}.nam") for name, make in COMPILED.items()]
    return build_player(folder / "amps", captures=examples, targets=["native"], common=False)
