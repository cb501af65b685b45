"""A bundle in memory, and as one flat folder."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wavekiln.bundle.consistency import check_manifest
from wavekiln.bundle.embedding import embedded_weights
from wavekiln.bundle.manifest import FORMAT_KEY, FORMAT_VERSION, Manifest, decode_manifest
from wavekiln.bundle.naming import NEUTRAL_NAME, check_name, renamed
from wavekiln.bundle.ownership import CMAKE_LISTS, read_manifest, write_with_manifest
from wavekiln.errors import Error, ModelError, UnsupportedError
from wavekiln.files import Content, finish_writing, protect
from wavekiln.impostors import OPENING_BYTES, impostor


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    sources: dict[str, str]  # .c and .h files, under the neutral name
    weights: Content

    def __reduce__(self) -> tuple[Any, ...]:
        return Bundle, (self.manifest, self.sources, bytes(self.weights))


def write_bundle(
    bundle: Bundle,
    folder: Path,
    name: str,
    embed: bool = False,
    extras: Mapping[str, bytes] | None = None,
) -> None:
    """`embed` also writes the weights as a C array. `extras` are further files, as of a plug-in."""
    check_name(name)
    if operators := bundle.manifest.python_operators:
        raise UnsupportedError(
            f"a bundle cannot hold the Python operator {operators[0]!r}; define it in C to save it"
        )
    sources = renamed(bundle.sources, NEUTRAL_NAME, name)
    embedded = embedded_weights(name, bundle.weights) if embed else {}
    document = {
        FORMAT_KEY: FORMAT_VERSION,
        "sources": sorted(sources),
        "is_embedded": embed,
        **dataclasses.asdict(bundle.manifest),
    }
    texts = {
        **sources,
        **embedded,
        CMAKE_LISTS: cmake_lists(name, sorted(sources | embedded), bundle.manifest.threads > 1),
    }
    files = {f"{name}.weights": bundle.weights} | {
        file: text.encode() for file, text in texts.items()
    }
    write_with_manifest(folder, name, document, {**files, **(extras or {})})


def read_bundle(folder: Path, name: str | None = None) -> Bundle:
    if not folder.is_dir():
        raise ModelError(f"{folder}: there is no such folder")
    finish_writing(folder)
    paths = [folder / f"{name}.json"] if name else sorted(folder.glob("*.json"))
    found = {path.stem: document for path in paths if (document := _read_document(path))}
    if not found:
        for path in paths:
            if path.with_suffix(".weights").exists():
                raise ModelError(f"{path}: {_damage(path)}")
        raise ModelError(f"{folder}: there is no readable manifest of a bundle in it")
    if len(found) > 1:
        raise ModelError(f"{folder}: it holds the bundles {', '.join(found)}; name one")
    name, document = found.popitem()
    try:
        check_name(name)
        if document[FORMAT_KEY] != FORMAT_VERSION:
            raise ModelError(
                f"its format is {document[FORMAT_KEY]!r}, and this release reads {FORMAT_VERSION}"
            )
        manifest = decode_manifest(document)
        sources = {
            file: (folder / file).read_text("utf-8") for file in _source_names(document, name)
        }
        sources = renamed(sources, name, NEUTRAL_NAME)
        for described in (manifest, *map(manifest.of_variant, range(len(manifest.variants)))):
            check_manifest(described, sources.get(f"{NEUTRAL_NAME}.h", ""))
        weights = (folder / f"{name}.weights").read_bytes()
    except OSError as error:
        raise ModelError(f"{error.filename}: {error.strerror}") from None
    except (Error, UnicodeError) as error:
        raise ModelError(f"{folder / name}.json: {error}") from None
    for file in (f"{name}.json", f"{name}.weights", *document["sources"]):
        protect(folder / file)
    if description := impostor(weights):
        raise ModelError(f"{folder / name}.weights: it is damaged: the file is {description}")
    return Bundle(manifest, sources, weights)


def _damage(manifest: Path) -> str:
    try:
        with manifest.open("rb") as file:
            description = impostor(opening := file.read(OPENING_BYTES))
    except OSError as error:
        return str(error.strerror)
    if b'"target": "cuda"' in opening:
        return "it is a bundle for a GPU, which only C can open"
    return f"the manifest is {description or 'truncated, or not the JSON of a bundle'}"


def _read_document(path: Path) -> dict[str, Any] | None:
    """None for anything but the manifest of a bundle that Python can open."""
    document = read_manifest(path)
    return document if document and FORMAT_KEY in document else None


def _source_names(document: dict[str, Any], name: str) -> list[str]:
    names = document.get("sources")
    if not isinstance(names, list) or not all(
        re.fullmatch(rf"{name}\w*\.[ch]", str(x)) for x in names
    ):
        raise ModelError("its list of sources is damaged")
    return names


def cmake_lists(name: str, sources: list[str], has_threads: bool) -> str:
    threads = f"""find_package(Threads)
if(Threads_FOUND)
    target_link_libraries({name} PUBLIC Threads::Threads)
endif()
"""
    return f"""cmake_minimum_required(VERSION 3.13)
project({name} C)

add_library({name} STATIC {" ".join(file for file in sources if file.endswith(".c"))})
target_include_directories({name} PUBLIC ${{CMAKE_CURRENT_SOURCE_DIR}})
set_target_properties({name} PROPERTIES C_STANDARD 99 POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE AND NOT MSVC)
    target_compile_options({name} PRIVATE -O2)
endif()
{threads if has_threads else ""}"""
