"""Sound files, and running a model over one."""

from wavekiln.audio.controls import Controlled
from wavekiln.audio.levels import Gains, Levels
from wavekiln.audio.render import Rendered, render_file
from wavekiln.sound_files.writing import write_sound

__all__ = ["Controlled", "Gains", "Levels", "Rendered", "render_file", "write_sound"]
