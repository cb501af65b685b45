"""Block-sparse operators as dense PyTorch in float64, whose autograd gives the other modes."""

import itertools

import numpy as np
import torch

DIAGONAL = [(range(32 * b, 32 * b + 32), range(48 * b, 48 * b + 48)) for b in range(4)]
OVERLAP = [(range(8 * b, 8 * b + 16), range(16 * b, 16 * b + 32)) for b in range(8)]
RAGGED = [([5, 0, 2], [3]), ([1, 3, 0, 4], [4, 0, 2, 3, 1]), ([2], [4, 1]), ([2, 6], [4, 1])]


def uniform(*shape, dtype="float32"):
    return np.random.default_rng([len(shape), *shape]).uniform(-1, 1, shape).astype(dtype)


def leaf(array):
    return torch.tensor(array, dtype=torch.float64, requires_grad=True)


def assert_near(got, want):
    want = want.detach().numpy() if isinstance(want, torch.Tensor) else want
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def blocks_of(filters, bck, taps, transposed=False):
    shapes = [(len(c), len(k)) if transposed else (len(k), len(c)) for c, k in bck]
    parts = filters.flatten().split([a * b * int(np.prod(taps)) for a, b in shapes])
    return [part.view(*shape, *taps) for part, shape in zip(parts, shapes, strict=True)]


def convolve(filters, x, bck, conv):
    """Tap by tap and from the definition, so that any output size is possible."""
    window, transposed = conv.window, conv.transposed
    dense = filters.new_zeros(conv.output_channels, conv.input_channels, *window.taps)
    for (c, k), block in zip(bck, blocks_of(filters, bck, window.taps, transposed), strict=True):
        dense[np.ix_(k, c)] += block.transpose(0, 1) if transposed else block
    positions, read = (conv.dhw, conv.mpq) if transposed else (conv.mpq, conv.dhw)
    y = x.new_zeros(len(x), conv.output_channels, *conv.mpq)
    for tap in itertools.product(*map(range, window.taps)):
        qs, ws = [], []
        for axis, s in enumerate(tap):
            q = np.arange(positions[axis])
            w = q * window.strides[axis] - conv.padding[axis] + s * window.dilations[axis]
            qs.append(q[(w >= 0) & (w < read[axis])])
            ws.append(w[(w >= 0) & (w < read[axis])])
        to, of = ((..., *np.ix_(*places)) for places in ((ws, qs) if transposed else (qs, ws)))
        y[to] += torch.einsum("kc,nc...->nk...", dense[(..., *tap)], x[of])
    return y


def normalize(filters, bck, taps, transposed=False, gain=None):
    parts, first = [], 0
    for block in blocks_of(filters, bck, taps, transposed):
        block = block.transpose(0, int(transposed))
        squares = block.square().sum(tuple(range(1, block.ndim)), keepdim=True)
        block = block / squares.clamp(min=1e-12).sqrt()
        if gain is not None:
            block = block * gain[first : first + len(block)].view(squares.shape)
        parts.append(block.transpose(0, int(transposed)).flatten())
        first += len(block)
    return torch.cat(parts).view(filters.shape)


def matrix(weights, product):
    side = product.block_size
    dense = weights.new_zeros(product.input_features, product.output_features)
    for block, (c, k) in zip(weights, product.coordinates, strict=True):
        dense[c * side : (c + 1) * side, k * side : (k + 1) * side] = block
    return dense
