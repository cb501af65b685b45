"""A WaveNet's bundle."""

import os

from wavekiln.cuda.bundle import Recorder
from wavekiln.cuda.device import Device, Grid
from wavekiln.cuda.queues import Queue
from wavekiln.cuda.wavenet.loop import OUTPUTS, Loop
from wavekiln.cuda.wavenet.teams import Team

GENERATE = """\
Queues the next `samples` codes, a multiple of {repeat}, of each of the {batch} streams.
  cond       float [samples / {repeat}][{L}][{batch}][2 * {R}]
  final      float [samples / {repeat}][{batch}][{S}] for the translation variant, else 0
  selectors  float [samples][{batch}], or 0 to draw them from `seed`
  forced     int32 [{batch}][samples], or 0; a code from 0 up replaces the picked one
  codes      int32 [{batch}][samples]; -1 says that the logits were not finite
A temperature of 0 picks the likeliest code."""


def save_wavenet(
    device: Device, team: Team, grid: Grid, folder: str | os.PathLike[str], name: str
) -> None:
    recorder, network = Recorder(device), team.network
    queue = Queue(recorder)
    loop = Loop(queue, team, grid)

    recorder.begin("reset", "Back to silence, and to the start of the seed's numbers.")
    recorder.statement("self->position = 0;")

    recorder.begin("generate", GENERATE.format(**vars(network) | network.sizes))
    samples = recorder.parameter("int32_t", "samples")
    inputs = [
        recorder.parameter("CUdeviceptr", x) for x in ("cond", "final", "selectors", "forced")
    ]
    seed = recorder.parameter("uint64_t", "seed")
    temperature = recorder.parameter("float", "temperature", "bits_of(temperature)")
    outputs = [recorder.parameter("CUdeviceptr", "codes"), *[None] * (len(OUTPUTS) - 1)]
    needs_final = " || !final" * network.is_translation
    recorder.statement(
        f"if (samples < 1 || samples % {network.repeat} || !(temperature >= 0) || !cond || !codes"
        f"{needs_final}) return CUDA_ERROR_INVALID_VALUE;"
    )
    with recorder.only_if("self->position == 0"):
        loop.reset(queue)
    position = recorder.expression("self->position")
    loop.run(queue, samples, position, seed, temperature, *inputs, *outputs)
    recorder.statement("self->position += samples;")
    recorder.write(folder, name)
