import subprocess

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.fixture
def forbid_compiler(monkeypatch):
    """Call it, and from then on no process can start."""

    def refuse(*arguments, **keywords):
        raise AssertionError(f"a process was started: {arguments}")

    return lambda: monkeypatch.setattr(subprocess, "Popen", refuse)
