"""`wavekiln prune`."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wavekiln.cli import units
from wavekiln.cli.arguments import AsJson, InputsFile, Length, amount_option, path_argument
from wavekiln.cli.model_flags import ModelFlags, model_command
from wavekiln.cli.opening import blaming_inputs, open_model, require_source
from wavekiln.cli.progress import progress_bar
from wavekiln.cli.tables import print_table
from wavekiln.cli.text import say, say_json, warn
from wavekiln.files import replace_file

if TYPE_CHECKING:
    from wavekiln.sparse import Effect, Pruned


@model_command
def prune(
    model: Annotated[Path, path_argument("MODEL", "An .onnx file.")],
    flags: ModelFlags,
    output: Annotated[
        Path, typer.Option("-o", metavar="FILE", readable=False, help="The .onnx file to write.")
    ],
    sparsity: Annotated[
        float, amount_option("--sparsity", "SHARE", "The share of zeros in each layer.")
    ] = 0.75,
    block_shape: Annotated[
        str | None,
        typer.Option(metavar="16x1", help="Outputs by inputs; by default what suits the target."),
    ] = None,
    skip: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Weights to leave alone; * is any text."),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="Draw the layouts: .png, .svg or .pdf."),
    ] = None,
    inputs: InputsFile = None,
    length: Length = None,
    seconds: Annotated[
        float, amount_option("--seconds", "SECONDS", "How long to measure; 0 compiles nothing.")
    ] = 1.0,
    as_json: AsJson = False,
) -> None:
    """Zero the weakest blocks of weights, and report the change in error and speed."""
    from wavekiln import sparse
    from wavekiln.diagnostics.trial import is_emulated
    from wavekiln.pictures import picture_format
    from wavekiln.sparse.pruning.plot import draw_layouts

    require_source(model, "prune")
    if sparsity >= 1:
        raise typer.BadParameter(f"--sparsity is a share below 1, such as 0.75, not {sparsity:g}")
    block, target = _block(block_shape), flags.options().target.name
    pruned = sparse.prune(model, sparsity, block=block, target=target, skip=skip or ())
    if seconds and is_emulated(target):
        warn(f"this processor cannot run {target}, so error and speed are not measured")
        seconds = 0
    # The picture is staged first and lands last, so that a failure leaves both files as they were.
    with ExitStack() as staged:
        if plot:
            picture = draw_layouts(pruned.layers, picture_format(plot))
            staged.enter_context(replace_file(plot)).write_bytes(picture)
        effect = _measure(pruned, flags, inputs, length, seconds) if seconds else None
        pruned.save(output)
    if as_json:
        say_json(_document(pruned, effect))
        return
    rows = (
        (x.name, str(list(x.weight.shape)), "{}x{}".format(*x.block), f"{x.sparsity:.1%}")
        for x in pruned.layers
    )
    print_table(rows, ("Weights", "Shape", "Block", "Zeros"), numeric=(2, 3))
    say()
    if effect:
        print_table(_effect_rows(effect, inputs))
    say(f"Wrote {output}" + f" and {plot}" * bool(plot))


def _block(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (sides := re.fullmatch(r"([1-9][0-9]{0,5})x([1-9][0-9]{0,5})", text)):
        raise typer.BadParameter(f"--block-shape is outputs by inputs, such as 16x1, not {text!r}")
    return int(sides[1]), int(sides[2])


def _measure(
    pruned: "Pruned", flags: ModelFlags, inputs: Path | None, length: int | None, seconds: float
) -> "Effect":
    from wavekiln.cli.array_files import read_feeds
    from wavekiln.compiler.driver import make_model
    from wavekiln.model.noise import noise_feeds
    from wavekiln.sparse import compare

    dense = open_model(pruned.source, flags)
    with progress_bar() as progress:
        sparse = make_model(flags.source(pruned.model), flags.options(), progress)
    manifest = dense.bundle.manifest
    feeds = read_feeds(inputs, manifest) if inputs else None
    if length and not inputs:
        feeds = noise_feeds(manifest, length)
    with blaming_inputs(inputs):
        return compare(dense, sparse, feeds, seconds)


def _effect_rows(effect: "Effect", inputs: Path | None) -> Iterator[tuple[str, str]]:
    for name, error in effect.errors.items():
        amount = "no finite share" if error is None else f"{error:.1%}"
        yield f"Error in {name}", f"{amount} of its RMS, on {inputs or 'noise'}"
    before, after = map(units.duration, (effect.dense_seconds, effect.sparse_seconds))
    yield "Time per call", f"{before} before, {after} after: {effect.speedup:.2f}x the speed"
    before, after = (
        units.size(x.weight_bytes) for x in (effect.dense_report, effect.sparse_report)
    )
    yield "Weights", f"{before} before, {after} after"
    yield "Run sparse", units.count(_sparse_products(effect), "product")


def _sparse_products(effect: "Effect") -> int:
    return sum(layer.is_used for layer in effect.sparse_report.sparse_layers)


def _document(pruned: "Pruned", effect: "Effect | None") -> dict[str, Any]:
    layers = [
        {"name": x.name, "shape": x.weight.shape, "block": x.block, "sparsity": x.sparsity}
        for x in pruned.layers
    ]
    document: dict[str, Any] = {"sparsity": pruned.sparsity, "layers": layers}
    if effect:
        document |= {
            "errors": effect.errors,
            "dense_seconds": effect.dense_seconds,
            "sparse_seconds": effect.sparse_seconds,
            "speedup": effect.speedup,
            "dense_weight_bytes": effect.dense_report.weight_bytes,
            "sparse_weight_bytes": effect.sparse_report.weight_bytes,
            "sparse_products": _sparse_products(effect),
        }
    return document
