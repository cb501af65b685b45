"""A sound file as an offline graph: the convolution with its samples."""

import math
from fractions import Fraction
from pathlib import Path

import numpy as np

from wavekiln.errors import InputError, ModelError, UnsupportedError
from wavekiln.frontends.documents import limits
from wavekiln.frontends.documents.fields import Field
from wavekiln.frontends.request import Request
from wavekiln.ir import Array, Graph, Input, Network, Trace, origin
from wavekiln.ir.interface import TIME
from wavekiln.operators.convolution import conv
from wavekiln.operators.rates import FILTER_RADIUS, lowpass
from wavekiln.operators.traced import apply, parameter
from wavekiln.sound_files.reading import open_sound

BLOCK_FRAMES = 1 << 16
MOST_PHASES = 1 << 16
FITTED_TAPS = 4 * FILTER_RADIUS
FITTED_BAND = 0.85  # This is a share of half the lower rate.
MOST_OVERSHOOT = 2.0  # The fitted taps may have this many times the gain of the ringing.


def import_impulse_response(path: Path, request: Request, sample_rate: float | None) -> Network:
    """Takes [time], or [time, channels] if `request` gives that shape."""
    response, own_rate = read_response(path)
    rate = own_rate if sample_rate is None else Field(sample_rate, "sample_rate").sample_rate()
    if rate != own_rate:
        subject = f"at {rate:g} Hz the impulse response has"
        limits.check_limit(subject, int(len(response) * rate / own_rate), "frames", limits.LOOKBACK)
        response = resample_response(response, own_rate, rate)
    taps, responses = response.shape
    inputs = _input_channels(request, responses)
    outputs = max(inputs, responses)
    with Trace() as trace, origin("impulse response"):
        shape = (TIME.dim,) if inputs == 1 else (TIME.dim, inputs)
        sound = apply(Input(np.dtype(np.float32), shape))
        # Channels that share one response pass through it as a batch.
        groups = min(inputs, responses)
        x = sound.transpose().reshape((inputs // groups, groups, TIME.dim))
        weight = parameter(np.ascontiguousarray(response.T[:, None, ::-1], np.float32))
        y = conv(x, weight, pads=[(taps - 1, 0)], groups=groups)
        y = y.reshape((TIME.dim,) if outputs == 1 else (outputs, TIME.dim)).transpose()
    graph = Graph((sound.value,), (y.value,), tuple(trace.effects))
    return Network(graph, ("input",), ("output",), rate, time_axis=0, has_swappable_weights=True)


def read_response(path: Path) -> tuple[Array, float]:
    """The taps as [taps, channels], and their rate."""
    blocks: list[Array] = []
    try:
        with open_sound(path) as sound:
            rate = Field(sound.rate, "the sample rate").sample_rate()
            if sound.channels > 2:
                raise UnsupportedError(
                    f"it has {sound.channels} channels, but an impulse response is mono or stereo"
                )
            for block in sound.blocks(BLOCK_FRAMES):
                blocks.append(block)
                if sum(map(len, blocks)) > limits.LOOKBACK:
                    raise UnsupportedError(
                        f"an impulse response has at most {limits.LOOKBACK:,} frames; if this is "
                        "the sound to play, check the order of the arguments"
                    )
    except InputError as error:
        raise ModelError(str(error).removeprefix(f"cannot read {path}: ")) from error
    if not blocks:
        raise ModelError("the impulse response has no samples")
    return np.vstack(blocks), rate


def _input_channels(request: Request, responses: int) -> int:
    if request != Request(shapes=request.shapes):
        raise InputError("an impulse response takes no values, inputs, outputs, stream or state")
    match dict(request.shapes):
        case {"input": (None, int(channels))} if len(request.shapes) == 1:
            if 1 <= channels <= (limits.WIDTH if responses == 1 else responses):
                return channels
            raise InputError(f"a response of {responses} channel(s) cannot filter {channels}")
        case shapes if shapes in ({}, {"input": (None,)}):
            return 1
    raise InputError("the only shape for an impulse response is that of 'input': (None, channels)")


def resample_response(response: Array, old_rate: float, new_rate: float) -> Array:
    """A filter of [taps, channels] with the same gain and phase at another rate.

    Interpolation rings before the first tap, where a filter without latency has none. Cutting that
    off would change the gain by decibels, so the first taps are fitted to stand in for it.
    """
    ratio = Fraction(new_rate / old_rate).limit_denominator(MOST_PHASES)
    early = math.ceil(FILTER_RADIUS * max(ratio, Fraction(1)))
    taps = _interpolated(response.astype(np.float64), ratio, early)
    ringing, taps = taps[:early], taps[early:]
    fitted, band = min(len(taps), FITTED_TAPS), FITTED_BAND * min(float(1 / ratio), 1)
    taps[:fitted] += np.column_stack([_causal_stand_in(x, fitted, band) for x in ringing.T])
    return taps


def _causal_stand_in(ringing: Array, count: int, band: float) -> Array:
    """Taps from time 0 on that act as `ringing` before it does, up to `band` of half the rate."""
    shares = np.linspace(0, 1, 8 * FITTED_TAPS + 1)
    basis = np.exp(-1j * np.pi * np.outer(shares, np.arange(count)))
    wanted = np.exp(-1j * np.pi * np.outer(shares, np.arange(-len(ringing), 0))) @ ringing
    # As in hearing, low frequencies count most.
    emphasis = np.where(shares < band, (shares / band + 0.03) ** -2, 0)
    # A close fit within the band can cost a great gain past it, so that is given ever more weight.
    for ridge in np.geomspace(1e-3, 10, 9):
        weights = emphasis + ridge
        system = np.column_stack([basis, wanted]) * weights[:, None]
        system = np.vstack([system.real, system.imag])
        taps: Array = np.linalg.lstsq(system[:, :-1], system[:, -1])[0]
        if np.abs(basis @ taps).max() <= MOST_OVERSHOOT * np.abs(wanted).max():
            break
    return taps


def _interpolated(response: Array, ratio: Fraction, early: int) -> Array:
    """The taps at the new rate, from `early` before the first to the end of the ringing."""
    up, down = ratio.numerator, ratio.denominator
    reach = math.ceil(FILTER_RADIUS * max(1 / ratio, Fraction(1)))
    times = np.arange(-early, math.ceil(len(response) * ratio) + early)
    nearest, phases = np.divmod(times * down, up)
    distinct, phases = np.unique(phases, return_inverse=True)
    margin = 2 * reach + math.ceil(2 / ratio) + 2
    padded = np.pad(response, ((margin, margin), (0, 0)))
    taps = np.zeros((len(times), response.shape[1]))
    for offset in range(-reach, reach + 1):
        weights = lowpass((offset * up - distinct) / max(up, down))
        taps += weights[phases, None] * padded[nearest + offset + margin]
    # More taps in each second must each weigh less.
    return taps * (down / max(up, down))
