import numpy as np
import pytest
from support.traced_runs import noise, trace

from wavekiln.errors import Error, ModelError
from wavekiln.ir import Graph, Input, origin
from wavekiln.ir.printer import format_graph
from wavekiln.ir.verifier import verify
from wavekiln.operators.traced import parameter
from wavekiln.primitives import Broadcast, Concat, Contract, Elementwise, Reshape, Slice, Transpose
from wavekiln.symbolic import Symbol

FLOAT = np.dtype(np.float32)


def test_the_printer_shows_types_attributes_and_origins_but_no_weights():
    def function(x):
        with origin("g"):
            return x[:, 1:] * parameter(noise(2, 1))

    assert format_graph(trace(function, noise(2, 5), open_axes=[1])).splitlines() == [
        "graph(%0: float32[2, axis1]):",
        "  %1: float32[2, axis1 - 1] = slice(%0, axis=1, start=1, count=axis1 - 1, step=1)  # 'g'",
        "  %2: float32[2, 1] = parameter(0)  # 'g'",
        "  %3: float32[2, axis1 - 1] = elementwise(%1, %2, function=mul)  # 'g'",
        "  return %3",
        "axis1 is 1 to inf",
    ]


def test_the_verifier_finds_foreign_values_and_unbound_symbols():
    x, y = Input(FLOAT, (1,))(), Input(FLOAT, (1,))()
    with pytest.raises(Error, match=r"after a pass.*another graph"):
        verify(Graph((x,), (Elementwise("add")(x, y),)), "a pass")
    with pytest.raises(Error, match="uses n before"):
        verify(Graph((x,), (Broadcast((Symbol("n").dim,))(x),)), "a pass")


@pytest.mark.parametrize(
    ("primitive", "shapes"),
    [
        (Reshape((5,)), [(2, 3)]),
        (Transpose((0, 0)), [(2, 3)]),
        (Slice(1, 2, 2), [(2, 3)]),
        (Broadcast((4, 3)), [(2, 3)]),
        (Concat(0), [(2, 3), (2, 4)]),
        (Elementwise("add"), [(2, 3), (3, 3)]),
        (Elementwise("shl"), [(2,), (2,)]),
        (Contract((0, 1), (1, 2), (0, 2)), [(2, 3), (4, 5)]),
    ],
)
def test_shape_rules_refuse(primitive, shapes):
    with pytest.raises(ModelError, match=type(primitive).__name__.lower()):
        primitive(*(Input(FLOAT, shape)() for shape in shapes))
