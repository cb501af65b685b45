"""Which files in a folder are Wavekiln's to replace.

A manifest lists a checksum for each file that was written with it. Any other file, and any that
has been edited since, is the user's.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wavekiln.bundle.manifest import FORMAT_KEY
from wavekiln.bundle.weights import MAGIC
from wavekiln.files import Content, finish_writing, write_files

LARGEST_MANIFEST = 64 << 20
CMAKE_LISTS = "CMakeLists.txt"
PLAYER_KEY = "wavekiln_player"

# What was written beside the manifests that hold no checksums. Users have stored such folders.
_FIRST_CMAKE_LINES = re.compile(
    r"|cmake_minimum_required\(VERSION 3\.1[37]\)|project\(\w+ C\)"
    r"|add_library\((\w+) STATIC( \1\w*\.c)+\)"
    r"|target_include_directories\(\w+ PUBLIC \$\{CMAKE_CURRENT_SOURCE_DIR\}\)"
    r"|set_target_properties\(\w+ PROPERTIES C_STANDARD 99 POSITION_INDEPENDENT_CODE ON\)"
    r"|if\((NOT CMAKE_BUILD_TYPE AND NOT MSVC|Threads_FOUND)\)|endif\(\)"
    r"|target_compile_options\(\w+ PRIVATE -O2\)|find_package\((Threads|CUDAToolkit 12 REQUIRED)\)"
    r"|target_link_libraries\(\w+ PUBLIC (Threads::Threads|CUDA::cuda_driver)\)"
)
_FIRST_PAGE = {
    "effect.js": "768b4fb7870cfe89",
    "index.html": "e4935c013e1a9402",
    "player.js": "42106a197d2ed063",
    "waveform.js": "aed4688f3e3cdb37",
    "worklet.js": "22098687b6d99461",
}
_FIRST_EXPORTS = {
    "{}_lv2.c": ("{}_resampler.h", "{}.so", "manifest.ttl", "plug-in.ttl"),
    "{}_web.c": ("{}.wasm", "description.js"),
}


def write_with_manifest(
    folder: Path, name: str, document: Mapping[str, Any], files: Mapping[str, Content]
) -> None:
    """Writes `files` and `document`, as `name`.json, in place of an earlier bundle of that name."""
    finish_writing(folder)
    earlier = read_manifest(folder / f"{name}.json")
    own = _unchanged_files(folder, name, earlier) if earlier else {}
    # Programs build every .c file in the folder, so the earlier bundle's must not linger.
    stale = _code_files(folder, name, earlier) if earlier else set()
    checksums = {file: checksum for file, checksum in own.items() if file not in stale}
    checksums |= {x: _checksum(bytes(files[x])) for x in files if x != f"{name}.weights"}
    checksums.pop(f"{name}.weights", None)
    replaceable = {*own, f"{name}.json"} if earlier else set()
    # Users swap weights files, so these are known by their header.
    if earlier and _read(folder / f"{name}.weights", len(MAGIC)) == MAGIC:
        replaceable.add(f"{name}.weights")
    if CMAKE_LISTS not in own and _is_cmake_lists_of_a_neighbour(folder):
        replaceable.add(CMAKE_LISTS)
    text = json.dumps({**document, "checksums": dict(sorted(checksums.items()))}, indent=1) + "\n"
    write_files(folder, {f"{name}.json": text.encode(), **files}, stale, replaceable)


def read_manifest(path: Path) -> dict[str, Any] | None:
    """Of a bundle, for any device, or a player. None for the other JSON that users keep."""
    try:
        is_plausible = path.is_file() and path.stat().st_size <= LARGEST_MANIFEST
        document = json.loads(path.read_bytes()) if is_plausible else None
    except (OSError, ValueError, RecursionError):
        return None
    if not isinstance(document, dict):
        return None
    is_for_gpu = document.get("target") == "cuda" and {"format", "architecture"} <= document.keys()
    return document if FORMAT_KEY in document or PLAYER_KEY in document or is_for_gpu else None


def _unchanged_files(folder: Path, name: str, manifest: Mapping[str, Any]) -> dict[str, str]:
    """The checksums of those that were written with the manifest and are still unchanged."""
    listed = manifest.get("checksums")
    if not isinstance(listed, dict):
        listed = _files_without_checksums(folder, name, manifest)
    present = {x.name for x in folder.iterdir() if x.is_file()}
    found = {file: _checksum(_read(folder / file)) for file in listed if file in present}
    return {file: checksum for file, checksum in found.items() if listed[file] in (checksum, None)}


def _files_without_checksums(
    folder: Path, name: str, manifest: Mapping[str, Any]
) -> dict[str, str | None]:
    """None stands for any content."""
    files: dict[str, str | None] = dict.fromkeys(_code_files(folder, name, manifest))
    lines = _read(folder / CMAKE_LISTS).decode(errors="replace").splitlines()
    if f"project({name} C)" in lines and all(
        _FIRST_CMAKE_LINES.fullmatch(x.strip()) for x in lines
    ):
        files[CMAKE_LISTS] = None
    for glue, products in _FIRST_EXPORTS.items():
        sources = (glue, "{}_effect.h", "{}_settings.h")
        if all((folder / x.format(name)).is_file() for x in sources):
            files |= dict.fromkeys(x.format(name) for x in (*sources, *products)) | _FIRST_PAGE
    return files


def _code_files(folder: Path, name: str, manifest: Mapping[str, Any]) -> set[str]:
    listed = manifest.get("sources")
    if FORMAT_KEY not in manifest and listed is None:
        kernels = (x.name for x in folder.iterdir() if re.fullmatch(rf"{name}_\d+\.cu", x.name))
        listed = [f"{name}.c", f"{name}.h", *kernels]
    files = {str(x) for x in listed} if isinstance(listed, list) else set()
    if manifest.get("is_embedded"):
        files |= {f"{name}_weights.c", f"{name}_weights.h"}
    return {file for file in files if re.fullmatch(rf"{re.escape(name)}\w*\.(c|h|cu)", file)}


def _is_cmake_lists_of_a_neighbour(folder: Path) -> bool:
    """Bundles can share a folder, whose one CMakeLists.txt is that of the last."""
    project = re.search(rb"^project\((\w+) C\)", _read(folder / CMAKE_LISTS), re.MULTILINE)
    name = project[1].decode() if project else None
    if not name or not (manifest := read_manifest(folder / f"{name}.json")):
        return False
    return CMAKE_LISTS in _unchanged_files(folder, name, manifest)


def _read(path: Path, size: int = -1) -> bytes:
    """Nothing, where there is no readable file."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(size)
    except OSError:
        pass
    return b""


def _checksum(content: bytes) -> str:
    """Git changes line ends on Windows, which is no edit."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]
