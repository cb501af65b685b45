"""`wavekiln verify`."""

import math
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wavekiln.cli import units
from wavekiln.cli.arguments import AsJson, InputsFile, Length, ModelFile, amount_option
from wavekiln.cli.model_flags import ModelFlags, model_command
from wavekiln.cli.opening import blaming_inputs, require_source
from wavekiln.cli.progress import progress_bar
from wavekiln.cli.tables import print_table
from wavekiln.cli.text import say, say_json
from wavekiln.errors import Error

if TYPE_CHECKING:
    from wavekiln.diagnostics.bisection import Culprit
    from wavekiln.diagnostics.comparison import Difference
    from wavekiln.diagnostics.verification import Verification

HALF_PRECISION_HINT = (
    "--weights f16 moves each weight by up to 0.05%, and the reference keeps them exact; "
    "verify without it to test the code, or give the --tolerance that you accept"
)


@model_command
def verify(
    model: ModelFile,
    flags: ModelFlags,
    inputs: InputsFile = None,
    length: Length = None,
    seed: Annotated[int, typer.Option("--seed", metavar="SEED", min=0, help="Of the noise.")] = 0,
    tolerance: Annotated[
        float,
        amount_option("--tolerance", "SHARE", "The largest error, over an output's peak."),
    ] = 1e-4,
    as_json: AsJson = False,
) -> None:
    """Compare the compiled model with the NumPy reference.

    If they differ, names the first node that does. Targets for other processors run under QEMU or
    Node.js. Several targets, shapes or sizes are verified one by one.
    """
    from wavekiln.cli.array_files import read_feeds
    from wavekiln.diagnostics.verification import Verifier

    require_source(model, "verify")
    variants = flags.options().each()
    documents, failures = [], []
    for number, options in enumerate(variants, start=1):
        title = f"variant {number} of {len(variants)}" if len(variants) > 1 else ""
        with progress_bar() as progress:
            verifier = Verifier(flags.source(model), options, progress)
            manifest = verifier.bundle.manifest
            feeds = read_feeds(inputs, manifest) if inputs else verifier.noise(length, seed)
            with blaming_inputs(inputs):
                result = verifier.check(feeds, tolerance, progress)
        if not as_json:
            _print_report(result, title)
        with progress_bar() as progress:
            culprit = None if result.passed else verifier.find_culprit(feeds, tolerance, progress)
        documents.append(_document(result, culprit))
        if not result.passed:
            failures.append(": ".join(filter(None, (str(model), title, _failure(culprit)))))
    if as_json:
        say_json({"passed": not failures, "variants": documents} if title else documents[0])
    if failures:
        failures += [HALF_PRECISION_HINT] * (flags.weights == "f16")
        raise Error("\n".join(failures))


def _print_report(result: "Verification", title: str) -> None:
    if title:
        say(f"{title.capitalize()}:")
    rows = (
        (name, _error(x), f"{x.peak:.3g}", "agrees" if x.is_within(result.tolerance) else "DIFFERS")
        for name, x in result.outputs.items()
    )
    print_table(rows, ("Output", "Error / peak", "Peak", "Result"))
    work = (
        units.count(result.calls, "call")
        if result.calls
        else f"{units.count(result.frames or 0, 'frame')} in uneven pieces"
    )
    place = f"{result.target} under an emulator" if result.is_emulated else result.target
    say()
    say(f"Ran {work} on {place}, with a tolerance of {result.tolerance:g}.")


def _error(found: "Difference") -> str:
    return found.problem or f"{found.error:.2g}"


def _failure(culprit: "Culprit | None") -> str:
    if not culprit:
        return "the outputs differ, yet no node does in a single call; the state carries the error"
    node = repr(culprit.node) if culprit.node else "unnamed"
    found = culprit.difference
    detail = found.problem or f"off by {_error(found)} of its peak"
    return f"the first node that differs is {node} ({culprit.primitive}): {detail}"


def _document(result: "Verification", culprit: "Culprit | None") -> dict[str, Any]:
    def plain(found: "Difference") -> dict[str, Any]:
        return vars(found) | {"error": found.error if math.isfinite(found.error) else None}

    return vars(result) | {
        "outputs": {name: plain(found) for name, found in result.outputs.items()},
        "passed": result.passed,
        "first_difference": culprit and vars(culprit) | {"difference": plain(culprit.difference)},
    }
