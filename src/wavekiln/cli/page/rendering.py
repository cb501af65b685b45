"""Fills in page.html."""

from collections.abc import Iterable, Sequence
from typing import Any

import jinja2

import wavekiln
from wavekiln.cli import units
from wavekiln.cli.page.charts import MemoryAxes, block_picture
from wavekiln.cli.tables import node_list
from wavekiln.cli.text import harmless
from wavekiln.diagnostics.anatomy import Anatomy


def page(
    title: str, summary: Iterable[Sequence[str]], facts: dict[str, Any], anatomy: Anatomy
) -> str:
    if variants := facts["variants"]:
        facts = facts | variants[0]["report"]
    layers = anatomy.layers
    earlier = [0, *(layer.delay for layer in layers)]
    top = max((stay.offset + stay.size for stay in anatomy.stays), default=0)
    template = _environment().get_template("page.html")
    return template.render(
        title=title,
        summary=list(summary),
        facts=facts,
        anatomy=anatomy,
        costly=sorted((x for x in layers if x.multiply_adds), key=lambda x: -x.multiply_adds),
        delaying=[x for x, old in zip(layers, earlier, strict=False) if x.memory or x.delay > old],
        state=sorted(anatomy.state, key=lambda stay: -stay.size),
        axes=MemoryAxes(max(anatomy.steps, 1), top),
        version=wavekiln.__version__,
    )


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "block_picture": block_picture,
        "counted": units.count,
        "duration": units.duration,
        "grouped": "{:,}".format,
        "node_list": node_list,
        "size": units.size,
    }
    return environment


def _printable(value: object) -> object:
    """Spells out the control characters of any text but a macro's own markup."""
    if isinstance(value, float):
        return f"{value:.6g}"
    return harmless(value) if isinstance(value, str) and not hasattr(value, "__html__") else value
