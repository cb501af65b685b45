"""NumPy's operators, and those of neural networks, on arrays and on traced values.

On arrays each runs generated C at once. With a traced argument it adds to the graph instead.
One line here defines an operator for both, and registers it as `ops.NAME`. See docs/ops.md.
"""

import operator as _python

from wavekiln.operators import activations as _activations
from wavekiln.operators import arithmetic as _arithmetic
from wavekiln.operators import delays as _delays
from wavekiln.operators import filters as _filters
from wavekiln.operators import products as _products
from wavekiln.operators import rates as _rates
from wavekiln.operators import shapes as _shapes
from wavekiln.operators.public import arranging as _arranging
from wavekiln.operators.public import colours as _colours
from wavekiln.operators.public import images as _images
from wavekiln.operators.public import network as _network
from wavekiln.operators.public import pointwise as _pointwise
from wavekiln.operators.public import reductions as _reductions
from wavekiln.operators.public import spectra as _spectra
from wavekiln.ops import autoregression as _autoregression
from wavekiln.ops.autoregression import sample as sample
from wavekiln.ops.autoregression import scan as scan
from wavekiln.ops.custom import call as call
from wavekiln.ops.custom import define as define
from wavekiln.ops.registration import elementwise as _elementwise
from wavekiln.ops.registration import program as _program
from wavekiln.ops.roles import Role as _Role

# Arithmetic
add = _elementwise("add", _python.add)
subtract = _elementwise("subtract", _python.sub)
multiply = _elementwise("multiply", _python.mul)
divide = _elementwise("divide", _python.truediv)
floor_divide = _elementwise("floor_divide", _python.floordiv)
remainder = _elementwise("remainder", _python.mod)
mod = _elementwise("mod", _python.mod)
negative = _elementwise("negative", _python.neg)
absolute = _elementwise("absolute", _python.abs)
abs = _elementwise("abs", _python.abs)
power = _elementwise("power", _arithmetic.power)
maximum = _elementwise("maximum", _arithmetic.maximum)
minimum = _elementwise("minimum", _arithmetic.minimum)
sign = _elementwise("sign", _arithmetic.sign)
fmod = _elementwise("fmod", _pointwise.fmod)
square = _elementwise("square", _pointwise.square)
clip = _elementwise("clip", _pointwise.clip)
where = _elementwise("where", _pointwise.where)

# Comparisons, logic and bits
equal = _elementwise("equal", _python.eq)
not_equal = _elementwise("not_equal", _python.ne)
less = _elementwise("less", _python.lt)
less_equal = _elementwise("less_equal", _python.le)
greater = _elementwise("greater", _python.gt)
greater_equal = _elementwise("greater_equal", _python.ge)
isnan = _elementwise("isnan", _arithmetic.isnan)
isinf = _elementwise("isinf", _arithmetic.isinf)
isfinite = _elementwise("isfinite", _arithmetic.isfinite)
logical_and = _elementwise("logical_and", _pointwise.on_truth(_python.and_))
logical_or = _elementwise("logical_or", _pointwise.on_truth(_python.or_))
logical_xor = _elementwise("logical_xor", _pointwise.on_truth(_python.xor))
logical_not = _elementwise("logical_not", _pointwise.on_truth(_python.invert))
bitwise_and = _elementwise("bitwise_and", _python.and_)
bitwise_or = _elementwise("bitwise_or", _python.or_)
bitwise_xor = _elementwise("bitwise_xor", _python.xor)
invert = _elementwise("invert", _python.invert)
left_shift = _elementwise("left_shift", _python.lshift)
right_shift = _elementwise("right_shift", _python.rshift)

