"""`wavekiln inspect`."""

import enum
from pathlib import Path
from typing import Annotated, Any

import typer

from wavekiln.cli.arguments import AsJson, KernelCount, ModelOrBundle
from wavekiln.cli.model_flags import ModelFlags, model_command
from wavekiln.cli.model_report import print_report, summary_rows, tensor_rows
from wavekiln.cli.opening import open_bundle, require_source
from wavekiln.cli.text import say, say_json
from wavekiln.errors import UnsupportedError


class Stage(enum.StrEnum):
    IMPORT = "import"
    SIMPLIFY = "simplify"
    BANDS = "bands"
    STREAM = "stream"
    LENGTHS = "lengths"
    ALGORITHMS = "algorithms"
    LOWER = "lower"
    PLACE = "place"
    SPARSE = "sparse"
    WEIGHTS = "weights"
    SUMS = "sums"
    AXES = "axes"
    STRIPS = "strips"
    LAYOUT = "layout"
    MATRICES = "matrices"
    TILE = "tile"
    THREADS = "threads"
    LOOPS = "loops"


@model_command
def inspect(
    model: ModelOrBundle,
    flags: ModelFlags,
    stage: Annotated[
        Stage | None, typer.Option("--graph", help="Print the model after this stage instead.")
    ] = None,
    html: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", readable=False, help="Also draw cost, memory, sparsity and delays."
        ),
    ] = None,
    kernels: KernelCount = 10,
    as_json: AsJson = False,
) -> None:
    """Show a model's tensors, cost, memory and latency.

    Lists every unsupported node of a model that cannot be imported. Needs no C compiler.
    """
    from wavekiln.diagnostics.inspection import describe, graph_text

    if html:
        require_source(model, "--html")
        if stage:
            raise typer.BadParameter("give --graph or --html, not both")
        if html.suffix.lower() not in (".html", ".htm"):
            raise typer.BadParameter(f"--html takes the name of an .html file, not {html}")
        html.parent.stat()
    try:
        if stage:
            require_source(model, "--graph")
            facts = {
                "stage": stage.value,
                "graph": graph_text(flags.source(model), flags.options(), stage.value),
            }
        else:
            facts = describe(open_bundle(model, flags).manifest)
    except UnsupportedError as error:
        if as_json:
            say_json({"unsupported": list(getattr(error, "problems", [str(error)]))})
        raise
    if html:
        _write_page(html, model, flags, facts)
    if as_json:
        say_json(facts)
    elif stage:
        for line in facts["graph"].split("\n"):
            say(line)
    else:
        print_report(facts, kernels)
        if html:
            say()
            say(f"Wrote {html}.")


def _write_page(path: Path, model: Path, flags: ModelFlags, facts: dict[str, Any]) -> None:
    from wavekiln.cli.page.rendering import page
    from wavekiln.diagnostics.anatomy import dissect
    from wavekiln.files import replace_content

    tensors = ((role, f"{name}: {kind}") for role, name, kind in tensor_rows(facts))
    summary = [*tensors, *summary_rows(facts)]
    text = page(model.name, summary, facts, dissect(flags.source(model), flags.options()))
    with replace_content(path) as temporary:
        temporary.write_text(text, "utf-8")
