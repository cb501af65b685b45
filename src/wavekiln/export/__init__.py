"""A model of sound as a CLAP, VST3 or LV2 plug-in, or as a web page. See docs/plug-ins.md."""

from wavekiln.export.effect import Knob
from wavekiln.export.libraries import targets_for
from wavekiln.export.lv2 import write_lv2
from wavekiln.export.web import write_web
from wavekiln.export.workstations import write_clap, write_vst3

__all__ = ["Knob", "targets_for", "write_clap", "write_lv2", "write_vst3", "write_web"]
