"""How shapes of different sizes combine."""

from collections.abc import Sequence
from itertools import zip_longest

from wavekiln.errors import InputError
from wavekiln.tensor.arguments import sizes


def broadcast_dims(*shapes: Sequence[int]) -> tuple[int, ...]:
    """The shape to which all of `shapes` stretch, aligned at their last axes."""
    checked = [sizes(shape) for shape in shapes]
    result = []
    for dims in zip_longest(*map(reversed, checked), fillvalue=1):
        stretched = set(dims) - {1}
        if len(stretched) > 1:
            raise InputError(
                f"the shapes {', '.join(map(str, checked))} do not broadcast: "
                "counted from the end, their dims must be equal or 1"
            )
        result.append(max(stretched, default=1))
    return tuple(reversed(result))


def summed_axes(source: Sequence[int], result: Sequence[int]) -> tuple[int, ...]:
    """The axes of `source` that are summed when it is written to the shape `result`."""
    source, result = sizes(source), sizes(result)
    broadcast_dims(source, result)
    padded = (1,) * len(source) + result
    facing = padded[len(padded) - len(source) :]
    return tuple(axis for axis, dim in enumerate(source) if dim != 1 and facing[axis] == 1)
