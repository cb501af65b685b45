"""Measures and clears the cache. Its folder may hold other files, which are left alone."""

import re
from dataclasses import dataclass
from pathlib import Path

from wavekiln.toolchain.cache import cache_folder
from wavekiln.toolchain.cache_files import own_files

_ENTRY = re.compile(r"[0-9a-f]{32}(\.so|\.o)?")


@dataclass(frozen=True)
class CacheUsage:
    folder: Path
    entries: int
    bytes: int


def cache_usage() -> CacheUsage:
    files = list(own_files(cache_folder()))
    entries = sum(bool(_ENTRY.fullmatch(path.name)) for path, _ in files)
    return CacheUsage(cache_folder(), entries, sum(status.st_size for _, status in files))


def clear_cache() -> CacheUsage:
    """Empties the cache, and returns what it held."""
    usage = cache_usage()
    for path, _ in list(own_files(cache_folder())):
        path.unlink(missing_ok=True)
    return usage
