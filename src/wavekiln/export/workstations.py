"""CLAP and VST3 plug-ins: one library with the weights inside, laid out as each system wants it."""

import hashlib
import os
import plistlib
from collections.abc import Mapping
from pathlib import Path

from wavekiln import __version__
from wavekiln.bundle import Bundle
from wavekiln.bundle.embedding import embedded_weights
from wavekiln.bundle.naming import NEUTRAL_NAME
from wavekiln.codegen.syntax import string
from wavekiln.errors import InputError, UnsupportedError
from wavekiln.export.effect import Effect, GainsBySize, Knob, describe, printable
from wavekiln.export.glue import glue_sources
from wavekiln.export.libraries import chosen_uri, plug_in_library
from wavekiln.files import check_output, write_files
from wavekiln.model import Model
from wavekiln.toolchain.systems import System, find_system

# Every file but the constant PkgInfo holds this, which tells it from another maker's plug-in.
MARK = "A neural network that Wavekiln compiled"
MOST_VST3_CHANNELS = 32


def write_clap(
    model: Model | Bundle,
    path: str | os.PathLike[str],
    name: str | None = None,
    *,
    title: str | None = None,
    knobs: Mapping[str, Knob] | None = None,
    gains: GainsBySize | None = None,
    uri: str | None = None,
    system: str | None = None,
) -> Effect:
    """Builds the plug-in `path`, which ends in .clap. The arguments are those of `write_lv2`."""
    effect = describe(model, NEUTRAL_NAME if name is None else name, title, knobs, gains)
    _write(effect, Path(path), "clap", chosen_uri(effect, bool(name), uri), find_system(system))
    return effect


def write_vst3(
    model: Model | Bundle,
    path: str | os.PathLike[str],
    name: str | None = None,
    *,
    title: str | None = None,
    knobs: Mapping[str, Knob] | None = None,
    gains: GainsBySize | None = None,
    uri: str | None = None,
    system: str | None = None,
) -> Effect:
    """Builds the plug-in `path`, which ends in .vst3. The arguments are those of `write_lv2`."""
    effect = describe(model, NEUTRAL_NAME if name is None else name, title, knobs, gains)
    if max(effect.input_channels, effect.output_channels) > MOST_VST3_CHANNELS:
        raise UnsupportedError(f"a VST3 plug-in has at most {MOST_VST3_CHANNELS} channels")
    _write(effect, Path(path), "vst3", chosen_uri(effect, bool(name), uri), find_system(system))
    return effect


def check_path(path: Path, form: str) -> None:
    if path.suffix != f".{form}":
        raise InputError(f"hosts find the plug-in only if its path ends in .{form}, unlike {path}")


def workstation_sources(effect: Effect, form: str, uri: str) -> dict[str, str]:
    """The C that a plug-in adds to its bundle's."""
    identity = _identity(uri)
    words = ", ".join(f"0x{identity[at : at + 8]}" for at in range(0, len(identity), 8))
    texts = {"WK_URI": uri, "WK_TITLE": effect.title, "WK_RELEASE": __version__, "WK_MARK": MARK}
    macros = {macro: string(text) for macro, text in texts.items()}
    macros["WK_CLASS_ID"] = f"WK_VST3_ID({words})"
    names = (f"model_{form}.c", f"model_{form}_abi.h", "model_workstation.h")
    weights = embedded_weights(NEUTRAL_NAME, effect.bundle.weights)
    return glue_sources(effect, names, macros) | weights


def _write(effect: Effect, path: Path, form: str, uri: str, system: System) -> None:
    check_path(path, form)
    library = _library_path(path, form, system)
    files = _macos_files(effect, path, uri) if system.name == "macos" else {}
    for file in (library, *files):
        _refuse_loss(file, files.get(file))
    files[library] = plug_in_library(effect, workstation_sources(effect, form, uri), system)
    for file, content in files.items():
        write_files(file.parent, {file.name: content}, replaceable=[file.name])


def _library_path(path: Path, form: str, system: System) -> Path:
    if system.name == "macos":
        return path / "Contents/MacOS" / path.stem
    if form == "clap":
        return path
    (architecture,) = system.architectures
    if system.name == "windows":
        return path / f"Contents/{architecture.replace('aarch', 'arm')}-win" / path.name
    return path / f"Contents/{architecture}-linux" / f"{path.stem}.so"


def _macos_files(effect: Effect, path: Path, uri: str) -> dict[Path, bytes]:
    if printable(path.stem) != path.stem:
        raise InputError(f"macOS cannot have a plug-in called {path.name!r}")
    facts = {
        "CFBundleExecutable": path.stem,
        "CFBundleGetInfoString": MARK,
        "CFBundleIdentifier": f"wavekiln.{path.suffix[1:]}.id{_identity(uri)}",
        "CFBundleInfoDictionaryVersion": "6.0",
        "CFBundleName": effect.title,
        "CFBundlePackageType": "BNDL",
        "CFBundleShortVersionString": __version__,
        "CFBundleSignature": "????",
        "CFBundleVersion": __version__,
    }
    contents = path / "Contents"
    return {contents / "Info.plist": plistlib.dumps(facts), contents / "PkgInfo": b"BNDL????"}


def _identity(uri: str) -> str:
    """128 bits in hexadecimal. Saved projects find a plug-in by them, so this must never change."""
    return hashlib.sha256(uri.encode()).hexdigest()[:32]


def _refuse_loss(file: Path, content: bytes | None) -> None:
    check_output(file)
    if not os.path.lexists(file):
        return
    present = file.read_bytes() if file.is_file() and os.access(file, os.R_OK) else b""
    if present != content and MARK.encode() not in present:
        problem = "it is a folder" if file.is_dir() else "Wavekiln did not write it"
        raise InputError(f"cannot replace {file}: {problem}; move it away or choose another name")
