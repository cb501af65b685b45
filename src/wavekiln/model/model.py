"""`Model`: a compiled network."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from wavekiln.bundle import Bundle, Report, TensorInfo, Variant, read_bundle, write_bundle
from wavekiln.bundle.naming import NEUTRAL_NAME
from wavekiln.errors import InputError, ModelError
from wavekiln.ir import Array
from wavekiln.model.feeds import Feeds, InputSlot, check_names, with_shapes
from wavekiln.model.lending import lends_outputs, lent_outputs
from wavekiln.model.native import Engine, Instance, runnable_target
from wavekiln.model.stream import Stream
from wavekiln.toolchain.build import Progress


class Model:
    """Made by `compile` or `load`. Safe to share between threads."""

    def __init__(self, bundle: Bundle, progress: Progress | None = None) -> None:
        self.bundle, self._manifest = bundle, bundle.manifest
        self._slots = [InputSlot(info) for info in bundle.manifest.inputs]
        self._input_names = [info.name for info in bundle.manifest.inputs]
        self._forms = tuple(slot.form for slot in self._slots)
        self._output_names = tuple(info.name for info in bundle.manifest.outputs)
        self._has_state = bundle.manifest.has_state
        self._idle: list[Instance] = []
        self._engine: Engine | None = None
        if runnable_target(self._manifest):
            self._engine = Engine(bundle, progress)
        self._lends = self._engine and lends_outputs(self._manifest, self._engine.instance_bytes)

    @property
    def inputs(self) -> dict[str, TensorInfo]:
        return {info.name: info for info in self._manifest.inputs}

    @property
    def outputs(self) -> dict[str, TensorInfo]:
        return {info.name: info for info in self._manifest.outputs}

    @property
    def latency(self) -> dict[str, int]:
        """By how many of its own frames each output of `push` is late."""
        return {info.name: info.delay or 0 for info in self._manifest.outputs}

    @property
    def report(self) -> Report:
        return self._manifest.report

    @property
    def target(self) -> str:
        """Among several, the best that this processor runs."""
        return runnable_target(self._manifest) or self._manifest.target

    @property
    def variants(self) -> tuple[Variant, ...]:
        """Empty, unless the model was compiled from lists of shapes, targets or sizes."""
        return self._manifest.variants

    @property
    def sample_rate(self) -> float | None:
        return self._manifest.sample_rate

    @property
    def channels(self) -> tuple[int, int] | None:
        """In and out, if the model turns sound into sound."""
        channels = self._manifest.channels
        return (channels[0], channels[-1]) if channels else None

    def run(self, feeds: Feeds) -> dict[str, Array]:
        """One run from a fresh state. A streaming model takes whole signals."""
        try:
            instance = self._idle.pop()
        except IndexError:
            instance = self._new_instance()
        if self._lends:
            return self._run_lending(instance, feeds)
        try:
            if self._has_state:
                return self._run_afresh(instance, feeds)
            try:
                named = instance.run.call_with_feeds(feeds, self._forms, self._output_names)
            except InputError as error:
                raise with_shapes(error, self._slots, [*map(feeds.get, self.inputs)]) from None
            if named is not None:
                return named
            results = self._run_stateless(instance.run, feeds)
            return {name: results[place] for place, name in enumerate(self._output_names)}
        finally:
            self._idle.append(instance)

    def __call__(self, *arrays: Any) -> Any:
        """`run` by position. One output comes back bare, several as a tuple."""
        if len(arrays) != len(self._slots):
            raise InputError(
                f"the model takes {self._input_names}, but got {len(arrays)} arguments"
            )
        results = tuple(self.run(dict(zip(self._input_names, arrays, strict=True))).values())
        return results[0] if len(results) == 1 else results

    def stream(self, size: float | None = None) -> Stream:
        """A new, independent state; `size` is as for `Stream.select_size`."""
        stream = Stream(self._manifest, self._new_instance())
        if size is not None:
            stream.select_size(size)
        return stream

    def save(
        self, folder: str | os.PathLike[str], name: str = NEUTRAL_NAME, *, embed: bool = False
    ) -> None:
        """Writes a bundle whose files and C symbols start with `name`.

        `embed` also writes the weights as a C array.
        """
        write_bundle(self.bundle, Path(folder), name, embed)

    def __reduce__(self) -> tuple[type["Model"], tuple[Bundle]]:
        return Model, (self.bundle,)

    def __repr__(self) -> str:
        return f"<Model {list(self.inputs)} -> {list(self.outputs)} for {self.target}>"

    def _new_instance(self) -> Instance:
        return Instance(self._engine or Engine(self.bundle))

    def _run_lending(self, instance: Instance, feeds: Feeds) -> dict[str, Array]:
        addresses = self._run_stateless(instance.function("run_in_place"), feeds)
        return lent_outputs(instance, self._manifest.outputs, addresses, self._keep_if_needed)

    def _keep_if_needed(self, instance: Instance) -> None:
        """A caller who drops many results at once wants that memory back."""
        if not self._idle:
            self._idle.append(instance)

    def _run_stateless(self, run: Callable[..., Any], feeds: Feeds) -> Any:
        if type(feeds) is not dict or len(feeds) != len(self._slots):
            check_names(feeds, self._slots)
        try:
            arrays = [slot.dense(feeds[slot.name]) for slot in self._slots]
        except KeyError:
            check_names(feeds, self._slots)
            raise
        try:
            return run(*arrays)
        except InputError as error:
            raise with_shapes(error, self._slots, arrays) from None

    def _run_afresh(self, instance: Instance, feeds: Feeds) -> dict[str, Array]:
        stream = Stream(self._manifest, instance)
        stream.reset()
        results = stream.push(feeds)
        for name, rest in stream.flush().items():
            results[name] = np.concatenate([results[name], rest], self.outputs[name].time_axis)
        return results


def load(folder: str | os.PathLike[str], name: str | None = None) -> Model:
    """Opens a bundle. This builds and runs its C, so open only bundles that you trust."""
    bundle = read_bundle(Path(folder), name)
    try:
        model = Model(bundle)
        if model._engine:
            model._idle.append(model._new_instance())  # damaged weights show now
    except (ModelError, TypeError) as error:
        raise ModelError(f"{folder}: {error}") from None
    return model
