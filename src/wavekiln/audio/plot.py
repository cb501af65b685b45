"""A picture of a sound before and after a model: waveforms above spectrograms."""

import io
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from wavekiln.audio.overview import Overview, Table
from wavekiln.pictures import new_figure
from wavekiln.sound_files.formats import Samples

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLOURS, FULL_SCALE_COLOUR = ("#52708f", "#c8551b"), "#b00020"
RANGE_DECIBELS = 90
LOWEST_HERTZ, PITCH_ROWS = 40, 400
HERTZ_TICKS = (50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000)


class Comparison:
    """Listens to `render_file`. Both sides share their scales."""

    def __init__(self) -> None:
        self._figure = new_figure(13, 6.5)

    def start(self, rate: int) -> None:
        self._before, self._after = Overview(rate), Overview(rate)

    def hear_input(self, block: Samples) -> None:
        self._before.add(block)

    def hear_output(self, block: Samples) -> None:
        self._after.add(block)

    def draw(self, titles: tuple[str, str], file_format: str) -> bytes:
        sounds = (self._before, self._after)
        waves, spectra = self._figure.subplots(
            2, 2, sharex=True, sharey="row", height_ratios=(1, 2)
        )
        for sound, axes, title, colour in zip(sounds, waves, titles, COLOURS, strict=True):
            sound.finish()
            _draw_wave(axes, sound, colour)
            axes.set_title(title, fontsize=11, parse_math=False)
        reach = max(map(abs, waves[0].get_ylim()))
        waves[0].set(ylabel="Sample value", ylim=(-reach, reach))
        meshes = list(map(_draw_spectrogram, spectra, sounds))
        top = max(float(mesh.get_array().max()) for mesh in meshes)
        top = 10 * np.ceil(max(top, -RANGE_DECIBELS / 2) / 10)
        for mesh in meshes:
            mesh.set_clim(top - RANGE_DECIBELS, top)
        self._figure.colorbar(meshes[1], ax=spectra, label="dBFS", pad=0.01, aspect=25)
        spectra[0].set(ylabel="Hz", xlim=(0, self._before.seconds or 1))
        picture = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script
            self._figure.savefig(picture, format=file_format, dpi=120)
        return picture.getvalue()


def _draw_wave(axes: "Axes", sound: Overview, colour: str) -> None:
    seconds, low, high = sound.envelope()
    axes.fill_between(seconds, low, high, color=colour, linewidth=0.5, rasterized=True)
    axes.grid(alpha=0.25)
    peak = max(-low.min(initial=0), high.max(initial=0))
    note = f"peak {20 * np.log10(peak):+.1f} dBFS" if peak else "silence"
    axes.set_title(note, loc="right", fontsize=9, color=FULL_SCALE_COLOUR if peak > 1 else "#555")
    for side in (-1, 1) if peak > 1 else ():
        axes.axhline(side, color=FULL_SCALE_COLOUR, linewidth=0.8, linestyle="--")


def _draw_spectrogram(axes: "Axes", sound: Overview) -> Any:
    seconds, hertz, powers = sound.spectrogram()
    if not len(powers):
        seconds, powers = np.arange(2.0), np.zeros((1, len(hertz)))
    lowest = min(LOWEST_HERTZ, hertz[-1] / 10)
    edges = np.geomspace(lowest, hertz[-1], PITCH_ROWS + 1)
    decibels = 10 * np.log10(np.maximum(_by_pitch(powers, edges / hertz[1]).T, 1e-30))
    mesh = axes.pcolormesh(seconds, edges, decibels, cmap="magma", rasterized=True)
    ticks = [tick for tick in HERTZ_TICKS if lowest <= tick <= hertz[-1]]
    axes.set(yscale="log", xlabel="Seconds")
    axes.set_yticks(ticks, [f"{x // 1000}k" if x >= 1000 else str(x) for x in ticks])
    axes.minorticks_off()
    return mesh


def _by_pitch(powers: Table, edges: Table) -> Table:
    """Rows between `edges`, which count bins. Low rows lie between bins; high ones hold several."""
    below, share = np.divmod((edges[:-1] + edges[1:]) / 2, 1)
    lower, upper = (powers[:, below.astype(int) + step] for step in (0, 1))
    strongest = np.maximum.reduceat(powers, np.rint(edges[:-1]).astype(int), axis=1)
    return np.where(np.diff(edges) < 1, lower ** (1 - share) * upper**share, strongest)
