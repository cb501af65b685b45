"""A C library that opens `.nam` captures at run time. See docs/player.md."""

from wavekiln.player.library import write_player

__all__ = ["write_player"]