# Maths
sqrt = _elementwise("sqrt", _arithmetic.sqrt)
exp = _elementwise("exp", _arithmetic.exp)
expm1 = _elementwise("expm1", _arithmetic.expm1)
log = _elementwise("log", _arithmetic.log)
log1p = _elementwise("log1p", _arithmetic.log1p)
sin = _elementwise("sin", _arithmetic.sin)
cos = _elementwise("cos", _arithmetic.cos)
tan = _elementwise("tan", _arithmetic.tan)
arcsin = _elementwise("arcsin", _arithmetic.arcsin)
arccos = _elementwise("arccos", _arithmetic.arccos)
arctan = _elementwise("arctan", _arithmetic.arctan)
tanh = _elementwise("tanh", _arithmetic.tanh)
erf = _elementwise("erf", _arithmetic.erf)
rint = _elementwise("rint", _arithmetic.rint)
sinh = _elementwise("sinh", _pointwise.in_floats(_arithmetic.sinh))
cosh = _elementwise("cosh", _pointwise.in_floats(_arithmetic.cosh))
arcsinh = _elementwise("arcsinh", _pointwise.in_floats(_arithmetic.arcsinh))
arccosh = _elementwise("arccosh", _pointwise.in_floats(_arithmetic.arccosh))
arctanh = _elementwise("arctanh", _pointwise.in_floats(_arithmetic.arctanh))
arctan2 = _elementwise("arctan2", _pointwise.in_floats(_arithmetic.arctan2))
hypot = _elementwise("hypot", _pointwise.in_floats(_arithmetic.hypot))
logaddexp = _elementwise("logaddexp", _pointwise.in_floats(_arithmetic.logaddexp))
log2 = _elementwise("log2", _pointwise.in_floats(_pointwise.log2))
log10 = _elementwise("log10", _pointwise.in_floats(_pointwise.log10))
floor = _elementwise("floor", _pointwise.keeping_integers(_arithmetic.floor))
ceil = _elementwise("ceil", _pointwise.keeping_integers(_arithmetic.ceil))
trunc = _elementwise("trunc", _pointwise.keeping_integers(_pointwise.trunc))
random_uniform = _elementwise("random_uniform", _autoregression.random_uniform)

# Reductions and products
sum = _program("sum", _reductions.sum)
prod = _program("prod", _reductions.prod)
mean = _program("mean", _reductions.mean)
var = _program("var", _reductions.var)
std = _program("std", _reductions.std)
max = _program("max", _reductions.max)
min = _program("min", _reductions.min)
any = _program("any", _reductions.any)
all = _program("all", _reductions.all)
argmax = _program("argmax", _reductions.argmax)
argmin = _program("argmin", _reductions.argmin)
cumsum = _program("cumsum", _reductions.cumsum)
cumprod = _program("cumprod", _reductions.cumprod)
matmul = _program("matmul", _reductions.matmul, a=_Role.MATRICES, b=_Role.MATRICES)

# Shapes and indices
reshape = _program("reshape", _arranging.reshape, shape=_Role.SIZES)
ravel = _program("ravel", _arranging.ravel)
transpose = _program("transpose", _arranging.transpose)
swapaxes = _program("swapaxes", _arranging.swapaxes)
squeeze = _program("squeeze", _arranging.squeeze, a=_Role.SQUEEZED)
flip = _program("flip", _arranging.flip)
broadcast_to = _program("broadcast_to", _arranging.broadcast_to, shape=_Role.SIZES)
tile = _program("tile", _arranging.tile, reps=_Role.SIZES)
repeat = _program("repeat", _arranging.repeat, repeats=_Role.SIZES)
concatenate = _program("concatenate", _arranging.concatenate, arrays=_Role.ARRAYS)
stack = _program("stack", _arranging.stack, arrays=_Role.ARRAYS)
pad = _program("pad", _arranging.pad, pad_width=_Role.SIZES, constant_values=_Role.ARRAY)
take = _program("take", _arranging.take, indices=_Role.ARRAY)
sort = _program("sort", _arranging.sort)
argsort = _program("argsort", _arranging.argsort)
moveaxis = _program("moveaxis", _shapes.moveaxis)
expand_dims = _program("expand_dims", _shapes.expand_dims)
triu = _program("triu", _shapes.triu, k=_Role.ARRAY)
tril = _program("tril", _shapes.tril, k=_Role.ARRAY)

