"""The object around each model: version, sample rate, architecture, and the models inside it."""

import re
import warnings

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.documents import limits
from wavekiln.frontends.documents.fields import Field
from wavekiln.frontends.nam.parts import Model
from wavekiln.frontends.nam.slimming import slimmed
from wavekiln.frontends.nam.wavenet_reader import read_wavenet
from wavekiln.frontends.nam.weights import Weights

ARCHITECTURES = ("WaveNet", "LSTM", "ConvNet", "Linear", "Sequential", "SlimmableContainer")
OLDEST_VERSION, NEWEST_VERSION = (0, 5, 0), (0, 7, 0)
UNKNOWN_RATE = -1


class EnvelopeReader:
    """Reads the models of one file, which share its sample rate and its limits."""

    def __init__(self) -> None:
        self.sample_rate: float | None = None
        self.models = 0
        # What one model of a sequence plays while it warms up reaches the next. So within a
        # sequence, each convolution starts from zeros of its own, as in the player.
        self.is_in_sequence = False

    def read(self, envelope: Field, size: float = 1.0, depth: int = 0) -> Model:
        self.models += 1
        limits.check_limit("the file has at least", self.models, "models", limits.MODELS)
        limits.check_limit(f"{envelope.path} is nested", depth, "deep", limits.NESTING)
        _check_version(envelope["version"])
        architecture = envelope["architecture"].choice(ARCHITECTURES)
        self._note_sample_rate(envelope["sample_rate"])
        config, weights = envelope["config"], Weights(envelope["weights"], self.is_in_sequence)
        model: Model
        match architecture:  # most captures are WaveNets, and need not wait for the other readers
            case "WaveNet":
                nested = config["condition_dsp"]
                condition = self.read(nested, depth=depth + 1) if nested.is_given else None
                model = slimmed(read_wavenet(config, weights, condition), config, size)
            case "LSTM":
                from wavekiln.frontends.nam.lstm import read_lstm

                model = read_lstm(config, weights, self.sample_rate or limits.CUSTOMARY_RATE)
            case "ConvNet":
                from wavekiln.frontends.nam.convnet import read_convnet

                model = read_convnet(config, weights)
            case "Linear":
                from wavekiln.frontends.nam.linear import read_linear

                model = read_linear(config, weights)
            case "Sequential":
                from wavekiln.frontends.nam.sequential import in_sequence

                entries = config["models"].entries(limits.MODELS)
                outside, self.is_in_sequence = self.is_in_sequence, True
                models = [self.read(entry, depth=depth + 1) for entry in entries]
                self.is_in_sequence = outside
                model = in_sequence(config["models"], models)
            case _:
                model = self._chosen_submodel(config["submodels"], size, depth + 1)
        weights.finish()
        return model

    def _chosen_submodel(self, submodels: Field, size: float, depth: int) -> Model:
        """All of them are read, so a file is sound or broken whatever the size."""
        entries = submodels.entries(limits.MODELS)
        chosen = _chosen_place(submodels, size)
        models = [self.read(entry["model"], depth=depth) for entry in entries]
        for entry, model in zip(entries, models, strict=True):
            if (model.ports.inputs, model.ports.outputs) != (1, 1):
                raise ModelError(f"{entry['model'].path} must be mono, since a container is")
        return models[chosen]

    def _note_sample_rate(self, field: Field) -> None:
        if field.otherwise(UNKNOWN_RATE).number() == UNKNOWN_RATE:
            return
        rate = field.sample_rate()
        if self.sample_rate not in (None, rate):
            raise field.mismatch(f"{self.sample_rate:g}, as elsewhere in the file")
        self.sample_rate = rate


def metadata_for(envelope: Field, size: float) -> list[Field]:
    """What describes the model at `size`: a chosen submodel's, and then its container's."""
    found: list[Field] = []
    while True:
        found.insert(0, envelope["metadata"].otherwise({}))
        if envelope["architecture"].value != "SlimmableContainer":
            return found
        submodels = envelope["config"]["submodels"]
        envelope = submodels.entries(limits.MODELS)[_chosen_place(submodels, size)]["model"]
        size = 1.0


def _chosen_place(submodels: Field, size: float) -> int:
    bounds = [entry["max_value"].number() for entry in submodels.entries(limits.MODELS)]
    if bounds != sorted(set(bounds)) or bounds[-1] < 1:
        raise ModelError(f"max_value must increase along {submodels.path} and reach 1")
    return sum(size >= bound for bound in bounds[:-1])


def _check_version(field: Field) -> None:
    text = field.value
    if not isinstance(text, str) or not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){2}", text):
        raise field.mismatch("three numbers in a string, such as '0.5.4'")
    version = tuple(map(int, text.split(".")))
    if version < OLDEST_VERSION or version[:2] > NEWEST_VERSION[:2]:
        raise UnsupportedError(f"{field.path} is {text}; supported are 0.5.0 to 0.7.x")
    if version > NEWEST_VERSION:
        warnings.warn(f".nam version {text} is read as 0.7.0, the newest known", stacklevel=1)
