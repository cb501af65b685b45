"""How long the command takes to answer, from the start of its process to the end.

python -m benchmarks.starting
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.compiling import empty_cache
from benchmarks.measuring import print_header, print_row
from tests.support import nam_models

RUNS = 9


def seconds(*arguments: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "wavekiln", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as name, empty_cache():
        amp = nam_models.write(nam_models.standard(), Path(name, "amp.nam"))
        clip, out = Path(name, "in.wav"), Path(name, "out.wav")
        soundfile.write(clip, np.random.default_rng(0).uniform(-0.1, 0.1, 96_000), 48_000)
        commands = {
            "`wavekiln --help`": ["--help"],
            "`wavekiln run`, A1 standard from the cache, 2 s of sound": ["run", amp, clip, out],
        }
        print_header("What", f"Seconds, median of {RUNS}")
        for title, arguments in commands.items():
            seconds(*arguments)
            median = statistics.median(seconds(*arguments) for _ in range(RUNS))
            print_row([title, f"{median:.2f}"])


if __name__ == "__main__":
    main()
