"""Makes one manifest of those of a bundle's variants, which must agree on their interface."""

from collections.abc import Sequence
from dataclasses import replace

from wavekiln.bundle import Manifest, TensorInfo, Variant
from wavekiln.codegen.variants import VariantTable
from wavekiln.errors import UnsupportedError


def combined_manifest(manifests: Sequence[Manifest], table: VariantTable) -> Manifest:
    first = manifests[0]
    report = replace(
        first.report,
        weight_bytes=table.weight_bytes,
        state_bytes=max(x.report.state_bytes for x in manifests),
        live_bytes=max(x.report.live_bytes or 0 for x in manifests),
        arena_bytes=table.arena_bytes,
        instance_bytes=table.instance_bytes,
        needs_allocation=any(x.report.needs_allocation for x in manifests),
    )
    if len(manifests) == 1:
        return replace(first, report=report)
    for other in manifests:
        _check_agreement(first, other)
    operators = (name for x in manifests for name in x.python_operators)
    fields = [x.receptive_field for x in manifests]
    return replace(
        first,
        receptive_field=None if None in fields else max(x or 0 for x in fields),
        inputs=tuple(map(_merged, zip(*(x.inputs for x in manifests), strict=True))),
        outputs=tuple(map(_merged, zip(*(x.outputs for x in manifests), strict=True))),
        report=report,
        # The samples of `process` carry no shape that could pick a variant.
        channels=first.channels if all(x.channels == first.channels for x in manifests) else None,
        python_operators=tuple(dict.fromkeys(operators)),
        variants=tuple(
            Variant(x.target, variant.size, x.inputs, x.outputs, x.report)
            for x, variant in zip(manifests, table.variants, strict=True)
        ),
    )


def _check_agreement(a: Manifest, b: Manifest) -> None:
    def facts(manifest: Manifest) -> dict[str, object]:
        tensors = (*manifest.inputs, *manifest.outputs)
        found: dict[str, object] = {"tensors": [x.name for x in tensors], "hop": manifest.hop}
        for x in tensors:
            found |= {
                f"type of {x.name!r}": x.dtype,
                f"rank of {x.name!r}": len(x.shape),
                f"time axis of {x.name!r}": x.time_axis,
                f"rate of {x.name!r}": x.rate,
                f"delay of {x.name!r}": x.delay,
            }
        return found | {"receptive field": manifest.lead}

    others = facts(b)
    for what, own in facts(a).items():
        if own != others[what]:
            raise UnsupportedError(
                f"the variants differ in the {what}: {own} and {others[what]}; "
                "compile them as separate models"
            )


def _merged(infos: Sequence[TensorInfo]) -> TensorInfo:
    choices = (list(dict.fromkeys(dims)) for dims in zip(*(x.shape for x in infos), strict=True))
    shape = (dims[0] if len(dims) == 1 else " or ".join(map(str, dims)) for dims in choices)
    return replace(infos[0], shape=tuple(shape))
