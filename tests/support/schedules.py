"""What the scheduler makes of a function of traced values."""

from support.traced_runs import noise, trace

from wavekiln.codegen.targets import TARGETS
from wavekiln.operators.traced import parameter
from wavekiln.schedule.program.steps import Kernel, all_steps
from wavekiln.schedule.settings import Settings
from wavekiln.schedule.stages import schedule


def weights(*shape):
    return parameter(noise(*shape) / 8)


def scheduled(function, *arrays, target="avx2", **settings):
    return schedule(
        trace(function, *arrays), TARGETS[target].machine, settings=Settings(**settings)
    )


def kernels(function, *arrays, **options):
    steps = scheduled(function, *arrays, **options).program.steps
    return [step for step in all_steps(steps) if isinstance(step, Kernel)]
