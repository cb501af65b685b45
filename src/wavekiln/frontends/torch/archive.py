"""Reads a `.pt2` file without PyTorch's own loader, which unpickles and evaluates parts of it."""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import torch

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.impostors import OPENING_BYTES, impostor

SCHEMA_VERSION = 8
LARGEST_CONTENT = 4 << 30
# The archive numbers the element types in this order, from 1.
DTYPES = {
    **dict(enumerate((torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64), 1)),
    **dict(enumerate((torch.float16, torch.float32, torch.float64, torch.complex32), 6)),
    **dict(enumerate((torch.complex64, torch.complex128, torch.bool, torch.bfloat16), 10)),
    28: torch.uint16,
    34: torch.uint32,
    35: torch.uint64,
}


@dataclass(frozen=True)
class Archive:
    document: dict[str, Any]
    tensors: dict[str, torch.Tensor]  # the parameters, buffers and constants, by their names
    samples: Any  # the example that it was exported with, or None


def read_archive(source: Path | BinaryIO) -> Archive:
    try:
        with zipfile.ZipFile(source) as file:
            return _read(file)
    except zipfile.BadZipFile as error:
        opening = source.read_bytes()[:OPENING_BYTES] if isinstance(source, Path) else b"PK"
        what = None if opening.startswith(b"PK") else impostor(opening)
        raise ModelError(
            f"the file is {what or 'truncated, damaged or not a .pt2 archive'}"
        ) from error
    except OSError as error:
        raise ModelError(f"cannot read the file: {error.strerror}") from error


def _read(file: zipfile.ZipFile) -> Archive:
    if sum(entry.file_size for entry in file.infolist()) > LARGEST_CONTENT:
        raise UnsupportedError(f"the archive holds more than {LARGEST_CONTENT >> 30} GiB")
    entries = {name.partition("/")[2]: name for name in file.namelist()}
    models = [name for name in entries if name.startswith("models/") and name.endswith(".json")]
    if len(models) != 1:
        raise ModelError(
            f"the archive holds {len(models)} exported programs, not one; write it with "
            "torch.export.save from PyTorch 2.9 or later"
        )
    model = models[0].removeprefix("models/").removesuffix(".json")
    document = json.loads(file.read(entries[models[0]]))
    if (version := document["schema_version"]["major"]) != SCHEMA_VERSION:
        raise UnsupportedError(
            f"its schema is version {version}, and only {SCHEMA_VERSION} is known"
        )
    tensors, storages = {}, dict[str, bytearray]()
    for kind in ("weights", "constants"):
        if (index := f"data/{kind}/{model}_{kind}_config.json") not in entries:
            raise UnsupportedError(f"its {kind} are pickled; save it with PyTorch 2.9 or later")
        for name, entry in json.loads(file.read(entries[index]))["config"].items():
            if entry["use_pickle"]:
                raise UnsupportedError(f"{name!r} is pickled, and loading it could run code")
            if (path := f"data/{kind}/{entry['path_name']}") not in storages:
                storages[path] = bytearray(file.read(entries[path]))
            tensors[name] = _tensor(storages[path], entry["tensor_meta"])
            if entry["is_param"]:
                tensors[name] = torch.nn.Parameter(tensors[name], requires_grad=False)
    samples = entries.get(f"data/sample_inputs/{model}.pt")
    return Archive(document, tensors, _samples(file.read(samples)) if samples else None)


def dtype_of(code: int) -> torch.dtype:
    if code not in DTYPES:
        raise UnsupportedError(f"the element type with the number {code} is not supported")
    return DTYPES[code]


def _tensor(content: bytearray, description: dict[str, Any]) -> torch.Tensor:
    dtype = dtype_of(description["dtype"])
    sizes, strides = ([x["as_int"] for x in description[key]] for key in ("sizes", "strides"))
    if 0 in sizes:
        return torch.zeros(sizes, dtype=dtype)
    flat = torch.frombuffer(content, dtype=dtype)
    return flat.as_strided(sizes, strides, description["storage_offset"]["as_int"])


def _samples(content: bytes) -> Any:
    """PyTorch's restricted loader makes tensors and containers, and calls nothing else."""
    try:
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception:  # The example is only a help, and may be empty or of the user's own classes.
        return None
