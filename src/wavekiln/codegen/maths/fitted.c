/* Written by tools/fit_maths.py. */

static const float wk_tanh_limit = 7.758796f;

$WK_VECTOR $vfloat $v_tanh_numerator($vfloat z) {
    $vfloat sum = $v_splat(1.1475062e-05f);
    sum = $v_fma(sum, z, $v_splat(0.0029558023f));
    sum = $v_fma(sum, z, $v_splat(0.1293035f));
    sum = $v_fma(sum, z, $v_splat(1.0f));
    return sum;
}

$WK_VECTOR $vfloat $v_tanh_denominator($vfloat z) {
    $vfloat sum = $v_splat(2.4732174e-07f);
    sum = $v_fma(sum, z, $v_splat(0.0002393142f));
    sum = $v_fma(sum, z, $v_splat(0.023835763f));
    sum = $v_fma(sum, z, $v_splat(0.46263602f));
    sum = $v_fma(sum, z, $v_splat(1.0f));
    return sum;
}

static const float wk_erf_limit = 3.6146464f;

$WK_VECTOR $vfloat $v_erf_numerator($vfloat z) {
    $vfloat sum = $v_splat(0.00023393832f);
    sum = $v_fma(sum, z, $v_splat(0.006222028f));
    sum = $v_fma(sum, z, $v_splat(0.059646245f));
    sum = $v_fma(sum, z, $v_splat(0.26104322f));
    sum = $v_fma(sum, z, $v_splat(1.1283792f));
    return sum;
}

$WK_VECTOR $vfloat $v_erf_denominator($vfloat z) {
    $vfloat sum = $v_splat(1.4517537e-05f);
    sum = $v_fma(sum, z, $v_splat(0.0015696089f));
    sum = $v_fma(sum, z, $v_splat(0.019854255f));
    sum = $v_fma(sum, z, $v_splat(0.1411013f));
    sum = $v_fma(sum, z, $v_splat(0.56467426f));
    sum = $v_fma(sum, z, $v_splat(1.0f));
    return sum;
}

$WK_VECTOR $vfloat $v_half_exp_polynomial($vfloat z) {
    $vfloat sum = $v_splat(0.0002590721f);
    sum = $v_fma(sum, z, $v_splat(0.0026186227f));
    sum = $v_fma(sum, z, $v_splat(0.020834547f));
    sum = $v_fma(sum, z, $v_splat(0.12499788f));
    sum = $v_fma(sum, z, $v_splat(0.49999985f));
    sum = $v_fma(sum, z, $v_splat(1.0f));
    return sum;
}

$WK_VECTOR $vfloat $v_log1p_polynomial($vfloat z) {
    $vfloat sum = $v_splat(-0.10082372f);
    sum = $v_fma(sum, z, $v_splat(0.161805f));
    sum = $v_fma(sum, z, $v_splat(-0.17243226f));
    sum = $v_fma(sum, z, $v_splat(0.19906883f));
    sum = $v_fma(sum, z, $v_splat(-0.24971229f));
    sum = $v_fma(sum, z, $v_splat(0.33334714f));
    sum = $v_fma(sum, z, $v_splat(-0.5000032f));
    sum = $v_fma(sum, z, $v_splat(1.0f));
    return sum;
}

$WK_VECTOR $vfloat $v_expm1_polynomial($vfloat z) {
    $vfloat sum = $v_splat(0.00019851886f);
    sum = $v_fma(sum, z, $v_splat(0.0013930423f));
    sum = $v_fma(sum, z, $v_splat(0.008333367f));
    sum = $v_fma(sum, z, $v_splat(0.04166651f));
    sum = $v_fma(sum, z, $v_splat(0.16666667f));
    sum = $v_fma(sum, z, $v_splat(0.5f));
    return sum;
}

$WK_VECTOR $vfloat $v_atanh_polynomial($vfloat z) {
    $vfloat sum = $v_splat(0.29507357f);
    sum = $v_fma(sum, z, $v_splat(0.39991403f));
    sum = $v_fma(sum, z, $v_splat(0.6666667f));
    return sum;
}

$WK_VECTOR $vfloat $v_atanh_tail_polynomial($vfloat z) {
    $vfloat sum = $v_splat(0.28624472f);
    sum = $v_fma(sum, z, $v_splat(0.33310005f));
    sum = $v_fma(sum, z, $v_splat(0.42857257f));
    sum = $v_fma(sum, z, $v_splat(0.6f));
    return sum;
}

$WK_VECTOR $vfloat $v_softplus_polynomial($vfloat z) {
    $vfloat sum = $v_splat(0.0053648185f);
    sum = $v_fma(sum, z, $v_splat(-0.03006577f));
    sum = $v_fma(sum, z, $v_splat(0.0792045f));
    sum = $v_fma(sum, z, $v_splat(-0.13753799f));
    sum = $v_fma(sum, z, $v_splat(0.19153653f));
    sum = $v_fma(sum, z, $v_splat(-0.24857163f));
    sum = $v_fma(sum, z, $v_splat(0.33321324f));
    sum = $v_fma(sum, z, $v_splat(-0.49999648f));
    sum = $v_fma(sum, z, $v_splat(1.0f));
    return sum;
}

