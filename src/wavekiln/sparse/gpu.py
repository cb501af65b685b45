"""The back ends on a GPU. Each serves one call, on that call's queue."""

from dataclasses import dataclass

from wavekiln.cuda.queues import Queue
from wavekiln.cuda.sparse.corrections import Edges, Units
from wavekiln.cuda.sparse.products import Products
from wavekiln.ir import Array, DType
from wavekiln.sparse.backends import Result


@dataclass(frozen=True)
class GpuProducts:
    queue: Queue
    products: Products

    def fprop(self, weights: Array, x: Array, gate: Array | None = None) -> Result:
        return self.queue.result(self.products.fprop(self.queue, weights, x, gate))

    def bprop(self, weights: Array, dy: Array, gate: Array | None = None) -> Result:
        return self.queue.result(self.products.bprop(self.queue, weights, dy, gate))

    def updat(self, dy: Array, x: Array, dtype: DType, gate: Array | None = None) -> Result:
        return self.queue.result(self.products.updat(self.queue, dy, x, gate, dtype))


@dataclass(frozen=True)
class GpuEdgeBias:
    queue: Queue
    edges: Edges

    def fprop(self, x: Array, gain: Array, bias: Array) -> Result:
        return self.queue.result(self.edges.correct(self.queue, x, gain, bias))

    def bprop(self, dy: Array, x: Array, gain: Array) -> tuple[Result, Result, Result]:
        queue = self.queue
        dgain, dbias = map(queue.result, self.edges.gradients(queue, dy, x, gain))
        return queue.result(self.edges.correct(queue, dy, gain, None)), dgain, dbias


@dataclass(frozen=True)
class GpuNormalizer:
    queue: Queue
    units: Units

    def forward(self, weights: Array, gain: Array | None, epsilon: float) -> Result:
        return self.queue.result(self.units.normalize(self.queue, weights, gain, epsilon)[0])

    def backward(
        self, gradient: Array, weights: Array, gain: Array | None, epsilon: float
    ) -> tuple[Result, Result | None]:
        queue = self.queue
        dweights, dgain = self.units.normalize(queue, weights, gain, epsilon, gradient)
        of_gain = None if gain is None else queue.result(queue.dense(dgain, gain.dtype))
        return queue.result(dweights), of_gain
