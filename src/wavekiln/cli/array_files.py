"""Tensors by name in .npy and .npz files. Nothing is ever unpickled."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

from numpy.lib import format as npy

from wavekiln.bundle import Manifest
from wavekiln.errors import InputError
from wavekiln.files import protect, replace_content
from wavekiln.impostors import impostor
from wavekiln.ir import Array


def read_feeds(path: Path, manifest: Manifest) -> dict[str, Array]:
    """An .npy has no name, so it feeds a model's only input."""
    found = read_arrays(path)
    if isinstance(found, dict):
        return found
    names = [info.name for info in manifest.inputs]
    if len(names) != 1:
        raise InputError(f"{path} holds one array, but the model takes {names}; use an .npz")
    return {names[0]: found}


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """`np.savez` would mistake a tensor called "file" for its own argument."""
    with replace_content(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def read_arrays(path: Path) -> Array | dict[str, Array]:
    protect(path)
    try:
        with path.open("rb") as file:
            if file.peek().startswith(npy.MAGIC_PREFIX):
                return npy.read_array(file, allow_pickle=False)
            if not file.peek().startswith(b"PK") and (description := impostor(file.peek())):
                raise InputError(f"cannot read {path}: the file is {description}")
            with zipfile.ZipFile(file) as archive:
                return {
                    name.removesuffix(".npy"): npy.read_array(
                        archive.open(name), allow_pickle=False
                    )
                    for name in archive.namelist()
                }
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # the ZIP and header parsers raise a dozen kinds
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"cannot read {path}: it is no .npy or .npz of numbers ({cause})"
        ) from error
