"""What the plug-in formats share: an identity, and a library that suits a system's processors."""

import re
from collections.abc import Mapping

from wavekiln.codegen.targets import TARGETS, own_architecture_targets
from wavekiln.errors import InputError, UnsupportedError
from wavekiln.export.effect import Effect
from wavekiln.files import Content
from wavekiln.model import Model
from wavekiln.model.native import runnable_target
from wavekiln.toolchain.cache import digest
from wavekiln.toolchain.systems import System, find_system, library_for

# macOS hides AVX-512 until a thread has used it, and all of Apple's processors have dot products.
_MACOS_TARGETS = ("avx2", "neon-dot", "portable")
_X86_TARGETS = ("avx512-vnni", "avx512", "avx2", "portable")


def targets_for(system: str | None = None) -> list[str]:
    """The targets with which a plug-in runs at full speed on every processor of a system."""
    if not find_system(system).is_cross_built:
        return own_architecture_targets()
    return list(_MACOS_TARGETS if system == "macos" else _X86_TARGETS)


def named_uri(name: str) -> str:
    return f"urn:wavekiln:{name}"


def content_uri(name: str, content: Content) -> str:
    """Hosts load one plug-in per URI, and trainers give many models the same file name."""
    return f"{named_uri(name)}:{digest(content)[:12]}"


def chosen_uri(effect: Effect, is_named: bool, uri: str | None) -> str:
    if not uri:
        uri = (
            named_uri(effect.name) if is_named else content_uri(effect.name, effect.bundle.weights)
        )
    if not re.fullmatch(r"[A-Za-z][\w+.-]*:[\w:/?#@!$&'()*+,;=.~%-]+", uri, re.ASCII):
        raise InputError(f"{uri!r} is not a URI")
    return uri


def plug_in_library(effect: Effect, glue: Mapping[str, str], system: System) -> bytes:
    manifest = effect.bundle.manifest
    if system.is_cross_built:
        present = {TARGETS[x].architecture for x in manifest.targets if x in TARGETS}
        if None not in present and (lacking := set(system.architectures) - present):
            raise UnsupportedError(
                f"a plug-in for {system.name} needs code for {min(lacking)}, but the model has "
                f"only {', '.join(manifest.targets)}; "
                f"compile it for {', '.join(targets_for(system.name))}"
            )
    elif runnable_target(manifest):
        Model(effect.bundle).stream()  # a model that cannot start shows now, not in a host
    else:
        raise UnsupportedError(
            "a plug-in is built for this processor, which cannot run the target "
            f"{manifest.target!r}"
        )
    return library_for(system, {**effect.bundle.sources, **glue})
