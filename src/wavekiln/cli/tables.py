"""Prints aligned columns. Cells are plain text, never markup."""

import shutil
import sys
from collections.abc import Collection, Iterable, Sequence

from wavekiln.cli.text import harmless

ENDLESS_WIDTH = 1 << 16
MOST_NODES, LONGEST_NAME = 4, 48


def print_table(
    rows: Iterable[Sequence[str]], header: Sequence[str] = (), numeric: Collection[int] = ()
) -> None:
    """Cells wrap to fit a terminal. In a pipe or a file, each row is one line."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*header, box=None, show_header=bool(header), pad_edge=False, header_style="bold")
    for row in rows:
        table.add_row(*(Text(harmless(cell)) for cell in row))
    for place, column in enumerate(table.columns):
        column.overflow = "fold"
        if place in numeric:
            column.justify, column.no_wrap = "right", True
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else ENDLESS_WIDTH
    console = Console(width=width)
    with console.capture() as captured:
        console.print(table)
    for line in captured.get().splitlines():
        print(line.rstrip())


def node_list(names: Sequence[str]) -> str:
    more = len(names) - MOST_NODES
    return ", ".join(map(_shortened, names[:MOST_NODES])) + f" and {more} more" * (more > 0)


def _shortened(name: str) -> str:
    kept = (LONGEST_NAME - 3) // 2
    return name if len(name) <= LONGEST_NAME else f"{name[:kept]}...{name[-kept:]}"


def note_omitted_kernels(total: int, shown: int) -> None:
    if total > shown:
        print(f"... and {total - shown:,} more; --kernels {total} lists all")
