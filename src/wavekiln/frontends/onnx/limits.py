"""The bounds that only ONNX files need, beside those of `frontends/limits.py`."""

from collections.abc import Iterable

import onnx

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.limits import DEEPEST_NESTING, check_node_count
from wavekiln.symbolic import Dim

MOST_DENSIFIED_BYTES = 256 << 20
LONGEST_TRANSFORM = 1 << 24  # its tables are made on import


def check_expansion(model: onnx.ModelProto) -> None:
    """Counts the nodes as if each call of a function were its body, without expanding any."""
    bodies = {(x.domain, x.name, x.overload): x.node for x in model.functions}
    counts: dict[tuple[str, str, str], int] = {}

    def count(nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        if depth > DEEPEST_NESTING:
            raise ModelError(f"functions and subgraphs are nested more than {DEEPEST_NESTING} deep")
        total = 0
        for node in nodes:
            called = (node.domain, node.op_type, node.overload)
            if called in bodies and called not in counts:
                counts[called] = count(bodies[called], depth + 1)
            inner = (count(x.g.node, depth + 1) for x in node.attribute if x.HasField("g"))
            imports = 2 if node.op_type == "Loop" else 1  # the first of the two is a trial
            total += 1 + counts.get(called, 0) + imports * sum(inner)
            check_node_count(total)
        return total

    count(model.graph.node, 0)


def check_transform(length: Dim) -> None:
    if isinstance(length, int) and length > LONGEST_TRANSFORM:
        raise UnsupportedError(f"its length is {length:,}; the limit is {LONGEST_TRANSFORM:,}")


def check_densified(name: str, size: int) -> None:
    if size > MOST_DENSIFIED_BYTES:
        raise UnsupportedError(
            f"the sparse tensor {name!r} would take {size >> 20:,} MiB; "
            f"the limit is {MOST_DENSIFIED_BYTES >> 20} MiB"
        )
