"""Reads the values of flags. A tensor's name may hold any character, so values end the text."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import typer

Item = TypeVar("Item")


def parse_each(
    flag: str, form: str, texts: Iterable[str] | None, parse: Callable[[str], tuple[str, Item]]
) -> dict[str, Item]:
    items: dict[str, Item] = {}
    for text in texts or ():
        name, item = parse_one(flag, form, text, parse)
        if name in items:
            raise typer.BadParameter(f"{name!r} is given twice", param_hint=flag)
        items[name] = item
    return items


def parse_one(flag: str, form: str, text: str, parse: Callable[[str], Item]) -> Item:
    try:
        return parse(text)
    except (ValueError, RecursionError):
        raise typer.BadParameter(f"expected {form}, got {text!r}", param_hint=flag) from None


def shape(text: str) -> tuple[str, tuple[int | range | None, ...]]:
    name, dims = _named(text)
    return name, tuple(map(_dim, dims.split(","))) if dims else ()


def value(text: str) -> tuple[str, Any]:
    """JSON, where a list of several numbers needs no brackets."""
    name, numbers = _named(text)
    items = json.loads(f"[{numbers}]")
    if not items:
        raise ValueError(text)
    return name, items[0] if len(items) == 1 else items


def time_axis(text: str) -> tuple[str, int]:
    name, axis = _named(text)
    return name, int(axis)


def state(text: str) -> tuple[str, str]:
    r"""Both sides are names, so an equals sign inside one is written `\=`."""
    output, fed = (name.replace(r"\=", "=") for name in re.split(r"(?<!\\)=", text))
    if not output or not fed:
        raise ValueError(text)
    return output, fed


def stft(text: str) -> tuple[int, int, str]:
    size, hop, window = text.split(",")
    return int(size), int(hop), window.strip()


def context(text: str) -> tuple[int, int]:
    hop, history = text.split(",")
    return int(hop), int(history)


def _named(text: str) -> tuple[str, str]:
    name, _, rest = text.rpartition("=")
    if not name:
        raise ValueError(text)
    return name, rest


def _dim(text: str) -> int | range | None:
    if text.strip() == "?":
        return None
    low, colon, high = text.partition(":")
    return range(int(low), int(high) + 1) if colon else int(low)
