"""A loop takes in its short kernels, and calls its long ones."""

import pytest
from support.schedules import scheduled, weights
from support.traced_runs import noise

from wavekiln.codegen.sources import format_loops
from wavekiln.codegen.targets import TARGETS
from wavekiln.operators.recurrent import rnn


@pytest.mark.parametrize("units, is_inlined", [(96, True), (256, False)])
def test_only_short_sums_are_inlined(units, is_inlined):
    def layer(x):
        return rnn(x, weights(units, 2), weights(units, units), None, weights(1, units))[0]

    code = format_loops(scheduled(layer, noise(9, 1, 2)).program, TARGETS["avx2"])
    (step,) = (function for function in code.split("\n\n") if "v_tanh" in function)
    assert ("static inline" in step) == is_inlined
