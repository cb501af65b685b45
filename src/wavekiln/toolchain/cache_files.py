"""Finds the cache's own files, and trims them to a size. Other files in its folder stay."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wavekiln.errors import ToolchainError

KINDS = ("architectures", "bundles", "cubins", "latest-library", "libraries", "objects", "tunings")
DEFAULT_MEBIBYTES = 2048
# A build in another process may be about to link what it stored this recently.
SPARED_SECONDS = 600

# Beside entries there are checksums, locks, and what a killed process was writing.
_OWN_FILE = re.compile(r"(\.[0-9a-f]{32}\.[0-9a-f-]+|[0-9a-f]{32})(\.so|\.o)?(\.sum|\.lock)?")
# This is what each folder may still grow by before this process looks at all of it again.
_allowances: dict[Path, int] = {}


def size_limit() -> int:
    """Returns the size in bytes to which the cache is trimmed."""
    text = os.environ.get("WAVEKILN_CACHE_MIB") or str(DEFAULT_MEBIBYTES)
    if not text.isdecimal():
        raise ToolchainError(f"WAVEKILN_CACHE_MIB must be a whole number, not {text!r}")
    return int(text) << 20


def own_files(cache: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for kind in KINDS:
        with suppress(OSError), os.scandir(cache / kind) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if _OWN_FILE.fullmatch(entry.name) and entry.is_file():
                        yield cache / kind / entry.name, entry.stat()


def note_growth(cache: Path, size: int) -> None:
    _allowances[cache] = _allowances.get(cache, 0) - size
    if _allowances[cache] <= 0:
        _allowances[cache] = size_limit() // 16
        trim(cache)


def trim(cache: Path) -> None:
    """Removes the entries that were used longest ago, until the rest are within the limit."""
    entries = defaultdict(list)
    for path, status in own_files(cache):
        entries[path.parent, path.name[:32]].append((status.st_mtime, status.st_size, path))
    surplus = sum(size for files in entries.values() for _, size, _ in files) - size_limit()
    for files in sorted(entries.values(), key=max):
        if surplus <= 0 or max(files)[0] > time.time() - SPARED_SECONDS:
            return
        for _, size, path in files:
            with suppress(OSError):
                path.unlink()
            surplus -= size
