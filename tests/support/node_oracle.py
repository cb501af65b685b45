"""Models of one ONNX node, imported and compared with ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from wavekiln.frontends.onnx import import_onnx
from wavekiln.frontends.request import Request
from wavekiln.ir.verifier import verify
from wavekiln.primitives.reference import run_reference


class NodeModel:
    """The first `fed` operands are inputs, and the others initialisers or None.

    `open_axes` of the first are declared without a size, as is that size in the other inputs.
    A `kind` may start with its domain.
    """

    def __init__(self, kind, *operands, opset=22, outputs=1, fed=1, open_axes=(), **attributes):
        names = ["" if x is None else f"x{place}" for place, x in enumerate(operands)]
        arrays = {name: np.asarray(x) for name, x in zip(names, operands, strict=True) if name}
        self.feeds = {name: arrays.pop(name) for name in names[:fed] if name}
        labels = {operands[0].shape[axis]: f"axis{axis}" for axis in open_axes}
        inputs = []
        for name, x in self.feeds.items():
            shape = [
                labels.get(size, size) if name != "x0" or axis in open_axes else size
                for axis, size in enumerate(x.shape)
            ]
            element_type = helper.np_dtype_to_tensor_dtype(x.dtype)
            inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        results = [f"y{place}" for place in range(outputs)]
        domain, _, kind = kind.rpartition(".")
        graph = helper.make_graph(
            [helper.make_node(kind, names, results, domain=domain, **attributes)],
            kind,
            inputs,
            [helper.make_empty_tensor_value_info(name) for name in results],
            [numpy_helper.from_array(x, name) for name, x in arrays.items()],
        )
        opsets = [helper.make_opsetid("", opset)] + [helper.make_opsetid(domain, 1)] * bool(domain)
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def graph(self):
        graph = import_onnx(self.model, Request()).graph
        verify(graph, "import")
        return graph

    def run(self):
        return run_reference(self.graph(), list(self.feeds.values()))

    def run_peer(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        session = onnxruntime.InferenceSession(self.model.SerializeToString(), options)
        return session.run(None, self.feeds)

    def check(self, expected=None, steps=0):
        """Integers may differ by `steps`, in one place out of twenty."""
        expected = self.run_peer() if expected is None else expected
        for have, want in zip(self.run(), expected, strict=True):
            if want.dtype.kind == "f":
                np.testing.assert_allclose(have, want, rtol=1e-4, atol=2e-5, strict=True)
            elif steps:
                assert have.dtype == want.dtype and np.mean(have != want) <= 0.05
                np.testing.assert_allclose(
                    have.astype(int), want.astype(int), 0, steps, strict=True
                )
            else:
                np.testing.assert_array_equal(have, want, strict=True)


def check_node(kind, *operands, steps=0, **options):
    NodeModel(kind, *operands, **options).check(steps=steps)


def integers(*shape, dtype=np.uint8):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape, dtype)
