"""Quantities as people read them."""

from collections.abc import Sequence


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    return _scaled(seconds * 1e9, 1000, (" ns", " us", " ms", " s"))


def size(byte_count: int) -> str:
    return _scaled(byte_count, 1024, (" B", " KiB", " MiB", " GiB"))


def large(number: float) -> str:
    return _scaled(number, 1000, ("", " k", " M", " G", " T"))


def times_real_time(factor: float) -> str:
    return f"{_rounded(factor)}x real time"


def _scaled(number: float, step: int, units: Sequence[str]) -> str:
    power = 0
    while number >= step - 0.5 and power + 1 < len(units):
        number, power = number / step, power + 1
    return _rounded(number) + units[power]


def _rounded(number: float) -> str:
    return f"{number:.3g}" if number < 100 else f"{number:,.0f}"
