"""Prints text so that names from files and models can never control the terminal."""

import io
import json
import sys
import unicodedata


def prepare_streams() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def harmless(text: str) -> str:
    """One line, with every control character spelled out."""
    if text.isprintable():
        return text
    return "".join(
        x if x.isprintable() or unicodedata.category(x) == "Zs" else ascii(x)[1:-1] for x in text
    )


def say(line: str = "") -> None:
    print(harmless(line))


def say_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def warn(message: str) -> None:
    print(f"wavekiln: warning: {harmless(' '.join(message.split()))}", file=sys.stderr)


def complain(message: str) -> None:
    lines = map(harmless, message.split("\n"))
    print("wavekiln:", "\n".join(lines), file=sys.stderr)
