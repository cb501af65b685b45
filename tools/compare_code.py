"""Compares the C and the weights that two commits generate for a corpus of models.

    python tools/compare_code.py COMMIT [--only PATTERN] [--keep FOLDER] [MODEL ...]

The other side is the working tree. The corpus is amplifier models, random graphs, random networks
and a few large layers, over several targets and options, and any model files that are named.
Nothing is built, so it needs no C compiler. The status is 1 if anything differs.
"""

import argparse
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
TARGETS = ("avx2", "avx512-vnni", "neon", "cortex-m7", "portable", "wasm")
OPTIONS: tuple[dict[str, Any], ...] = (
    {},
    {"threads": 3},
    {"optimize": "size"},
    {"weights": "f16"},
    {"math": "fast", "sparse": False},
)

Case = tuple[str, Any, dict[str, Any]]  # a name, a source and the options


def corpus(models: Sequence[Path], scratch: Path) -> Iterator[Case]:
    from support import nam_models, random_graphs, random_networks

    for name in ("standard", "a2_small", "lstm", "convnet", "linear"):
        path = nam_models.write(getattr(nam_models, name)(), scratch / f"{name}.nam")
        for target in TARGETS[:4]:
            yield f"{name}-{target}", path, {"target": target}
    for seed in range(30):
        choices = {"target": TARGETS[seed % len(TARGETS)], **OPTIONS[seed % len(OPTIONS)]}
        for kind, (function, shapes, cases) in {
            "graph": random_graphs.draw(seed),
            "network": random_networks.draw(seed, is_quantised=seed % 4 == 1),
        }.items():
            yield f"{kind}-{seed}", function, {"example": cases[0], "shapes": shapes, **choices}
    yield from large_layers()
    for path in models:
        yield path.stem, path, {"target": TARGETS[0]}


def large_layers() -> Iterator[Case]:
    """These outgrow the caches."""
    import numpy as np

    import wavekiln as wk

    rng = np.random.default_rng(0)
    matrix, filters = (rng.random(shape, np.float32) for shape in ((384, 1536), (64, 64, 3, 3)))
    layers = {
        "attention": (lambda x: wk.ops.softmax(x @ x.transpose(0, 2, 1)) @ x, (4, 600, 64)),
        "product": (lambda x: wk.ops.tanh(x @ matrix) @ matrix.T, (500, 384)),
        "convolution": (lambda x: wk.ops.conv(wk.ops.conv(x, filters), filters), (1, 64, 56, 56)),
    }
    for name, (function, shape) in layers.items():
        for number, options in enumerate(OPTIONS):
            example = (np.zeros(shape, np.float32),)
            yield f"{name}-{number}", function, {"example": example, "target": "avx2", **options}


def generate(folder: Path, models: Sequence[Path], only: str) -> None:
    """With whichever Wavekiln this process imports."""
    from wavekiln.compiler.driver import make_bundle
    from wavekiln.compiler.options import checked_options

    start = time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        for name, source, options in corpus(models, Path(scratch)):
            if re.search(only, name):
                bundle = make_bundle(source, checked_options(code_size=False, **options))
                (folder / name).mkdir(parents=True)
                (folder / name / "model.weights").write_bytes(bundle.weights)
                for file, text in bundle.sources.items():
                    (folder / name / file).write_text(text, encoding="utf-8")
    print(f"{folder.name}: {time.process_time() - start:.1f} s of processor time")


def generate_with(sources: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as cache:
        paths = os.pathsep.join(map(str, (sources, ROOT / "tests")))
        command = [sys.executable, __file__, *sys.argv[1:], "--generate", str(folder)]
        environment = os.environ | {"PYTHONPATH": paths, "WAVEKILN_CACHE": cache}
        subprocess.run(command, env=environment, check=True)


def sources_of(commit: str, folder: Path) -> Path:
    """With the working tree's built extension, which takes no part in generating C."""
    from wavekiln.runtime import _bridge

    archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as file:
        file.extractall(folder, filter="data")
    shutil.copy(_bridge.__file__, folder / "src/wavekiln/runtime")
    return folder / "src"


def differences(before: Path, after: Path) -> Iterator[str]:
    for case in sorted(x.name for x in after.iterdir()):
        old, new = ({x.name: x.read_bytes() for x in (y / case).iterdir()} for y in (before, after))
        if changed := sorted(name for name in old | new if old.get(name) != new.get(name)):
            sizes = [sum(map(len, files.values())) for files in (old, new)]
            yield f"{case}: {sizes[1] - sizes[0]:+} of {sizes[0]} bytes; {', '.join(changed)}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--only", default="", help="the cases whose names match this")
    parser.add_argument("--keep", type=Path, help="a new folder for both sides' files")
    parser.add_argument("--generate", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    if arguments.generate:
        generate(arguments.generate, arguments.models, arguments.only)
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        before, after = ((arguments.keep or Path(scratch)) / x for x in ("before", "after"))
        generate_with(sources_of(arguments.commit, Path(scratch)), before)
        generate_with(ROOT / "src", after)
        found = list(differences(before, after))
        print(*found, f"{len(found)} of {len(list(after.iterdir()))} cases differ", sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
