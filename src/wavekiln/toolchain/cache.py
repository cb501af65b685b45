"""A cache on disk. Each entry is made once, written atomically and checked before every use.

Entries hold code, so only the user's own files count, and nobody else may enter their folders.
"""

import errno
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path

from wavekiln.errors import ToolchainError
from wavekiln.files import Content, remove_leftovers, replace_content, replace_file
from wavekiln.toolchain.cache_files import note_growth

_CHECKSUM_SIZE = hashlib.sha256().digest_size


def cache_folder() -> Path:
    """`WAVEKILN_CACHE`, or else the user's cache folder. It may not exist yet."""
    if folder := os.environ.get("WAVEKILN_CACHE"):
        return Path(folder).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("wavekiln", appauthor=False)


def digest(*parts: str | Content) -> str:
    """A key that depends on the parts and on where each of them ends."""
    state = hashlib.sha256()
    for part in parts:
        content = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        state.update(len(content).to_bytes(8, "little"))
        state.update(content)
    return state.hexdigest()[:32]


def find_bytes(kind: str, key: str) -> bytes | None:
    """The entry's content, unless it is missing or damaged."""
    content = find_in_place(kind, key, lambda size: memoryview(bytearray(size)))
    return None if content is None else bytes(content)


def find_in_place(kind: str, key: str, allocate: Callable[[int], memoryview]) -> memoryview | None:
    """As `find_bytes`, but reads into memory of the caller's choice, and makes no copy."""
    try:
        with _opened(_entry(kind, key)) as file:
            checksum = file.read(_CHECKSUM_SIZE)
            content = allocate(os.fstat(file.fileno()).st_size - len(checksum))
            file.readinto(content)
    except OSError:
        return None
    return content.toreadonly() if _checksum(content) == checksum else None


def cached_bytes(kind: str, key: str, make: Callable[[], bytes]) -> bytes:
    """The entry's content, from `make()` if it is missing or damaged."""
    if (content := find_bytes(kind, key)) is not None:
        return content
    with _locked(kind, key):
        if (content := find_bytes(kind, key)) is None:
            content = make()
            store_bytes(kind, key, content)
        return content


def store_bytes(kind: str, key: str, *parts: Content) -> None:
    """Sets the entry to the parts, one after another, whatever it held."""
    _create_folder(kind)
    with replace_content(_entry(kind, key)) as temporary, temporary.open("wb") as file:
        file.writelines((_checksum(*parts), *parts))
    note_growth(cache_folder(), sum(map(len, parts)))


def find_file(kind: str, key: str, suffix: str) -> Path | None:
    """The entry's path, unless it is missing or damaged."""
    path = _entry(kind, key + suffix)
    try:
        with _opened(path) as file:
            checksum = _checksum(file.read())
    except OSError:
        return None
    return path if find_bytes(kind, f"{path.name}.sum") == checksum else None


def cached_file(kind: str, key: str, suffix: str, make: Callable[[Path], None]) -> Path:
    """The entry's path. If it is missing or damaged, `make` writes it to the path it is given."""
    if path := find_file(kind, key, suffix):
        return path
    path = _entry(kind, key + suffix)
    with _locked(kind, path.name):
        if not find_file(kind, key, suffix):
            remove_leftovers([path])
            with replace_file(path) as temporary:
                make(temporary)
                checksum = _checksum(temporary.read_bytes())
            store_bytes(kind, f"{path.name}.sum", checksum)
            note_growth(cache_folder(), path.stat().st_size)
    return path


def _entry(kind: str, name: str) -> Path:
    return cache_folder() / kind / name


@contextmanager
def _opened(path: Path) -> Iterator[BufferedReader]:
    """Also marks the entry as used, which keeps it from being trimmed."""
    _make_private(path.parent)
    with path.open("rb") as file:
        _check_owner(path, os.fstat(file.fileno()))
        with suppress(OSError):  # A cache on a read-only disk still serves.
            os.utime(path)
        yield file


def _make_private(folder: Path) -> None:
    _check_owner(folder, status := folder.stat())
    if status.st_mode & 0o077:
        with suppress(OSError):  # Some file systems have no modes.
            folder.chmod(0o700)


def _check_owner(path: Path, status: os.stat_result) -> None:
    # Root can replace any program anyway, and an image may come with its cache.
    if hasattr(os, "geteuid") and status.st_uid not in (0, os.geteuid()):
        raise PermissionError(errno.EPERM, f"{path} belongs to another user")


def _checksum(*parts: Content) -> bytes:
    state = hashlib.sha256()
    for part in parts:
        state.update(part)
    return state.digest()


def _create_folder(kind: str) -> None:
    with _explaining_failures():
        cache_folder().mkdir(0o700, parents=True, exist_ok=True)
        (folder := cache_folder() / kind).mkdir(0o700, exist_ok=True)
        _make_private(folder)


@contextmanager
def _locked(kind: str, name: str) -> Iterator[None]:
    from filelock import FileLock

    _create_folder(kind)
    with _explaining_failures():
        held = FileLock(_entry(kind, f"{name}.lock")).acquire(poll_interval=0.01)
    with held:
        yield


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolchainError(
            f"cannot write to the cache {cache_folder()}: {error.strerror or error}; "
            "set WAVEKILN_CACHE to a writable folder of your own"
        ) from error
