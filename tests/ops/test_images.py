"""The image operators against OpenCV, compiled into one function and called at once."""

import cv2
import numpy as np
import pytest

import wavekiln as wk
from wavekiln import ops

AFFINE = np.array([[0.9, 0.35, -2.25], [-0.3, 1.2, 4.5]])
PERSPECTIVE = np.array([[1.1, 0.2, -3], [0.1, 0.9, 2], [0.004, -0.006, 1]])
FILL = (10, 120, 250)
BORDERS = {
    "constant": cv2.BORDER_CONSTANT,
    "replicate": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT,
    "reflect_101": cv2.BORDER_REFLECT_101,
}
BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
REPLICATE = {"borderMode": cv2.BORDER_REPLICATE}

# Each pair is ours and OpenCV's, whose sizes have the width first.
EXACT = {
    "transpose": (lambda x: ops.swapaxes(x, 0, 1), cv2.transpose),
    "flip": (lambda x: ops.flip(x, 1), lambda x: cv2.flip(x, 1)),
    "left": (ops.rot90, lambda x: cv2.rotate(x, cv2.ROTATE_90_COUNTERCLOCKWISE)),
    "over": (lambda x: ops.rot90(x, 2), lambda x: cv2.rotate(x, cv2.ROTATE_180)),
    "right": (lambda x: ops.rot90(x, -1), lambda x: cv2.rotate(x, cv2.ROTATE_90_CLOCKWISE)),
    "crop": (lambda x: ops.crop(x, (2, 5), (7, 4)), lambda x: x[2:9, 5:9]),
    "bgr": (ops.rgb_to_bgr, lambda x: cv2.cvtColor(x, cv2.COLOR_RGB2BGR)),
    "rgb": (ops.bgr_to_rgb, lambda x: cv2.cvtColor(x, cv2.COLOR_BGR2RGB)),
    "yuv": (ops.rgb_to_yuv, lambda x: cv2.cvtColor(x, cv2.COLOR_RGB2YUV)),
    "grey": (ops.rgb_to_grey, lambda x: cv2.cvtColor(x, cv2.COLOR_RGB2GRAY)),
    "from grey": (
        lambda x: ops.grey_to_rgb(x[..., 0]),
        lambda x: cv2.cvtColor(x[..., 0], cv2.COLOR_GRAY2RGB),
    ),
}
INTERPOLATED = {
    "shrink": (lambda x: ops.resize_linear(x, (7, 9)), lambda x: cv2.resize(x, (9, 7))),
    "grow": (lambda x: ops.resize_linear(x, (40, 31)), lambda x: cv2.resize(x, (31, 40))),
    "affine": (
        lambda x: ops.warp_affine(x, AFFINE, (20, 30), fill=FILL if x.ndim == 3 else 10),
        lambda x: cv2.warpAffine(x, AFFINE, (30, 20), borderValue=FILL),
    ),
    "affine back": (
        lambda x: ops.warp_affine(x, AFFINE, (20, 30), "replicate", inverse=True),
        lambda x: cv2.warpAffine(x, AFFINE, (30, 20), flags=BACKWARDS, **REPLICATE),
    ),
    "perspective": (
        lambda x: ops.warp_perspective(x, PERSPECTIVE, (20, 30), "replicate"),
        lambda x: cv2.warpPerspective(x, PERSPECTIVE, (30, 20), **REPLICATE),
    ),
    "perspective back": (
        lambda x: ops.warp_perspective(x, PERSPECTIVE, (20, 30), inverse=True),
        lambda x: cv2.warpPerspective(x, PERSPECTIVE, (30, 20), flags=BACKWARDS),
    ),
}
BLURS = {
    f"blur {border}": (
        lambda x, b=border, size=size, sigma=sigma: ops.gaussian_blur(x, size, sigma, b),
        lambda x, b=border, size=size, sigma=sigma: cv2.GaussianBlur(
            x, size[::-1], sigmaY=sigma[0], sigmaX=sigma[1], borderType=BORDERS[b]
        ),
    )
    for border, size, sigma in [
        ("constant", (3, 9), (0, 0)),
        ("replicate", (7, 5), (0, 0)),
        ("reflect", (5, 3), (1.7, 0.6)),
        ("reflect_101", (11, 1), (0, 0)),
    ]
}


def picture(*shape, dtype=np.uint8):
    levels = np.random.default_rng(shape).integers(0, 256, shape, np.uint8)
    return levels if dtype is np.uint8 else (levels / 255).astype(dtype)


