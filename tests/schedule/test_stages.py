"""The order of the stages, their verifier, and the machine that they schedule for."""

from dataclasses import replace

import pytest
from support.schedules import weights
from support.traced_runs import noise, trace

from wavekiln.cli.commands.inspect import Stage
from wavekiln.codegen.targets import TARGETS
from wavekiln.operators.arithmetic import tanh
from wavekiln.schedule.machine import DESKTOP, host_processor
from wavekiln.schedule.program.printer import format_program
from wavekiln.schedule.program.steps import Kernel, all_steps
from wavekiln.schedule.program.verifier import verify_program
from wavekiln.schedule.settings import Settings
from wavekiln.schedule.stages import STAGES, programs, schedule

MACHINE = TARGETS["avx2"].machine


def layers():
    return trace(lambda x: tanh(x @ weights(64, 256)) @ weights(256, 8), noise(300, 64))


def test_no_stage_changes_an_earlier_program():
    machine = replace(MACHINE, first_cache=1024, second_cache=8192)
    results = programs(layers(), machine, 0, Settings(sparse=True, half_weights=True, threads=2))
    printed = {name: (program, format_program(program)) for name, program in results}
    assert all(format_program(program) == text for program, text in printed.values())
    assert printed.keys() <= set(Stage)


def test_a_stage_out_of_order_fails():
    place, sparse, stored, *rest = STAGES
    with pytest.raises(AssertionError, match="the stage sparse cannot take a STORED program"):
        list(programs(layers(), MACHINE, 0, Settings(), [place, stored, sparse, *rest]))


def test_the_verifier_names_the_stage_and_the_step():
    program = schedule(layers(), MACHINE).program
    kernel = next(x for x in all_steps(program.steps) if isinstance(x, Kernel))
    broken = replace(kernel, store=replace(kernel.store, buffer=program.inputs[0]))
    with pytest.raises(AssertionError, match="after the stage mine, step 0 writes to a buffer"):
        verify_program(replace(program, steps=(broken,)), "mine")


def test_strips_follow_the_cache():
    small, large = (
        schedule(layers(), replace(MACHINE, second_cache=size)).memory.arena_bytes
        for size in (128 << 10, 8 << 20)
    )
    assert small < 300 * 256 * 4 < large


def test_the_hosts_caches(tmp_path):
    caches = [(1, "Data", "48K"), (1, "Instruction", "32K"), (2, "Unified", "2048K"), (3, "", "")]
    for number, facts in enumerate(caches):
        (tmp_path / f"index{number}").mkdir()
        for name, fact in zip(("level", "type", "size"), facts, strict=True):
            (tmp_path / f"index{number}" / name).write_text(f"{fact}\n")
    assert host_processor(tmp_path) == replace(DESKTOP, first_cache=48 << 10, second_cache=2 << 20)
    assert host_processor(tmp_path / "absent") == DESKTOP
