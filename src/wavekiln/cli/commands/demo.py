"""`wavekiln demo`."""

import time
from pathlib import Path

from wavekiln.cli import units
from wavekiln.cli.model_flags import ModelFlags
from wavekiln.cli.opening import open_model
from wavekiln.cli.text import say

DRY, PROCESSED = Path("wavekiln-demo-dry.wav"), Path("wavekiln-demo-overdrive.wav")
RATE = 48_000


def demo() -> None:
    """Play a built-in guitar clip through a built-in amp model.

    Writes the dry and the processed sound to the current folder.
    """
    from wavekiln.audio import render_file, write_sound
    from wavekiln.demo import MODEL, plucked_strings

    start = time.perf_counter()
    model = open_model(MODEL, ModelFlags())
    ready = units.duration(time.perf_counter() - start)
    write_sound(DRY, plucked_strings(sample_rate=RATE), RATE)
    rendered = render_file(model, DRY, PROCESSED)
    seconds = rendered.frames / rendered.rate
    say(f"The overdrive model was ready in {ready}, as C for {model.target}.")
    say(
        f"It played {units.duration(seconds)} of guitar in {units.duration(rendered.seconds)}: "
        f"{units.times_real_time(seconds / rendered.seconds)} on one core."
    )
    say(f"  before: {DRY}")
    say(f"  after:  {PROCESSED}")
