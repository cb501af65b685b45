"""Sound models for the fuzzer to start from."""

import warnings

import numpy as np
import onnx
from support import guitarml_models as guitarml
from support import nam_models as nam
from support import rtneural_models as rtneural
from support.onnx_models import noise, parse
from support.tflite_cases import CASES, built

SLIMMABLE = {"method": "slice_channels_uniform", "kwargs": {"allowed_channels": [1, 2]}}
LARGEST_SAMPLE = 20_000  # bytes


def nam_samples():
    gated = nam.wavenet(
        (2, 2),
        dilations=(1,),
        condition=nam.lstm(2),
        slimmable=SLIMMABLE,
        gating_mode=["blended"],
        secondary_activation=[{"type": "LeakyHardtanh", "min_val": 0}],
        activation={"type": "PReLU", "negative_slopes": [0.1, 0.2]},
        conv_pre_film={"active": True, "shift": True, "groups": 1},
    )
    headed = nam.wavenet(
        (2,),
        dilations=(1, 2),
        head1x1={"active": True, "out_channels": 2, "groups": 2},
        head={"out_channels": 2, "kernel_size": 2, "head_dilation": 2, "bias": True},
        post_head={"channels": 2, "out_channels": 1, "kernel_sizes": [2], "activation": "ReLU"},
    )
    convnet = nam.convnet(2, dilations=(1, 2), batchnorm=True, groups=1)
    models = [gated, headed, convnet, nam.lstm(2, 2), nam.linear(3, in_channels=1)]
    return [*models, nam.container(*models[2:])]


def guitarml_samples():
    return [guitarml.pedal(hidden=2, inputs=2), guitarml.pedal("GRU", 2, 2, 2, layers=2, skip=2)]


def rtneural_samples():
    convolution = ("conv1d", 2, {"dilation": [2], "groups": 2, "activation": "elu"})
    softmax = ("activation", 2, {"activation": "softmax"})
    return [
        rtneural.amplifier("lstm", 2, in_skip=1, in_gain=-3.0, out_gain=2.0),
        rtneural.amplifier("gru", 2, knobs=2, samplerate=44100, metadata=None),
        rtneural.model(convolution, ("batchnorm", 2), ("prelu", 2), softmax, inputs=2),
    ]


def onnx_samples():
    return [
        parse(
            """(float[1, 2, T] x) => (y) {
                a = Conv<pads = [4, 0], dilations = [2]>(x, w, b)  r = Relu(a)
                p = MaxPool<kernel_shape = [2], strides = [2]>(r)
                y = ConvTranspose<strides = [2]>(p, w)
            }""",
            w=noise(2, 2, 3),
            b=noise(2),
        ),
        parse(
            """(float[N, 4] x, bool flag) => (y) {
                a = Pad<mode = "edge">(x, pads)  b = Gather<axis = 1>(a, pads)  n = Shape(b)
                y = If(flag) <
                    then_branch = t () => (r) { r = Reshape(b, n) },
                    else_branch = e () => (s) { k = ConstantOfShape(n)  s = Add(b, k) }
                >
            }""",
            pads=[0, 1, 0, 2],
        ),
        parse(
            """(float[3, 1, 2] x) => (y, z) {
                h = GRU<hidden_size = 2>(x, w, w)  a = local.Twice(h)  y = Softmax(a)
                z = Loop(count, "", x) <body = b (int64 i, bool c, float[3, 1, 2] v) => (d, u) {
                    d = Identity(c)  u = Concat<axis = 0>(v, x)
                }>
            }
            <domain: "local", opset_import: ["": 21]> Twice (a) => (b) { b = Add(a, a) }""",
            w=noise(1, 6, 2),
            count=2,
        ),
        parse(
            """(float[2, 3] x) => (y, z) {
                a = Tile(x, twice)  e = Expand(w, shape)  m = MatMul(a, e)
                p, q = Split<axis = 1, num_outputs = 2>(m)  y = Resize(p, "", scales)
                r = Range(one, six, one)  z = CumSum(r, zero)
            }""",
            twice=[1, 2],
            w=noise(6, 1),
            shape=[6, 4],
            scales=np.float32([1, 1.5]),
            zero=0,
            one=1,
            six=6,
        ),
    ]


def tflite_samples():
    return [built(case, dtype).content() for case, dtypes in CASES.items() for dtype in dtypes]


def onnx_operator_tests():
    """The onnx package's own small cases, with the inputs that may have to be constants stored."""
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):
        cases = [x for x in load_model_tests(kind="node") if "expanded" not in x.name]
    for case in cases:
        model = case.model or onnx.load(f"{case.model_dir}/model.onnx")
        arrays = case.data_sets[0][0] if case.data_sets else []
        for value, array in list(zip(model.graph.input, arrays, strict=False))[1:]:
            if isinstance(array, np.ndarray | np.number) and array.ndim <= 1 and array.size <= 8:
                model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
        if model.ByteSize() <= LARGEST_SAMPLE:
            yield model