def assert_alike(name, got, want):
    """Bytes agree exactly, except that interpolation may round the other way."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype), name
    is_float = got.dtype.kind == "f"
    tolerance = 1e-5 * max(1, want.max()) if is_float else int(name in INTERPOLATED)
    np.testing.assert_allclose(got.astype(float), want, rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("dtype", [np.uint8, pytest.param(np.float32, marks=pytest.mark.slow)])
def test_all_in_one_function(dtype):
    cases, image = EXACT | INTERPOLATED | BLURS, picture(17, 22, 3, dtype=dtype)
    model = wk.compile(lambda x: [ours(x) for ours, _ in cases.values()], example=(image,))
    for (name, (_, theirs)), got in zip(cases.items(), model(image), strict=True):
        assert_alike(name, got, theirs(image))


@pytest.mark.slow
@pytest.mark.parametrize("name", INTERPOLATED | BLURS)
def test_eager_calls_take_any_size(name):
    ours, theirs = (INTERPOLATED | BLURS)[name]
    for shape in [(17, 22), (2, 3), (50, 2)]:
        assert_alike(name, ours(picture(*shape)), theirs(picture(*shape)))


def test_nv21_and_colours_agree_to_the_bit():
    frame, image = picture(300, 400), picture(300, 400, 3)
    assert_alike("nv21", ops.nv21_to_bgr(frame), cv2.cvtColor(frame, cv2.COLOR_YUV2BGR_NV21))
    for name in ("yuv", "grey"):
        assert_alike(name, *(convert(image) for convert in EXACT[name]))
    with pytest.raises(ValueError, match="even height and width"):
        ops.nv21_to_bgr(picture(6, 3))


def test_data_decides_the_region_and_the_warp():
    def look(image, corner, matrix):
        return ops.crop(image, corner, (3, 4)), ops.warp_affine(image, matrix, (5, 5), fill=7)

    image = picture(9, 9)
    model = wk.compile(look, example=(image, np.array([0, 0]), AFFINE))
    region, warped = model(image, np.array([6, 1]), np.array([[1.0, 0, -2], [0, 1, -3]]))
    np.testing.assert_array_equal(region, image[6:, 1:5])
    np.testing.assert_array_equal(warped, image[3:8, 2:7])
    for senseless in (0 * AFFINE, np.nan * AFFINE, AFFINE * [1, 1, 1e30]):
        assert (model(image, np.array([0, 0]), senseless)[1] == 7).all()
    for corner in ([7, 0], [0, -1], [0, 6], [2**63 - 1, 0]):
        with pytest.raises(wk.InputError):
            model(image, np.array(corner), AFFINE)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: ops.resize_linear(x[None], (2, 2)), "got 4 axes"),
        (lambda x: ops.resize_linear(x, (0, 2)), "at least 1"),
        (lambda x: ops.resize_linear(x, 2), r"\(height, width\)"),
        (lambda x: ops.resize_linear(x.astype(np.int32), (2, 2)), "uint8 or of floats"),
        (lambda x: ops.crop(x, (3, 0), (2, 2)), "inside the image"),
        (lambda x: ops.warp_affine(x, PERSPECTIVE, (2, 2)), "must have length 2"),
        (lambda x: ops.warp_affine(x, AFFINE, (2, 2), "wrap"), "constant or replicate"),
        (lambda x: ops.gaussian_blur(x, 4), "odd"),
        (lambda x: ops.gaussian_blur(x, 3, -1.0), "sigma of at least 0"),
        (lambda x: ops.rgb_to_grey(x[..., :2]), "must have length 3"),
        (lambda x: ops.rot90(x, 1, (0, -3)), "ax[ie]s"),
    ],
)
def test_refusals(function, message):
    with pytest.raises((wk.Error, TypeError), match=message):
        wk.compile(function, example=(picture(4, 4, 3),))


def test_an_infinity_stays_out_of_the_pixels_that_give_it_no_weight():
    image, want = np.ones((4, 4), np.float32), np.zeros((7, 7), np.float32)
    image[0, 0] = image[2, 1] = np.inf
    want[2:6, 3:] = image
    np.testing.assert_array_equal(ops.resize_linear(image, (4, 4)), image)
    shift = np.array([[1.0, 0, 3], [0, 1, 2]])
    np.testing.assert_array_equal(ops.warp_affine(image, shift, (7, 7)), want)
