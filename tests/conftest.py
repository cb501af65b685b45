"""Keeps every test run away from the user's cache and from the network."""

import os
import tempfile

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_configure(config):
    # xdist workers inherit the environment, and so share the controller's folder.
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="wavekiln-test-cache-")
        config.add_cleanup(folder.cleanup)
        os.environ["WAVEKILN_CACHE"] = folder.name
