"""Patches that replace a whole tensor spare the copy of its old content."""

import pytest
from support.checks import assert_matches_reference
from support.schedules import scheduled
from support.traced_runs import noise

from wavekiln.operators.traced import apply
from wavekiln.primitives import Overwrite


@pytest.mark.parametrize(
    "boxes, is_copied",
    [
        ([(0, 0, 2, 5), (2, 0, 4, 5)], False),
        ([(0, 3, 6, 2), (0, 0, 6, 1), (0, 1, 6, 2)], False),
        ([(0, 0, 2, 5), (3, 0, 3, 5)], True),
        ([(0, 0, 4, 5), (2, 0, 4, 5)], True),
        ([(0, 0, 2, 5), (0, 0, 3, 5), (3, 0, 3, 5)], True),
        ([(0, 0, 2, 4), (2, 0, 4, 5)], True),
    ],
    ids=["rows", "columns in any order", "gap", "overlap", "twice", "corner"],
)
def test_old_content_is_copied_only_if_some_may_remain(boxes, is_copied):
    def function(old, source):
        for gain, (top, left, height, width) in enumerate(boxes, 2):
            old = apply(Overwrite((top, left)), old, source[:height, :width] * gain)
        return old

    arrays = noise(6, 5), noise(6, 5, seed=1)
    program = scheduled(function, *arrays).program
    read = {access.buffer for step in program.steps for access in step.reads()}
    assert (program.inputs[0] in read) == is_copied
    assert_matches_reference(function, *arrays)
