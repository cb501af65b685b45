"""Small captures that between them use every option of the format."""

from support import nam_models as nam

LOW_RATE = 1000  # an LSTM prewarms for half a second
SLIMMABLE = {"method": "slice_channels_uniform"}
SKIP = {"active": True, "out_channels": 4, "groups": 1}
ACTIVATIONS = [
    *("Tanh", "Sigmoid", "ReLU", "LeakyReLU", "PReLU", "Hardtanh", "LeakyHardtanh"),
    *("SiLU", "Hardswish", "Softsign", "Fasttanh"),
    {"type": "LeakyReLU", "negative_slope": 0.3},
    {"type": "PReLU", "negative_slopes": [0.1, -0.2, 0.3, 1.5]},
    {"type": "PReLU", "negative_slopes": [0.1, -0.2, 0.3, 1.5], "negative_slope": 0.5},
    {"type": "LeakyHardTanh", "min_val": -0.2, "max_val": 0.4, "min_slope": 0.1, "max_slope": 0.3},
]


def small(channels=(4, 2), **options):
    return nam.wavenet(channels, **{"dilations": (1, 2, 5), "sample_rate": LOW_RATE, **options})


def small_lstm(hidden=3, layers=1, **options):
    return nam.lstm(hidden, layers, sample_rate=LOW_RATE, **options)


def films(**options):
    return dict.fromkeys(nam.FILMS, options)


def slow_lstm():
    """Its forget gates stay open, so the output shows how long it has been running."""
    model = small_lstm(1)
    model["weights"] = [0, 0, 0, 0, 1, 0, 0, 0, -3, 9, 0.05, 2, 0, -0.5, 3, 0.1]
    return model


MODELS = {
    "standard": nam.standard,
    "a2 small": nam.a2_small,
    "old gate": lambda: small(gated=True, secondary_activation="ReLU"),
    "mixed gates": lambda: small(
        gating_mode=["blended", "none", "gated"], secondary_activation=["Softsign", None, "Tanh"]
    ),
    "bottleneck and groups": lambda: small(
        (6,),
        in_channels=2,
        bottleneck=4,
        groups_input=2,
        groups_input_mixin=2,
        layer1x1={"active": True, "groups": 2},
        head1x1=SKIP | {"out_channels": 6, "groups": 2},
    ),
    "no layer1x1": lambda: small(layer1x1={"active": False, "groups": 1}),
    "kernels": lambda: small(
        (3, 3),
        kernel_sizes=[1, 4, 2],
        head={"out_channels": 3, "kernel_size": 3, "head_dilation": 4, "bias": True},
    ),
    "post head": lambda: small(
        out_channels=3,
        post_head={"channels": 5, "out_channels": 2, "kernel_sizes": [3, 2], "activation": "SiLU"},
    ),
    "films": lambda: small((4,), gating_mode="blended", bottleneck=3, head1x1=SKIP, **films()),
    "films, not blended": lambda: small((3,), head1x1=SKIP, **films(shift=False)),
    "films off": lambda: small(conv_pre_film=False, conv_post_film={"active": False}),
    "wavenet condition": lambda: small(
        (4,), condition=small(seed=1, out_channels=2), head1x1=SKIP, **films(groups=2)
    ),
    "lstm condition": lambda: small(condition=slow_lstm()),
    "linear condition": lambda: small(condition=nam.linear(90, sample_rate=LOW_RATE)),
    "condition of a condition": lambda: small(condition=small(seed=1, condition=slow_lstm())),
    "lstm": slow_lstm,
    "deep lstm": lambda: small_lstm(5, 2, in_channels=2, out_channels=3),
    "lstm of no layers": lambda: small_lstm(2, 0, in_channels=2, out_channels=3),
    "convnet": lambda: nam.convnet(4, dilations=(1, 9), in_channels=2, out_channels=2, groups=2),
    "batch norm": lambda: nam.convnet(3, dilations=(1, 2, 4), batchnorm=True, activation="ReLU"),
    "linear": lambda: nam.linear(400),
    "one tap": lambda: nam.linear(1, bias=False),
    "linear, stereo": lambda: nam.linear(9, in_channels=2, out_channels=2),
    "linear, more outputs": lambda: nam.linear(9, out_channels=3),
    "linear, more inputs": lambda: nam.linear(9, in_channels=3),
    "films without blending": lambda: small(
        gating_mode=["gated", "none", "none"], layer1x1_post_film={}
    ),
    "amp and cabinet": lambda: nam.sequential(small(), nam.linear(90, sample_rate=None)),
    "nested sequences": lambda: nam.sequential(
        nam.sequential(small_lstm(), small(seed=1)), nam.linear(9, out_channels=2, sample_rate=None)
    ),
}
SIZED_MODELS = {
    "two stacks": lambda: small((6, 4), slimmable=SLIMMABLE),
    "listed channels": lambda: small(
        (5,), bottleneck=7, slimmable=SLIMMABLE | {"kwargs": {"allowed_channels": [2, 3, 5]}}
    ),
    "gates and films": lambda: small(
        (4,),
        slimmable=SLIMMABLE,
        gating_mode="blended",
        activation={"type": "PReLU", "negative_slopes": [0.1, 0.2, 0.3, 0.4]},
        head1x1=SKIP,
        **films(),
    ),
    "slimmable condition": lambda: small(condition=small(slimmable=SLIMMABLE), slimmable=SLIMMABLE),
    "container": lambda: nam.container(
        small(slimmable=SLIMMABLE), slow_lstm(), sample_rate=LOW_RATE
    ),
    "container condition": lambda: small(
        condition=nam.container(small(seed=1), slow_lstm(), sample_rate=LOW_RATE)
    ),
}
# These get code of their own in the player's tests. Each takes a seed.
COMPILED = {
    "wavenet": lambda seed: small(
        (3,), seed=seed, activation={"type": "PReLU", "negative_slopes": [0.1, 0.2, 0.3]}
    ),
    "container": lambda seed: nam.container(
        nam.lstm(1, seed=seed),
        nam.sequential(
            nam.convnet(2, seed, dilations=(3,), batchnorm=True),
            nam.linear(5, seed),
            sample_rate=-1,
        ),
    ),
}
# These go past one tile, one block or one partition of the player's general kernels.
WIDE_MODELS = {
    "thirteen channels": lambda: small((13, 7), gated=True),
    "long dilations": lambda: small((2,), dilations=(1, 63, 64, 700)),
    "wide lstm": lambda: nam.lstm(19, 2, sample_rate=1000),
    "long response of two channels": lambda: nam.linear(500, in_channels=2),
    "long response after an amp": lambda: nam.sequential(
        small(), nam.linear(640, sample_rate=None)
    ),
    "silent channel with a history": lambda: nam.sequential(
        nam.lstm(1, 0, out_channels=2, sample_rate=1000),
        nam.linear(9, in_channels=2, sample_rate=None),
    ),
}
