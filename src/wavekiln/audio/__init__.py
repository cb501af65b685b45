"""Sound files, and running a model over one."""

from wavekiln.audio.render import Rendered, render_file
from wavekiln.audio.writing import write_sound

__all__ = ["Rendered", "render_file", "write_sound"]
