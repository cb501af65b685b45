"""An LV2 plug-in: a library, and the Turtle files that describe it."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from wavekiln.bundle import Bundle
from wavekiln.bundle.naming import NEUTRAL_NAME
from wavekiln.codegen import syntax
from wavekiln.export.effect import Effect, GainsBySize, Knob, Parameter, describe, element_count
from wavekiln.export.glue import glue_sources, write_folder
from wavekiln.export.libraries import chosen_uri, plug_in_library
from wavekiln.model import Model
from wavekiln.toolchain.systems import find_system

_PREFIXES = """@prefix doap: <http://usefulinc.com/ns/doap#> .
@prefix lv2: <http://lv2plug.in/ns/lv2core#> .
@prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix units: <http://lv2plug.in/ns/extensions/units#> .
"""
_PROPERTIES = {"integer": "lv2:integer", "switch": "lv2:toggled"}
_UNITS = {"dB": "db", "Hz": "hz", "kHz": "khz", "ms": "ms", "s": "s", "%": "pc"}
_CONTROL = "lv2:ControlPort , lv2:InputPort"
_SUFFIXES = {"linux": "so", "windows": "dll", "macos": "dylib"}


def write_lv2(
    model: Model | Bundle,
    folder: str | os.PathLike[str],
    name: str | None = None,
    *,
    title: str | None = None,
    knobs: Mapping[str, Knob] | None = None,
    gains: GainsBySize | None = None,
    uri: str | None = None,
    system: str | None = None,
) -> Effect:
    """Builds a plug-in for "linux", "windows" or "macos"; by default, for this machine.

    Its URI is `urn:wavekiln:NAME` by default. Without a name, it holds a checksum of the weights.
    `gains` are fixed, and come on top of the plug-in's own two.
    """
    effect = describe(model, NEUTRAL_NAME if name is None else name, title, knobs, gains)
    uri, found = chosen_uri(effect, bool(name), uri), find_system(system)
    glue = glue_sources(effect, ("model_lv2.c",), {"WK_URI": syntax.string(uri)})
    library = f"{effect.name}.{_SUFFIXES[found.name]}"
    products = {
        library: plug_in_library(effect, glue, found),
        "manifest.ttl": _manifest(library, uri).encode(),
        "plug-in.ttl": _description(effect, uri).encode(),
    }
    write_folder(effect, Path(folder), glue, products)
    return effect


def _manifest(library: str, uri: str) -> str:
    return f"""{_PREFIXES}
<{uri}> a lv2:Plugin ;
    lv2:binary <{library}> ;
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
    lv2:minorVersion 4 ;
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
        # Saved projects hold the symbol, so it follows the input's name and not the label.
        number = f" {control.element + 1}" if element_count(control.tensor) > 1 else ""
        symbol = _symbol(control.tensor.name + number, taken)
        yield _port(_CONTROL, control.label, symbol, *_range(control))
    yield _port(
        "lv2:ControlPort , lv2:OutputPort",
        "Latency",
        "latency",
        "lv2:designation lv2:latency",
        "lv2:portProperty lv2:reportsLatency , lv2:integer , lv2:connectionOptional",
        "units:unit units:frame",
    )
    for parameter in effect.standard_parameters:
        facts = ["lv2:portProperty lv2:connectionOptional"]
        if parameter.key == "bypass":
            parameter = Parameter("enabled", "Enabled", "switch", Knob(0, 1, 1))
            facts.append("lv2:designation lv2:enabled")
        if parameter.key == "size":
            facts.append("lv2:portProperty lv2:enumeration")
            facts += (
                f"lv2:scalePoint [ rdfs:label {_string(size.label)} ; rdf:value {place} ]"
                for place, size in enumerate(effect.sizes)
            )
        symbol = _symbol(parameter.label, taken)
        yield _port(_CONTROL, parameter.label, symbol, *_range(parameter), *facts)


def _port(classes: str, label: str, symbol: str, *facts: str) -> list[str]:
    return [f"a {classes}", f"lv2:name {_string(label)}", f"lv2:symbol {_string(symbol)}", *facts]


def _range(control: Parameter) -> Iterator[str]:
    yield f"lv2:minimum {float(control.knob.low)!r}"
    yield f"lv2:maximum {float(control.knob.high)!r}"
    yield f"lv2:default {float(control.knob.default)!r}"
    if control.kind in _PROPERTIES:
        yield f"lv2:portProperty {_PROPERTIES[control.kind]}"
    if (unit := control.knob.unit) in _UNITS:
        yield f"units:unit units:{_UNITS[unit]}"
    elif unit:
        pattern = _string(f"%f {unit.replace('%', '%%')}")
        names = f"rdfs:label {_string(unit)} ; units:symbol {_string(unit)}"
        yield f"units:unit [ a units:Unit ; {names} ; units:render {pattern} ]"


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
