"""`wavekiln quantize`."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wavekiln.cli import flag_syntax as syntax
from wavekiln.cli import units
from wavekiln.cli.arguments import AsJson, path_argument
from wavekiln.cli.model_flags import SHAPE, STATE, VALUE
from wavekiln.cli.opening import require_source
from wavekiln.cli.progress import progress_bar
from wavekiln.cli.tables import print_table
from wavekiln.cli.text import say, say_json
from wavekiln.errors import InputError

if TYPE_CHECKING:
    from wavekiln.quantize import LazySample, Quantized


def _repeated(name: str, form: str, meaning: str) -> Any:
    return typer.Option(name, metavar=form, help=meaning, readable=False, show_default=False)


def quantize(
    model: Annotated[Path, path_argument("MODEL", "A float .onnx file.")],
    samples: Annotated[
        list[Path], path_argument("SAMPLES...", "Typical inputs: .npz or .npy files, or folders.")
    ],
    output: Annotated[
        Path, typer.Option("-o", metavar="FILE", readable=False, help="The .onnx file to write.")
    ],
    test: Annotated[
        list[Path] | None, _repeated("--test", "PATH", "Other inputs, to measure the error on.")
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="minmax|mse", help="mse clips rare values to get finer steps.")
    ] = "minmax",
    activations: Annotated[str, typer.Option(metavar="uint8|int8", help="Their type.")] = "uint8",
    weight_bits: Annotated[
        int, typer.Option(metavar="8|7", min=7, max=8, help="7 suits ONNX Runtime without VNNI.")
    ] = 8,
    skip: Annotated[
        list[str] | None, _repeated("--skip", "NAME", "Weights or nodes to leave; * is any text.")
    ] = None,
    shapes: Annotated[
        list[str] | None, _repeated("--shape", SHAPE, "An input's shape while calibrating.")
    ] = None,
    values: Annotated[
        list[str] | None, _repeated("--value", VALUE, "An input's value while calibrating.")
    ] = None,
    state: Annotated[
        list[str] | None, _repeated("--state", STATE, "Carry an output between a file's calls.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Calibrate an ONNX model on sample inputs, write it in 8 bits, and report the error."""
    from wavekiln.quantize import driver

    require_source(model, "quantize")
    try:
        driver.check_choices(method=method, activations=activations, weight_bits=weight_bits)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None
    with progress_bar() as progress:
        result = driver.quantize(
            model,
            list(_sample_files(samples)),
            test=list(_sample_files(test)) if test else None,
            method=method,
            activations=activations,
            weight_bits=weight_bits,
            skip=skip or (),
            shapes=syntax.parse_each("--shape", SHAPE, shapes, syntax.shape),
            values=syntax.parse_each("--value", VALUE, values, syntax.value),
            state=syntax.parse_each("--state", STATE, state, syntax.state),
            progress=progress,
        )
    result.save(output)
    if as_json:
        say_json(_document(result))
    else:
        print_table(_rows(result, "test" if test else "calibration"))
        say(f"Wrote {output}")


def _sample_files(paths: list[Path]) -> Iterator["LazySample"]:
    from wavekiln.cli.array_files import read_arrays
    from wavekiln.quantize import LazySample

    for path in paths:
        files = [path]
        if path.is_dir():
            # Hidden files include the "._" companions that macOS leaves on other file systems.
            files = [x for x in sorted(path.glob("[!.]*")) if x.suffix.lower() in (".npy", ".npz")]
        elif not path.exists():
            raise InputError(f"cannot read {path}: there is no such file or folder")
        if not files:
            raise InputError(f"{path} holds no .npy or .npz file")
        yield from (LazySample(str(file), partial(read_arrays, file)) for file in files)


def _rows(result: "Quantized", inputs: str) -> Iterator[tuple[str, str]]:
    yield "Layers", f"{len(result.layers)} in 8 bits, {len(result.float_layers)} left in float"
    before, after = map(units.size, (result.source_bytes, result.model.ByteSize()))
    yield "Size", f"{before} before, {after} after"
    yield "Compared on", f"{units.count(result.calls, 'call')} with the {inputs} inputs"
    for name, error in result.errors.items():
        share = "no finite share" if error.relative is None else f"{error.relative:.2%}"
        largest = "" if error.largest is None else f", at most {error.largest:.3g}"
        yield f"Error in {name}", f"{share} of its RMS{largest}"


def _document(result: "Quantized") -> dict[str, Any]:
    return {
        "layers": result.layers,
        "float_layers": result.float_layers,
        "source_bytes": result.source_bytes,
        "bytes": result.model.ByteSize(),
        "calls": result.calls,
        "errors": {name: asdict(error) for name, error in result.errors.items()},
    }
