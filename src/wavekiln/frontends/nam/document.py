"""From a file to its JSON object."""

import json
from pathlib import Path

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.nam import limits
from wavekiln.frontends.nam.fields import Field


def read_document(path: Path) -> Field:
    try:
        with path.open("rb") as file:
            content = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise ModelError(f"cannot read the file: {error.strerror or error}") from error
    if len(content) > limits.FILE_BYTES:
        raise UnsupportedError(f"the file is larger than {limits.FILE_BYTES >> 20} MiB")
    try:
        document = json.loads(content)
    except json.JSONDecodeError as error:
        raise ModelError(_diagnosis(error)) from error
    except UnicodeDecodeError as error:
        raise ModelError(f"the file is not UTF-8 text (byte {error.start:,})") from error
    except ValueError as error:
        raise ModelError("the file holds a number with thousands of digits") from error
    except RecursionError as error:
        raise ModelError("the file's JSON is nested too deeply") from error
    if not isinstance(document, dict):
        raise ModelError("the file holds JSON, but not the object of a .nam model")
    return Field(document)


def _diagnosis(error: json.JSONDecodeError) -> str:
    text = error.doc.strip()
    if not text:
        return "the file is empty"
    if text.startswith("<"):
        return "the file is an HTML or XML page, not a model; download it again"
    if text.startswith("version https://git-lfs"):
        return "the file is a Git LFS pointer, not a model; fetch it with `git lfs pull`"
    if text.startswith("{") and text.count("{") > text.count("}"):
        return "the file is truncated: its JSON ends early"
    return f"the file is not valid JSON: {error.msg} (line {error.lineno}, column {error.colno})"
