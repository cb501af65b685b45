"""The Sequential architecture: models that feed one another."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from wavekiln.errors import ModelError
from wavekiln.frontends.documents import limits
from wavekiln.frontends.documents.fields import Field
from wavekiln.frontends.nam.parts import Model, Ports
from wavekiln.operators.traced import Traced


@dataclass(frozen=True)
class Sequential:
    ports: Ports
    models: tuple[Model, ...]

    def __call__(self, x: Traced) -> Traced:
        for model in self.models:
            x = model(x)
        return x


def in_sequence(field: Field, models: Sequence[Model]) -> Sequential:
    """The models pad their own convolutions. `field` is the list that they were read from."""
    ports = [model.ports for model in models]
    for index, (before, after) in enumerate(itertools.pairwise(ports), 1):
        if before.outputs != after.inputs:
            raise ModelError(
                f"{field.path}[{index}] takes {after.inputs} channel(s), "
                f"but the model before it gives {before.outputs}"
            )
    lookback, prewarm = sum(x.lookback for x in ports), sum(x.prewarm for x in ports)
    limits.check_limit(f"{field.path} need", lookback, "past frames", limits.LOOKBACK)
    return Sequential(Ports(ports[0].inputs, ports[-1].outputs, 0, prewarm), tuple(models))
