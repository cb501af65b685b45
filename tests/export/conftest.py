import functools

import pytest
from export.effects import KNOBS, SIZE_GAINS, TITLE, amplifier, pedal
from export.hosting import Host, build_host, exported
from support.emulation import require


@pytest.fixture(scope="session")
def workstation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workstation")
    return Host(build_host([require("gcc")], folder / "host"), folder)


@pytest.fixture(scope="session")
def plug_ins(tmp_path_factory):
    """Builds the pedal or the amplifier in a format, once."""
    models = {
        "pedal": (pedal, {"knobs": KNOBS, "title": TITLE}),
        "amplifier": (amplifier, {"gains": SIZE_GAINS}),
    }

    @functools.cache
    def built(name, form):
        make, options = models[name]
        return exported(form, make(), tmp_path_factory.mktemp(name), **options)

    return built
