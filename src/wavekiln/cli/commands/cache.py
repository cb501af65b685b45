"""`wavekiln cache`."""

from typing import Annotated

import typer

from wavekiln.cli import units
from wavekiln.cli.arguments import AsJson
from wavekiln.cli.text import say, say_json


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Remove Wavekiln's entries.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show or clear the cache of compiled models.

    WAVEKILN_CACHE moves it, and WAVEKILN_CACHE_MIB sets the size that it is trimmed to.
    """
    from wavekiln.diagnostics.cache_usage import cache_usage, clear_cache

    usage = clear_cache() if clear else cache_usage()
    amount = f"{units.size(usage.bytes)} in {usage.entries:,} entries"
    if as_json:
        say_json(vars(usage) | {"folder": str(usage.folder), "cleared": clear})
    else:
        say(f"Removed {amount} from {usage.folder}" if clear else f"{usage.folder} holds {amount}")
