"""An overdrive pedal: input high-pass, op-amp with diodes in its feedback path, tone low-pass.

The op-amp is ideal, so its output is its input plus the voltage v across the feedback path:

    FEEDBACK_FARADS dv/dt = i - v / DRIVE_OHMS - 2 SATURATION_AMPS sinh(v / DIODE_VOLTS)

where i is the current that the input drives through the resistor and capacitor to ground.
"""

import numpy as np
import soxr  # type: ignore[import-untyped]
from numpy.typing import NDArray

SAMPLE_RATE = 48_000
OVERSAMPLING = 4

INPUT_HERTZ, TONE_HERTZ = 70.0, 2500.0
GROUND_OHMS, GROUND_FARADS = 4.7e3, 100e-9
DRIVE_OHMS, FEEDBACK_FARADS = 250e3, 100e-12
SATURATION_AMPS, DIODE_VOLTS = 2.5e-9, 0.045
LEVEL = 0.6


def overdrive(clips: NDArray[np.float32]) -> NDArray[np.float32]:
    """Runs each row, in volts, through a circuit that starts at rest."""
    rate = SAMPLE_RATE * OVERSAMPLING
    input_step, tone_step, ground_step = (
        1 / (1 + rate * seconds)
        for seconds in (
            1 / (2 * np.pi * INPUT_HERTZ),
            1 / (2 * np.pi * TONE_HERTZ),
            GROUND_OHMS * GROUND_FARADS,
        )
    )
    # A backward Euler step is monotonic in v, so one table solves it for every sample.
    volts = np.linspace(-1, 1, 8001)
    capacitor_siemens = FEEDBACK_FARADS * rate
    amps = volts * (capacitor_siemens + 1 / DRIVE_OHMS)
    amps += 2 * SATURATION_AMPS * np.sinh(volts / DIODE_VOLTS)

    signal = soxr.resample(clips.T, SAMPLE_RATE, rate)
    coupling, ground, feedback, tone = np.zeros((4, len(clips)))
    for frame in signal:
        coupling += input_step * (frame - coupling)
        op_amp = frame - coupling
        ground += ground_step * (op_amp - ground)
        current = (op_amp - ground) / GROUND_OHMS
        feedback = np.interp(current + capacitor_siemens * feedback, amps, volts)
        tone += tone_step * (op_amp + feedback - tone)
        frame[:] = LEVEL * tone
    return np.ascontiguousarray(soxr.resample(signal, rate, SAMPLE_RATE).T, np.float32)
