"""Writes files so that a failure leaves the old ones as they were."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from wavekiln.errors import Error


@contextmanager
def replace_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a temporary sibling with the same suffix, which replaces `path` on success."""
    path = Path(path)
    with _naming_failures(path):
        if path.is_dir():
            raise Error(f"cannot write {path}: it is a folder")
        if path.exists() and not path.is_file():
            # A device or a pipe has no content to protect, and must not be renamed over.
            yield path
            return
        target = Path(os.path.realpath(path))
        temporary = target.with_name(f".{target.stem[:32]}.{os.urandom(6).hex()}{path.suffix}")
        try:
            temporary.touch(exist_ok=False)
            yield temporary
            with suppress(FileNotFoundError):
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            temporary.replace(target)
        finally:
            with suppress(OSError):
                temporary.unlink()


def write_files(
    folder: str | os.PathLike[str], files: Mapping[str, bytes], remove: Iterable[str] = ()
) -> None:
    """Stages all of `files` before replacing any, then deletes those of `remove` not among them."""
    folder = Path(folder)
    with _naming_failures(folder):
        new_folders = [parent for parent in (folder, *folder.parents) if not parent.exists()]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with ExitStack() as staged:
                for name, content in files.items():
                    staged.enter_context(replace_file(folder / name)).write_bytes(content)
        except BaseException:
            for new_folder in new_folders:
                with suppress(OSError):
                    new_folder.rmdir()
            raise
    for name in set(remove).difference(files):
        with _naming_failures(folder / name, "remove"):
            (folder / name).unlink(missing_ok=True)


@contextmanager
def _naming_failures(path: Path, action: str = "write") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"cannot {action} {path}: {error.strerror or error}") from error
