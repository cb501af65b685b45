"""What a test does when a compiler, an emulator or a like tool is not installed."""

import os

import pytest


def missing_tool(reason):
    """Skips the test, or fails it under WAVEKILN_REQUIRE_TOOLS=1, which .ci/run sets."""
    if os.environ.get("WAVEKILN_REQUIRE_TOOLS") == "1":
        pytest.fail(f"{reason}, and WAVEKILN_REQUIRE_TOOLS=1 forbids skipping", pytrace=False)
    pytest.skip(reason)
