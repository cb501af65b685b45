"""`WaveNet`: checks a call, cuts it into chunks and hands them to a back end."""

import os
import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Protocol, Self

import numpy as np

from wavekiln.compiler.driver import Progress
from wavekiln.errors import Error, InputError, UnsupportedError
from wavekiln.ir import Array
from wavekiln.model import Model
from wavekiln.wavenet import arrays
from wavekiln.wavenet.arrays import checked_array, checked_choice, checked_integer
from wavekiln.wavenet.design import RECORDABLE, Design, dilations
from wavekiln.wavenet.graph import compile_engine
from wavekiln.wavenet.strategies import STRATEGIES, make_plan
from wavekiln.wavenet.tuning import fastest_plan

DEVICES = ("cpu", "cuda")
USUAL_CHUNK = 2048
USUAL_RECORDED_CHUNK = 64  # each recorded step takes memory
LONGEST = 1 << 24
LARGEST_HALF = float(np.finfo(np.float16).max)


class Backend(Protocol):
    """Takes one chunk of checked arrays, under the names of the bundle's inputs."""

    def push(self, feeds: Mapping[str, Array]) -> dict[str, Array]: ...
    def reset(self) -> None: ...


class WaveNet:
    """Generates codes for `batch` independent streams. docs/wavenet.md explains the arguments.

    Use it from one thread at a time.
    """

    def __init__(
        self,
        weights: Mapping[str, Any],
        *,
        max_dilation: int,
        variant: str = "vocoder",
        embed_tanh: bool = False,
        batch: int = 1,
        repeat: int = 1,
        precision: str = "f32",
        strategy: str = "auto",
        device: str = "cpu",
        chunk: int | None = None,
        record: str | Iterable[str] = (),
        threads: int | None = None,
        target: str = "native",
        sparse: bool | None = None,
        tune: bool = False,
        progress: Progress | None = None,
    ) -> None:
        checked, self.sizes = arrays.checked_weights(weights, variant)
        if checked_choice("precision", precision, ("f32", "f16")) == "f16":
            _check_half_range(checked)
        checked_choice("strategy", strategy, STRATEGIES)
        names = record if isinstance(record, Iterable) and not isinstance(record, str) else [record]
        recorded = tuple(dict.fromkeys(checked_choice("record", x, RECORDABLE) for x in names))
        if chunk is None:
            chunk = USUAL_RECORDED_CHUNK if recorded else USUAL_CHUNK
        self.batch = checked_integer("batch", batch, 1, LONGEST)
        self.repeat = checked_integer("repeat", repeat, 1, LONGEST)
        frames = max(checked_integer("chunk", chunk, 1, LONGEST) // self.repeat, 1)
        self.chunk = frames * self.repeat
        design = Design(
            checked,
            self.sizes,
            dilations(self.sizes.layers, checked_integer("max_dilation", max_dilation, 1, LONGEST)),
            variant,
            bool(embed_tanh),
            self.batch,
            self.repeat,
            self.chunk,
            recorded,
        )
        self._design = replace(design, weights={})  # the back end has its own form of them
        self._seed = secrets.randbits(64)
        self._records: dict[str, Array] | None = None
        self._model: Model | None = None
        self._backend: Backend | None = None
        self._is_closed = False
        self.strategy, self.threads = strategy, 1
        self._is_on_gpu = checked_choice("device", str(device).split(":")[0], DEVICES) == "cuda"
        if self._is_on_gpu:
            self._backend = _cuda_backend(design, precision, strategy, str(device))
            self.strategy = getattr(self._backend, "strategy", strategy)
            return
        options = {"weights": precision, "target": target, "sparse": sparse}
        if tune and strategy == "auto":
            plan = fastest_plan(design, threads, options)
        else:
            plan = make_plan(design, strategy, threads)
        self.strategy, self.threads = plan.strategy, plan.threads
        self._model = compile_engine(design, plan, progress=progress, **options)

    @property
    def model(self) -> Model:
        """The compiled graph, for its report and its bundle."""
        self._require_open()
        if self._model is None:
            raise UnsupportedError("an engine on a GPU has no compiled model; use device='cpu'")
        return self._model

    def generate(
        self,
        cond: Any,
        *,
        selectors: Any = None,
        final: Any = None,
        seed: int | None = None,
        temperature: float = 1.0,
        greedy: bool = False,
        forced: Any = None,
        callback: Callable[[Array], object] | None = None,
    ) -> Array:
        """The next codes, [batch, frames * repeat], for `cond` of [frames, L, batch, 2R]."""
        backend, batch, repeat = self._open_backend(), self.batch, self.repeat
        frames = self._checked_frames(cond, final)
        samples = frames["cond"].shape[0] * repeat
        if sum([selectors is not None, seed is not None, bool(greedy)]) > 1:
            raise InputError("give only one of selectors, seed and greedy")
        if callback is not None and not callable(callback):
            raise InputError(f"callback must be a function, not {callback!r}")
        heat = np.array(0 if greedy else arrays.checked_temperature(temperature), np.float32)
        draws, fixed = np.empty((0, batch), np.float32), np.empty((batch, 0), np.int32)
        if self._stays_on_gpu(selectors):
            draws = self._checked("selectors", selectors, (samples, batch))
        elif selectors is not None:
            draws = arrays.checked_selectors(selectors, (samples, batch))
        if forced is not None:
            fixed = arrays.checked_codes(forced, (batch, samples), self.sizes.classes)
        if seed is not None:
            self._seed = checked_integer("seed", seed, 0, 2**64 - 1)

        codes, design, self._records = np.empty((batch, samples), np.int32), self._design, None
        records = {x: np.empty((samples, *design.recorded_shape(x)), "f4") for x in design.record}
        for start in range(0, samples, self.chunk):
            self._require_open()  # the callback may have closed it
            steps = slice(start, start + self.chunk)
            results = backend.push({
                **{name: _rows(x, steps, repeat) for name, x in frames.items()},
                "selectors": _rows(draws, steps, 1),
                "forced": fixed[:, steps],
                "seed": np.array(self._seed, np.uint64),
                "temperature": heat,
            })  # fmt: skip
            _check_picks(results["codes"], start)
            codes[:, steps] = results["codes"]
            for name, recorded in records.items():
                recorded[steps] = results[name]
            if callback:
                callback(results["codes"])
        self._records = records
        return codes

    def inspect(self) -> dict[str, Array]:
        """The values that `record` names, for each step of the last `generate`."""
        self._require_open()
        if not self._design.record:
            raise InputError(f"nothing is recorded; make the engine with record={RECORDABLE}")
        if self._records is None:
            raise InputError("there is nothing to inspect before generate() has finished")
        return dict(self._records)

    def reset(self) -> None:
        """Back to silence, and to the start of the seed's numbers."""
        self._open_backend().reset()
        self._records = None

    def save(self, folder: str | os.PathLike[str], name: str = "model") -> None:
        """Writes a C bundle, which starts from silence."""
        saver = self._backend if hasattr(self._backend, "save") else self.model
        saver.save(folder, name)  # type: ignore[union-attr]

    def close(self) -> None:
        """Frees the memory and ends the threads."""
        if close := getattr(self._backend, "close", None):
            close()
        self._backend = self._model = self._records = None
        self._is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self._is_closed:
            raise Error("this WaveNet is closed")

    def _open_backend(self) -> Backend:
        self._require_open()
        if self._backend is None:  # made late, since a model for another target can only be saved
            self._backend = self.model.stream()
        return self._backend

    def _checked_frames(self, cond: Any, final: Any) -> dict[str, Array]:
        sizes = self.sizes
        cond = self._checked("cond", cond, (None, sizes.layers, self.batch, 2 * sizes.residual))
        shape = (cond.shape[0], self.batch, sizes.skip)
        if self._design.variant == "vocoder":
            if final is not None:
                raise InputError("only the translation variant takes 'final'")
            return {"cond": cond}
        if final is None:
            raise InputError(f"the translation variant needs 'final', of the shape {list(shape)}")
        return {"cond": cond, "final": self._checked("final", final, shape)}

    def _checked(self, name: str, given: Any, shape: tuple[int | None, ...]) -> Any:
        if not self._stays_on_gpu(given):
            return checked_array(name, given, shape)
        arrays.check_shape(name, given.shape, shape)
        return given

    def _stays_on_gpu(self, given: Any) -> bool:
        return self._is_on_gpu and hasattr(given, "__cuda_array_interface__")


def _rows(array: Any, steps: slice, repeat: int) -> Any:
    """Not every array on a GPU can be sliced, so a whole one stays as it is."""
    start, stop = steps.start // repeat, steps.stop // repeat
    return array if start == 0 and stop >= array.shape[0] else array[start:stop]


def _check_half_range(weights: Mapping[str, Array]) -> None:
    for name, array in weights.items():
        if np.abs(array).max() > LARGEST_HALF:
            raise InputError(f"{name!r} holds values too large for precision='f16'")


def _check_picks(codes: Array, start: int) -> None:
    if codes.min() < 0:
        step, stream = np.argwhere(codes.T < 0)[0]
        raise InputError(
            f"the logits of stream {stream} are not finite at sample {start + step}; "
            "check the conditioning, and reset() before going on"
        )


def _cuda_backend(design: Design, precision: str, strategy: str, device: str) -> Backend:
    from wavekiln.cuda.wavenet import Generator

    backend: Backend = Generator(
        dict(design.weights),
        dilations=design.dilations,
        variant=design.variant,
        embed_tanh=design.embed_tanh,
        first_code=design.first_code,
        batch=design.batch,
        repeat=design.repeat,
        precision=precision,
        strategy=strategy,
        record=design.record,
        device=device,
    )
    return backend
