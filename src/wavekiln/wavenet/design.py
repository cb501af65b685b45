"""All that decides which function an engine computes."""

from collections.abc import Mapping
from dataclasses import dataclass

from wavekiln.ir import Array
from wavekiln.wavenet.arrays import Sizes

RECORDABLE = ("logits", "probabilities", "residuals", "skips")
SILENT_CODE = 128


@dataclass(frozen=True)
class Design:
    weights: Mapping[str, Array]
    sizes: Sizes
    dilations: tuple[int, ...]
    variant: str
    embed_tanh: bool
    batch: int
    repeat: int  # samples per conditioning frame
    chunk: int  # the most samples in one run
    record: tuple[str, ...]

    @property
    def first_code(self) -> int:
        classes = self.sizes.classes
        return SILENT_CODE if classes > SILENT_CODE else classes // 2

    @property
    def tap_delays(self) -> tuple[int, ...]:
        """Each is one less than its dilation, because the taps are computed a step ahead."""
        return tuple(dilation - 1 for dilation in self.dilations)

    @property
    def multiply_adds(self) -> int:
        """The multiply-adds for one sample of one stream."""
        return sum(array.size for name, array in self.weights.items() if name.startswith("W"))

    def recorded_shape(self, name: str) -> tuple[int, ...]:
        """Returns the shape of what one step records under `name`."""
        sizes = self.sizes
        if name in ("logits", "probabilities"):
            return (self.batch, sizes.classes)
        return (sizes.layers, self.batch, sizes.residual if name == "residuals" else sizes.skip)


def dilations(layers: int, max_dilation: int) -> tuple[int, ...]:
    return tuple(1 << layer % max_dilation.bit_length() for layer in range(layers))