# Fourier transforms
fft = _program("fft", _spectra.fft, takes_complex=True, n=_Role.SIZES)
ifft = _program("ifft", _spectra.ifft, takes_complex=True, n=_Role.SIZES)
rfft = _program("rfft", _spectra.rfft, n=_Role.SIZES)
irfft = _program("irfft", _spectra.irfft, takes_complex=True, n=_Role.SIZES)
stft = _program("stft", _spectra.stft, window=_Role.ARRAY)
istft = _program(
    "istft", _spectra.istft, takes_complex=True, window=_Role.ARRAY, length=_Role.SIZES
)

# Filters
delay = _program("delay", _delays.delay)
lfilter = _program("lfilter", _filters.lfilter, a=_Role.ARRAY, x=_Role.ARRAY)
resample = _program("resample", _rates.resample)

# Activations
relu = _elementwise("relu", _activations.relu)
sigmoid = _elementwise("sigmoid", _arithmetic.sigmoid)
leaky_relu = _elementwise("leaky_relu", _pointwise.in_floats(_activations.leaky_relu))
elu = _elementwise("elu", _pointwise.in_floats(_activations.elu))
gelu = _elementwise("gelu", _pointwise.in_floats(_activations.gelu))
gelu_tanh = _elementwise("gelu_tanh", _pointwise.in_floats(_activations.gelu_tanh))
silu = _elementwise("silu", _pointwise.in_floats(_activations.silu))
mish = _elementwise("mish", _pointwise.in_floats(_activations.mish))
softplus = _elementwise("softplus", _pointwise.in_floats(_activations.softplus))
softsign = _elementwise("softsign", _pointwise.in_floats(_activations.softsign))
hard_sigmoid = _elementwise("hard_sigmoid", _pointwise.in_floats(_activations.hard_sigmoid))
hard_swish = _elementwise("hard_swish", _pointwise.in_floats(_activations.hard_swish))

# Layers
linear = _program("linear", _products.linear, weight=_Role.ARRAY, bias=_Role.ARRAY)
conv = _program("conv", _network.conv, weight=_Role.FILTERS, bias=_Role.ARRAY)
conv_transpose = _program(
    "conv_transpose", _network.conv_transpose, weight=_Role.FILTERS, bias=_Role.ARRAY
)
max_pool = _program("max_pool", _network.max_pool)
average_pool = _program("average_pool", _network.average_pool)
softmax = _program("softmax", _network.softmax)
log_softmax = _program("log_softmax", _network.log_softmax)
layer_norm = _program("layer_norm", _network.layer_norm, scale=_Role.ARRAY, bias=_Role.ARRAY)

# Images
_WARP = {"matrix": _Role.ARRAY, "size": _Role.SIZES, "fill": _Role.ARRAY}
rot90 = _program("rot90", _images.rot90)
crop = _program("crop", _images.crop, corner=_Role.ARRAY, size=_Role.SIZES)
resize_linear = _program("resize_linear", _images.resize_linear, size=_Role.SIZES)
warp_affine = _program("warp_affine", _images.warp_affine, takes_complex=False, **_WARP)
warp_perspective = _program(
    "warp_perspective", _images.warp_perspective, takes_complex=False, **_WARP
)
gaussian_blur = _program("gaussian_blur", _images.gaussian_blur)
rgb_to_bgr = _program("rgb_to_bgr", _colours.rgb_to_bgr)
bgr_to_rgb = _program("bgr_to_rgb", _colours.rgb_to_bgr)
rgb_to_yuv = _program("rgb_to_yuv", _colours.rgb_to_yuv)
rgb_to_grey = _program("rgb_to_grey", _colours.rgb_to_grey)
grey_to_rgb = _program("grey_to_rgb", _colours.grey_to_rgb)
nv21_to_bgr = _program("nv21_to_bgr", _colours.nv21_to_bgr)
