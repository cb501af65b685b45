"""Feeds seeded mutations of models and bundles to their readers. Only `wk.Error` may come out.

Anything else is a finding: another exception, a NumPy warning, a crash, or a case that takes too
long or runs out of memory. The run goes on, and keeps the input of the first finding of each kind.
`--first N --cases 1` repeats one case, given the same seed and samples. Needs Linux.
"""

import argparse
import collections
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NoReturn, TextIO

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
from support.fuzzing import samples, subjects

import wavekiln as wk
import wavekiln.compiler.stages  # once, and not again in every batch

CASE_SECONDS = 10  # of processor time
SPARE_BYTES = 3 << 30
BATCH = 500

Subject = Callable[[random.Random, Path], str]


class TooSlow(BaseException):
    """No handler in the product may take it for its own."""


def main() -> int:
    arguments = parse_arguments()
    tally: collections.Counter[str] = collections.Counter()
    findings: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory(prefix="wavekiln-fuzz-") as scratch:
        os.environ.setdefault("WAVEKILN_CACHE", f"{scratch}/cache")
        chosen, folder = make_subjects(arguments, Path(scratch)), Path(scratch, "case")
        start, number, end = time.monotonic(), arguments.first, arguments.first + arguments.cases
        while number < end and time.monotonic() - start < arguments.seconds:
            numbers = range(number, min(number + BATCH, end))
            for name, outcome, details in run_batch(chosen, arguments.seed, numbers, folder):
                tally[f"{name} {'finding' if details else outcome}"] += 1
                if details and not findings[outcome]:
                    print(f"case {number} ({name}): {outcome}\n{details}", flush=True)
                    if arguments.keep:
                        shutil.copytree(folder, arguments.keep / str(number), dirs_exist_ok=True)
                findings.update([outcome] if details else [])
                number += 1
    times = os.times()
    summary = {
        "cases": tally.total(),
        "wall_seconds": round(time.monotonic() - start),
        "processor_seconds": round(times.children_user + times.children_system),
        "outcomes": dict(sorted(tally.items())),
        "findings": dict(findings.most_common()),
    }
    print(json.dumps(summary, indent=1))
    return 1 if findings else 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="more .onnx files to start from")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--cases", type=int, default=sys.maxsize)
    parser.add_argument("--seconds", type=float, default=60, help="start no batch after this")
    parser.add_argument(
        "--only", choices=["nam", "rtneural", "guitarml", "onnx", "tflite", "bundle"]
    )
    parser.add_argument("--operator-tests", action="store_true", help="start from onnx's too")
    parser.add_argument("--keep", type=Path, help="a folder for the inputs of findings")
    return parser.parse_args()


def make_subjects(arguments: argparse.Namespace, scratch: Path) -> list[tuple[str, Subject]]:
    """ONNX has by far the most code, so it gets the most cases."""
    own = [*samples.onnx_samples(), *map(onnx.load, arguments.models)]
    suite = list(samples.onnx_operator_tests()) if arguments.operator_tests else own
    everything = [
        ("nam", partial(subjects.json_model, ".nam", samples.nam_samples())),
        ("rtneural", partial(subjects.json_model, ".json", samples.rtneural_samples())),
        ("guitarml", partial(subjects.json_model, ".json", samples.guitarml_samples())),
        *[("onnx", partial(subjects.onnx_model, own))] * 2,
        *[("onnx", partial(subjects.onnx_model, suite))] * 3,
        *[("tflite", partial(subjects.tflite_model, samples.tflite_samples()))] * 2,
    ]
    if arguments.only in (None, "bundle"):
        everything.append(("bundle", partial(subjects.bundle, subjects.saved_bundles(scratch))))
    return [entry for entry in everything if arguments.only in (None, entry[0])]


def run_batch(
    chosen: list[tuple[str, Subject]], seed: int, numbers: range, folder: Path
) -> Iterator[tuple[str, str, str]]:
    """In a child, which may crash. A finding ends the batch, so its input is still in `folder`."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        work(chosen, seed, numbers, folder, os.fdopen(writing, "w", buffering=1))
    os.close(writing)
    with os.fdopen(reading) as pipe:
        results = [json.loads(line) for line in pipe]
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        results.append((f"died with status {status}", "there is no traceback"))
    for number, (outcome, details) in zip(numbers, results, strict=False):
        yield chosen[number % len(chosen)][0], outcome, details


def work(
    chosen: list[tuple[str, Subject]], seed: int, numbers: range, folder: Path, pipe: TextIO
) -> NoReturn:
    try:
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES,) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", RuntimeWarning)
        signal.signal(signal.SIGPROF, interrupt)
        for number in numbers:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            result = try_case(chosen[number % len(chosen)][1], f"{seed} {number}", folder)
            print(json.dumps(result), file=pipe)
            if result[1]:
                break
        os._exit(0)
    finally:
        os._exit(1)


def interrupt(*details: object) -> NoReturn:
    raise TooSlow


def try_case(subject: Subject, seed: str, folder: Path) -> tuple[str, str]:
    """The outcome, and a traceback if it is a finding."""
    signal.setitimer(signal.ITIMER_PROF, CASE_SECONDS)
    # Unhandled, this one also ends a call into C that does not return.
    signal.setitimer(signal.ITIMER_VIRTUAL, 2 * CASE_SECONDS)
    try:
        return subject(random.Random(seed), folder), ""
    except (Exception, TooSlow) as error:
        signal.setitimer(signal.ITIMER_PROF, 0)
        first: BaseException = error
        while first.__context__ and not isinstance(first, MemoryError):
            first = first.__context__
        fault = first if isinstance(first, MemoryError) else error
        if isinstance(fault, wk.Error) and "internal" not in str(fault):
            return "refused", ""
        frames = traceback.extract_tb(fault.__traceback__)
        last = [frames[0], *(x for x in frames if "wavekiln/" in x.filename)][-1]
        details = "".join(traceback.format_exception(fault, limit=-12, chain=False))
        return f"{type(fault).__name__} in {Path(last.filename).name}:{last.name}", details


if __name__ == "__main__":
    sys.exit(main())
