"""Moves for `Chain` that spell padding, framing, positions and attention as model authors do."""

import numpy as np

from wavekiln.operators import control, fourier, indexing, reductions, shapes
from wavekiln.operators.arithmetic import maximum, minimum, tanh, where
from wavekiln.operators.attention import scaled_dot_product_attention
from wavekiln.operators.convolution import conv
from wavekiln.operators.filters import lfilter
from wavekiln.operators.normalization import softmax
from wavekiln.operators.reductions import cumsum, reduce
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import apply, constant
from wavekiln.operators.transposed_convolution import conv_transpose
from wavekiln.primitives import Overwrite
from wavekiln.symbolic import ceil_divide, dim_max


def whole_frames(chain, x):
    """Pads to whole strides, goes down and up again, and crops to the length that it had."""
    stride, length = chain.divisor(x), x.shape[2]
    taps = stride * chain.number(1, 2) + chain.number(0, 1)
    extra = chain.pick([
        dim_max(ceil_divide(length - taps, stride), 0) * stride + taps - length,
        (taps - length) % stride,
        stride - (length - taps) % stride,
    ])  # fmt: skip
    x = shapes.pad_axis(x, 2, 0, extra, chain.pick(["constant", "edge", "reflect"]))
    y = conv(x, chain.weights(3, x.shape[1], taps), chain.weights(3), strides=[stride])
    return conv_transpose(y, chain.weights(3, 2, taps), strides=[stride])[:, :, :length]


def spectral(chain, x):
    hop, is_centred = chain.divisor(x), chain.pick([False, True])
    size = hop * chain.number(2, 3) + chain.number(0, 1)
    window = constant(np.hamming(size), np.float32)
    ends = [size // 2 * is_centred] * 2
    spectra = fourier.stft(shapes.pad_axis(x, 2, *ends, "reflect"), size, hop, window)
    spectra = spectra * tanh(spectra + chain.weights(size // 2 + 1, 2))
    return fourier.istft(spectra, size, hop, window, is_centred, chain.pick([None, x.shape[2]]))


def framed_by_index(chain, x):
    """Cuts frames with a gather, and adds them back with a scatter."""
    hop, taps, start = chain.divisor(x), chain.number(1, 5), chain.number(0, 2)
    dilation = chain.number(1, 2)
    count = (x.shape[2] - start - (taps - 1) * dilation - 1) // hop + 1
    places = start + iota(count)[:, None] * hop + iota(taps) * dilation
    rows = x[0].transpose()
    frames = tanh(indexing.take(rows, places, 0) * chain.weights(taps, 1))
    if chain.number(0, 1):
        places, frames = places.reshape(-1), frames.reshape(count * taps, x.shape[1])
    function = "add" if (taps - 1) * dilation >= hop else chain.pick([None, "add", "max"])
    return indexing.scatter(rows, [places], frames, function).transpose()[None]


def picked(chain, x):
    frame, reach = iota(x.shape[2]), chain.number(1, 5)
    index = chain.pick([
        lambda: maximum(frame - reach, 0),
        lambda: frame // reach * reach,
        lambda: iota(x.shape[2] * (n := chain.multiplier(x))) // n,
        lambda: iota(x.shape[2] // reach * reach) // reach * 2 * reach + reach - 1
        - iota(x.shape[2] // reach * reach),
    ])()  # fmt: skip
    return indexing.take(x, index, 2)


def first_apart(chain, x):
    count = chain.number(1, 3)
    head = chain.pick([x[:, :, :count], tanh(x[:, :, 1:3]), chain.weights(1, x.shape[1], count)])
    return chain.pick([
        lambda: shapes.concatenate([head, x[:, :, 1:] - 0.97 * x[:, :, :-1]], 2),
        lambda: x - reduce("add", head, 2, keepdims=True),
        lambda: apply(Overwrite((0, 0, count - 1)), x, head[:, :1]),
        lambda: apply(Overwrite((0, 0, count)), x, tanh(x[:, :1, count + 1 :])),
    ])()  # fmt: skip


def last_apart(chain, x):
    count = chain.number(1, 3)
    end = x.narrow(2, x.shape[2] - count, count)
    tail = chain.pick([end, tanh(end * 0.5), chain.weights(1, x.shape[1], count)])
    if chain.number(0, 1):
        return shapes.concatenate([x[:, :, 1:] - x[:, :, :-1], tail], 2)
    whole = x.shape[2] // count * count
    return shapes.concatenate([tanh(x[:, :, :whole]), x[:, :, whole:]], 2)


def by_position(chain, x):
    frame = iota(x.shape[2])
    return chain.pick([
        lambda: x * (1 - 2 * (frame % 2)).astype(np.float32),
        lambda: cumsum(tanh(x), 2) / (frame + 1).astype(np.float32),
        lambda: x + chain.weights(1 << 15)[: x.shape[2]],
        lambda: where(frame < x.shape[2], x, 0),
    ])()  # fmt: skip


def attend(chain, x):
    length, past, ahead = x.shape[2], chain.number(0, 9), chain.pick([0, 0, 1, 3])
    i, j, size = iota(length)[:, None], iota(length)[None], chain.number(2, 4)
    chunks = cumsum((iota(length) % size == 0).astype(np.int64), 0)
    allowed = chain.pick([
        lambda: (j <= i + ahead) & (i - j <= past),
        lambda: abs(i - j) <= past,
        lambda: j <= i + ahead,
        lambda: (j // size <= i // size) & (i // size - j // size < 3),
        lambda: chunks[i] == chunks[j],
    ])()  # fmt: skip
    rows = tanh(x[0].transpose())
    q, k, v = (rows @ chain.weights(heads, x.shape[1], 3) for heads in (4, 2, 2))
    if chain.number(0, 1):
        k = conv(k.swapaxes(1, 2), chain.weights(3, 3, 3), pads=[(1, 1)]).swapaxes(1, 2)
    if chain.number(0, 1):
        y = scaled_dot_product_attention(q, k, v, allowed, enable_gqa=True)
    else:
        bias = chain.weights(7)[minimum(abs(i - j), 6)]
        mask = where(allowed, bias, np.finfo(np.float32).min)
        y = softmax(q[:2] @ k.swapaxes(1, 2) + mask) @ v
    return reduce("add", y, 0).transpose()[None]


def running(chain, x):
    return chain.pick([
        lambda: reductions.logcumsumexp(x, 2),
        lambda: reductions.accumulate(maximum, -np.inf, x, 2),
        lambda: lfilter(chain.weights(3), constant([2, -1.2, 0.5]), x, 2),
    ])()  # fmt: skip


def counted_loop(chain, x):
    rows, ahead = x[0].transpose(), chain.number(0, 2)
    count, fills = rows.shape[0] - ahead, chain.pick([False, True])

    def step(carries, _):
        i, h = carries[:2]
        h = tanh(0.5 * h + rows[i] - rows[i + ahead] * 0.3)
        return [i + 1, h, *(indexing.scatter(y, [i], h) for y in carries[2:])], [h]

    first = chain.pick([rows[0], chain.weights(x.shape[1])])
    empty = [shapes.full((count, x.shape[1]), 0, np.float32)] * fills
    last, (stack,) = control.scan(step, [constant(0), first, *empty], [], count)
    return (last[2] if fills else stack).transpose()[None]


FORMS = [
    whole_frames, spectral, framed_by_index, picked, first_apart, by_position, attend, attend,
    last_apart, running, counted_loop,
]  # fmt: skip
