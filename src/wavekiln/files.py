"""Every file that Wavekiln writes goes through here, so that the user loses none.

No input is written over, nor a file of the user's in a folder that Wavekiln fills. A failure, an
interruption or a kill leaves the old files as they were.
"""

import os
import re
import shutil
import stat
import time
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from wavekiln.errors import Error, InputError

Content: TypeAlias = bytes | memoryview

# What tells the target, what tells the writer, and the target's suffix.
_TEMPORARY = re.compile(r"(\..*\.[0-9a-f]{8})-[0-9a-f]{12}(?:\.[^.]*)?", re.DOTALL)
_STAGING, _STAGED = ".wavekiln-writing-", ".wavekiln-written-"
_REMOVED = ".wavekiln-removed"
_ABANDONED_SECONDS = 3600

# The inputs of each open `protecting` block, by device and inode. All threads share them.
_protected: dict[object, dict[tuple[int, int], Path]] = {}


@contextmanager
def protecting(*inputs: object) -> Iterator[Collection[Path]]:
    """Within the block, nothing writes over `inputs`, or over what readers `protect` meanwhile.

    Yields the paths of both. Whatever is not the path of a file, such as a module, is passed over.
    """
    token = object()
    _protected[token] = paths = dict(filter(None, map(_identified, inputs)))
    try:
        yield paths.values()
    finally:
        del _protected[token]


def protect(path: str | os.PathLike[str]) -> None:
    """Adds an input that was found on the way, such as external data, to the open blocks."""
    if _protected and (entry := _identified(path)):
        for paths in list(_protected.values()):
            paths.setdefault(*entry)


def check_output(path: str | os.PathLike[str]) -> None:
    """Refuses a protected input under any of its names, be that a symbolic or a hard link."""
    if not _protected or not (entry := _identified(path)):
        return
    for paths in list(_protected.values()):
        # The inode of an input that has been deleted may belong to another file by now.
        if (source := paths.get(entry[0])) and _identified(source) == (entry[0], source):
            which = "an input" if source == entry[1] else f"the input {source}"
            raise InputError(f"cannot write {path}: it is {which}, which would be lost")


def _identified(path: object) -> tuple[tuple[int, int], Path] | None:
    if isinstance(path, str | os.PathLike):
        with suppress(OSError, ValueError):
            if stat.S_ISREG((status := Path(path).stat()).st_mode):
                return (status.st_dev, status.st_ino), Path(path).absolute()
    return None


@contextmanager
def replace_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a temporary sibling with the same suffix, which replaces `path` on success."""
    path = Path(path)
    check_output(path)
    with _naming_failures(path):
        _refuse_folder(path)
        if _is_device(path):
            yield path
            return
        target = Path(os.path.realpath(path))
        temporary = target.with_name(f"{_prefix(target)}-{os.urandom(6).hex()}{path.suffix}")
        try:
            temporary.touch(exist_ok=False)
            yield temporary
            _rename_over(temporary, target)
        finally:
            with suppress(OSError):
                temporary.unlink()


@contextmanager
def replace_content(path: str | os.PathLike[str]) -> Iterator[Path]:
    """`replace_file` for a writer in this process that needs no suffix.

    Where the system has files without a name, even a killed process leaves nothing behind.
    """
    with replace_file(path) as temporary:
        descriptor = None if _is_device(temporary) else _open_nameless(temporary.parent)
        if descriptor is None:
            yield temporary
            return
        try:
            temporary.unlink()
            yield (nameless := Path(f"/proc/self/fd/{descriptor}"))
            # Only when given a descriptor does Python make the call that follows the link.
            os.link(nameless, temporary, src_dir_fd=descriptor)
        finally:
            os.close(descriptor)


def remove_leftovers(paths: Iterable[Path]) -> None:
    """Deletes what killed processes were writing for `paths`. Nobody may be writing them now."""
    prefixes = defaultdict(set)
    for target in (Path(os.path.realpath(path)) for path in paths):
        prefixes[target.parent].add(_prefix(target))
    for folder, wanted in prefixes.items():
        with suppress(OSError):
            for entry in folder.iterdir():
                if (match := _TEMPORARY.fullmatch(entry.name)) and match[1] in wanted:
                    entry.unlink(missing_ok=True)


def write_files(
    folder: str | os.PathLike[str],
    files: Mapping[str, Content],
    remove: Collection[str] = (),
    replaceable: Collection[str] = (),
) -> None:
    """Replaces all of `files` and deletes those of `remove` not among them, or does nothing.

    It refuses to change a file that exists, unless that is `replaceable`. The new ones are written
    to a hidden folder. One rename marks that as complete, and from then on `finish_writing` can do
    the rest for a process that was killed.
    """
    folder, token = Path(folder), os.urandom(6).hex()
    staging = folder / f"{_STAGING}{token}"
    with _naming_failures(folder):
        new_folders = [parent for parent in (folder, *folder.parents) if not parent.exists()]
        try:
            staging.mkdir(parents=True)
            finish_writing(folder)
            _remove_abandoned(folder)
            for name in (*files, *remove):
                if name not in replaceable:
                    _refuse_loss(folder / name, files.get(name))
            for name in set(remove).difference(files):
                (staging / f"{name}{_REMOVED}").touch()
            for name, content in files.items():
                with _naming_failures(folder / name):
                    _refuse_folder(folder / name)
                    (staging / name).write_bytes(content)
            staging.rename(folder / f"{_STAGED}{token}")
            finish_writing(folder)
        except BaseException:
            shutil.rmtree(staging, ignore_errors=True)
            with suppress(Error):
                finish_writing(folder)
            for new_folder in new_folders:
                with suppress(OSError):
                    new_folder.rmdir()
            raise


def finish_writing(folder: Path) -> None:
    """Moves into place what `write_files` has written in full. Processes may race to do so."""
    for staged in folder.glob(f"{_STAGED}*"):
        if staged.is_dir() and not staged.is_symlink():
            with _naming_failures(folder), suppress(FileNotFoundError):
                for file in list(staged.iterdir()):
                    _install(file, folder)
                staged.rmdir()


def _install(file: Path, folder: Path) -> None:
    with _naming_failures(folder / file.name), suppress(FileNotFoundError):
        if file.suffix == _REMOVED:
            (folder / file.stem).unlink(missing_ok=True)
            file.unlink()
        else:
            _rename_over(file, folder / file.name)


def _remove_abandoned(folder: Path) -> None:
    for staging in folder.glob(f"{_STAGING}*"):
        with suppress(OSError):
            if time.time() - staging.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(staging)


def _prefix(target: Path) -> str:
    return f".{target.stem[:32]}.{zlib.crc32(os.fsencode(target.name)):08x}"


def _refuse_folder(path: Path) -> None:
    if path.is_dir():
        raise Error(f"cannot write {path}: it is a folder")


def _refuse_loss(path: Path, content: Content | None) -> None:
    if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == content):
        _refuse_folder(path)
        raise InputError(
            f"cannot replace {path}: Wavekiln did not write it, or it has been edited since; "
            "move it away or choose another folder"
        )


def _is_device(path: Path) -> bool:
    """Or a pipe. Neither has content to protect, and neither may be renamed over."""
    return path.exists() and not path.is_file()


def _open_nameless(folder: Path) -> int | None:
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


def _rename_over(source: Path, target: Path) -> None:
    if target.exists() and not source.is_symlink():
        source.chmod(stat.S_IMODE(target.stat().st_mode))
    source.replace(target)


@contextmanager
def _naming_failures(path: Path, action: str = "write") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"cannot {action} {path}: {error.strerror or error}") from error
