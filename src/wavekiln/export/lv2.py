"""An LV2 plug-in: a library, and the Turtle files that describe it."""

import os
import re
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path

from wavekiln.bundle import Bundle
from wavekiln.bundle.naming import NEUTRAL_NAME
from wavekiln.codegen.processors import processor_checks
from wavekiln.codegen.targets import find_target
from wavekiln.errors import InputError, UnsupportedError
from wavekiln.export.effect import Control, Effect, Knob, describe
from wavekiln.export.glue import glue_sources, write_folder
from wavekiln.files import Content
from wavekiln.model import Model
from wavekiln.model.native import runnable_target
from wavekiln.toolchain.build import build_library
from wavekiln.toolchain.cache import digest

_PREFIXES = """@prefix doap: <http://usefulinc.com/ns/doap#> .
@prefix lv2: <http://lv2plug.in/ns/lv2core#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix units: <http://lv2plug.in/ns/extensions/units#> .
"""
_PROPERTIES = {"integer": "lv2:integer", "switch": "lv2:toggled"}


def write_lv2(
    model: Model | Bundle,
    folder: str | os.PathLike[str],
    name: str | None = None,
    *,
    title: str | None = None,
    knobs: Mapping[str, Knob] | None = None,
    uri: str | None = None,
) -> Effect:
    """Builds a plug-in for this machine's system.

    Its URI is `urn:wavekiln:NAME` by default. Without a name, it holds a checksum of the weights.
    """
    effect = describe(model, NEUTRAL_NAME if name is None else name, title, knobs or {})
    uri = uri or (named_uri(name) if name else content_uri(effect.name, effect.bundle.weights))
    if not re.fullmatch(r"[A-Za-z][\w+.-]*:[\w:/?#@!$&'()*+,;=.~%-]+", uri, re.ASCII):
        raise InputError(f"{uri!r} is not a URI")
    name = effect.name
    if not runnable_target(effect.bundle.manifest):
        raise UnsupportedError(
            "a plug-in is built for this processor, which cannot run the target "
            f"{effect.bundle.manifest.target!r}"
        )
    Model(effect.bundle).stream()  # damaged weights show now, not in a host
    strings = {"WK_URI": uri, "WK_WEIGHTS_FILE": f"{name}.weights"}
    glue = glue_sources(effect, ("model_lv2.c", "model_resampler.h"), strings)
    glue |= _processor_check(effect.bundle)
    products = {
        f"{name}.so": build_library(effect.bundle.sources | glue).read_bytes(),
        "manifest.ttl": _manifest(name, uri).encode(),
        "plug-in.ttl": _description(effect, uri).encode(),
    }
    write_folder(effect, Path(folder), glue, products)
    return effect


def named_uri(name: str) -> str:
    return f"urn:wavekiln:{name}"


def content_uri(name: str, content: Content) -> str:
    """Hosts load one plug-in per URI, and trainers give many models the same file name."""
    return f"{named_uri(name)}:{digest(content)[:12]}"


def _processor_check(bundle: Bundle) -> dict[str, str]:
    """A bundle with one target trusts its user, but a plug-in must not kill an older host."""
    first, *others = bundle.manifest.targets
    checks = [] if others else processor_checks(find_target(first))
    header = files("wavekiln.runtime").joinpath("bundle/model_processor.h").read_text()
    return {
        "model_support.h": f"{header if checks else ''}\n"
        f"#define WK_IS_SUPPORTED ({' && '.join(checks) or 1})\n"
    }


def _manifest(name: str, uri: str) -> str:
    return f"""{_PREFIXES}
<{uri}> a lv2:Plugin ;
    lv2:binary <{name}.so> ;
    rdfs:seeAlso <plug-in.ttl> .
"""


def _description(effect: Effect, uri: str) -> str:
    ports = " , ".join(
        "[\n        " + " ;\n        ".join([*facts, f"lv2:index {index}"]) + "\n    ]"
        for index, facts in enumerate(_ports(effect))
    )
    rate = (
        f"The model runs at {effect.sample_rate} Hz. Other rates are resampled, which adds latency."
        if effect.sample_rate
        else "The model's rate is unknown, so it runs at the host's."
    )
    return f"""{_PREFIXES}
<{uri}> a lv2:Plugin ;
    doap:name {_string(effect.title)} ;
    rdfs:comment {_string(rate)} ;
    lv2:minorVersion 2 ;
    lv2:microVersion 0 ;
    lv2:optionalFeature lv2:hardRTCapable ;
    lv2:port {ports} .
"""


def _ports(effect: Effect) -> Iterator[list[str]]:
    """Describes each port, in the order that c/model_lv2.c expects."""
    taken = {"latency"}
    for side, count in (("In", effect.input_channels), ("Out", effect.output_channels)):
        for channel in range(count):
            label = side if count == 1 else f"{side} {channel + 1}"
            yield _port(f"lv2:AudioPort , lv2:{side}putPort", label, _symbol(label, taken))
    for control in effect.controls:
        symbol = _symbol(control.label, taken)
        yield _port("lv2:ControlPort , lv2:InputPort", control.label, symbol, *_range(control))
    yield _port(
        "lv2:ControlPort , lv2:OutputPort",
        "Latency",
        "latency",
        "lv2:designation lv2:latency",
        "lv2:portProperty lv2:reportsLatency , lv2:integer , lv2:connectionOptional",
        "units:unit units:frame",
    )


def _port(classes: str, label: str, symbol: str, *facts: str) -> list[str]:
    return [f"a {classes}", f"lv2:name {_string(label)}", f"lv2:symbol {_string(symbol)}", *facts]


def _range(control: Control) -> Iterator[str]:
    yield f"lv2:minimum {float(control.knob.low)!r}"
    yield f"lv2:maximum {float(control.knob.high)!r}"
    yield f"lv2:default {float(control.knob.default)!r}"
    if control.kind in _PROPERTIES:
        yield f"lv2:portProperty {_PROPERTIES[control.kind]}"


def _symbol(label: str, taken: set[str]) -> str:
    """A C identifier that is new to `taken`, and joins it."""
    stem = "_".join(re.findall("[a-z0-9]+", label.lower()))
    symbol = stem = stem if stem[:1].isalpha() else f"knob_{stem}".rstrip("_")
    count = 1
    while symbol in taken:
        count += 1
        symbol = f"{stem}_{count}"
    taken.add(symbol)
    return symbol


def _string(text: str) -> str:
    """`text` has no control characters, so only these two have a meaning in Turtle."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