$WK_VECTOR $vfloat $v_atan_polynomial($vfloat z) {
    $vfloat sum = $v_splat(-0.023350595f);
    sum = $v_fma(sum, z, $v_splat(0.05887766f));
    sum = $v_fma(sum, z, $v_splat(-0.0867469f));
    sum = $v_fma(sum, z, $v_splat(0.110600784f));
    sum = $v_fma(sum, z, $v_splat(-0.14282763f));
    sum = $v_fma(sum, z, $v_splat(0.19999942f));
    sum = $v_fma(sum, z, $v_splat(-0.33333334f));
    return sum;
}

$WK_VECTOR $vfloat $v_asin_polynomial($vfloat z) {
    $vfloat sum = $v_splat(0.033417545f);
    sum = $v_fma(sum, z, $v_splat(0.017342424f));
    sum = $v_fma(sum, z, $v_splat(0.031050831f));
    sum = $v_fma(sum, z, $v_splat(0.044605043f));
    sum = $v_fma(sum, z, $v_splat(0.07500069f));
    sum = $v_fma(sum, z, $v_splat(0.16666667f));
    return sum;
}

$WK_VECTOR $vfloat $v_tan_polynomial($vfloat z) {
    $vfloat sum = $v_splat(0.004637745f);
    sum = $v_fma(sum, z, $v_splat(0.001517033f));
    sum = $v_fma(sum, z, $v_splat(0.012049824f));
    sum = $v_fma(sum, z, $v_splat(0.026312327f));
    sum = $v_fma(sum, z, $v_splat(0.0656357f));
    sum = $v_fma(sum, z, $v_splat(0.16190389f));
    sum = $v_fma(sum, z, $v_splat(0.4f));
    return sum;
}

$WK_VECTOR $vfloat $v_sin_polynomial($vfloat z) {
    $vfloat sum = $v_splat(-0.00019513954f);
    sum = $v_fma(sum, z, $v_splat(0.008332151f));
    sum = $v_fma(sum, z, $v_splat(-0.16666654f));
    sum = $v_fma(sum, z, $v_splat(1.0f));
    return sum;
}

$WK_VECTOR $vfloat $v_cos_polynomial($vfloat z) {
    $vfloat sum = $v_splat(-0.0013590625f);
    sum = $v_fma(sum, z, $v_splat(0.041655686f));
    sum = $v_fma(sum, z, $v_splat(-0.49999884f));
    sum = $v_fma(sum, z, $v_splat(1.0f));
    return sum;
}

static const float wk_ln2_part0 = 0.69314575f;
static const float wk_ln2_part1 = 1.4286068e-06f;

static const float wk_ln4_part0 = 1.3862915f;
static const float wk_ln4_part1 = 2.8572135e-06f;

static const float wk_half_pi_part0 = 1.5703125f;
static const float wk_half_pi_part1 = 0.0004837513f;
static const float wk_half_pi_part2 = 7.5495336e-08f;
static const float wk_half_pi_part3 = 2.563344e-12f;

static const float wk_quarter_pi_part0 = 0.7853981f;
static const float wk_quarter_pi_part1 = 3.7748947e-08f;

static const double wk_f64_ln2_part0 = 0.6931471805592082;
static const double wk_f64_ln2_part1 = 7.371002565167799e-13;

static const double wk_f64_half_pi_part0 = 1.5707963267341256;
static const double wk_f64_half_pi_part1 = 6.077100506303966e-11;
static const double wk_f64_half_pi_part2 = 2.0222662487111665e-21;
static const double wk_f64_half_pi_part3 = 8.4784276603689e-32;

/* The binary digits of 2/pi, starting 64 places before the point. */
static const uint32_t wk_two_over_pi_bits[40] = {
    0x00000000, 0x00000000, 0xA2F9836E, 0x4E441529, 0xFC2757D1, 0xF534DDC0, 0xDB629599, 0x3C439041,
    0xFE5163AB, 0xDEBBC561, 0xB7246E3A, 0x424DD2E0, 0x06492EEA, 0x09D1921C, 0xFE1DEB1C, 0xB129A73E,
    0xE88235F5, 0x2EBB4484, 0xE99C7026, 0xB45F7E41, 0x3991D639, 0x835339F4, 0x9C845F8B, 0xBDF9283B,
    0x1FF897FF, 0xDE05980F, 0xEF2F118B, 0x5A0A6D1F, 0x6D367ECF, 0x27CB09B7, 0x4F463F66, 0x9E5FEA2D,
    0x7527BAC7, 0xEBE5F17B, 0x3D0739F7, 0x8A5292EA, 0x6BFB5FB1, 0x1F8D5D08, 0x56033046, 0xFC7B6BAB
};
