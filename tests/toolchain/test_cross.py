import numpy as np
import pytest
from support.emulation import require_emulator

from wavekiln.errors import ToolchainError
from wavekiln.toolchain import cross

DOUBLER = """
#include <arm_neon.h>
#include <string.h>

static float copy[1 << 19];

int wk_main(const unsigned char *input, size_t size, void (*write)(const void *, size_t)) {
    if (!size) return 3;
    memset(copy, 1, size);
    memcpy(copy + 1, input, size);
    memmove(copy, copy + 1, size);
    if (memcmp(copy, input, size)) return 4;
    for (size_t i = 0; i < size / 4; i += 4)
        vst1q_f32(copy + i, vmulq_n_f32(vld1q_f32(copy + i), 2));
    write(copy, size);
    return 0;
}
"""


def test_a_neon_program_runs_and_reports_failure():
    require_emulator("neon")
    values = np.arange(400_000, dtype=np.float32)
    output = cross.run_emulated({"main.c": DOUBLER}, "aarch64", values.tobytes())
    np.testing.assert_array_equal(np.frombuffer(output, np.float32), 2 * values)
    with pytest.raises(ToolchainError, match="exit status 3"):
        cross.run_emulated({"main.c": DOUBLER}, "aarch64", b"")


@pytest.mark.parametrize(
    ("architecture", "zig", "message"),
    [
        ("vax", "zig", "known: aarch64"),
        ("aarch64", None, "needs ziglang"),
        ("aarch64", "zig", "needs qemu-aarch64"),
    ],
)
def test_what_is_missing_is_named(monkeypatch, architecture, zig, message):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(cross, "find_zig", lambda: zig)
    with pytest.raises(ToolchainError, match=message):
        cross.run_emulated({}, architecture, b"")
