"""Pairs the models and the files in folders with their outputs."""

import mimetypes
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wavekiln.errors import InputError
from wavekiln.files import check_output, protecting
from wavekiln.sound_files.suffixes import SOUND_SUFFIXES, WRITTEN_SUFFIXES

ARRAY_SUFFIXES = (".npy", ".npz")
MODEL_SUFFIXES = (".nam", ".aidax", ".onnx", ".tflite", ".pt2")
JSON_HEAD_BYTES = 1 << 24


@dataclass(frozen=True)
class Task:
    model: Path
    source: Path
    destination: Path


def holds_arrays(path: Path) -> bool:
    return path.suffix.lower() in ARRAY_SUFFIXES


def output_suffix(source: Path) -> str:
    """The source's own, unless that format is only read."""
    if holds_arrays(source):
        return ".npz"
    return source.suffix if source.suffix.lower() in WRITTEN_SUFFIXES else ".wav"


def models_in(path: Path) -> list[Path]:
    """Empty for one model, which may be a bundle's folder."""
    if not path.is_dir() or any(path.glob("*.weights")):
        return []
    models = list(filter(_is_model, _files_in(path)))
    if not models and not any(path.glob("*.json")):  # a bundle that lacks its weights says so
        kinds = ", ".join(MODEL_SUFFIXES)
        raise InputError(f"{path} holds no model ({kinds} or a capture's .json), and is no bundle")
    return models


def plan_tasks(model: Path, source: Path, folder: Path, suffix: str | None) -> list[Task]:
    """The output's folder mirrors that of the models, that of the sources, or one in the other."""
    if folder.suffix.lower() in (*SOUND_SUFFIXES, *ARRAY_SUFFIXES) and not folder.is_dir():
        raise InputError(f"there is an output for each file, but {folder} is not a folder")
    models, sources = models_in(model), _sources_in(source, folder) if source.is_dir() else [source]
    if suffix and holds_arrays(sources[0]):
        raise InputError(f"--format is for sound, but {source} holds arrays")

    def suffix_for(path: Path) -> str:
        return suffix or output_suffix(path)

    model_names = _distinct([x.relative_to(model) for x in models], lambda path: "") or [Path()]
    if source.is_dir():
        names = _distinct([x.relative_to(source) for x in sources], suffix_for)
        destinations = [folder / start / name for start in model_names for name in names]
    else:
        destinations = [folder / f"{name}{suffix_for(source)}" for name in model_names]
    pairs = [(each, path) for each in models or [model] for path in sources]
    tasks = [Task(*pair, path) for pair, path in zip(pairs, destinations, strict=True)]
    _check_destinations(tasks, [*models, *sources])
    return tasks


def _sources_in(folder: Path, outputs: Path) -> list[Path]:
    """Sound, or else arrays. Earlier outputs inside the folder are no sources."""
    files = list(_files_in(folder, outputs.resolve()))
    sounds = [path for path in files if path.suffix.lower() in SOUND_SUFFIXES]
    if not (found := sounds or list(filter(holds_arrays, files))):
        raise InputError(f"{folder} holds no sound files, and no .npy or .npz files")
    if unknown := [x for x in sorted(set(files).difference(found)) if _could_be_sound(x)]:
        more = f" and {len(unknown) - 1:,} more" if unknown[1:] else ""
        warnings.warn(f"the suffix is not known, so {unknown[0]}{more} is left out", stacklevel=1)
    return found


def _could_be_sound(path: Path) -> bool:
    kind, _ = mimetypes.guess_type(f"file{path.suffix}")
    is_known = holds_arrays(path) or path.suffix.lower() in MODEL_SUFFIXES
    return not is_known and (kind is None or kind.startswith(("audio", "video")))


def _files_in(top: Path, left_out: Path | None = None) -> Iterator[Path]:
    """In order, without hidden ones. Links to folders are not followed, since they can loop."""
    with os.scandir(top) as listing:
        entries = sorted((x for x in listing if not x.name.startswith(".")), key=lambda x: x.name)
    for entry in entries:
        path = top / entry.name
        if entry.is_dir(follow_symlinks=False):
            try:
                yield from _files_in(path, left_out) if path.resolve() != left_out else ()
            except PermissionError as error:  # such as a drive's lost+found
                warnings.warn(f"{path} is left out: {error.strerror}", stacklevel=1)
        elif entry.is_file() or not path.exists():  # a dead link should fail, not vanish
            yield path


def _is_model(path: Path) -> bool:
    """Whether the file is a model. Among JSON files, only RTNeural's and GuitarML's count."""
    if path.suffix.lower() != ".json":
        return path.suffix.lower() in MODEL_SUFFIXES
    try:
        with path.open("rb") as file:
            head = file.read(JSON_HEAD_BYTES).replace(b"\0", b"")
    except OSError:
        return True  # its task will say what is wrong
    return b'"in_shape"' in head or b'"model_data"' in head


def _distinct(paths: Sequence[Path], suffix_for: Callable[[Path], str]) -> list[Path]:
    """With new suffixes. Those that would then share a name keep the old suffix too."""
    names = [path.with_suffix(suffix_for(path)) for path in paths]
    uses = Counter(names)
    return [
        name if uses[name] == 1 or name == path else path.with_name(path.name + name_suffix)
        for path, name, name_suffix in zip(paths, names, map(suffix_for, paths), strict=True)
    ]


def _check_destinations(tasks: Sequence[Task], sources: Sequence[Path]) -> None:
    taken: dict[str, str] = {}
    with protecting(*sources):
        for task in tasks:
            check_output(task.destination)  # This sees through hard links too.
    for task in tasks:
        if clash := taken.get(place := os.path.realpath(task.destination)):
            raise InputError(f"cannot write {task.destination}: it {clash}")
        taken[place] = f"is also the output of {task.model} for {task.source}"
