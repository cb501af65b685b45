"""The flags for the arguments of `wk.compile`, which every command with a model shares."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

import wavekiln
from wavekiln.cli import flag_syntax as syntax
from wavekiln.cli.spreading import spread_flags
from wavekiln.cli.surroundings import SurroundingsError
from wavekiln.errors import Error, InputError

if TYPE_CHECKING:
    from wavekiln.compiler.options import Options
    from wavekiln.frontends.framing import Framing

Source = TypeVar("Source")

SHAPE, VALUE, STREAM, STATE = "NAME=1,3,?,1:64", "NAME=NUMBERS", "NAME=AXIS", "OUT=IN"
STFT, CONTEXT, BYTES = "SIZE,HOP,WINDOW", "HOP,HISTORY", "BYTES|110KB|64KiB"


def _flag(name: str, form: str, meaning: str) -> Any:
    return typer.Option(name, metavar=form, help=meaning, show_default=False)


@dataclasses.dataclass(frozen=True)
class ModelFlags:
    then: Annotated[
        list[Path] | None,
        typer.Option(
            "--then",
            metavar="MODEL",
            help="Play the sound through this model or impulse response next. Repeat for a chain.",
            readable=False,
            show_default=False,
        ),
    ] = None
    match_levels: Annotated[
        bool | None,
        typer.Option(
            "--match-levels",
            help="Set the gains between a chain's captures by the levels that they state.",
            show_default=False,
        ),
    ] = None
    shapes: Annotated[
        list[str] | None,
        _flag(
            "--shape",
            SHAPE,
            "An input's shape; ? is any size, 1:64 is any from 1 to 64. Repeat for variants.",
        ),
    ] = None
    values: Annotated[
        list[str] | None, _flag("--value", VALUE, "Make an input a constant: sr=16000.")
    ] = None
    cut_inputs: Annotated[
        list[str] | None, _flag("--input", "TENSOR", "Cut the graph so that this is an input.")
    ] = None
    cut_outputs: Annotated[
        list[str] | None, _flag("--output", "TENSOR", "Cut the graph so that this is an output.")
    ] = None
    signature: Annotated[
        str | None, _flag("--signature", "KEY", "Which of a TFLite file's functions to compile.")
    ] = None
    stream: Annotated[
        list[str] | None, _flag("--stream", STREAM, "Stream along this axis of an input.")
    ] = None
    block: Annotated[
        int | None, _flag("--block", "FRAMES", "Frames per call to tune for; 64 by default.")
    ] = None
    max_frames: Annotated[
        int | None,
        _flag("--max-frames", "N", "The longest signal, for a stream whose state grows."),
    ] = None
    state: Annotated[
        list[str] | None, _flag("--state", STATE, "Feed an output to an input on the next call.")
    ] = None
    stft: Annotated[
        str | None,
        _flag("--stft", STFT, "Make sound of a model of one spectrum: 512,256,sqrt_hann."),
    ] = None
    context: Annotated[
        str | None,
        _flag("--context", CONTEXT, "Give the model each hop after the samples before it."),
    ] = None
    sample_rate: Annotated[
        float | None,
        _flag("--sample-rate", "HZ", "The rate of a chain, or of a model whose file does not say."),
    ] = None
    sizes: Annotated[
        list[float] | None,
        _flag(
            "--size",
            "0..1",
            "The size of a slimmable .nam; 1 by default. Repeat for variants; the last is active.",
        ),
    ] = None
    targets: Annotated[
        list[str] | None,
        _flag(
            "--target",
            "TARGET",
            "native (the default), amx, avx512-vnni, avx512, avx2, neon-dot, neon, wasm, "
            "cortex-m4, cortex-m7, cortex-m33, cortex-m55 or portable. "
            "Repeat to pick the best at run time.",
        ),
    ] = None
    sparse: Annotated[
        bool | None,
        typer.Option(
            "--sparse/--no-sparse",
            help="Skip zero blocks of weights where that is faster; on except for .nam.",
            show_default=False,
        ),
    ] = None
    weights: Annotated[
        str | None, _flag("--weights", "f32|f16", "How weights are stored; f32 by default.")
    ] = None
    threads: Annotated[
        int | None, _flag("--threads", "N", "Threads that share each run; 1 by default.")
    ] = None
    optimize: Annotated[
        str | None, _flag("--optimize", "speed|size", "What matters most; speed by default.")
    ] = None
    math: Annotated[
        str | None,
        _flag(
            "--math",
            "exact|fast",
            "fast lets rounding errors and NaN reach neighbouring outputs; exact by default.",
        ),
    ] = None
    tune: Annotated[
        bool | None,
        typer.Option(
            "--tune", help="Pick schedules by timing them on this processor.", show_default=False
        ),
    ] = None
    max_ram: Annotated[
        str | None, _flag("--max-ram", BYTES, "Refuse a model whose instance needs more.")
    ] = None

    @property
    def active_size(self) -> float:
        return self.sizes[-1] if self.sizes else 1.0

    def source(self, model: Source) -> "Source | list[Source | Path]":
        """What to compile: `model`, or the chain that it starts."""
        return [model, *self.then] if self.then else model

    def options(self) -> "Options":
        from wavekiln.compiler.options import checked_options

        try:
            return checked_options(
                shapes=syntax.parse_variants("--shape", SHAPE, self.shapes, syntax.shape),
                values=syntax.parse_each("--value", VALUE, self.values, syntax.value),
                inputs=self.cut_inputs or None,
                outputs=self.cut_outputs or None,
                signature=self.signature,
                stream=syntax.parse_each("--stream", STREAM, self.stream, syntax.time_axis),
                block=self.block,
                max_frames=self.max_frames,
                state=syntax.parse_each("--state", STATE, self.state, syntax.state),
                sample_rate=self.sample_rate,
                size=self.sizes[::-1] if self.sizes else 1,  # a later flag overrides an earlier
                match_levels=bool(self.match_levels),
                target=self.targets or "native",
                framing=self._framing(),
                sparse=self.sparse,
                weights=self.weights or "f32",
                threads=1 if self.threads is None else self.threads,
                optimize=self.optimize or "speed",
                math=self.math or "exact",
                tune=bool(self.tune),
                max_ram=None
                if self.max_ram is None
                else syntax.parse_one("--max-ram", BYTES, self.max_ram, syntax.byte_count),
            )
        except InputError as error:
            raise typer.BadParameter(str(error)) from None

    def require_none(self, bundle: Path) -> None:
        if any(given not in (None, []) for given in vars(self).values()):
            raise typer.BadParameter(f"{bundle} is compiled already, so it takes no model flags")

    def _framing(self) -> "Framing | None":
        if self.stft is not None and self.context is not None:
            raise typer.BadParameter("give --stft or --context, not both")
        if self.stft is not None:
            return wavekiln.Stft(*syntax.parse_one("--stft", STFT, self.stft, syntax.stft))
        if self.context is not None:
            sizes = syntax.parse_one("--context", CONTEXT, self.context, syntax.context)
            return wavekiln.Context(*sizes)
        return None


def model_command(command: Callable[..., None]) -> Callable[..., None]:
    """Spreads a command's `flags` into one flag each, and names its `model` in its failures."""

    @functools.wraps(command)
    def naming_the_model(**given: Any) -> None:
        try:
            command(**given)
        except SurroundingsError:
            raise
        except MemoryError as error:
            raise Error(f"{given['model']}: there is not enough memory") from error
        except Error as error:
            paths = [x for x in given.values() if isinstance(x, Path)] + (given["flags"].then or [])
            if not any(str(x) in str(error) for x in paths):
                raise Error(f"{given['model']}: {error}") from error
            raise

    return spread_flags(naming_the_model, "flags", ModelFlags)
